"""What stands between a QNode's function and the simulator. Each part is honoured or refused."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.ops import MidMeasure
from pennylane.tape import QuantumScript

from hqnn.errors import UnsupportedCircuitError
from hqnn.tracing.joining import joined_tape

_IDEAL_DEVICES = (
    *("default.qubit", "default.mixed", "default.clifford", "default.tensor"),
    *("lightning.", "reference.qubit", "null.qubit"),
)
_BY_OBSERVABLE = (qml.transforms.split_non_commuting, qml.transforms.split_to_single_terms)
_MOST_DEFERRED_WIRES = 20  # where PennyLane would follow each outcome on the wires as they are
_PREPROCESSING = ("preprocess", "preprocess_transforms", "setup_execution_config")


def check_wrappers(qnode: qml.QNode) -> None:
    """Refuse a QNode or a device that does more than run its tape without noise."""
    device = qnode.device
    if not device.name.startswith(_IDEAL_DEVICES) or isinstance(device, qml.devices.LegacyDeviceFacade):
        raise UnsupportedCircuitError(
            f"The device {device.name} is not one of PennyLane's qubit simulators, so the engine "
            "cannot stand in for it. A QNode on default.qubit runs wherever `backend` says."
        )
    for owner, names in ((device, ["execute"]), (qnode, ["__call__", "_impl_call", "construct"])):
        if replaced := [name for name in names if _is_replaced(owner, name)]:
            raise UnsupportedCircuitError(
                f"{type(owner).__name__} has its own {replaced[0]} method, which the engine cannot follow. "
                "Write the change as a qml.transform that rewrites gates, or apply it to the layer's outputs."
            )


def deciding_parts(qnode: qml.QNode) -> list[Any]:
    """The QNode gives the same tapes while these are the same objects and `user_code` is unchanged."""
    device = qnode.device
    return [
        qnode.func,
        qnode.shots,
        qnode.diff_method,
        device,
        *vars(device).values(),
        *qnode.compile_pipeline,
    ]


def user_code(qnode: qml.QNode) -> list[Any]:
    """The function, and all that rewrites its tape."""
    found, device = [qnode.func, *qnode.compile_pipeline], qnode.device
    while hasattr(device, "original_device") and not _has_own_preprocessing(device):
        found += [device.transform, device.targs, device.tkwargs]
        device = device.original_device
    return [*found, device] if _has_own_preprocessing(device) else found


def _is_replaced(owner: Any, name: str) -> bool:
    """Whether a subclass or an assignment has put code from outside PennyLane in the method's place."""
    method = getattr(owner, name)
    space = getattr(method, "__globals__", {}) if getattr(method, "__self__", None) is owner else {}
    return not space.get("__name__", "").startswith(("pennylane.", "pennylane_lightning."))


def _has_own_preprocessing(device: qml.devices.Device) -> bool:
    return any(_is_replaced(device, name) for name in _PREPROCESSING)


def transformed(tape: QuantumScript, qnode: qml.QNode) -> QuantumScript:
    """The tape after the QNode's transforms and those that were added to its device."""
    if qnode.compile_pipeline:
        qnode = _without_splitting(qnode, tape)
        tape.trainable_params = qml.math.get_trainable_indices(tape.get_parameters(trainable_only=False))
    device, names = qnode.device, []
    while hasattr(device, "original_device"):
        names.append(_name(device.transform))
        device = device.original_device
    if names or _has_own_preprocessing(device):
        tapes, finish = as_the_device_gets_it(tape, qnode)
        names = names or [f"the preprocessing of {type(device).__name__}"]
    elif qnode.compile_pipeline:
        tapes, finish = qnode.compile_pipeline((tape,))
    else:
        return tape
    if (joined := joined_tape(tapes, finish)) is not None and _measures_alike(joined, tape):
        return joined
    raise UnsupportedCircuitError(
        "Transforms that split a circuit, or change its shots or its results, cannot be run: "
        f"{', '.join([*map(_name, qnode.compile_pipeline), *names])}."
    )


def _without_splitting(qnode: qml.QNode, tape: QuantumScript) -> qml.QNode:
    """Without the last transforms, if those only run in parts what the engine runs whole."""
    kept = list(qnode.compile_pipeline)
    while kept and _changes_nothing(kept[-1], tape, is_alone=len(kept) == 1):
        kept.pop()
    if len(kept) == len(qnode.compile_pipeline):
        return qnode
    twin = copy.copy(qnode)
    while len(twin.compile_pipeline) > len(kept):
        twin.compile_pipeline.pop()
    return twin


def _changes_nothing(transform: Any, tape: QuantumScript, is_alone: bool) -> bool:
    function = transform.tape_transform
    if function is qml.batch_input.tape_transform and is_alone:
        chosen = transform.args[0] if transform.args else transform.kwargs["argnum"]
        owners = [operation for operation in tape.operations for _ in operation.data]
        return all(index < len(owners) and owners[index].batch_size for index in np.atleast_1d(chosen))
    if function is qml.transforms.broadcast_expand.tape_transform:
        return True
    return not tape.shots and any(function is each.tape_transform for each in _BY_OBSERVABLE)


def deferred(tape: QuantumScript, qnode: qml.QNode) -> QuantumScript:
    """With controlled gates in place of mid-circuit measurements. A wire that is used again costs another."""
    measured = [operation for operation in tape.operations if isinstance(operation, MidMeasure)]
    if not measured:
        return tape
    if any(each.postselect is not None for each in measured):
        raise UnsupportedCircuitError("A mid-circuit measurement with postselect cannot be run.")
    (final,), _ = qml.defer_measurements(tape)
    would_defer = not tape.shots and qnode.execute_kwargs["mcm_method"] in (None, "deferred")
    if not would_defer and len(final.wires) > max(len(tape.wires), _MOST_DEFERRED_WIRES):
        raise UnsupportedCircuitError(
            f"{len(measured)} mid-circuit measurements would take {len(final.wires)} wires."
        )
    return final


def as_the_device_gets_it(tape: QuantumScript, qnode: qml.QNode) -> tuple[Any, Callable[..., Any]]:
    """After all transforms and the device's own decomposition, without another call of the function."""

    def queue_tape() -> list[Any]:
        for operation in tape.operations:
            qml.apply(operation)
        return [qml.apply(measurement) for measurement in tape.measurements]

    twin = copy.copy(qnode)
    twin.func = queue_tape
    return qml.workflow.construct_batch(twin, level="device")()


def _name(transform: Any) -> str:
    return getattr(transform.tape_transform, "__name__", str(transform))


def _measures_alike(after: QuantumScript, before: QuantumScript) -> bool:
    kinds = [[type(measurement) for measurement in tape.measurements] for tape in (after, before)]
    return after.shots == before.shots and kinds[0] == kinds[1]
