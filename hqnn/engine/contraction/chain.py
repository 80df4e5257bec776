"""The qubits of a light cone in a row that few bonds cross, each with all that happens to it."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hqnn.engine.density.network import ROUNDING, Joint, Network, Stretch

_RESIDUE = 10 * ROUNDING  # what elimination may leave of a zero


class Half(NamedTuple):
    """One qubit's side of a joint: a 4×4 factor for each value of the bond."""

    joint: Joint
    factors: np.ndarray


class Chain:
    def __init__(self, network: Network, measured: Sequence[int]) -> None:
        events: dict[int, list[Stretch | Half]] = defaultdict(list)
        crossings: dict[int, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        for joint, matrix in _as_seen(network, measured):
            halves = _halves(matrix.astype(np.float64).tobytes())
            for stretch, other, factors in zip(joint.before, joint.qubits[::-1], halves, strict=True):
                events[stretch.qubit] += [stretch, Half(joint, factors)]
                crossings[stretch.qubit][other] += math.log2(len(factors))
        for qubit in measured:
            events[qubit].append(network.last_stretch(qubit))
        by_number = sorted(events)
        options = [
            (_cuts(order, crossings), order) for order in (by_number, _by_growth(by_number, crossings))
        ]
        cuts, self.qubits = min(options, key=lambda option: (round(max(option[0]), 6), sum(option[0])))
        self.bits = max(cuts)  # of the largest environment
        self.width = 1 + math.ceil(
            round(self.bits / 2, 6)
        )  # the qubits of a mixed state as large as a pass needs
        self.sites = [
            [event for event in events[qubit] if isinstance(event, Half) or not event.is_idle]
            for qubit in self.qubits
        ]


def _as_seen(network: Network, measured: Sequence[int]) -> list[tuple[Joint, np.ndarray]]:
    """The light cone's joints, without the rows that no measurement sees. That halves the last bonds."""
    seen: dict[int, np.ndarray] = defaultdict(lambda: np.array([True, False, False, False]))
    for qubit in measured:
        seen[qubit] = _seen_before(network.last_stretch(qubit), np.array([True, True, False, False]))
    joints = []
    for joint in reversed(network.light_cone(measured)):
        matrix = joint.matrix * np.outer(*(seen[qubit] for qubit in joint.qubits)).reshape(16, 1)
        sources = (np.abs(matrix) > ROUNDING).reshape(16, 4, 4)
        for stretch, others in zip(joint.before, ((0, 2), (0, 1)), strict=True):
            seen[stretch.qubit] = _seen_before(stretch, sources.any(others))
        joints.append((joint, matrix))
    return joints[::-1]


def _seen_before(stretch: Stretch, seen: np.ndarray) -> np.ndarray:
    """Which of I, Z, X and Y can affect those that are `seen` after the stretch, at any angles."""
    for index, link in enumerate(reversed(stretch.links)):
        if seen.all():
            break
        if index:
            seen[2:] = seen[2:].any()
        seen = (np.abs(link[seen]) > ROUNDING).any(0)
    return seen


def _added(qubit: int, placed: set[int], crossings: dict[int, dict[int, float]]) -> float:
    return sum(-bits if other in placed else bits for other, bits in crossings[qubit].items())


def _cuts(order: list[int], crossings: dict[int, dict[int, float]]) -> list[float]:
    cuts, placed = [0.0], set[int]()
    for qubit in order:
        cuts.append(cuts[-1] + _added(qubit, placed, crossings))
        placed.add(qubit)
    return cuts


def _by_growth(qubits: list[int], crossings: dict[int, dict[int, float]]) -> list[int]:
    """Always take the neighbour that adds least to the cut."""
    order: list[int] = []
    placed: set[int] = set()
    for start in sorted(qubits, key=lambda qubit: sum(crossings[qubit].values())):
        border = {start} - placed
        while border:
            order.append(min(border, key=lambda qubit: (round(_added(qubit, placed, crossings), 6), qubit)))
            placed.add(order[-1])
            border = {qubit for qubit in border.union(crossings[order[-1]]) if qubit not in placed}
    return order


@lru_cache(maxsize=1024)
def _halves(transfer: bytes) -> tuple[np.ndarray, np.ndarray]:
    """By elimination, which unlike a singular value decomposition keeps the factors sparse."""
    rest = np.frombuffer(transfer).reshape(4, 4, 4, 4).swapaxes(1, 2).reshape(16, 16).copy()
    first: list[np.ndarray] = []
    second: list[np.ndarray] = []
    while True:
        rest[np.abs(rest) < _RESIDUE] = 0
        row, column = divmod(int(np.abs(rest).argmax()), 16)
        if not rest[row, column]:
            return np.reshape(first, (-1, 4, 4)), np.reshape(second, (-1, 4, 4))
        first.append(rest[:, column].copy())
        second.append(rest[row] / rest[row, column])
        rest -= np.outer(first[-1], second[-1])
