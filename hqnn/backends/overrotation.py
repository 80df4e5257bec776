"""Coherent error: every gate of a qubit or link turns too far or too short, by a fraction drawn each day."""

import math
import zlib
from typing import NamedTuple

import numpy as np
from scipy.linalg import expm

from hqnn.config.backend import BackendConfig

_Z, _X = np.diag([1, -1]), np.array([[0, 1], [1, 0]])


class Overrotation(NamedTuple):
    device: str
    deviation: float
    day: int

    @classmethod
    def of(cls, config: BackendConfig) -> "Overrotation":
        return cls(config.name, config.overrotation, config.day)

    def at(self, qubits: tuple[int, ...]) -> float:
        """It depends on no seed or circuit, so all models on a device meet the same errors that day."""
        if not self.deviation:
            return 0.0
        place = [zlib.crc32(self.device.encode()), self.day, len(qubits), *sorted(qubits)]
        return self.deviation * np.random.default_rng(place).standard_normal()


def entangling_excess(is_cz: bool, fraction: float) -> np.ndarray:
    """The unitary of that fraction of a gate's quarter turn: about ZZ in CZ, and about ZX in CNOT and ECR."""
    return expm(-0.25j * math.pi * fraction * np.kron(_Z, _Z if is_cz else _X))
