"""Groups a sweep into blocks: all that happens in a row to one pair of qubits, as a list of channels."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hqnn.engine.density.network import Joint, Stretch, Sweep, exchanged
from hqnn.engine.paulis import PAULI_PAIRS

# Columns of `blocks`. A qubit's FATE is its place among the measured ones, or one of the two below.
MASK, FIRST_BIT, SECOND_BIT, JOINING, FIRST_FATE, SECOND_FATE, START, STOP = range(8)
STAYS, DISCARDED = -2, -1
# Columns of `channels`. A stretch acts on the qubit SIDE of its block. FIRST and COUNT index its rotations.
KIND, KRAUS, N_KRAUS, SIDE, FIRST, COUNT, LINK, PLACE = range(8)
PAIR, PREPARATION, STRETCH, BASIS = range(4)
NEGLIGIBLE = 1e-14  # the weight of a Kraus operator that is only rounding error

_BLOCK_WORK = 20  # what takes as long as that many amplitudes of a state


@dataclass
class _Block:
    qubits: tuple[int, int]
    joints: list[Joint]
    joining: tuple[int, ...]
    leaving: tuple[int, ...]


class FlatPlan(NamedTuple):
    blocks: np.ndarray
    channels: np.ndarray
    links: np.ndarray  # (links, 4, 4)
    angles: np.ndarray  # (rotations,): the angle that each takes
    kraus: np.ndarray  # (operators, 4, 4), the likeliest first. Those of stretches are filled for each input.


class TrajectoryPlan:
    def __init__(self, sweep: Sweep) -> None:
        self.sweep, self._blocks = sweep, _blocks(sweep)
        self.width = self.work = alive = 0
        for block in self._blocks:
            alive += len(block.joining)
            self.width = max(self.width, alive)
            self.work += (_BLOCK_WORK + (1 << alive)) * (2 + len(block.leaving)) // 2
            alive -= len(block.leaving)

    def flatten(self) -> FlatPlan:
        place = {qubit: place for place, qubit in enumerate(self.sweep.measured)}
        table, blocks = _ChannelTable(), []
        bit: dict[int, int] = {}
        alive = 0
        for block in self._blocks:
            for qubit in block.joining:
                bit[qubit] = ~alive & (alive + 1)
                alive |= bit[qubit]
            start, fresh = len(table.channels), set(block.joining)
            for joint in block.joints:
                for stretch in joint.before:
                    if not stretch.is_idle:
                        kind = PREPARATION if stretch.qubit in fresh else STRETCH
                        table.add_stretch(kind, stretch, block.qubits.index(stretch.qubit))
                table.add_pair(joint.matrix if joint.qubits == block.qubits else exchanged(joint.matrix))
                fresh.clear()
            for qubit in block.leaving:
                if qubit in place:
                    last = self.sweep.network.last_stretch(qubit)
                    table.add_stretch(BASIS, last, block.qubits.index(qubit), place[qubit])
            bits = [bit[qubit] for qubit in block.qubits]
            fates = [
                place.get(qubit, DISCARDED) if qubit in block.leaving else STAYS for qubit in block.qubits
            ]
            joining = sum(bit[qubit] for qubit in block.joining)
            blocks.append((alive - sum(bits), *bits, joining, *fates, start, len(table.channels)))
            alive -= sum(bit[qubit] for qubit in block.leaving)
        return FlatPlan(
            np.array(blocks, np.int64),
            np.array(table.channels, np.int64),
            np.array(table.links),
            np.array(table.angles, np.int64),
            np.array(table.kraus),
        )


def _blocks(sweep: Sweep) -> list[_Block]:
    blocks: list[_Block] = []
    block_of: dict[Joint, _Block] = {}
    for joint, joining, leaving, _ in sweep.visits:
        if len(joint.earlier) == 1 and not joining:  # the joint before it was on the same pair
            block_of[joint] = block = block_of[joint.earlier[0]]
            block.joints.append(joint)
            block.leaving = leaving
        else:
            block_of[joint] = _Block(joint.qubits, [joint], joining, leaving)
            blocks.append(block_of[joint])
    for qubit in sweep.alone:  # each gets a partner that does nothing
        pair = qubit, -1
        blocks.append(_Block(pair, [Joint(0, pair, np.eye(16), (), (), 0)], pair, pair))
    return blocks


class _ChannelTable:
    def __init__(self) -> None:
        self.channels: list[tuple[int, ...]] = []
        self.links: list[np.ndarray] = []
        self.angles: list[int] = []
        self.kraus: list[np.ndarray] = []
        self._pairs: dict[bytes, tuple[int, int]] = {}

    def add_stretch(self, kind: int, stretch: Stretch, side: int, place: int = 0) -> None:
        room = {PREPARATION: 2, STRETCH: 4, BASIS: 1}[kind]
        rotations = len(self.angles), len(stretch.angles)
        self.channels.append((kind, len(self.kraus), room, side, *rotations, len(self.links), place))
        self.kraus += [np.zeros((4, 4), np.complex128)] * room
        self.links += stretch.links
        self.angles += stretch.angles

    def add_pair(self, matrix: np.ndarray) -> None:
        key = matrix.astype(np.float64).tobytes()
        if key not in self._pairs:
            operators = _kraus_operators(key)
            self._pairs[key] = len(self.kraus), len(operators)
            self.kraus.extend(operators)
        self.channels.append((PAIR, *self._pairs[key], 0, 0, 0, 0, 0))


@lru_cache(maxsize=1024)
def _kraus_operators(transfer: bytes) -> np.ndarray:
    """The eigenvectors of a two-qubit channel's Choi matrix, the heaviest first."""
    paulis = PAULI_PAIRS.reshape(16, 16)
    superoperator = paulis.T @ np.frombuffer(transfer).reshape(16, 16) @ paulis.conj() / 4
    weights, vectors = np.linalg.eigh(superoperator.reshape(4, 4, 4, 4).swapaxes(1, 2).reshape(16, 16))
    kept = weights > NEGLIGIBLE
    return (vectors[:, kept] * np.sqrt(weights[kept])).T[::-1].reshape(-1, 4, 4)
