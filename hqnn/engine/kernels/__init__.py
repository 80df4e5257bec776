"""Numba kernels that replay plans on the CPU, with inputs on the vector lanes."""
