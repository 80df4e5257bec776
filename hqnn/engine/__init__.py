"""Plans circuits and runs the plans. Imports only NumPy, Numba and torch.

docs/engine.md explains the words used here, and follows one circuit from its QNode to the kernels.
"""
