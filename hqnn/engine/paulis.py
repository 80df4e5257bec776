"""Gates and channels as Pauli transfer matrices: what they do to the expectations of I, Z, X and Y."""

import math

import numpy as np

PAULIS = np.array([[[1, 0], [0, 1]], [[1, 0], [0, -1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]]])
PAULI_PAIRS = np.array([np.kron(first, second) for first in PAULIS for second in PAULIS])
_TURNED = {"RX": (3, 1), "RY": (1, 2), "RZ": (2, 3)}  # a rotation turns the first of these into the second


def transfer_matrix(*kraus: np.ndarray) -> np.ndarray:
    """Of a gate on one or two qubits, or of the channel with these Kraus operators."""
    operators = np.array(kraus, dtype=np.complex128)[:, None]
    size = operators.shape[-1]
    paulis = PAULIS if size == 2 else PAULI_PAIRS
    images = (operators @ paulis @ operators.conj().swapaxes(-1, -2)).sum(0)
    return np.einsum("iab,jba->ij", paulis, images).real / size


def rotation_matrix(name: str, angle: float) -> np.ndarray:
    """Of RX, RY or RZ."""
    (start, end), matrix = _TURNED[name], np.eye(4)
    matrix[start, start] = matrix[end, end] = math.cos(angle)
    matrix[end, start], matrix[start, end] = math.sin(angle), -math.sin(angle)
    return matrix
