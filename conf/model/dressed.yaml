# A linear layer, the circuit, a linear layer.
name: dressed
