"""Gradient descent on a small network in one compiled loop, so that a step costs no Python."""
