"""Trials and sweeps: from Hydra overrides to trial folders. Imports neither torch nor PennyLane."""
