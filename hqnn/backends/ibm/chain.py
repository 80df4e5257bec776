"""The chain of neighbouring qubits with the least error, for a circuit whose wires form a line.

Qiskit's layout search gives up on long chains and routes them instead. Here the qubits are visited in order,
and all that matters of the choices so far is which links lead on to the qubits that are left, and how they
are joined up behind. On IBM's heavy-hexagon devices there are few such frontiers, so the result is exact.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations
from math import log1p
from statistics import median
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import rustworkx

from hqnn.backends.ibm.calibration import Calibration

if TYPE_CHECKING:  # `hqnn devices` has no need of torch
    from hqnn.engine.circuit import Circuit

_MOST_FRONTIERS = 400  # a square lattice has more; those with the fewest pieces are kept
_END = -1

# For each piece of chain behind the frontier, the qubit that each of its two ends leads on to, or `_END`.
_Frontier = tuple[tuple[int, int], ...]
_WHOLE: _Frontier = ((_END, _END),)


class _Wear(NamedTuple):
    """What the circuit asks of an average qubit and link."""

    rotations: float
    couplings: float
    seconds: float


class _Visit(NamedTuple):
    """The choices at one qubit, one entry each."""

    before: np.ndarray  # the frontier's number
    after: np.ndarray
    onward: list[tuple[int, ...] | None]  # the later qubits that it is linked to, or None if it is left out


def chain_layout(circuit: Circuit, calibration: Calibration) -> tuple[int, ...] | None:
    """A physical qubit for each wire such that no gate needs routing, if the wires and device have a line."""
    if (line := wires_in_line(circuit)) is None:
        return None
    chain = _best_chain(calibration, len(line), _wear(circuit, calibration))
    return chain and tuple(qubit for _, qubit in sorted(zip(line, chain, strict=True)))


def wires_in_line(circuit: Circuit) -> list[int] | None:
    """An order in which every gate joins neighbours. None if there is none, or no gate joins any."""
    graph = rustworkx.PyGraph(multigraph=False)
    graph.add_nodes_from(range(circuit.n_wires))
    graph.add_edges_from_no_data([gate.wires for gate in circuit.gates if len(gate.wires) == 2])
    if not graph.num_edges() or max(map(graph.degree, graph.nodes())) > 2 or rustworkx.cycle_basis(graph):
        return None
    line: list[int] = []
    for piece in sorted(rustworkx.connected_components(graph), key=min):
        end = min(wire for wire in piece if graph.degree(wire) < 2)
        line += [end, *(wire for _, wire in rustworkx.dfs_edges(graph, end))]
    return line


def longest_chain(calibration: Calibration) -> int:
    least = _least_errors(calibration, len(calibration.usable), _Wear(0, 0, 0))
    return int(np.isfinite(least[-1][0][0]).nonzero()[0].max())


def _wear(circuit: Circuit, calibration: Calibration) -> _Wear:
    depth: Counter[int] = Counter()
    pairs = [gate.wires for gate in circuit.gates if len(gate.wires) == 2]
    for first, second in pairs:
        depth[first] = depth[second] = 1 + max(depth[first], depth[second])
    duration = median(gate.duration for (_, where), gate in calibration.gates.items() if len(where) == 2)
    wires = circuit.n_wires
    return _Wear(len(circuit.gates) / wires, len(pairs) / (wires - 1), duration * max(depth.values()))


@lru_cache(maxsize=64)
def _best_chain(calibration: Calibration, length: int, wear: _Wear) -> tuple[int, ...] | None:
    least = _least_errors(calibration, length, wear)
    if not np.isfinite(least[-1][0][0, length]):
        return None
    chain, frontier = rustworkx.PyGraph(), 0
    chain.add_nodes_from(range(calibration.n_qubits))
    for (qubit, visit), (_, totals) in zip(reversed(_visits(calibration).items()), least[::-1], strict=True):
        choice = np.where(visit.after == frontier, totals[:, length], np.inf).argmin()
        frontier = visit.before[choice]
        if (onward := visit.onward[choice]) is not None:
            length -= 1
            chain.add_edges_from_no_data([(qubit, other) for other in onward])
    end = min(qubit for qubit in chain.nodes() if chain.degree(qubit) == 1)
    return (end, *(qubit for _, qubit in rustworkx.dfs_edges(chain, end)))


def _least_errors(calibration: Calibration, length: int, wear: _Wear) -> list[tuple[np.ndarray, np.ndarray]]:
    """After each visit, the least error of each frontier and of each choice, by the qubits taken so far."""
    links = {
        frozenset(where): -log1p(-gate.error) * wear.couplings
        for (_, where), gate in calibration.gates.items()
    }
    least, found = np.where(np.arange(length + 1), np.inf, 0.0)[None], []
    for qubit, visit in _visits(calibration).items():
        own = _qubit_error(calibration, qubit, wear)
        errors = {
            onward: own + sum(links[frozenset((qubit, other))] for other in onward)
            for onward in {*visit.onward} - {None}
            if onward is not None
        }
        added = np.array([np.nan if onward is None else errors[onward] for onward in visit.onward])
        totals, taken = least[visit.before], ~np.isnan(added)
        totals[taken, 1:] = totals[taken, :-1] + added[taken, None]
        totals[taken, 0] = np.inf
        least = np.full((visit.after.max() + 1, length + 1), np.inf)
        np.minimum.at(least, visit.after, totals)
        found.append((least, totals))
    return found


def _qubit_error(calibration: Calibration, index: int, wear: _Wear) -> float:
    qubit = calibration.qubits[index]
    waiting = wear.seconds * (1 / qubit.t1 + 2 / qubit.t2) / 6  # the infidelity of a short wait
    return waiting - log1p(-qubit.readout_error) + wear.rotations * calibration.gates["sx", (index,)].error


@lru_cache(maxsize=8)
def _visits(calibration: Calibration) -> dict[int, _Visit]:
    """Frontier 0 is the empty one before the first qubit, and the whole chain after the last."""
    visits, frontiers = {}, list[_Frontier]([()])
    for qubit in (qubits := sorted(calibration.usable)):
        later = sorted(other for other in calibration.neighbours[qubit] if other > qubit)
        choices = [
            (before, after, onward)
            for before, frontier in enumerate(frontiers)
            for after, onward in _choices(frontier, qubit, later)
            if qubit != qubits[-1] or after == _WHOLE
        ]
        frontiers = sorted(dict.fromkeys(after for _, after, _ in choices), key=len)[:_MOST_FRONTIERS]
        number = {frontier: index for index, frontier in enumerate(frontiers)}
        before, after, onward = zip(*((b, number[a], o) for b, a, o in choices if a in number), strict=True)
        visits[qubit] = _Visit(np.array(before), np.array(after), list(onward))
    return visits


def _choices(
    frontier: _Frontier, qubit: int, later: list[int]
) -> Iterator[tuple[_Frontier, tuple[int, ...] | None]]:
    """The frontiers that can follow, each with the qubit's links onward."""
    arriving = [piece for piece in frontier if qubit in piece]
    if not arriving:
        yield frontier, None
    if frontier == _WHOLE or len(arriving) > 2 or (qubit, qubit) in arriving:
        return  # a second chain, a fork or a loop
    others = [piece for piece in frontier if qubit not in piece]
    far_ends = [first + second - qubit for first, second in arriving]
    ended = sum(piece.count(_END) for piece in others)
    for count in range(3 - len(arriving)):
        for onward in combinations(later, count):
            first, second = sorted([*far_ends, *onward, _END, _END][:2])
            is_whole, is_loop = second == _END, first == second != _END
            if not is_loop and not (is_whole and others) and ended + (first == _END) <= 2:
                yield tuple(sorted([*others, (first, second)])), onward
