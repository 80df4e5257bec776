"""One step of taking a PennyLane operation apart, such that its gradient is right at every angle."""

from typing import Any

import numpy as np
import pennylane as qml
import torch
from pennylane.operation import Operator
from pennylane.ops import Controlled, ControlledOp, Evolution, Exp, Pow
from scipy.sparse import issparse
from torch import Tensor

from hqnn.engine.derivatives import is_differentiated
from hqnn.errors import UnsupportedCircuitError

# PennyLane decomposes these numerically, with branches and singular points that spoil gradients.
_BY_MATRIX = (qml.QubitUnitary, qml.ControlledQubitUnitary, qml.BlockEncode, qml.StatePrep)
_UNITARIES = _BY_MATRIX[:2]
_UNITARY_TOLERANCE = 1e-4  # enough for entries typed to four digits


def decompose(operation: Operator, name: str) -> list[Operator]:
    """`name` is what the user knows the operation as."""
    tensors = [value for value in operation.data if isinstance(value, Tensor)]
    trainable = any(map(is_differentiated, tensors))
    if trainable and isinstance(operation, _BY_MATRIX):
        raise UnsupportedCircuitError(
            f"{name} has a matrix or state that needs a gradient; write it with rotation gates."
        )
    if isinstance(operation, _UNITARIES):
        require_unitary(operation.data[0], name)
    if tensors and type(operation) in (Controlled, ControlledOp, qml.CRX, qml.CRY):
        return _controlled(operation, name)
    if trainable and isinstance(operation, qml.SpecialUnitary):
        return _to_first_order(operation, name)
    if isinstance(operation, Exp) and (parts := _pauli_rotation(operation)):
        return parts
    if operation.has_decomposition and not _needs_principal_root(operation):
        return operation.decomposition()
    if operation.has_matrix and not trainable and not isinstance(operation, qml.QubitUnitary):
        matrix = qml.math.toarray(operation.matrix())
        if matrix.ndim == 2 and _is_unitary(matrix):
            return [qml.QubitUnitary(matrix, operation.wires)]
    raise UnsupportedCircuitError(
        f"{name} cannot be run: only unitary gates that PennyLane can decompose are supported."
    )


def may_vary(value: Any) -> bool:
    """Whether a matrix is likely to come from the weights, so that taking it apart once would not do."""
    if not isinstance(value, Tensor):
        return False
    return is_differentiated(value) or value.ndim != 2 or not torch.is_grad_enabled()


def require_unitary(matrix: Any, name: str) -> None:
    if not _is_unitary(matrix):
        raise UnsupportedCircuitError(f"{name} cannot be run: its matrix is not unitary.")


def is_real(value: Any) -> bool:
    """NaN counts as real, since it is to reach the outputs."""
    return not qml.math.any(abs(qml.math.imag(value)) > 1e-6)


def _is_unitary(matrix: Any) -> bool:
    matrix = matrix.toarray() if issparse(matrix) else matrix
    product = qml.math.conj(matrix.mT if isinstance(matrix, Tensor) else np.swapaxes(matrix, -1, -2)) @ matrix
    identity = qml.math.convert_like(np.eye(product.shape[-1]), product)
    return not qml.math.any(abs(product - identity) > _UNITARY_TOLERANCE)


def _needs_principal_root(operation: Operator) -> bool:
    """PennyLane takes a fixed gate's root by its matrix. Scaling the angle agrees only up to half a turn."""
    if not isinstance(operation, Pow) or operation.z % 1 == 0 or operation.base.name in ("RX", "RY", "RZ"):
        return False
    is_fixed = not any(qml.math.requires_grad(value) or is_differentiated(value) for value in operation.data)
    return is_fixed and any(qml.math.any(abs(value) > np.pi) for value in operation.data)


def _controlled(operation: Any, name: str) -> list[Operator]:
    """PennyLane's own rules take no batch, and drop a rotation whose angle happens to be zero."""
    base, controls = operation.base, list(operation.control_wires)
    flips = [qml.X(wire) for wire, value in zip(controls, operation.control_values, strict=True) if not value]
    if base.name == "GlobalPhase":
        phase = qml.PhaseShift(-base.data[0], controls[-1])
        parts = [ControlledOp(phase, controls[:-1]) if controls[:-1] else phase]
    elif base.name == "RZ":
        half, flip = base.data[0] / 2, qml.ctrl(qml.X(base.wires), controls)
        parts = [qml.RZ(half, base.wires), flip, qml.RZ(-half, base.wires), flip]
    elif base.name in ("RX", "RY"):
        # In the basis where the gate is diagonal, the engine needs half as many passes over the state.
        turn, angle = (qml.RY, -np.pi / 2) if base.name == "RX" else (qml.RX, np.pi / 2)
        diagonal = ControlledOp(qml.RZ(base.data[0], base.wires), controls)
        parts = [turn(angle, base.wires), diagonal, turn(-angle, base.wires)]
    else:
        parts = [qml.ctrl(part, controls) for part in decompose(base, name)]
    return [*flips, *parts, *flips]


def _to_first_order(operation: qml.SpecialUnitary, name: str) -> list[Operator]:
    """PennyLane's gates have the right value and gradient, but another second derivative."""

    def refuse_a_graph(_: Tensor) -> None:
        if torch.is_grad_enabled():
            raise UnsupportedCircuitError(
                f"{name} has second derivatives only on backend=native without shots."
            )

    angles = operation.data[0].clone()
    if angles.requires_grad:
        angles.register_hook(refuse_a_graph)
    return qml.SpecialUnitary(angles, operation.wires).decomposition()


def _pauli_rotation(operation: Any) -> list[Operator]:
    """PennyLane's own rule takes no torch tensor."""
    if len(operation.base.pauli_rep or ()) != 1:
        return []
    if isinstance(operation, Evolution):
        time = operation.param
    elif is_real(1j * operation.coeff):
        time = -qml.math.imag(operation.coeff)
    else:
        return []
    ((word, weight),) = operation.base.pauli_rep.items()
    time = time * (weight if isinstance(weight, Tensor) else float(np.real_if_close(weight)))
    return [qml.PauliRot(2 * time, "".join(word.values()), list(word)) if word else qml.GlobalPhase(time)]
