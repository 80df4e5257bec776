"""Derivatives of any order on the jet kernel, and the circuits that only it can run."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hqnn.backends.higher import Term, as_point, split_point
from hqnn.backends.interface import Program, Run, Shots, as_array
from hqnn.backends.memory import require_memory
from hqnn.engine.circuit import Circuit, Parameters
from hqnn.engine.jets import JetSimulator
from hqnn.engine.jets.plan import count_bits, needed_gates
from hqnn.engine.planning import plan_statevector

_ALWAYS_WHOLE, _MOST_WHOLE = 12, 21  # qubits
_SPARE_BITS = 4  # a whole state may be this much wider than the light cones before shifting angles is quicker


def suits_jets(circuit: Circuit) -> bool:
    """For a circuit without channels: the jet kernel holds one state for all outputs."""
    bits = count_bits(circuit, needed_gates(circuit))
    return bits <= _ALWAYS_WHOLE or (
        bits <= _MOST_WHOLE and bits <= plan_statevector(circuit).bits + _SPARE_BITS
    )


class JetProgram(Program):
    """Exact, and a `Differentiator` too."""

    def __init__(self, circuit: Circuit) -> None:
        self.circuit, self.n_outputs = circuit, circuit.n_outputs
        gates = needed_gates(circuit)
        bits = count_bits(circuit, gates)
        require_memory(192 << bits, bits)  # before the plan, whose tables are as long as the state
        self._simulate = JetSimulator(circuit, gates)
        self._fitting_order = -1

    def facts(self) -> dict[str, Any]:
        return {"simulation": "statevector", "simulation_width": self._simulate.plan.bits}

    def run(self, parameters: Parameters, shots: Shots | None, differentiable: bool) -> Run:
        assert shots is None
        point = as_point(parameters)

        def pullback(upstream: Tensor) -> Parameters:
            gradient = self((Term(1),), (point, upstream))[Term(1)]
            parts = split_point(gradient, self.circuit.n_shared, self.circuit.n_batched)
            return parts._replace(shared=parts.shared.sum(0))

        return Run(self((Term(None),), (point,))[Term(None)], pullback)

    def __call__(self, terms: tuple[Term, ...], tensors: Sequence[Tensor]) -> dict[Term, Tensor]:
        found, device = {}, None if tensors[0].is_cpu else tensors[0].device
        for weights, directions, parts, wanted in _passes(terms):
            if len(directions) > self._fitting_order:
                require_memory(self._simulate.scratch_bytes(len(directions)), self._simulate.plan.bits)
                self._fitting_order = len(directions)
            points = np.array([tensors[index].numpy(force=True) for index in (0, *directions)], order="C")
            results = self._simulate(points, None if weights is None else as_array(tensors[weights]), *wanted)
            for term, part in parts:
                result = torch.from_numpy(results[term.weights is not None][part])
                found[term] = result.to(device) if device else result
        return found


class _Pass(NamedTuple):
    """One call of the kernel, which also gives every derivative along only some of its directions."""

    weights: int | None
    directions: list[int]
    parts: list[tuple[Term, int]]
    wanted: list[int]  # a bit for each part, of the values and of the gradients


@lru_cache(maxsize=256)
def _passes(terms: tuple[Term, ...]) -> list[_Pass]:
    passes: list[_Pass] = []
    for term in sorted(terms, key=lambda term: (-len(term.directions), term.weights is None)):
        fits = (p for p in passes if term.weights in (None, p.weights) and term.directions <= {*p.directions})
        if (chosen := next(fits, None)) is None:
            passes.append(chosen := _Pass(term.weights, sorted(term.directions), [], [0, 0]))
        part = sum(1 << chosen.directions.index(direction) for direction in term.directions)
        chosen.parts.append((term, part))
        chosen.wanted[term.weights is not None] |= 1 << part
    return passes
