"""Gives the circuits and parameters for a call of a QNode, from a trace wherever one is sure to hold."""

from __future__ import annotations

from collections.abc import Sequence
from time import perf_counter
from typing import Any, NamedTuple

import pennylane as qml
import torch
from torch import Tensor

from hqnn.engine.circuit import Angle, Circuit, Parameters
from hqnn.tracing.columns import Block, Columns
from hqnn.tracing.lowering import Layout, Lowered, lower
from hqnn.tracing.measurements import Mixing
from hqnn.tracing.recording import Recording
from hqnn.tracing.surroundings import Surroundings, random_state

_MOST_TRACES = 64
_MOST_RETRACES = 3  # in quick succession, after which tracing is given up
_REPLAYS_PER_TRACE = 5  # about as many as pay for one


class Bound(NamedTuple):
    """One call: what to run, and how to turn the circuits' readings into the layer's outputs."""

    circuits: tuple[Circuit, ...]
    parameters: Parameters
    blocks: tuple[tuple[int, bool], ...]  # (columns, want a gradient), the shared ones first
    mixing: Mixing | None
    layout: Layout


class Tracer:
    """Traces once per input shape. Where a trace might not hold, the function is called for every batch."""

    def __init__(self, qnode: qml.QNode) -> None:
        self.qnode = qnode
        self._traces: dict[Any, _Trace | None] = {}
        self._retraces = 0.0
        self.seconds = 0.0  # spent on tracing

    def bind(self, arguments: dict[str, Tensor]) -> Bound:
        """`arguments` starts with the inputs."""
        inputs = arguments["inputs"]
        key = (inputs.shape, inputs.dtype, inputs.device)
        trace = self._traces.get(key)
        if trace is not None and not trace.holds():
            self._retraces += 1
            self._traces.clear()
        if key not in self._traces and self._retraces <= _MOST_RETRACES:
            start = perf_counter()
            bound = self._trace(key, arguments)
            self.seconds += perf_counter() - start
            return bound
        if trace is not None and key in self._traces:
            if (replayed := trace.bind(list(arguments.values()))) is not None:
                self._retraces = max(self._retraces - 1 / _REPLAYS_PER_TRACE, 0)
                return replayed
            self._traces[key] = None
        return _bind_directly(lower(self.qnode, arguments), inputs)

    def _trace(self, key: Any, arguments: dict[str, Tensor]) -> Bound:
        if len(self._traces) == _MOST_TRACES:
            del self._traces[next(iter(self._traces))]
        surroundings, before = Surroundings(self.qnode.func), random_state()
        with torch.inference_mode(False), torch.enable_grad():
            arguments = {name: t.clone() if t.is_inference() else t for name, t in arguments.items()}
            with Recording(arguments.values()) as recording:
                lowered = lower(self.qnode, arguments)
            repeatable = (
                surroundings.is_repeatable and not lowered.gates.is_random and random_state() == before
            )
            trace = (
                _Trace(lowered, recording, surroundings) if repeatable and recording.is_replayable else None
            )
        usable = trace is not None and recording.is_replayable and trace.holds()
        self._traces[key] = trace if usable else None
        bound = trace.bind(list(arguments.values())) if trace is not None and usable else None
        return bound or _bind_directly(lowered, arguments["inputs"])


class _Trace:
    def __init__(self, lowered: Lowered, recording: Recording, surroundings: Surroundings) -> None:
        columns = Columns(recording, lowered.gates.tensors, lowered.batch)
        self._circuits = lowered.circuits(columns.angles, columns.n_shared, columns.n_batched)
        self._shared: list[Block] = columns.shared
        self._batched: list[Block] = columns.batched
        state = lowered.gates.amplitudes
        self._amplitudes = (
            None if state is None else recording.value_of(state) or recording.add_constant(state)
        )
        sources = [view.source for block in self._shared + self._batched for view in block.views]
        self._replay = recording.replay_for([*sources, *filter(None, [self._amplitudes])])
        self._batch, self._mixing, self._layout = lowered.batch, lowered.readout.mixing, lowered.layout
        self._surroundings, self._constants = surroundings, recording.constants

    def holds(self) -> bool:
        unchanged = all(t._version == version and not t.requires_grad for t, version in self._constants)
        return unchanged and self._surroundings.are_unchanged()

    def bind(self, arguments: list[Tensor]) -> Bound | None:
        values = self._replay(arguments)
        if values is None:
            return None
        shared = [block.values(values, self._batch) for block in self._shared]
        batched = [block.values(values, self._batch) for block in self._batched]
        amplitudes = None if self._amplitudes is None else values[self._amplitudes]
        joined = _join(shared, batched, amplitudes, arguments[0], self._batch)
        return Bound(self._circuits, *joined, self._mixing, self._layout)


def _bind_directly(lowered: Lowered, inputs: Tensor) -> Bound:
    """Every angle that is a tensor gets a column of its own."""
    shared: list[Tensor] = []
    batched: list[Tensor] = []
    angles = []
    for tensor in lowered.gates.tensors:
        columns = batched if tensor.ndim else shared
        term = ((len(columns), 1.0),)
        angles.append(Angle(batched=term) if tensor.ndim else Angle(shared=term))
        columns.append(tensor.unsqueeze(-1))
    joined = _join(shared, batched, lowered.gates.amplitudes, inputs, lowered.batch)
    circuits = lowered.circuits(angles, len(shared), len(batched))
    return Bound(circuits, *joined, lowered.readout.mixing, lowered.layout)


def _join(
    shared: list[Tensor], batched: list[Tensor], amplitudes: Tensor | None, like: Tensor, batch: int
) -> tuple[Parameters, tuple[tuple[int, bool], ...]]:
    def side_by_side(blocks: Sequence[Tensor], *rows: int) -> Tensor:
        blocks = [b if b.dtype == like.dtype and b.device == like.device else b.to(like) for b in blocks]
        return (
            blocks[0] if len(blocks) == 1 else torch.cat(blocks, -1) if blocks else like.new_zeros(*rows, 0)
        )

    if amplitudes is not None:
        amplitudes = amplitudes.to(like.device, like.dtype.to_complex()).expand(batch, -1)
    parameters = Parameters(side_by_side(shared), side_by_side(batched, batch), amplitudes)
    return parameters, tuple([(block.shape[-1], block.requires_grad) for block in shared + batched])
