"""One call of a QNode's function, turned into gates, settings and TorchLayer's output shape."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from numbers import Integral
from typing import Any, NamedTuple

import pennylane as qml
import torch
from pennylane.measurements import DensityMatrixMP, MeasurementProcess, ProbabilityMP, StateMP
from pennylane.operation import Channel, Operator
from pennylane.tape import QuantumScript
from torch import Tensor

from hqnn.engine.circuit import Angle, Circuit, Gate, Noise
from hqnn.engine.jets.circuit import StateCircuit
from hqnn.errors import UnsupportedCircuitError
from hqnn.tracing.decomposition import may_vary
from hqnn.tracing.gates import GateList
from hqnn.tracing.known import SEEDED_TEMPLATES
from hqnn.tracing.layout import ADVICE, Nesting, OutputShape, Rearrangement, nesting_of, plan_layout
from hqnn.tracing.measurements import Labels, Readout, Setting, plan_readout
from hqnn.tracing.transforms import as_the_device_gets_it, check_wrappers, deferred, transformed

_MOST_NARROW_WIRES = 14
_MOST_STATE_WIRES = 24  # beyond this only light cones fit into memory
_PURE_DEVICES = ("default.qubit", "lightning.")  # whose `state` is the amplitudes


class Call(NamedTuple):
    """What one call of a QNode's function gave."""

    written: QuantumScript
    tape: QuantumScript  # after all transforms
    nesting: Nesting
    batch: int | None  # of the inputs
    n_axes: int  # more than two only from a subclass's own `forward`
    wires: Labels  # all that the device has, in its order


class Lowered(NamedTuple):
    gates: GateList
    readout: Readout
    output_shape: OutputShape | Rearrangement
    wires: Labels
    batch: int
    written: QuantumScript  # before any transform
    misreading: float  # the chance that a measured bit flips

    def is_seeded(self, expects_template: bool) -> bool:
        """Whether all random templates have a seed. One that is expected but not seen may have none."""
        seeds = _seeds(self.written.operations)
        return all(isinstance(seed, Integral) for seed in seeds) and bool(seeds or not expects_template)

    def results(self) -> list[Tensor | None]:
        """All tensors that it takes from the call."""
        return [
            *self.gates.tensors,
            self.gates.amplitudes,
            *self.readout.coefficients,
            *self.readout.matrices,
        ]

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
        channels = tuple(noise._replace(wires=numbered(noise.wires)) for noise in self.gates.channels)

        def circuit_for(setting: Setting) -> Circuit:
            circuit = (StateCircuit if setting.gives_state or self.gates.has_matrices else Circuit)(
                len(self.wires),
                body + placed(setting.rotations()),
                n_shared,
                n_batched,
                tuple(tuple(sorted(numbered(wires))) for wires in setting.parities),
                tuple(map(numbered, setting.marginals)),
                numbered(self.gates.prepared),
                self.gates.amplitudes is not None and self.gates.amplitudes.is_complex(),
                channels,
            )
            if isinstance(circuit, StateCircuit) and setting.gives_state:
                return _giving_the_state(circuit, self.gates.phase, angles)
            return _misread(circuit, self.misreading) if self.misreading else circuit

        return tuple(map(circuit_for, self.readout.settings))


def _giving_the_state(circuit: StateCircuit, phase: Angle, angles: list[Angle]) -> StateCircuit:
    """The global phase becomes an RZ on a further wire."""
    terms = (angles[index].times(factor) for index, factor in phase.shared)
    phase = reduce(Angle.plus, terms, Angle(phase.constant))
    turn = () if phase == Angle() else (Gate("RZ", (circuit.n_wires,), phase),)
    return replace(circuit, n_wires=circuit.n_wires + len(turn), gates=circuit.gates + turn, gives_state=True)


def _misread(circuit: Circuit, chance: float) -> Circuit:
    kraus = qml.BitFlip.compute_kraus_matrices(chance)
    flips = (
        Noise.from_kraus(len(circuit.gates), (wire,), kraus, "readout_prob") for wire in circuit.measured
    )
    return replace(circuit, channels=(*circuit.channels, *flips))


def call(qnode: qml.QNode, arguments: dict[str, Tensor]) -> Call:
    """Call the QNode's function. The first argument is the inputs, (features,) or (batch, features)."""
    check_wrappers(qnode)
    with qml.queuing.AnnotatedQueue() as queue:
        returned = qnode.func(**arguments)
        nesting = nesting_of(returned, measured := list[Any]())
    written = QuantumScript.from_queue(queue, qnode.shots)
    if not measured or list(map(id, measured)) != list(map(id, written.measurements)):
        raise UnsupportedCircuitError("A QNode must return all its measurements, in the order it makes them.")
    with _refusing_errors():
        tape = transformed(written, qnode)
        wires = _wire_order(tape, written, qnode)
        final = deferred(tape, qnode)
    added = () if final is tape else tuple(wire for wire in final.wires if wire not in {*wires, *tape.wires})
    inputs = next(iter(arguments.values()))
    return Call(
        written, final, nesting, len(inputs) if inputs.ndim == 2 else None, inputs.ndim, wires + added
    )


