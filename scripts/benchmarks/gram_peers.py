"""The peers' side of gram.py: it replaces a file of rows by their matrix, and prints the seconds."""

import sys
import time
from itertools import combinations

import numpy as np
from qiskit.circuit import ParameterVector, QuantumCircuit


def iqp(qubits: int, repeats: int) -> QuantumCircuit:
    circuit, x = QuantumCircuit(qubits), ParameterVector("x", qubits)
    for _ in range(repeats):
        for wire in range(qubits):
            circuit.h(wire)
            circuit.rz(x[wire], wire)
        for first, second in combinations(range(qubits), 2):
            circuit.rzz(x[first] * x[second], first, second)
    return circuit


def matrix(peer: str, rows: np.ndarray, repeats: int) -> np.ndarray:
    circuit = iqp(rows.shape[1], repeats)
    if peer == "qiskit":
        from qiskit_machine_learning.kernels import FidelityStatevectorKernel

        return FidelityStatevectorKernel(feature_map=circuit, enforce_psd=False).evaluate(rows)
    from squlearn import Executor
    from squlearn.encoding_circuit import QiskitEncodingCircuit
    from squlearn.kernel import FidelityKernel

    return FidelityKernel(QiskitEncodingCircuit(circuit), Executor(peer)).evaluate(rows)


def main() -> None:
    peer, repeats, path = sys.argv[1:]
    rows = np.load(path)
    matrix(peer, rows[:2] / 2, 1)
    began = time.perf_counter()
    found = matrix(peer, rows, int(repeats))
    print(time.perf_counter() - began)
    np.save(path, found)


if __name__ == "__main__":
    main()
