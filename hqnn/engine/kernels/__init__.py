"""Numba kernels that replay plans on the CPU, with inputs on the vector lanes.

Read from the outside in: `simulator`, `executor`, `flat_plan`, `replay`, and then each step's own file.
"""
