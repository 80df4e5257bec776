"""A noisy circuit as joints of two qubits and the stretches between them, and a narrow way through it."""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hqnn.engine.density.operations import Channel, Coupling, DensityOperation, ZRotation

ROUNDING = 1e-15  # an entry of a transfer matrix that is no larger stands for zero
_IDENTITY = np.eye(4)
_TERMS_PER_STRETCH = 30  # of a joint, which take as long as a pass for a stretch


@dataclass(eq=False)
class Stretch:
    """All that happens to one qubit between two joints: constant `links`, with an RZ between each two."""

    qubit: int
    links: list[np.ndarray] = field(default_factory=lambda: [_IDENTITY])
    angles: list[int] = field(default_factory=list)

    @property
    def is_idle(self) -> bool:
        return not self.angles and (self.links[0] is _IDENTITY or np.array_equal(self.links[0], _IDENTITY))


@dataclass(eq=False)
class Joint:
    """A constant channel on two qubits, with the stretch of each that leads up to it."""

    index: int
    qubits: tuple[int, int]
    matrix: np.ndarray
    before: tuple[Stretch, ...]
    earlier: tuple["Joint", ...] = field(repr=False)  # the latest joints on its qubits
    reach: int  # the qubits that can affect it, as a set of bits

    @cached_property
    def terms(self) -> int:
        return count_terms(self.matrix)


class Network:
    """If `absorbing`, a joint takes in the constant stretches before it, unless that makes it dense."""

    def __init__(self, operations: Iterable[DensityOperation], absorbing: bool = False) -> None:
        self._absorbing = absorbing
        self.joints: list[Joint] = []
        self.last_joint: dict[int, Joint] = {}
        self._open: dict[int, Stretch] = {}
        for operation in operations:
            if isinstance(operation, Channel):
                links = self.last_stretch(operation.qubit).links
                links[-1] = operation.matrix @ links[-1]
            elif isinstance(operation, ZRotation):
                stretch = self.last_stretch(operation.qubit)
                stretch.angles.append(operation.angle)
                stretch.links.append(_IDENTITY)
            else:
                self._join(*(operation.as_channel() if isinstance(operation, Coupling) else operation))

    def last_stretch(self, qubit: int) -> Stretch:
        if qubit not in self._open:
            self._open[qubit] = Stretch(qubit)
        return self._open[qubit]

    def _join(self, qubits: tuple[int, int], matrix: np.ndarray) -> None:
        before = tuple(map(self.last_stretch, qubits))
        first, second = map(self.last_joint.get, qubits)
        repeats = first is not None and first is second
        if self._absorbing:
            matrix = self._absorb(before, matrix, repeats and not any(stretch.angles for stretch in before))
        if first is not None and repeats and all(stretch.is_idle for stretch in before):
            first.matrix = (matrix if qubits == first.qubits else exchanged(matrix)) @ first.matrix
            return
        earlier = tuple(joint for joint in dict.fromkeys((first, second)) if joint is not None)
        reach = 1 << qubits[0] | 1 << qubits[1]
        for joint in earlier:
            reach |= joint.reach
        self.joints.append(Joint(len(self.joints), qubits, matrix, before, earlier, reach))
        for qubit in qubits:
            self.last_joint[qubit] = self.joints[-1]
            del self._open[qubit]

    def _absorb(self, before: tuple[Stretch, ...], matrix: np.ndarray, at_any_price: bool) -> np.ndarray:
        for side, stretch in enumerate(before):
            if stretch.angles or stretch.is_idle or stretch.qubit not in self.last_joint:
                continue
            link, by_qubit = stretch.links[0], matrix.reshape(16, 4, 4)
            merged = (by_qubit @ link if side else link.T @ by_qubit).reshape(16, 16)
            if at_any_price or count_terms(merged) <= count_terms(matrix) + _TERMS_PER_STRETCH:
                matrix, stretch.links[0] = merged, _IDENTITY
        return matrix

    def light_cone(self, measured: Iterable[int]) -> list[Joint]:
        """The joints that can affect these qubits, in the circuit's order."""
        ends = [self.last_joint[qubit] for qubit in measured if qubit in self.last_joint]
        return sorted(_with_ancestors(ends, set()), key=lambda joint: joint.index)


