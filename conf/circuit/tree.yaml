# A binary tree of RY, RY, CNOT blocks per layer (TTN).
name: tree
