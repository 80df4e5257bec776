"""Shots one at a time, each a pure state of the living qubits.

Every channel applies one of its Kraus operators, drawn with the probability that the state gives it, and a
qubit is measured as it leaves. The bits then have exactly the joint distribution of the mixed state.
"""
