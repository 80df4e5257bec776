"""One call of a QNode's function, turned into gates, settings and TorchLayer's output shape."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import pennylane as qml
from pennylane.measurements import MeasurementProcess, ProbabilityMP
from pennylane.operation import Operator
from pennylane.tape import QuantumScript
from torch import Tensor

from hqnn.engine.circuit import Angle, Circuit, Gate
from hqnn.errors import UnsupportedCircuitError
from hqnn.tracing.gates import GateList
from hqnn.tracing.known import SEEDED_TEMPLATES
from hqnn.tracing.measurements import Labels, Readout, plan_readout
from hqnn.tracing.transforms import as_the_device_gets_it, check_wrappers, transformed


class OutputShape(NamedTuple):
    """As in TorchLayer, a tuple is stacked in front, and a lone expectation has no axis."""

    stacked: int = 0
    is_scalar: bool = False
    keeps_axis: bool = False  # a lone input's outputs are those of a batch of one

    def arrange(self, outputs: Tensor, batch_shape: Sequence[int]) -> Tensor:
        if self.keeps_axis and not batch_shape:
            batch_shape = (1,)
        if self.stacked:
            parts = outputs.unflatten(1, (self.stacked, -1)).transpose(0, 1)
            return parts.reshape(self.stacked, *batch_shape, parts.shape[-1])
        if self.is_scalar:
            return outputs.reshape(tuple(batch_shape))
        return outputs if len(batch_shape) == 1 else outputs.reshape(*batch_shape, outputs.shape[-1])


class Lowered(NamedTuple):
    gates: GateList
    readout: Readout
    output_shape: OutputShape
    wires: Labels
    batch: int
    written: QuantumScript  # before any transform

    def is_seeded(self, expects_template: bool) -> bool:
        """Whether all random templates have a seed. One that is expected but not seen may have none."""
        seeds = _seeds(self.written.operations)
        return all(isinstance(seed, Integral) for seed in seeds) and bool(seeds or not expects_template)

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
                self.gates.amplitudes is not None and self.gates.amplitudes.is_complex(),
            )
            for setting in self.readout.settings
        )


def lower(qnode: qml.QNode, arguments: dict[str, Tensor]) -> Lowered:
    """Call the QNode's function; `arguments["inputs"]` is (features,) or (batch, features)."""
    check_wrappers(qnode)
    with qml.queuing.AnnotatedQueue() as queue:
        returned = qnode.func(**arguments)
    written = QuantumScript.from_queue(queue, qnode.shots)
    measured = _flatten(returned)
    if not measured or list(map(id, measured)) != list(map(id, written.measurements)):
        raise UnsupportedCircuitError("A QNode must return all its measurements, in the order it makes them.")
    tape = transformed(written, qnode)
    gates, all_wires = GateList(tape.operations), _wire_order(tape, written, qnode)
    readout = plan_readout(tape.measurements, all_wires)
    used = {*gates.wires, *(wire for setting in readout.settings for wire in setting.basis)}
    if stray := used.difference(all_wires):
        raise UnsupportedCircuitError(
            f"The wires {sorted(stray, key=str)} are not on the device, which has {all_wires}."
        )
    wires = tuple(wire for wire in all_wires if wire in used)
    inputs = arguments["inputs"]
    batch = len(inputs) if inputs.ndim == 2 else 1
    output_shape = _output_shape(returned, readout.widths, _is_batched(gates, inputs, batch, readout.widths))
    return Lowered(gates, readout, output_shape, wires, batch, written)


def _flatten(returned: Any) -> list[Any]:
    if isinstance(returned, MeasurementProcess) or not hasattr(returned, "__iter__"):
        return [returned]
    return [leaf for part in returned for leaf in _flatten(part)]


def _wire_order(tape: QuantumScript, written: QuantumScript, qnode: qml.QNode) -> Labels:
    """`written` is `tape` before its transforms."""
    if qnode.device.wires is not None:
        return tuple(qnode.device.wires)
    if any(isinstance(each, ProbabilityMP) and not each.wires for each in tape.measurements):
        # All wires are measured: those that are left after the device's decomposition, in its own order.
        (final, *_), _ = as_the_device_gets_it(written, qnode)
        places = dict(zip(final.wires, final.map_to_standard_wires().wires, strict=True))
        return tuple(sorted(places, key=places.__getitem__))
    count = len(tape.wires)
    return tuple(range(count) if set(tape.wires) == set(range(count)) else tape.wires)


def _seeds(operation: Any) -> list[Any]:
    if isinstance(operation, SEEDED_TEMPLATES):
        return [operation.hyperparameters["seed"]]
    if isinstance(operation, Operator):
        return _seeds([*operation.hyperparameters.values(), *getattr(operation, "operands", ())])
    return [seed for part in operation for seed in _seeds(part)] if type(operation) in (list, tuple) else []


def _output_shape(returned: Any, widths: list[int], keeps_axis: bool) -> OutputShape:
    """`keeps_axis` says that a gate got a batch, so that each result has that axis even for a lone input."""
    keeps_axis &= isinstance(returned, MeasurementProcess) or min(widths) > 1
    if isinstance(returned, MeasurementProcess):
        return OutputShape(is_scalar=not isinstance(returned, ProbabilityMP), keeps_axis=keeps_axis)
    if not isinstance(returned, tuple) or len(returned) == 1:
        return OutputShape(keeps_axis=keeps_axis)
    remaining = iter(widths)
    sizes = [sum(next(remaining) for _ in _flatten(part)) for part in returned]
    if len(set(sizes)) > 1:
        raise UnsupportedCircuitError(
            f"A returned tuple is stacked, so its parts need one size, not {sizes}; return a list."
        )
    return OutputShape(stacked=len(sizes), keeps_axis=keeps_axis)


def _is_batched(gates: GateList, inputs: Tensor, batch: int, widths: list[int]) -> bool:
    """Whether any gate has one parameter per input."""
    shapes = {tuple(tensor.shape) for tensor in gates.tensors}
    if gates.amplitudes is not None:
        shapes.add(tuple(gates.amplitudes.shape[:-1]))
    advice = "The QNode receives the whole batch: feature i is inputs[..., i]."
    if wrong := shapes - {(), (batch,)}:
        raise UnsupportedCircuitError(
            f"A gate got parameters of shape {wrong.pop()} from inputs of shape {tuple(inputs.shape)}. "
            + advice
        )
    if (batch,) not in shapes and batch > 1 and not any(width % batch for width in widths):
        raise UnsupportedCircuitError(
            f"No gate got a parameter for each of the {batch} inputs, and TorchLayer would deal one "
            f"distribution out among them. {advice}"
        )
    return (batch,) in shapes
