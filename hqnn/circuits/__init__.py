"""Ansätze, encodings and diagnostics, as PennyLane functions."""
