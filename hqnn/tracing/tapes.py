"""Traces of all that follows a call of the function, for a function that must be called for every batch.

Taking a tape apart costs several times as much as the call. What comes of it depends only on the tape's
form, which is its operations without their numbers, so tapes of one form share a trace.
"""

from collections.abc import Hashable
from copy import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pennylane as qml
import torch
from cachetools import LRUCache
from pennylane.measurements import ExpectationMP
from pennylane.operation import Operator
from pennylane.pytrees import PyTreeStructure, flatten, unflatten
from pennylane.wires import Wires
from torch import Tensor

from hqnn.engine.derivatives import any_tangent
from hqnn.errors import UnsupportedCircuitError
from hqnn.tracing import known
from hqnn.tracing.binding import Bound
from hqnn.tracing.lowering import Call, lower
from hqnn.tracing.recording import Recording, fit_for_replay
from hqnn.tracing.trace import Trace

# These are their type, wires and data, which is quicker to read than their pytree.
_PLAIN = frozenset({qml.RX, qml.RY, qml.RZ, qml.Rot, qml.CNOT, qml.CZ, qml.H, qml.X, qml.Y, qml.Z, qml.CRZ})
_MOST_FORMS = 64
_MOST_TRACES = 4  # of one form; and of new forms in a row, after which each must recur as often to get one


class _Formless(Exception):
    """The tape holds something whose effect cannot be compared."""


@dataclass
class _Form:
    numbers: list[Any]  # as they first were
    varying: frozenset[int] = frozenset()  # those that have changed since, and are passed as tensors
    trace: Trace | None = None
    traces: int = 0
    wait: int = 0  # calls before it gets a trace


@dataclass
class _Parts:
    """A tape's form, and its tensors and other numbers in the order of its pytree's leaves."""

    form: list[Any] = field(default_factory=list)
    leaves: list[Any] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)  # which leaves are no tensors


class TapeTraces:
    def __init__(self, qnode: qml.QNode, on_state: bool) -> None:
        self._qnode, self._on_state = qnode, on_state
        self._forms: LRUCache[Hashable, _Form] = LRUCache(_MOST_FORMS)
        self._new_in_a_row = 0

    def bind(self, called: Call, inputs: Tensor) -> Bound | None:
        """None where no trace serves."""
        try:
            parts = _parts(called)
        except _Formless:
            return None
        key = (
            *parts.form,
            repr(called.nesting),
            called.batch,
            called.n_axes,
            called.wires,
            torch.is_grad_enabled(),
        )
        numbers = [parts.leaves[index] for index in parts.numbers]
        if (form := self._forms.get(key)) is None:
            self._new_in_a_row += 1
            wait = _MOST_TRACES * (self._new_in_a_row > _MOST_TRACES)
            form = self._forms[key] = _Form([copy(number) for number in numbers], wait=wait)
        elif form.wait:
            form.wait -= 1
        else:
            self._new_in_a_row = 0
        changed = {
            at
            for at, now, first in zip(parts.numbers, numbers, form.numbers, strict=True)
            if _differ(now, first)
        }
        if not changed <= form.varying:
            form.varying, form.trace = form.varying | changed, None
        if form.wait or (form.trace is None and form.traces == _MOST_TRACES):
            return None
        groups = _grouped(parts.leaves, form.varying)
        arguments = [_stacked([parts.leaves[index] for index in group]) for group in groups]
        if any_tangent(arguments):
            return None
        if form.trace is None:
            form.trace = self._trace(called, parts.leaves, groups, arguments)
            form.traces = form.traces + 1 if form.trace else _MOST_TRACES
        if form.trace is None or (values := form.trace.replay(arguments)) is None:
            form.trace = None
            return None
        return form.trace.bind(values, inputs)

    def _trace(
        self, called: Call, leaves: list[Any], groups: list[list[int]], arguments: list[Tensor]
    ) -> Trace | None:
        """The tape is built again from the arguments, since its operations hold what came of their data."""
        tape, leaves = called.tape, list(leaves)
        _, structure = flatten([tape.operations, tape.measurements])
        with fit_for_replay(arguments) as examples, Recording(examples) as recording:
            for group, example in zip(groups, examples, strict=True):
                for place, index in enumerate(group):
                    leaves[index] = example[..., place] if len(group) > 1 else example
            try:
                with qml.QueuingManager.stop_recording():
                    rebuilt = qml.tape.QuantumScript(*unflatten(leaves, structure), shots=tape.shots)
                lowered = lower(self._qnode, called._replace(tape=rebuilt, written=rebuilt), self._on_state)
            except (UnsupportedCircuitError, TypeError, ValueError):  # with tensors in place of its numbers
                return None
        if not (examples and lowered.is_seeded(False) and recording.covers(lowered.results())):
            return None
        with torch.inference_mode(False):
            return Trace(lowered, recording, for_extremes=False)


def _parts(called: Call) -> _Parts:
    parts = _Parts()
    form, leaves = parts.form, parts.leaves
    for each in (*called.tape.operations, *called.tape.measurements):
        kind = type(each)
        if kind in _PLAIN:
            form += kind, each.wires.labels
            leaves += each.data
        elif kind is ExpectationMP and type(each.obs) in _PLAIN:
            form += kind, type(each.obs), each.wires.labels
            leaves += (*each.obs.data, None)
        else:
            own, structure = flatten(each)
            form.append(_frozen(structure))
            leaves += own
    for index, leaf in enumerate(leaves):
        if isinstance(leaf, Tensor):
            form.append((leaf.shape, leaf.dtype, leaf.requires_grad))
        elif isinstance(leaf, float) or (type(leaf) in known.ARRAY_TYPES and leaf.dtype.kind in "fc"):
            form.append(() if isinstance(leaf, float) else (leaf.shape, leaf.dtype))
            parts.numbers.append(index)
        else:
            form.append(_frozen(leaf))
    return parts


def _frozen(value: Any) -> Any:
    """Equal only for values that PennyLane's own code treats alike."""
    kind = type(value)
    if known.is_constant(value):
        return kind, value
    if kind is Wires:
        return kind, value.labels
    if kind in (tuple, list):
        return kind, *map(_frozen, value)
    if kind is PyTreeStructure:
        return _frozen(value.type_), _frozen(value.metadata), *map(_frozen, value.children)
    if kind in known.ARRAY_TYPES and not value.dtype.hasobject:
        return value.shape, value.dtype, value.tobytes()
    if isinstance(value, type) and known.is_pure(value):
        return value
    if isinstance(value, Operator):
        return _frozen(flatten(value))
    raise _Formless


def _differ(now: Any, first: Any) -> bool:
    return now != first if isinstance(now, float) else not np.array_equal(now, first)


def _grouped(leaves: list[Any], varying: frozenset[int]) -> list[list[int]]:
    """The indexes of the leaves that can be stacked, which costs far less than passing each."""
    groups: dict[Hashable, list[int]] = {}
    for index, leaf in enumerate(leaves):
        if isinstance(leaf, Tensor):
            groups.setdefault((leaf.shape, leaf.dtype, leaf.requires_grad, leaf.is_cpu), []).append(index)
        elif index in varying:
            groups.setdefault(() if isinstance(leaf, float) else (leaf.shape, leaf.dtype), []).append(index)
    return list(groups.values())


def _stacked(values: list[Any]) -> Tensor:
    if not isinstance(values[0], Tensor):
        stacked = np.moveaxis(np.array(values), 0, -1)
        return torch.tensor(stacked if len(values) > 1 else stacked[..., 0])
    return torch.stack(values, -1) if len(values) > 1 else values[0]
