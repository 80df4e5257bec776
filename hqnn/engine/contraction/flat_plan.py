"""Writes a `ContractionPlan` as the arrays that the kernels replay."""

from typing import NamedTuple

import numpy as np

from hqnn.engine.contraction.plan import ContractionPlan, Operation
from hqnn.engine.density.flat_plan import marginal_places
from hqnn.engine.density.network import Stretch
from hqnn.engine.density.stretches import MATRIX, PER_ROTATION

# Columns of `operations`. WHAT is an output, a row of `stretches`, or a map, which its transpose follows.
KIND, SOURCE, TARGET, SIZE, WHAT = range(5)
# Columns of `maps`: a range of `terms`, which are done at each of a range of `places`.
START, STOP, FIRST_PLACE, LAST_PLACE = range(4)
WRITTEN, ADDED, ZEROS = range(3)  # what a term's target becomes
# Columns of `stretches`. The gradient of each one's matrix lies just before its notes.
FIRST, COUNT, LINK, NOTES = range(4)


class FlatPlan(NamedTuple):
    operations: np.ndarray
    passes: np.ndarray  # (passes, 3): the first operation, the last that a gradient needs again, the end
    maps: np.ndarray
    terms: np.ndarray  # (terms, 4): two sources, their target, and what becomes of it
    scales: np.ndarray  # (terms, 2)
    places: np.ndarray  # (places, 2): offsets in the source and in the target
    stretches: np.ndarray
    links: np.ndarray  # (links, 3, 4)
    angles: np.ndarray  # (rotations,): the angle that each takes
    marginals: np.ndarray  # (marginals, 2): the first output of each, and their number
    sizes: np.ndarray  # of the notes, a pass's own tensors and the environments, in vectors


def flatten(plan: ContractionPlan) -> FlatPlan:
    operations: list[tuple[int, ...]] = []
    passes, maps = [], _Maps()
    stretches: dict[Stretch, int] = {}
    for each in plan.passes:
        start = needed = len(operations)
        for operation in each.operations:
            kind, source, target, what, _ = operation
            if isinstance(what, Stretch):
                needed = len(operations) if what.angles else needed
                what = stretches.setdefault(what, len(stretches))
            elif isinstance(what, np.ndarray):
                what = maps.add(operation, what)
            operations.append((kind, source.address, target.address, target.size, what))
        passes.append((start, needed, len(operations)))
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
        np.array(maps.rows, np.int64).reshape(-1, 4),
        np.array(maps.terms, np.int64).reshape(-1, 4),
        np.array(maps.scales, np.float64).reshape(-1, 2),
        np.concatenate(maps.places),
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
        self.places: list[np.ndarray] = [np.empty((0, 2), np.int64)]
        self._known: dict[tuple, int] = {}
        self._known_places: dict[tuple[int, ...], tuple[int, int]] = {}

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
        for index, row in enumerate(factors.reshape(paulis_out * rank_out, -1).tolist()):
            to = index // rank_out * (target // paulis_out) + index % rank_out * inner
            found = [
                (at // rank_in * (source // paulis_in) + at % rank_in * inner, scale)
                for at, scale in enumerate(row)
                if scale
            ]
            if not (found or adds):
                self.terms.append((0, 0, to, ZEROS))
                self.scales.append((0.0, 0.0))
            for at in range(0, len(found), 2):
                (first, a), (second, b), *_ = *found[at : at + 2], (found[at][0], 0.0)
                self.terms.append((first, second, to, ADDED if adds or at else WRITTEN))
                self.scales.append((a, b))
        places = self._places(source // (paulis_in * rank_in), inner, rank_in, rank_out)
        self.rows.append((start, len(self.terms), *places))

    def _places(self, count: int, inner: int, *ranks: int) -> tuple[int, int]:
        """The kernel takes four at a time, so the last is repeated to fill them up."""
        if (key := (count, inner, *ranks)) not in self._known_places:
            outer, within = np.divmod(np.arange(count + -count % 4).clip(max=count - 1), inner)
            start = sum(map(len, self.places))
            self.places.append(np.outer(outer * inner, ranks) + within[:, None])
            self._known_places[key] = start, start + len(outer)
        return self._known_places[key]
