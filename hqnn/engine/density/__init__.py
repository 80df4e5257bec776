"""Batched, differentiable simulation of mixed states, however many qubits pass through them."""
