"""Writes a `ContractionPlan` as the arrays that the kernels replay."""

from typing import NamedTuple

import numpy as np

from hqnn.engine.contraction.plan import ContractionPlan, Operation
from hqnn.engine.density.flat_plan import marginal_places
from hqnn.engine.density.network import Stretch
from hqnn.engine.density.stretches import MATRIX, PER_ROTATION

# Columns of `operations`. WHAT is an output, a row of `stretches`, or a map, which its transpose follows.
KIND, SOURCE, TARGET, SIZE, WHAT = range(5)
# Columns of `maps`: a range of `terms`, and two loops, each a count and the source's and target's strides.
START, STOP, OUTER, INNER = 0, 1, 2, 5
# Columns of `stretches`. The gradient of each one's matrix lies just before its notes.
FIRST, COUNT, LINK, NOTES = range(4)


class FlatPlan(NamedTuple):
    operations: np.ndarray
    passes: np.ndarray  # where each starts among the operations, and where the last ends
    maps: np.ndarray
    terms: np.ndarray  # (terms, 4): two sources, their target, and whether they are added to it
    scales: np.ndarray  # (terms, 2)
    stretches: np.ndarray
    links: np.ndarray  # (links, 3, 4)
    angles: np.ndarray  # (rotations,): the angle that each takes
    marginals: np.ndarray  # (marginals, 2): the first output of each, and their number
    sizes: np.ndarray  # of the notes, a pass's own tensors and the environments, in vectors


def flatten(plan: ContractionPlan) -> FlatPlan:
    operations: list[tuple[int, ...]] = []
    passes, maps = [0], _Maps()
    stretches: dict[Stretch, int] = {}
    for each in plan.passes:
        for operation in each.operations:
            kind, source, target, what, _ = operation
            if isinstance(what, Stretch):
                what = stretches.setdefault(what, len(stretches))
            elif isinstance(what, np.ndarray):
                what = maps.add(operation, what)
            operations.append((kind, source.address, target.address, target.size, what))
        passes.append(len(operations))
    rows: list[tuple[int, ...]] = []
    links: list[np.ndarray] = []
    angles: list[int] = []
    notes = 0
    for stretch in stretches:
        rows.append((len(angles), len(stretch.angles), len(links), notes + MATRIX))
        notes += 2 * MATRIX + PER_ROTATION * len(stretch.angles)
        links += stretch.links
        angles += stretch.angles
    return FlatPlan(
        np.array(operations, np.int64),
        np.array(passes, np.int64),
        np.array(maps.rows, np.int64).reshape(-1, 8),
        np.array(maps.terms, np.int64).reshape(-1, 4),
        np.array(maps.scales, np.float64).reshape(-1, 2),
        np.array(rows, np.int64).reshape(-1, 4),
        np.array(links).reshape(-1, 4, 4)[:, 1:].copy(),
        np.array(angles, np.int64),
        marginal_places(plan.readings),
        np.array([notes, plan.own_vectors, plan.environments], np.int64),
    )


class _Maps:
    """The sparse operations, each kept once however many qubits use it."""

    def __init__(self) -> None:
        self.rows: list[tuple[int, ...]] = []
        self.terms: list[tuple[int, ...]] = []
        self.scales: list[tuple[float, ...]] = []
        self._known: dict[tuple, int] = {}

    def add(self, operation: Operation, factors: np.ndarray) -> int:
        _, source, target, _, inner = operation
        key = factors.tobytes(), factors.shape, source.size, inner
        if key not in self._known:
            self._known[key] = len(self.rows)
            self._add(factors, source.size, target.size, inner, False)
            # Environments, and the last tensor of a pass, have several readers, whose gradients add up.
            self._add(factors.transpose(2, 3, 0, 1), target.size, source.size, inner, 1 in factors.shape[::2])
        return self._known[key]

    def _add(self, factors: np.ndarray, source: int, target: int, inner: int, adds: bool) -> None:
        paulis_out, rank_out, paulis_in, rank_in = factors.shape
        start = len(self.terms)
        for pauli, bond in np.ndindex(paulis_out, rank_out):
            own = factors[pauli, bond]
            paulis, bonds = own.nonzero()
            sources, scales = (
                (paulis * (source // paulis_in) + bonds * inner).tolist(),
                own[paulis, bonds].tolist(),
            )
            for at in range(0, max(len(sources), not adds), 2):
                pair = (sources[at : at + 2] * 2 + [0, 0])[:2]
                self.terms.append((*pair, pauli * (target // paulis_out) + bond * inner, adds or at > 0))
                self.scales.append((*scales[at : at + 2], 0.0, 0.0)[:2])
        outer = source // (paulis_in * rank_in * inner), rank_in * inner, rank_out * inner
        shorter, longer = sorted([outer, (inner, 1, 1)])
        self.rows.append((start, len(self.terms), *shorter, *longer))
