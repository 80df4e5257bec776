"""PennyLane operations as the engine's five gates. Global phases are dropped."""

from collections.abc import Hashable, Iterable
from math import pi
from typing import Any

import numpy as np
import pennylane as qml
import torch
from pennylane.operation import Operator
from torch import Tensor

from hqnn.engine.circuit import Angle, Gate
from hqnn.errors import UnsupportedCircuitError
from hqnn.tracing.decomposition import decompose, is_real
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


class GateList:
    """Collects gates on wire labels. The angle `shared=((i, 1.0),)` stands for `tensors[i]`."""

    def __init__(self, operations: Iterable[Operator]) -> None:
        self.gates: list[Gate] = []
        self.tensors: list[Tensor] = []
        self.wires: dict[Hashable, None] = {}
        self.prepared: tuple[Hashable, ...] = ()
        self.amplitudes: Tensor | None = None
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
            if name == written_as == "GlobalPhase":  # it still gives the outputs its batch axis, or its NaN
                self._angle(operation.data[0])
        elif name in ("CNOT", "CZ"):
            gates = [Gate(name, wires)]
        elif isinstance(operation, qml.StatePrep) and not self.prepared:
            self._prepare(operation)
            return
        else:
            for part in decompose(operation, name if name == written_as else f"{name} (in {written_as})"):
                self._add(part, written_as)
            return
        if gates:
            self.gates += gates
            self.wires.update(dict.fromkeys(wires))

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

    def _prepare(self, operation: qml.StatePrep) -> None:
        if any(wire in self.wires for wire in operation.wires):
            raise UnsupportedCircuitError(f"{operation.name} must come before every other gate on its wires.")
        state = operation.data[0]
        self.amplitudes = (
            state
            if isinstance(state, Tensor)
            else torch.tensor(operation.state_vector().reshape(state.shape))
        )
        self.prepared = tuple(operation.wires)
        self.wires.update(dict.fromkeys(self.prepared))
