"""Plans the passes along a `Chain`.

An environment is all qubits on one side of a cut, contracted: one number for each value of the bonds that
cross it. A pass takes one across a qubit, with the qubit's I, Z, X and Y as a further, leading index
meanwhile. An output is the dot product of a left and a right environment. Addresses count vectors: the
passes' own tensors, which every pass overwrites, lie below 0 and the environments above.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress, product
from typing import NamedTuple

import numpy as np

from hqnn.engine.contraction.chain import Chain, Half
from hqnn.engine.density.network import Stretch
from hqnn.engine.density.plan import Reading

SPARSE, STRETCH, TRANSPOSED, DOT, DRAW = range(5)
_OPERATION_WORK = 40  # what takes as long as that many entries
_FORWARD_BONUS = 1.5  # a pass forward in time gives both I and Z
_ZERO_STATE = np.array([1.0, 1, 0, 0])


class Tensor(NamedTuple):
    address: int
    size: int


class Operation(NamedTuple):
    """By `kind`:

    SPARSE: `what` is (target's Pauli, its bond, source's Pauli, its bond), for a bond above `inner` entries.
    STRETCH, TRANSPOSED: the matrix of the stretch `what`, on the leading index.
    DOT: output `what` is the dot product of `source` and `target`.
    DRAW: `source` holds the environments for I and for Z. The one for bit `what` replaces the first.
    """

    kind: int
    source: Tensor
    target: Tensor
    what: np.ndarray | Stretch | int
    inner: int = 1


class _Environment(NamedTuple):
    tensor: Tensor
    bonds: tuple[tuple[int, int], ...]  # (joint, its rank), in rising order


@dataclass
class _Pass:
    operations: list[Operation] = field(default_factory=list)
    used: int = 0
    results: dict[bool, _Environment] = field(default_factory=dict)

    def add(self, kind: int, source: Tensor, size: int, what: np.ndarray | Stretch, inner: int = 1) -> Tensor:
        self.used += size
        self.operations.append(Operation(kind, source, Tensor(-self.used, size), what, inner))
        return self.operations[-1].target


class ContractionPlan:
    """Either `read` outputs, or `draw` shots. Address 0 holds the empty environment, 1."""

    def __init__(self, chain: Chain) -> None:
        self.chain = chain
        self.readings: Sequence[Reading] = ()
        self.passes: list[_Pass] = []
        self.environments = 1
        self.n_drawn = 0
        self.passes_per_input = 0  # the passes that all shots of an input share
        self._place = {qubit: place for place, qubit in enumerate(chain.qubits)}
        self._known: dict[tuple[int, int, bool | None], tuple[_Pass, _Environment]] = {}
        self._traced = {side: [_Environment(Tensor(0, 1), ())] for side in ("left", "right")}

    @property
    def own_vectors(self) -> int:
        return max(each.used for each in self.passes)

    @property
    def work(self) -> int:
        sizes = (max(op.source.size, op.target.size) for each in self.passes for op in each.operations)
        return sum(_OPERATION_WORK + size for size in sizes)

    def read(self, readings: Sequence[Reading]) -> "ContractionPlan":
        self.readings, dots = readings, _Pass()
        for qubits, column, is_marginal in readings:
            for offset, chosen in enumerate(product((0, 1) if is_marginal else (1,), repeat=len(qubits))):
                left, right = self._ends({self._place[qubit] for qubit in compress(qubits, chosen)})
                dots.operations.append(Operation(DOT, left.tensor, right.tensor, column + offset))
        self.passes.append(dots)
        return self

    def draw(self, measured: Sequence[int]) -> "ContractionPlan":
        """Each bit from its distribution given those to its left, with all to its right traced out."""
        self._right_of(0)
        self.passes_per_input, left = len(self.passes), self._left_of(0)
        self.n_drawn = len(measured)
        self._known.clear()
        column = {qubit: column for column, qubit in enumerate(measured)}
        for place, qubit in enumerate(self.chain.qubits):
            before, left = left, self._across(left, place, False)
            if qubit in column:
                self._across(before, place, True)
                both = Tensor(left.tensor.address, 2 * left.tensor.size)
                self.passes.append(
                    _Pass([Operation(DRAW, both, self._right_of(place).tensor, column[qubit])])
                )
        return self

    def _ends(self, word: set[int]) -> tuple[_Environment, _Environment]:
        if not word:
            return self._left_of(0), self._left_of(0)
        first, last = min(word), max(word)
        left, right = self._left_of(first), self._right_of(last)
        for place in range(first, last):
            left = self._across(left, place, place in word)
        if not self._is_forward(left, last) and self._is_forward(right, last):
            return left, self._across(right, last, True)
        return self._across(left, last, True), right

    def _left_of(self, place: int) -> _Environment:
        traced = self._traced["left"]
        while len(traced) <= place:
            traced.append(self._across(traced[-1], len(traced) - 1, False))
        return traced[place]

    def _right_of(self, place: int) -> _Environment:
        traced, count = self._traced["right"], len(self.chain.sites)
        while len(traced) < count - place:
            traced.append(self._across(traced[-1], count - len(traced), False))
        return traced[count - 1 - place]

    def _is_forward(self, before: _Environment, place: int) -> bool:
        """A qubit can be followed in either direction of time. Better is the one that closes bonds first."""
        closing = dict(before.bonds)

        def entries(events: Sequence[Stretch | Half]) -> int:
            size, total = before.tensor.size, 0
            for event in events:
                if isinstance(event, Half):
                    rank = len(event.factors)
                    size = size // rank if event.joint.index in closing else size * rank
                total += size
            return total + before.tensor.size

        return entries(self.chain.sites[place]) <= _FORWARD_BONUS * entries(self.chain.sites[place][::-1])

    def _across(self, before: _Environment, place: int, is_z: bool) -> _Environment:
        is_forward, pauli = self._is_forward(before, place), np.eye(4)[int(is_z)]
        key = before.tensor.address, place, None if is_forward else is_z
        if key not in self._known:
            self._known[key] = self._follow(before, place, _ZERO_STATE if is_forward else pauli, is_forward)
        own, (tensor, bonds) = self._known[key]
        if is_z not in own.results:
            target = Tensor(self.environments, tensor.size // 4)
            self.environments += target.size
            end = pauli if is_forward else _ZERO_STATE
            own.operations.append(Operation(SPARSE, tensor, target, end.reshape(1, 1, 4, 1)))
            own.results[is_z] = _Environment(target, bonds)
        return own.results[is_z]

    def _follow(
        self, before: _Environment, place: int, start: np.ndarray, is_forward: bool
    ) -> tuple[_Pass, _Environment]:
        own, bonds = _Pass(), list(before.bonds)
        tensor = own.add(SPARSE, before.tensor, 4 * before.tensor.size, start.reshape(4, 1, 1, 1))
        for event in self.chain.sites[place][:: 1 if is_forward else -1]:
            if isinstance(event, Stretch):
                tensor = own.add(STRETCH if is_forward else TRANSPOSED, tensor, tensor.size, event)
                continue
            bond = event.joint.index, len(event.factors)
            inner = math.prod(rank for joint, rank in bonds if joint > bond[0])
            factors = event.factors if is_forward else event.factors.swapaxes(1, 2)
            if bond in bonds:
                bonds.remove(bond)
                tensor = own.add(
                    SPARSE, tensor, tensor.size // bond[1], factors.transpose(1, 2, 0)[:, None], inner
                )
            else:
                bonds = sorted([*bonds, bond])
                tensor = own.add(
                    SPARSE, tensor, tensor.size * bond[1], factors.swapaxes(0, 1)[..., None], inner
                )
        self.passes.append(own)
        return own, _Environment(tensor, tuple(bonds))
