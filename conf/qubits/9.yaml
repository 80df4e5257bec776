# @package _global_
qubits: 9
