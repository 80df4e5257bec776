"""Gives the circuits and parameters for a call of a QNode, from a trace wherever one is known to hold."""

from __future__ import annotations

from operator import is_
from time import perf_counter
from typing import Any

import pennylane as qml
import torch
from torch import Tensor

from hqnn.engine.derivatives import any_tangent, is_transformed, with_plain_tensors
from hqnn.tracing.binding import Bound, bind_directly
from hqnn.tracing.lowering import Lowered, call, lower
from hqnn.tracing.randomness import Draws
from hqnn.tracing.recording import Recording, fit_for_replay
from hqnn.tracing.surroundings import Surroundings
from hqnn.tracing.tapes import TapeTraces
from hqnn.tracing.trace import Trace
from hqnn.tracing.transforms import deciding_parts, user_code
from hqnn.tracing.wiring import Wiring

_MOST_TRACES = 64
_MOST_WASTED = 3  # traces in quick succession, after which tracing pauses
_REPLAYS_PER_TRACE = 5  # about as many as pay for one
_CALLS_PER_TRACE = 50  # while tracing pauses


class Tracer:
    """Replays a trace where all that the function can reach is known to be unchanged, and else calls it.

    With `on_state`, it may give a `StateCircuit`, which only the native backend runs, and only exactly.
    `traces_tapes` makes calls quicker, but renames their circuits, by which stored jobs are found.

    Attributes:
        why_called: why the latest batch needed a call of the function; None if a trace served.
        wiring: of the trace that served the latest batch, if it is that plain.
        seconds: the time spent on tracing.
    """

    def __init__(self, qnode: qml.QNode, on_state: bool = False, traces_tapes: bool = False) -> None:
        self.qnode, self.on_state, self._traces_tapes = qnode, on_state, traces_tapes
        self._tapes = TapeTraces(qnode, on_state)
        self.why_called: str | None = None
        self.wiring: Wiring | None = None
        self.seconds = 0.0
        self._traces: dict[Any, Trace | str] = {}  # or the reason why there is none
        self._surroundings: Surroundings | None = None
        self._parts: list[Any] = []
        self._wasted = 0.0

    def bind(self, arguments: dict[str, Tensor]) -> Bound:
        """`arguments` starts with the inputs."""
        self._forget_stale_traces()
        self.wiring = None
        tensors = list(arguments.values())
        is_wrapped = any_tangent(tensors)
        conditions = _conditions(arguments, is_wrapped)
        for key in ((conditions, False), (conditions, True)):  # True is the form for extreme values
            if (trace := self._traces.get(key)) is None:
                if is_wrapped:
                    trace = self._trace_of_values(key, arguments)
                elif not (trace := self._obstacle()):
                    lowered, trace = self._trace(key, arguments)
                    if isinstance(trace, str):
                        self.why_called = trace
                        return bind_directly(lowered, tensors[0])
            if isinstance(trace, str):
                return self._call(arguments, trace)
            if (values := trace.replay(tensors)) is None:
                del self._traces[key]
                self._wasted += 1
                break
            if bound := trace.bind(values, tensors[0]):
                self._wasted, self.why_called = max(self._wasted - 1 / _REPLAYS_PER_TRACE, 0), None
                self.wiring = trace.wiring
                return bound
        return self._call(arguments, "it branches on its data")

    def _call(self, arguments: dict[str, Tensor], reason: str) -> Bound:
        self._wasted, self.why_called = max(self._wasted - 1 / _CALLS_PER_TRACE, 0), reason
        called, inputs = call(self.qnode, arguments), next(iter(arguments.values()))
        bound = self._tapes.bind(called, inputs) if self._traces_tapes and not is_transformed() else None
        return bound or bind_directly(lower(self.qnode, called, self.on_state), inputs)

    def _forget_stale_traces(self) -> None:
        parts = deciding_parts(self.qnode)
        is_same_qnode = len(parts) == len(self._parts) and all(map(is_, parts, self._parts))
        if self._surroundings and not (is_same_qnode and self._surroundings.are_unchanged()):
            self._surroundings = None
            self._traces.clear()
            self._wasted += 1
        if not is_same_qnode:
            self._parts, self._tapes = parts, TapeTraces(self.qnode, self.on_state)

    def _obstacle(self) -> str | None:
        """Why no trace is to be made now."""
        if self._wasted > _MOST_WASTED:
            return "what it reads, or the branch that it takes, keeps changing"
        if self._surroundings is None:
            start = perf_counter()
            self._surroundings = Surroundings(*user_code(self.qnode))
            self.seconds += perf_counter() - start
        return (unknown := self._surroundings.unknown) and f"it can reach {unknown}"

    def _trace_of_values(self, key: Any, arguments: dict[str, Tensor]) -> Trace | str:
        """For dual tensors and those of `torch.func`: a trace of plain ones that want a gradient."""
        found: list[Trace | str] = []
        takes_hooks = not is_transformed()

        def trace(*values: Tensor) -> None:
            if obstacle := self._obstacle():
                found.append(obstacle)
            elif self._surroundings and self._surroundings.asks_for_gradients:
                found.append("it reads requires_grad in forward mode or under torch.func")
            else:
                with torch.inference_mode(False), torch.enable_grad():
                    leaves = [value.clone().requires_grad_(value.is_floating_point()) for value in values]
                    found.append(self._trace(key, dict(zip(arguments, leaves, strict=True)), takes_hooks)[1])

        with_plain_tensors(trace, list(arguments.values()))
        return found[0]

    def _trace(
        self, key: Any, arguments: dict[str, Tensor], takes_hooks: bool = True
    ) -> tuple[Lowered, Trace | str]:
        assert self._surroundings is not None
        start = perf_counter()
        trace: Trace | str
        with fit_for_replay(arguments.values(), takes_hooks) as examples:
            arguments = dict(zip(arguments, examples, strict=True))
            with (
                Draws(self._surroundings.has_seeded_template) as draws,
                Recording(arguments.values()) as recording,
            ):
                lowered = lower(self.qnode, call(self.qnode, arguments), self.on_state)
            if draws.used_generator or not lowered.is_seeded(draws.ran_template):
                trace = "it draws random numbers"
            elif not self._surroundings.are_unchanged():
                trace = "it changes what it reads"  # the next call forgets this, as it may be a cache
            elif not recording.covers(lowered.results()):
                trace = "it reads its data in Python, or changes a tensor in place"
            else:
                trace = Trace(lowered, recording, for_extremes=key[1])
        if len(self._traces) == _MOST_TRACES:
            del self._traces[next(iter(self._traces))]
        self._traces[key] = trace
        self.seconds += perf_counter() - start
        return lowered, trace


def _conditions(arguments: dict[str, Tensor], is_wrapped: bool) -> tuple[Any, ...]:
    """All that a function may know of a call without reading its data or its surroundings."""
    inputs = next(iter(arguments.values()))
    kind = "cpu" if inputs.is_cpu else inputs.device.type  # the latter is slow enough to show at 4 qubits
    return (
        *[(name, t.shape, t.requires_grad) for name, t in arguments.items()],
        is_wrapped,
        inputs.dtype,
        inputs.device,
        torch.is_grad_enabled(),
        torch.get_default_dtype(),
        torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind),
    )
