# Rotations and a chain of CNOTs through all qubits; each circuit.seed gives another variant.
name: variant
