"""Gives the circuits and parameters for a call of a QNode, from a trace wherever one is known to hold."""

from __future__ import annotations

from operator import is_
from time import perf_counter
from typing import Any

import pennylane as qml
import torch
from torch import Tensor

from hqnn.engine.derivatives import has_tangent
from hqnn.tracing.binding import Binder, Bound, bind_directly
from hqnn.tracing.columns import Columns
from hqnn.tracing.extremes import Gain
from hqnn.tracing.lowering import Lowered, lower
from hqnn.tracing.randomness import Draws
from hqnn.tracing.recording import Recording
from hqnn.tracing.surroundings import Surroundings
from hqnn.tracing.transforms import deciding_parts, user_code
from hqnn.tracing.wiring import Wiring, wiring_of

_MOST_TRACES = 64
_MOST_WASTED = 3  # traces in quick succession, after which tracing pauses
_REPLAYS_PER_TRACE = 5  # about as many as pay for one
_CALLS_PER_TRACE = 50  # while tracing pauses


class Tracer:
    """Replays a trace where all that the function can reach is known to be unchanged, and else calls it.

    Attributes:
        why_called: why the latest batch needed a call of the function; None if a trace served.
        wiring: of the trace that served the latest batch, if it is that plain.
        seconds: the time spent on tracing.
    """

    def __init__(self, qnode: qml.QNode) -> None:
        self.qnode = qnode
        self.why_called: str | None = None
        self.wiring: Wiring | None = None
        self.seconds = 0.0
        self._traces: dict[Any, _Trace | str] = {}  # or the reason why there is none
        self._surroundings: Surroundings | None = None
        self._parts: list[Any] = []
        self._wasted = 0.0

    def bind(self, arguments: dict[str, Tensor]) -> Bound:
        """`arguments` starts with the inputs."""
        self._forget_stale_traces()
        self.wiring = None
        tensors = list(arguments.values())
        if any(map(has_tangent, tensors)):
            return self._call(arguments, "it is differentiated in forward mode")
        conditions = _conditions(arguments)
        for key in ((conditions, False), (conditions, True)):  # True is the form for extreme values
            if (trace := self._traces.get(key)) is None:
                if obstacle := self._obstacle():
                    return self._call(arguments, obstacle)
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
        return bind_directly(lower(self.qnode, arguments), arguments["inputs"])

    def _forget_stale_traces(self) -> None:
        parts = deciding_parts(self.qnode)
        is_same_qnode = len(parts) == len(self._parts) and all(map(is_, parts, self._parts))
        if self._surroundings and not (is_same_qnode and self._surroundings.are_unchanged()):
            self._surroundings = None
            self._traces.clear()
            self._wasted += 1
        self._parts = parts

    def _obstacle(self) -> str | None:
        """Why no trace is to be made now."""
        if self._wasted > _MOST_WASTED:
            return "what it reads, or the branch that it takes, keeps changing"
        if self._surroundings is None:
            start = perf_counter()
            self._surroundings = Surroundings(*user_code(self.qnode))
            self.seconds += perf_counter() - start
        return (unknown := self._surroundings.unknown) and f"it can reach {unknown}"

    def _trace(self, key: Any, arguments: dict[str, Tensor]) -> tuple[Lowered, _Trace | str]:
        assert self._surroundings is not None
        start, grad_mode = perf_counter(), torch.is_grad_enabled()
        trace: _Trace | str
        # Inference tensors have no version counter, and no later call could take a gradient through them.
        # The hooks hide this call from a checkpoint around the layer, which will see only the replay again.
        unhooked = torch.autograd.graph.saved_tensors_hooks(Tensor.detach, Tensor.detach)
        with torch.inference_mode(False), torch.set_grad_enabled(grad_mode), unhooked:
            # New objects, so that a function that stores one is seen to change its surroundings.
            arguments = {
                name: t.clone() if t.is_inference() else t.view_as(t) for name, t in arguments.items()
            }
            with (
                Draws(self._surroundings.has_seeded_template) as draws,
                Recording(arguments.values()) as recording,
            ):
                lowered = lower(self.qnode, arguments)
            if draws.used_generator or not lowered.is_seeded(draws.ran_template):
                trace = "it draws random numbers"
            elif not self._surroundings.are_unchanged():
                trace = "it changes what it reads"  # the next call forgets this, as it may be a cache
            elif not recording.covers([*lowered.gates.tensors, lowered.gates.amplitudes]):
                trace = "it reads its data in Python, or changes a tensor in place"
            else:
                trace = _Trace(lowered, recording, for_extremes=key[1])
        if len(self._traces) == _MOST_TRACES:
            del self._traces[next(iter(self._traces))]
        self._traces[key] = trace
        self.seconds += perf_counter() - start
        return lowered, trace


def _conditions(arguments: dict[str, Tensor]) -> tuple[Any, ...]:
    """All that a function may know of a call without reading its data or its surroundings."""
    inputs = arguments["inputs"]
    kind = "cpu" if inputs.is_cpu else inputs.device.type  # the latter is slow enough to show at 4 qubits
    return (
        *[(name, t.shape, t.requires_grad) for name, t in arguments.items()],
        inputs.dtype,
        inputs.device,
        torch.is_grad_enabled(),
        torch.get_default_dtype(),
        torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind),
    )


class _Trace:
    """With `for_extremes`, all arithmetic on angles stays in torch; otherwise the engine does what it can."""

    def __init__(self, lowered: Lowered, recording: Recording, for_extremes: bool) -> None:
        columns = Columns(recording, lowered.gates.tensors, lowered.batch, with_arithmetic=not for_extremes)
        self._binder = Binder(lowered, columns.angles, columns.n_shared, columns.n_batched)
        self._gain = None if for_extremes else Gain.of(columns.angles, columns.largest_constant)
        self._shared, self._batched, self._batch = columns.shared, columns.batched, lowered.batch
        state = lowered.gates.amplitudes
        self._amplitudes = (
            None if state is None else recording.value_of(state) or recording.add_constant(state)
        )
        sources = [view.source for block in self._shared + self._batched for view in block.views]
        self.replay = recording.replay_for([*sources, *filter(None, [self._amplitudes])])
        circuit, *others = self._binder.circuits
        is_plain = not (for_extremes or others or self.replay.calls or lowered.readout.mixing)
        self.wiring = wiring_of(circuit, columns) if is_plain else None

    def bind(self, values: dict[Any, Tensor], inputs: Tensor) -> Bound | None:
        """`values` come from `replay`. None if they are extreme and this trace is not for those."""
        shared = [block.values(values, self._batch) for block in self._shared]
        batched = [block.values(values, self._batch) for block in self._batched]
        amplitudes = None if self._amplitudes is None else values[self._amplitudes]
        if self._gain is None:
            return self._binder.extreme(shared, batched, amplitudes, inputs)
        return self._binder.ordinary(shared, batched, amplitudes, inputs, self._gain)
