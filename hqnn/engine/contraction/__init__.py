"""A shallow circuit, contracted one whole qubit at a time instead of gate by gate.

A joint is a sum of a few products, Σₖ Aₖ ⊗ Bₖ: four for a CNOT or CZ, five with depolarising noise. Each
qubit takes its own half, and k is a bond between the two. What counts is then how many bonds cross a cut
through the row of qubits, and not how many qubits are alive: one a layer in a brickwork, two in a ring.
"""
