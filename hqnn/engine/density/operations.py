"""What a noisy circuit consists of. Its qubits may have any numbers, and start in |0⟩."""

from typing import NamedTuple

import numpy as np


class Channel(NamedTuple):
    """A trace-preserving map of one qubit, as its 4×4 Pauli transfer matrix."""

    qubit: int
    matrix: np.ndarray


class ZRotation(NamedTuple):
    """RZ by an angle that changes between runs. `angle` is its index."""

    qubit: int
    angle: int


class PairChannel(NamedTuple):
    """A trace-preserving map of two qubits, as its 16×16 Pauli transfer matrix."""

    qubits: tuple[int, int]  # the first is the more significant in `matrix`
    matrix: np.ndarray


class Coupling(NamedTuple):
    """A gate on two qubits, as its 16×16 Pauli transfer matrix, then depolarising noise."""

    qubits: tuple[int, int]
    matrix: np.ndarray
    survival: float

    def as_channel(self) -> PairChannel:
        matrix = self.survival * self.matrix
        matrix[0] = self.matrix[0]
        return PairChannel(self.qubits, matrix)


DensityOperation = Channel | ZRotation | PairChannel | Coupling
