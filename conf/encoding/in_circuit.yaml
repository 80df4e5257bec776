# No gates of its own: your circuit.function also gets the scaled features, as `inputs`.
name: in_circuit
