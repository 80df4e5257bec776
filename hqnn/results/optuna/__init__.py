"""Optuna as a view of the trial folders. `board` says what to show, and does not import Optuna."""
