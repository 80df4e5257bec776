# @package _global_
qubits: 4
