"""Plans a noisy circuit as real arithmetic on the Pauli expectations of its density matrix.

A state holds ⟨P⟩ for every Pauli string P, two index bits per qubit in the order I, Z, X, Y. All that
happens to a qubit between two couplings becomes one step. A qubit costs nothing before its first step, and
after its last only ⟨I⟩ and ⟨Z⟩ are kept, so each step lists the index bits that are alive in a mask.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

PAULIS = np.array([[[1, 0], [0, 1]], [[1, 0], [0, -1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]]])
_RESET = np.outer([1.0, 1, 0, 0], [1.0, 0, 0, 0])

# Columns of `DensityPlan.steps`. FIRST and COUNT index `pairs` in a coupling, and else the rotations.
IS_COUPLING, MASK, STRIDE, FIRST, COUNT, LINK, TAPE = range(7)

# State entries, per input, that a gradient may keep. A longer circuit is replayed in segments.
TAPE_ENTRIES = 2**23


class Channel(NamedTuple):
    """A trace-preserving map of one qubit, as its 4×4 Pauli transfer matrix."""

    qubit: int
    matrix: np.ndarray


class ZRotation(NamedTuple):
    """RZ by an angle that changes between runs. `angle` is its index."""

    qubit: int
    angle: int


class Coupling(NamedTuple):
    """A self-inverse Clifford gate, as its 16×16 Pauli transfer matrix, then depolarising noise."""

    qubits: tuple[int, int]  # the first is the more significant in `matrix`
    matrix: np.ndarray
    survival: float


DensityOperation = Channel | ZRotation | Coupling


@dataclass(frozen=True, eq=False)
class DensityPlan:
    n_qubits: int
    steps: np.ndarray  # (steps, 7)
    links: np.ndarray  # (links, 3, 4): the constant maps around the rotations, less their first row
    pairs: np.ndarray  # (pairs, 2): index offsets that a coupling exchanges
    scales: np.ndarray  # (pairs,): and the factor on both
    segments: np.ndarray  # step numbers from 0 to len(steps), between which the tape suffices
    tape_entries: int
    angles: np.ndarray  # (rotations,): the angle that each rotation takes
    readout: np.ndarray  # (2**measured,): where the state holds the parity of each subset of them

    @property
    def work(self) -> int:
        """State entries touched in one pass."""
        groups = 2 ** np.bitwise_count(self.steps[:, MASK]).astype(np.int64)
        return int(groups @ np.where(self.steps[:, IS_COUPLING], 16, 4))


def transfer_matrix(unitary: np.ndarray) -> np.ndarray:
    """The Pauli transfer matrix of a gate on one or two qubits."""
    paulis = PAULIS if len(unitary) == 2 else np.array([np.kron(a, b) for a in PAULIS for b in PAULIS])
    return np.einsum("iab,jba->ij", paulis, unitary @ paulis @ unitary.conj().T).real / len(unitary)


def plan_density(
    operations: Sequence[DensityOperation], measured: Sequence[int], tape_entries: int = TAPE_ENTRIES
) -> DensityPlan:
    """Plan `operations` on qubits that start in |0⟩. The first measured qubit is the most significant."""
    operations, qubits = _light_cone(operations, measured)
    stride = {qubit: 4**position for position, qubit in enumerate(qubits)}
    steps: list[tuple[int, ...]] = []
    links: list[np.ndarray] = []
    pairs: list[tuple[int, int]] = []
    scales: list[float] = []
    angles: list[int] = []
    segments = [0]
    alive = taped = most_taped = 0

    for step in _fused(operations, qubits):
        if isinstance(step, Coupling):
            high, low = (stride[qubit] for qubit in step.qubits)
            # The matrix is a symmetric signed permutation, and ⟨II⟩ never changes.
            rows, columns = (index[1:] for index in np.nonzero(np.abs(step.matrix) > 0.5))
            rows, columns = rows[rows <= columns], columns[rows <= columns]
            steps.append((1, alive & ~(3 * (high + low)), 0, len(pairs), len(rows), 0, 0))
            pairs += zip(*(index // 4 * high + index % 4 * low for index in (rows, columns)), strict=True)
            scales.extend(step.matrix[rows, columns] * step.survival)
            continue
        own = stride[step.qubit]
        others = alive & ~(3 * own)
        size = 4 * 2 ** others.bit_count() if step.angles else 0
        if taped and taped + size > tape_entries:
            segments.append(len(steps))
            taped = 0
        steps.append((0, others, own, len(angles), len(step.angles), len(links), taped))
        taped += size
        most_taped = max(most_taped, taped)
        links += step.links
        angles += step.angles
        alive = others | own * (int(step.qubit in measured) if step.is_last else 3)

    readout = np.zeros(1, dtype=np.int64)
    for qubit in measured:
        readout = np.add.outer(readout, [0, stride[qubit]]).ravel()
    return DensityPlan(
        n_qubits=len(qubits),
        steps=np.array(steps, dtype=np.int64),
        links=np.array(links)[:, 1:].copy(),
        pairs=np.array(pairs, dtype=np.int64).reshape(-1, 2),
        scales=np.array(scales, dtype=np.float64),
        segments=np.array([*segments, len(steps)], dtype=np.int64),
        tape_entries=most_taped,
        angles=np.array(angles, dtype=np.int64),
        readout=readout,
    )


def _light_cone(
    operations: Sequence[DensityOperation], measured: Sequence[int]
) -> tuple[list[DensityOperation], list[int]]:
    """The operations and qubits that can change what is measured."""
    cone = set(measured)
    kept: list[DensityOperation] = []
    for operation in reversed(operations):
        qubits = operation.qubits if isinstance(operation, Coupling) else (operation.qubit,)
        if cone.intersection(qubits):
            cone.update(qubits)
            kept.append(operation)
    return kept[::-1], sorted(cone)


@dataclass
class _Stretch:
    """All that happens to one qubit between two couplings: constant `links`, with an RZ between each two."""

    qubit: int
    links: list[np.ndarray]
    angles: list[int]
    is_last: bool = True


def _fused(operations: Sequence[DensityOperation], qubits: Sequence[int]) -> list[_Stretch | Coupling]:
    """Each qubit's first stretch as late as possible and its last as early, which keeps few bits alive."""
    open_stretches = {qubit: _Stretch(qubit, [_RESET], []) for qubit in qubits}
    fused: list[_Stretch | Coupling] = []
    coupled: set[int] = set()
    for operation in operations:
        if isinstance(operation, Channel):
            links = open_stretches[operation.qubit].links
            links[-1] = operation.matrix @ links[-1]
        elif isinstance(operation, ZRotation):
            open_stretches[operation.qubit].angles.append(operation.angle)
            open_stretches[operation.qubit].links.append(np.eye(4))
        else:
            for qubit in operation.qubits:
                open_stretches[qubit].is_last = False
            fused += [open_stretches[qubit] for qubit in operation.qubits if qubit not in coupled]
            open_stretches.update({qubit: _Stretch(qubit, [np.eye(4)], []) for qubit in operation.qubits})
            fused += [operation, *(open_stretches[qubit] for qubit in operation.qubits)]
            coupled.update(operation.qubits)
    return fused + [open_stretches[qubit] for qubit in qubits if qubit not in coupled]
