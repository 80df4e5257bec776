"""What a layer keeps between calls of one QNode on one backend. None of it is saved."""

from time import perf_counter

from cachetools import LRUCache

from hqnn.backends.gradients import DifferentiableCircuit
from hqnn.backends.interface import Backend
from hqnn.engine.circuit import Circuit
from hqnn.models.fallback import Fallback
from hqnn.tracing.tracer import Tracer

_MOST_PROGRAMS = 64
_MOST_WASTED = 4  # plans in quick succession, after which small circuits run without one
_USES_PER_PLAN = 8  # about as many as pay for one
_MOST_UNPLANNED_WIRES = 12


class LayerCache:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer, self.fallback = tracer, Fallback(tracer.qnode)
        self.seconds = 0.0
        self.latest: list[DifferentiableCircuit] = []
        self._latest_circuits: tuple[Circuit, ...] = ()
        self._prepared: LRUCache[tuple[Circuit, ...], list[DifferentiableCircuit]] = LRUCache(_MOST_PROGRAMS)
        self._wasted = 0.0

    def prepared(self, circuits: tuple[Circuit, ...], backend: Backend) -> list[DifferentiableCircuit]:
        self._wasted = max(self._wasted - 1 / _USES_PER_PLAN, 0)
        if circuits is not self._latest_circuits:  # spares hashing every gate on every call
            start = perf_counter()
            if (found := self._prepared.get(circuits)) is None:
                self._wasted = min(self._wasted + bool(self.tracer.why_called), 2 * _MOST_WASTED)
                found = [DifferentiableCircuit(each, backend, self._is_passing(each)) for each in circuits]
                self._prepared[circuits] = found
            self.latest, self._latest_circuits = found, circuits
            self.seconds += perf_counter() - start
        return self.latest

    def _is_passing(self, circuit: Circuit) -> bool:
        """Whether the function keeps giving other gates, so that a plan would cost more than it saves."""
        is_pure = self.tracer.on_state and not (self.tracer.qnode.shots or circuit.channels)
        return is_pure and self._wasted > _MOST_WASTED and circuit.n_wires <= _MOST_UNPLANNED_WIRES
