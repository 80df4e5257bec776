"""Torch modules: the quantum layer, the models built on it, and their classical controls."""
