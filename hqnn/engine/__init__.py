"""Plans circuits and runs the plans. Imports only NumPy, Numba and torch."""