def count_terms(matrix: np.ndarray) -> int:
    return int(np.count_nonzero(np.abs(matrix) > ROUNDING))


def exchanged(matrix: np.ndarray) -> np.ndarray:
    """A channel on two qubits, with the other one more significant."""
    return matrix.reshape(4, 4, 4, 4).transpose(1, 0, 3, 2).reshape(16, 16)


class Visit(NamedTuple):
    joint: Joint
    joining: tuple[int, ...]  # the qubits for which it is the first joint
    leaving: tuple[int, ...]  # and the last
    width: int  # how many qubits are alive at it


class Sweep:
    """The light cone of `measured`, in an order that keeps few qubits alive at once."""

    def __init__(self, network: Network, measured: Sequence[int]) -> None:
        self.network, self.measured = network, measured
        self.alone = [qubit for qubit in measured if qubit not in network.last_joint]
        cone = network.light_cone(measured)
        last = {qubit: joint for joint in cone for qubit in joint.qubits}
        self.visits: list[Visit] = []
        alive: set[int] = set()
        for joint in _before_growing(_qubit_by_qubit(last)):
            joining = tuple(qubit for qubit in joint.qubits if qubit not in alive)
            leaving = tuple(qubit for qubit in joint.qubits if last[qubit] is joint)
            alive.update(joining)
            self.visits.append(Visit(joint, joining, leaving, len(alive)))
            alive.difference_update(leaving)

    @cached_property
    def width(self) -> int:
        return max((visit.width for visit in self.visits), default=1)


def _with_ancestors(ends: Iterable[Joint], seen: set[Joint]) -> list[Joint]:
    """Those not yet `seen`, each after its ancestors. The wider branch goes first, as it needs more room."""
    order: list[Joint] = []
    stack = [(joint, False) for joint in ends]
    while stack:
        joint, is_ready = stack.pop()
        if is_ready:
            order.append(joint)
        elif joint not in seen:
            seen.add(joint)
            stack.append((joint, True))
            stack += [
                (each, False) for each in sorted(joint.earlier, key=lambda each: each.reach.bit_count())
            ]
    return order


def _qubit_by_qubit(last: dict[int, Joint]) -> list[Joint]:
    """Always finish the living qubit that needs the fewest new ones, doing only what it needs."""
    order: list[Joint] = []
    seen: set[Joint] = set()
    starts = iter(sorted(last.values(), key=lambda joint: (joint.reach.bit_count(), joint.index)))
    awaited: set[Joint] = set()
    joined = 0
    while True:
        if awaited:
            end = min(awaited, key=lambda joint: ((joint.reach & ~joined).bit_count(), joint.index))
        elif (start := next(starts, None)) is None:
            return order
        else:
            end = start
        added = _with_ancestors([end], seen)
        order += added
        joined |= end.reach
        awaited.update(last[qubit] for joint in added for qubit in joint.qubits)
        awaited = {joint for joint in awaited if joint not in seen}


def _before_growing(order: list[Joint]) -> list[Joint]:
    """The same order, except that all that the living qubits can do comes before the next one joins."""
    later: dict[Joint, list[int]] = {joint: [] for joint in order}
    for place, joint in enumerate(order):
        for earlier in joint.earlier:
            later[earlier].append(place)
    waits = [len(joint.earlier) for joint in order]
    first = {qubit: joint for joint in reversed(order) for qubit in joint.qubits}
    grows = [any(first[qubit] is joint for qubit in joint.qubits) for joint in order]
    ready = [(True, place) for place, count in enumerate(waits) if not count]
    result = []
    while ready:
        result.append(order[heapq.heappop(ready)[1]])
        for place in later[result[-1]]:
            waits[place] -= 1
            if not waits[place]:
                heapq.heappush(ready, (grows[place], place))
    return result
