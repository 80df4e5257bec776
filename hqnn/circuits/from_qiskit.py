"""A Qiskit circuit as plain steps, which queue PennyLane gates with angles that torch can differentiate."""

import math
import operator
import re
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import pennylane as qml
import torch
from torch import Tensor

from hqnn.errors import UserError

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

# Qiskit rewrites all other gates in these. The two libraries define each alike.
_GATES = {
    **{"x": qml.X, "y": qml.Y, "z": qml.Z, "h": qml.Hadamard, "s": qml.S, "t": qml.T, "sx": qml.SX},
    **{"rx": qml.RX, "ry": qml.RY, "rz": qml.RZ, "p": qml.PhaseShift},
    **{"cx": qml.CNOT, "cy": qml.CY, "cz": qml.CZ, "swap": qml.SWAP, "iswap": qml.ISWAP, "ccx": qml.Toffoli},
    **{"crx": qml.CRX, "cry": qml.CRY, "crz": qml.CRZ, "cp": qml.ControlledPhaseShift},
    **{"rxx": qml.IsingXX, "ryy": qml.IsingYY, "rzz": qml.IsingZZ},
}
_WITHOUT_EFFECT = ("barrier", "delay", "id")
# By SymPy's names.
_BINARY = {"Add": operator.add, "Mul": operator.mul, "Pow": operator.pow}
_UNARY = {
    **{"sin": torch.sin, "cos": torch.cos, "tan": torch.tan, "exp": torch.exp, "log": torch.log},
    **{"asin": torch.asin, "acos": torch.acos, "atan": torch.atan, "Abs": torch.abs, "sign": torch.sign},
}

Angle = float | int | tuple[Any, ...]
"""A constant, a parameter's index, or the name of a function and then its arguments."""


class Step(NamedTuple):
    gate: str
    angles: tuple[Angle, ...]
    wires: tuple[int, ...]


def queue_steps(steps: tuple[Step, ...], values: Tensor) -> None:
    """Parameter i is `values[..., i]`."""
    for gate, angles, wires in steps:
        _GATES[gate](*[_evaluated(angle, values) for angle in angles], wires=wires)


def _evaluated(angle: Angle, values: Tensor) -> Any:
    if not isinstance(angle, tuple):
        return values[..., angle] if isinstance(angle, int) else angle
    arguments = [_evaluated(part, values) for part in angle[1:]]
    return reduce(_BINARY[angle[0]], arguments) if angle[0] in _BINARY else _UNARY[angle[0]](*arguments)


def read_steps(circuit: "QuantumCircuit", source: str) -> tuple[Step, ...]:
    """Qubit i is wire i. Parameters go in the order of their names, with x2 before x10."""
    from qiskit import transpile
    from qiskit.circuit import ParameterVector

    ordered = sorted(circuit.parameters, key=lambda parameter: _natural_order(parameter.name))
    numbered = ParameterVector("hqnn_parameter", len(ordered))
    circuit = circuit.assign_parameters(dict(zip(ordered, numbered, strict=True)))
    circuit.remove_final_measurements()
    if circuit.has_control_flow_op():
        raise UserError(f"{source} has a branch or a loop. Only a plain sequence of gates can be used.")
    # Its qubits may hold features already.
    circuit = transpile(
        circuit, basis_gates=[*_GATES, "id"], optimization_level=0, qubits_initially_zero=False
    )
    indexes = {parameter.name: index for index, parameter in enumerate(numbered)}
    steps = []
    for instruction in circuit.data:
        if instruction.name in _GATES:
            angles = tuple(_angle(angle, indexes, source) for angle in instruction.params)
            wires = tuple(circuit.find_bit(qubit).index for qubit in instruction.qubits)
            steps.append(Step(instruction.name, angles, wires))
        elif instruction.name not in _WITHOUT_EFFECT:
            raise UserError(
                f"{source} has a {instruction.name} among its gates. Only final measurements are allowed."
            )
    if all(isinstance(angle, float) for step in steps for angle in step.angles):
        raise UserError(
            f"{source} has no free parameter in its gates. Use Parameter, or `input float` in OpenQASM 3."
        )
    return tuple(steps)


def _natural_order(name: str) -> list[str | int]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", name))]


def _angle(value: Any, indexes: dict[str, int], source: str) -> Angle:
    def translated(node: Any) -> Angle:
        if node.is_number and math.isfinite(node):
            return float(node)
        if str(node) in indexes:
            return indexes[str(node)]
        if (name := type(node).__name__) not in _BINARY | _UNARY:
            raise UserError(f"{source} computes an angle with {name}, which cannot be used.")
        return name, *map(translated, node.args)

    if not getattr(value, "parameters", None):
        return float(value)
    return indexes[str(value)] if str(value) in indexes else translated(value.sympify())
