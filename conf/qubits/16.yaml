# @package _global_
qubits: 16