def lower(qnode: qml.QNode, called: Call, on_state: bool) -> Lowered:
    """With `on_state`, a circuit may be a `StateCircuit`."""
    tape, all_wires, misreading = called.tape, called.wires, getattr(qnode.device, "readout_err", None) or 0.0
    is_noisy = misreading or any(isinstance(operation, Channel) for operation in tape.operations)
    if is_noisy and any(
        isinstance(op, qml.SpecialUnitary) and may_vary(op.data[0]) for op in tape.operations
    ):
        raise UnsupportedCircuitError("A SpecialUnitary of tensors cannot be run beside channels.")
    on_state = on_state and not (is_noisy or tape.shots) and len(tape.wires) <= _MOST_STATE_WIRES
    # Without a gradient, any matrix can be taken apart, which keeps a wide circuit to its light cones.
    takes_matrices = on_state and (torch.is_grad_enabled() or len(tape.wires) <= _MOST_NARROW_WIRES)
    measurements = [_as_measured(each, qnode, all_wires) for each in tape.measurements]
    with _refusing_errors():
        gates = GateList(tape.operations, takes_matrices, StateMP in map(type, measurements))
        measured = {wire for each in measurements for wire in each.wires}
        if stray := (measured | {*gates.wires}).difference(all_wires):
            raise UnsupportedCircuitError(
                f"The wires {sorted(stray, key=str)} are not on the device, which has {all_wires}."
            )
        readout = plan_readout(measurements, all_wires, {*gates.wires}, bool(tape.shots), on_state)
    if gates.channels and (gates.has_matrices or readout.settings[-1].gives_state):
        raise UnsupportedCircuitError(f"{gates.channels[0].name} cannot be run beside a matrix or the state.")
    used = {*gates.wires, *(wire for setting in readout.settings for wire in setting.basis)}
    rows = _rows(gates, readout)
    layout = plan_layout(
        called.nesting, readout.shapes, rows, called.batch, tape.shots.num_copies or 1, called.n_axes <= 2
    )
    wires = tuple(wire for wire in all_wires if wire in used)
    return Lowered(gates, readout, layout, wires, rows or called.batch or 1, called.written, misreading)


@contextmanager
def _refusing_errors() -> Iterator[None]:
    """PennyLane's rules for taking a circuit apart fail on some that its simulators run whole."""
    try:
        yield
    except UnsupportedCircuitError:
        raise
    except Exception as error:
        raise UnsupportedCircuitError(f"The circuit cannot be taken apart: {error!r}.") from error


def _as_measured(measurement: MeasurementProcess, qnode: qml.QNode, wires: Labels) -> MeasurementProcess:
    if type(measurement) is not StateMP or qnode.device.name.startswith(_PURE_DEVICES):
        return measurement
    if qnode.device.name != "default.mixed":
        raise UnsupportedCircuitError(f"The measurement state cannot be run as {qnode.device.name} runs it.")
    with qml.QueuingManager.stop_recording():
        return DensityMatrixMP(measurement.wires or qml.wires.Wires(wires))


def _wire_order(tape: QuantumScript, written: QuantumScript, qnode: qml.QNode) -> Labels:
    """`written` is `tape` before its transforms."""
    if qnode.device.wires is not None:
        return tuple(qnode.device.wires)
    if any(isinstance(each, ProbabilityMP | StateMP) and not each.wires for each in tape.measurements):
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


def _rows(gates: GateList, readout: Readout) -> int | None:
    """The batch that the gates got, if any."""
    shapes = {tuple(tensor.shape) for tensor in gates.tensors}
    if gates.amplitudes is not None:
        shapes.add(tuple(gates.amplitudes.shape[:-1]))
    shapes.discard(())
    if len(shapes) > 1 or any(len(shape) > 1 or 0 in shape for shape in shapes):
        raise UnsupportedCircuitError(
            f"The gates got parameters of shapes {sorted(shapes)}, not of one batch. {ADVICE}"
        )
    if any(each.ndim for each in readout.coefficients) or any(each.ndim != 2 for each in readout.matrices):
        raise UnsupportedCircuitError("An observable has a batch of coefficients or matrices.")
    return shapes.pop()[0] if shapes else None
