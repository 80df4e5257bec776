"""Readout error and its mitigation. Qubits are misread independently, more often from 1 than from 0."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
from scipy.linalg import block_diag

from hqnn.backends.ibm.calibration import Qubit
from hqnn.engine.circuit import Circuit
from hqnn.engine.sampling import Draws
from hqnn.errors import UserError

# Below this contrast between reading a 0 and a 1, undoing the error only amplifies noise.
_LEAST_CONTRAST = 1e-2


def _response(qubit: Qubit, multiplier: float) -> tuple[float, float]:
    """The ⟨Z⟩ that is read is bias + contrast·⟨Z⟩."""
    error = qubit.reads_one_for_zero + qubit.reads_zero_for_one
    contrast = (1 - error) ** multiplier
    asymmetry = (qubit.reads_zero_for_one - qubit.reads_one_for_zero) / error if error else 0.0
    return asymmetry * (1 - contrast), contrast


def readout_channel(qubit: Qubit, multiplier: float) -> np.ndarray:
    """As a Pauli transfer matrix."""
    matrix = np.diag([1.0, 0, 0, 0])
    matrix[1, :2] = _response(qubit, multiplier)
    return matrix


class ShotReader:
    """A circuit's outputs from the bits that were read. Given the measured qubits, it undoes their error.

    The corrected outputs are linear in the frequencies of each output's own wires, so that is all it tallies.
    """

    def __init__(self, circuit: Circuit, mitigated: Sequence[Qubit] | None, multiplier: float = 1.0) -> None:
        self._tallied, self._correction = circuit, None
        if mitigated is None:
            return
        inverse = {
            wire: _inverse(qubit, multiplier) for wire, qubit in zip(circuit.measured, mitigated, strict=True)
        }
        parities = [[inverse[wire] @ [[1], [-1]] for wire in wires] for wires in circuit.parities]
        marginals = [[inverse[wire] for wire in wires] for wires in circuit.marginals]
        self._tallied = replace(circuit, parities=(), marginals=circuit.parities + circuit.marginals)
        self._correction = block_diag(*(reduce(np.kron, [np.eye(1), *part]) for part in parities + marginals))

    def means(self, draws: Draws) -> np.ndarray:
        means = draws.means(self._tallied)
        return means if self._correction is None else means @ self._correction

    def variance(self, draws: Draws, weights: np.ndarray) -> np.ndarray:
        return draws.variance(
            self._tallied, weights if self._correction is None else weights @ self._correction.T
        )


def _inverse(qubit: Qubit, multiplier: float) -> np.ndarray:
    """From frequencies as read (rows) to corrected ones (columns)."""
    bias, contrast = _response(qubit, multiplier)
    if contrast < _LEAST_CONTRAST:
        raise UserError(
            f"backend.mitigate_readout=true: a qubit's readout is all but random (contrast {contrast:.1g}); "
            "lower backend.noise or choose other backend.physical_qubits"
        )
    z = (np.array([1.0, -1.0]) - bias) / contrast
    return np.stack([1 + z, 1 - z], axis=1) / 2
