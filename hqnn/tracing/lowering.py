"""One call of a QNode's function, turned into gates, settings and TorchLayer's output layout."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pennylane as qml
from pennylane.measurements import MeasurementProcess, ProbabilityMP
from pennylane.tape import QuantumScript
from torch import Tensor

from hqnn.engine.circuit import Angle, Circuit, Gate
from hqnn.errors import UnsupportedCircuitError
from hqnn.tracing.gates import GateList
from hqnn.tracing.measurements import Labels, Readout, plan_readout


class Layout(NamedTuple):
    """As in TorchLayer, a tuple is stacked in front, and a lone expectation has no axis."""

    stacked: int = 0
    is_scalar: bool = False

    def arrange(self, outputs: Tensor, batch_shape: Sequence[int]) -> Tensor:
        if self.stacked:
            parts = outputs.unflatten(1, (self.stacked, -1)).transpose(0, 1)
            return parts.reshape(self.stacked, *batch_shape, parts.shape[-1])
        if self.is_scalar:
            return outputs.reshape(tuple(batch_shape))
        return outputs if len(batch_shape) == 1 else outputs.reshape(*batch_shape, outputs.shape[-1])


class Lowered(NamedTuple):
    gates: GateList
    readout: Readout
    layout: Layout
    wires: Labels
    batch: int

    def circuits(self, angles: list[Angle], n_shared: int, n_batched: int) -> tuple[Circuit, ...]:
        """One circuit per setting, with `angles[i]` in place of `gates.tensors[i]`."""
        number = {label: index for index, label in enumerate(self.wires)}

        def numbered(labels: Labels) -> tuple[int, ...]:
            return tuple(number[label] for label in labels)

        def placed(gates: list[Gate]) -> tuple[Gate, ...]:
            return tuple(
                Gate(g.name, numbered(g.wires), angles[g.angle.shared[0][0]] if g.angle.shared else g.angle)
                for g in gates
            )

        body = placed(self.gates.gates)
        return tuple(
            Circuit(
                len(self.wires),
                body + placed(setting.rotations()),
                n_shared,
                n_batched,
                tuple(tuple(sorted(numbered(wires))) for wires in setting.parities),
                tuple(map(numbered, setting.marginals)),
                numbered(self.gates.prepared),
            )
            for setting in self.readout.settings
        )


def lower(qnode: qml.QNode, arguments: dict[str, Tensor]) -> Lowered:
    """Call the QNode's function; `arguments["inputs"]` is (features,) or (batch, features)."""
    with qml.queuing.AnnotatedQueue() as queue:
        returned = qnode.func(**arguments)
    tape = QuantumScript.from_queue(queue, qnode.shots)
    measured = _flatten(returned)
    if not measured or list(map(id, measured)) != list(map(id, tape.measurements)):
        raise UnsupportedCircuitError("A QNode must return all its measurements, in the order it makes them.")
    tape = _transformed(tape, qnode)
    gates, all_wires = GateList(tape.operations), _wire_order(tape, qnode)
    readout = plan_readout(tape.measurements, all_wires)
    used = {*gates.wires, *(wire for setting in readout.settings for wire in setting.basis)}
    if stray := used.difference(all_wires):
        raise UnsupportedCircuitError(
            f"The wires {sorted(stray, key=str)} are not on the device, which has {all_wires}."
        )
    wires = tuple(wire for wire in all_wires if wire in used)
    return Lowered(
        gates, readout, _layout(returned, readout.widths), wires, _batch(gates, arguments["inputs"])
    )


def _flatten(returned: Any) -> list[Any]:
    if isinstance(returned, MeasurementProcess) or not hasattr(returned, "__iter__"):
        return [returned]
    return [leaf for part in returned for leaf in _flatten(part)]


def _transformed(tape: QuantumScript, qnode: qml.QNode) -> QuantumScript:
    if not qnode.compile_pipeline:
        return tape
    tapes, finish = qnode.compile_pipeline((tape,))
    token = object()
    try:
        if len(tapes) == 1 and finish((token,))[0] is token:
            return tapes[0]
    except (TypeError, AttributeError):  # it tried to compute with the results
        pass
    names = ", ".join(getattr(step.tape_transform, "__name__", str(step)) for step in qnode.compile_pipeline)
    raise UnsupportedCircuitError(
        f"QNode transforms that split a circuit or change its results are not supported: {names}."
    )


def _wire_order(tape: QuantumScript, qnode: qml.QNode) -> Labels:
    if qnode.device.wires is not None:
        return tuple(qnode.device.wires)
    count = len(tape.wires)
    return tuple(range(count) if set(tape.wires) == set(range(count)) else tape.wires)


def _layout(returned: Any, widths: list[int]) -> Layout:
    if isinstance(returned, MeasurementProcess):
        return Layout(is_scalar=not isinstance(returned, ProbabilityMP))
    if not isinstance(returned, tuple) or len(returned) == 1:
        return Layout()
    remaining = iter(widths)
    sizes = [sum(next(remaining) for _ in _flatten(part)) for part in returned]
    if len(set(sizes)) > 1:
        raise UnsupportedCircuitError(
            f"A returned tuple is stacked, so its parts need one size, not {sizes}; return a list."
        )
    return Layout(stacked=len(sizes))


def _batch(gates: GateList, inputs: Tensor) -> int:
    batch = len(inputs) if inputs.ndim == 2 else 1
    shapes = {tuple(tensor.shape) for tensor in gates.tensors}
    if gates.amplitudes is not None:
        shapes.add(tuple(gates.amplitudes.shape[:-1]))
    if wrong := shapes - {(), (batch,)}:
        raise UnsupportedCircuitError(
            f"A gate got parameters of shape {wrong.pop()} from inputs of shape {tuple(inputs.shape)}. "
            "The QNode receives the whole batch: feature i is inputs[..., i]."
        )
    return batch
