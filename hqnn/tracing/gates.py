"""PennyLane operations as the engine's five gates, its channels and its matrices."""

from collections.abc import Hashable, Iterable
from math import pi
from typing import Any

import numpy as np
import pennylane as qml
import torch
from pennylane.operation import Channel, Operator
from pennylane.ops import Adjoint, Controlled
from torch import Tensor

from hqnn.engine.circuit import Angle, Gate, Noise
from hqnn.engine.derivatives import as_pairs, is_differentiated
from hqnn.engine.jets.circuit import ENTRY
from hqnn.errors import UnsupportedCircuitError
from hqnn.tracing.decomposition import decompose, is_real, may_vary, require_unitary
from hqnn.tracing.extremes import LARGEST_ANGLE

_ROTATIONS: dict[str, tuple[Any, ...]] = {
    "RX": ("RX",),
    "RY": ("RY",),
    "RZ": ("RZ",),
    "PhaseShift": ("RZ",),
    "Rot": ("RZ", "RY", "RZ"),
}
_FIXED: dict[str, tuple[tuple[Any, float], ...]] = {
    "PauliX": (("RX", pi),),
    "PauliY": (("RY", pi),),
    "PauliZ": (("RZ", pi),),
    "Hadamard": (("RZ", pi), ("RY", pi / 2)),
    "S": (("RZ", pi / 2),),
    "T": (("RZ", pi / 4),),
    "SX": (("RX", pi / 2),),
    **dict.fromkeys(("Identity", "GlobalPhase", "Barrier", "WireCut", "Snapshot"), ()),
}
_UP_TO_A_PHASE = {"PhaseShift", *_FIXED}  # each is its gates times exp(i/2 · their first angle)
_MATRICES = (qml.SpecialUnitary, qml.QubitUnitary)
_MOST_MATRIX_WIRES = 5


class GateList:
    """Collects gates on wire labels. The angle `shared=((i, 1.0),)` stands for `tensors[i]`.

    With `on_state`, the jet kernel may run them, which takes matrices. With `keeps_phase`, the state lacks
    what an RZ by `phase` gives |0⟩.
    """

    def __init__(
        self, operations: Iterable[Operator], on_state: bool = False, keeps_phase: bool = False
    ) -> None:
        self.gates: list[Gate] = []
        self.channels: list[Noise] = []
        self.tensors: list[Tensor] = []
        self.wires: dict[Hashable, None] = {}
        self.prepared: tuple[Hashable, ...] = ()
        self.amplitudes: Tensor | None = None
        self.phase = Angle()
        self.has_matrices = False
        self._on_state, self._keeps_phase = on_state, keeps_phase
        with qml.QueuingManager.stop_recording():
            for operation in operations:
                self._add(operation, operation.name)

    def _add(self, operation: Operator, written_as: str) -> None:
        name, wires = operation.name, tuple(operation.wires)
        if name in _ROTATIONS:
            gates = [
                Gate(a, wires, self._angle(v)) for a, v in zip(_ROTATIONS[name], operation.data, strict=True)
            ]
        elif name in _FIXED:
            gates = [Gate(axis, wires, Angle(value)) for axis, value in _FIXED[name]]
            # As written, it gives the outputs its batch axis or its NaN even where the phase is dropped.
            if name == "GlobalPhase" and (name == written_as or self._keeps_phase):
                self.phase = self.phase.plus(self._angle(operation.data[0]).times(2))
        elif name in ("CNOT", "CZ"):
            gates = [Gate(name, wires)]
        else:
            self._add_compound(operation, written_as)
            return
        if gates:
            self.gates += gates
            self.wires.update(dict.fromkeys(wires))
            if self._keeps_phase and name in _UP_TO_A_PHASE:
                self.phase = self.phase.plus(gates[0].angle.times(-1))

    def _add_compound(self, operation: Operator, written_as: str) -> None:
        name = operation.name if operation.name == written_as else f"{operation.name} (in {written_as})"
        as_matrix = self._on_state and len(operation.wires) <= _MOST_MATRIX_WIRES
        if isinstance(operation, qml.StatePrep) and (not self.prepared or self._joins_the_state(operation)):
            self._prepare(operation)
        elif isinstance(operation, Channel):
            self._add_channel(operation, name)
        elif (
            as_matrix and isinstance(_innermost(operation), _MATRICES) and any(map(may_vary, operation.data))
        ):
            self._add_matrix(operation, name)
        else:
            try:
                parts = decompose(operation, name)
            except UnsupportedCircuitError:
                if not (as_matrix and operation.has_matrix):
                    raise
                self._add_matrix(operation, name)
            else:
                for part in parts:
                    self._add(part, written_as)

    def _add_channel(self, operation: Channel, name: str) -> None:
        if len(operation.wires) > 2:
            raise UnsupportedCircuitError(f"{name} cannot be run: it is a channel on more than two wires.")
        if any(map(is_differentiated, operation.data)) or operation.batch_size:
            raise UnsupportedCircuitError(f"{name} cannot be run: its strength is trainable or batched.")
        kraus = [
            each.numpy(force=True) if isinstance(each, Tensor) else each
            for each in operation.kraus_matrices()
        ]
        self.channels.append(Noise.from_kraus(len(self.gates), tuple(operation.wires), kraus, operation.name))
        self.wires.update(dict.fromkeys(operation.wires))

    def _add_matrix(self, operation: Operator, name: str) -> None:
        matrix = operation.matrix()
        if not isinstance(_innermost(operation), qml.SpecialUnitary):
            require_unitary(matrix, name)
        entries = as_pairs(torch.as_tensor(matrix).to(torch.complex128)).flatten(-3)
        wires = tuple(operation.wires)
        self.gates += [Gate(ENTRY, wires, self._angle(entries[..., i])) for i in range(entries.shape[-1])]
        self.wires.update(dict.fromkeys(wires))
        self.has_matrices = True

    def _angle(self, value: Any) -> Angle:
        is_complex = value.is_complex() if isinstance(value, Tensor) else np.iscomplexobj(value)
        if is_complex and not is_real(value):
            raise UnsupportedCircuitError("A gate got a complex angle, so it is not unitary.")
        value = value.real if is_complex else value
        if not isinstance(value, Tensor):
            if np.ndim(value) == 0 and abs(value) <= LARGEST_ANGLE[torch.float32]:
                return Angle(float(value))
            value = torch.tensor(np.asarray(value) + 0.0)
        self.tensors.append(value)
        return Angle(shared=((len(self.tensors) - 1, 1.0),))

    def _joins_the_state(self, operation: qml.StatePrep) -> bool:
        """Whether a further state is multiplied into the first, rather than made by gates."""
        is_apart = not any(wire in self.wires for wire in operation.wires)
        return self._on_state and is_apart and isinstance(operation.data[0], Tensor)

    def _prepare(self, operation: qml.StatePrep) -> None:
        if any(wire in self.wires for wire in operation.wires):
            raise UnsupportedCircuitError(f"{operation.name} must come before every other gate on its wires.")
        state = operation.data[0]
        if not isinstance(state, Tensor):
            state = torch.tensor(operation.state_vector().reshape(state.shape))
        if self.amplitudes is not None:
            state = (self.amplitudes.to(state.device)[..., :, None] * state[..., None, :]).flatten(-2)
        self.amplitudes = state
        self.prepared += tuple(operation.wires)
        self.wires.update(dict.fromkeys(self.prepared))


def _innermost(operation: Operator) -> Operator:
    return _innermost(operation.base) if isinstance(operation, Controlled | Adjoint) else operation
