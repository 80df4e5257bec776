"""Layout, routing and native gates, by Qiskit's transpiler. Simulation and hardware share the result."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import Delay, Measure, Parameter, ParameterVector
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.transpiler import (
    InstructionProperties,
    PassManager,
    Target,
    generate_preset_pass_manager,
)
from qiskit.transpiler.passes import ALAPScheduleAnalysis, PadDelay

from hqnn.backends.ibm.calibration import TWO_QUBIT_GATES, Calibration
from hqnn.backends.ibm.chain import chain_layout
from hqnn.backends.ibm.usage import CircuitLoad
from hqnn.engine.circuit import Circuit

REGISTER = "bits"
_MOST_WIRES_LAID_OUT_BY_QISKIT = 10  # of a line; its search is thorough only for few
_METHODS = {"RX": "rx", "RY": "ry", "RZ": "rz", "CNOT": "cx", "CZ": "cz"}
# Control instructions, as IBM's guide to job limits counts them.
_INSTRUCTIONS = {"rz": 1, "delay": 1, "sx": 2, "x": 2, "cx": 5, "cz": 5, "ecr": 5, "measure": 10, "init": 50}


class Step(NamedTuple):
    """An instruction on physical qubits, timed in the device's ticks."""

    name: str
    qubits: tuple[int, ...]
    params: list[Any]
    start: int
    end: int

    @property
    def middle(self) -> float:
        return (self.start + self.end) / 2


@dataclass(frozen=True, eq=False)
class Transpiled:
    """A circuit in a device's gates. Its qubit `i` is the device's `qubits[i]`.

    Parameter `k` is the source's batched column `k`. The bits, read as a binary number, are the outcome.
    """

    circuit: QuantumCircuit
    qubits: tuple[int, ...]
    layout: tuple[int, ...]  # the physical qubit on which each wire starts
    calibration: Calibration

    @cached_property
    def scheduled(self) -> QuantumCircuit:
        """With every gate as late as possible, and the idle time between gates as delays."""
        target = _target(self.calibration, self.qubits)
        return PassManager([ALAPScheduleAnalysis(target=target), PadDelay(target=target)]).run(self.circuit)

    @cached_property
    def timeline(self) -> list[Step]:
        """The scheduled gates and delays, in the order of their middles, up to each qubit's measurement."""
        calibration, physical = self.calibration, dict(zip(self.scheduled.qubits, self.qubits, strict=True))
        clocks, steps = dict.fromkeys(self.qubits, 0), []
        for step in self.scheduled:
            where = tuple(physical[qubit] for qubit in step.qubits)
            if step.name == "measure":
                del clocks[where[0]]
            elif where[0] in clocks:
                gate, start = calibration.gates.get((step.name, where)), clocks[where[0]]
                waiting = step.params[0] if step.name == "delay" else 0
                end = start + (round(gate.duration / calibration.dt) if gate else waiting)
                steps.append(Step(step.name, where, step.params, start, end))
                clocks.update(dict.fromkeys(where, end))
        return sorted(steps, key=lambda step: step.middle)

    @cached_property
    def read_from(self) -> tuple[int, ...]:
        """The physical qubit behind each measured wire. Routing may have moved it since `layout`."""
        find = self.circuit.find_bit
        read = {
            find(step.clbits[0]).index: self.qubits[find(step.qubits[0]).index]
            for step in self.circuit
            if step.name == "measure"
        }
        return tuple(read[bit] for bit in sorted(read, reverse=True))

    def on_device(self, scheduled: bool = False) -> QuantumCircuit:
        """The circuit over all of the device's qubits, as the runtime and Aer take it."""
        wide = QuantumCircuit(QuantumRegister(self.calibration.n_qubits, "q"), *self.circuit.cregs)
        return wide.compose(self.scheduled if scheduled else self.circuit, qubits=self.qubits)

    @cached_property
    def load(self) -> CircuitLoad:
        instructions: Counter[Any] = Counter()
        for step in self.scheduled:
            instructions.update(dict.fromkeys(step.qubits, _INSTRUCTIONS[step.name]))
        duration = self.circuit.estimate_duration(_target(self.calibration, self.qubits))
        busiest = _INSTRUCTIONS["init"] + max(instructions.values())
        return CircuitLoad(self.calibration.repetition_delay, duration, busiest)

    @cached_property
    def facts(self) -> dict[str, Any]:
        counts = self.circuit.count_ops()
        return {
            "device": self.calibration.name,
            "calibration_date": self.calibration.date,
            "transpiled_depth": self.circuit.depth(),
            "two_qubit_gates": sum(counts.get(name, 0) for name in TWO_QUBIT_GATES),
            "physical_qubits": [*self.layout, *sorted(set(self.qubits) - set(self.layout))],
        }


@lru_cache(maxsize=256)
def transpile(
    circuit: Circuit, calibration: Calibration, layout: tuple[int, ...] | None, level: int, seed: int
) -> Transpiled:
    """Transpile a circuit from `as_gates`. The same arguments always give the same result."""
    logical = _to_qiskit(circuit)

    def onto(allowed: Collection[int]) -> Transpiled:
        qubits = sorted(allowed)
        start = layout and [qubits.index(qubit) for qubit in layout]
        manager = generate_preset_pass_manager(
            level, target=_target(calibration, tuple(qubits)), initial_layout=start, seed_transpiler=seed
        )
        return _without_idle_qubits(manager.run(logical), qubits, calibration)

    if layout is None and circuit.n_wires > _MOST_WIRES_LAID_OUT_BY_QISKIT:
        layout = chain_layout(circuit, calibration)
    # Each qubit borrowed for routing makes the simulation four times slower, so borrow only where needed.
    if layout is not None:
        connected = calibration.reachable(layout[0], set(layout)) == set(layout)
        return onto(layout if connected else calibration.usable)
    transpiled = onto(calibration.usable)
    if len(transpiled.qubits) > circuit.n_wires:
        return onto(_busiest_connected(transpiled, circuit.n_wires))
    return transpiled


@lru_cache(maxsize=256)
def folded(transpiled: Transpiled, times: int) -> Transpiled:
    """The same unitary with each gate G as G G† G…, `times` in all. `rz` has no error, and stays."""
    if times == 1:
        return transpiled
    circuit = transpiled.circuit.copy_empty_like()
    for step in transpiled.circuit:
        for index in range(1 if step.name in ("rz", "measure") else times):
            if index and step.name == "sx":  # Z·sx·Z undoes sx, and the other gates undo themselves
                circuit.rz(math.pi, step.qubits)
            circuit.append(step, copy=False)
    return replace(transpiled, circuit=circuit)


def _to_qiskit(circuit: Circuit) -> QuantumCircuit:
    angles = ParameterVector("angle", circuit.n_batched)
    bits = ClassicalRegister(len(circuit.measured), REGISTER)
    logical = QuantumCircuit(QuantumRegister(circuit.n_wires, "wire"), bits)
    for name, wires, angle in circuit.gates:
        turn = [angle.constant if angle.is_constant else angles[angle.batched[0][0]]]
        getattr(logical, _METHODS[name])(*(turn if len(wires) == 1 else []), *wires)
    logical.measure(circuit.measured[::-1], bits)  # Qiskit's bit 0 is the least significant
    return logical


@lru_cache(maxsize=64)
def _target(calibration: Calibration, qubits: tuple[int, ...]) -> Target:
    """The part of the device on `qubits`, renumbered from 0."""
    index = {qubit: position for position, qubit in enumerate(qubits)}
    gates: dict[str, dict[tuple[int, ...], InstructionProperties]] = {}
    for (name, where), (error, duration) in calibration.gates.items():
        if all(qubit in index for qubit in where):
            place = tuple(index[qubit] for qubit in where)
            gates.setdefault(name, {})[place] = InstructionProperties(duration, error)
    gates["rz"] = {(position,): InstructionProperties(0.0, 0.0) for position in index.values()}
    target = Target(num_qubits=len(qubits), dt=calibration.dt)
    operations = get_standard_gate_name_mapping()
    for name, properties in gates.items():
        target.add_instruction(operations[name], properties)
    readout = {
        (position,): InstructionProperties(qubit.readout_time, qubit.readout_error)
        for position, qubit in enumerate(calibration.qubits[qubit] for qubit in qubits)
    }
    target.add_instruction(Measure(), readout)
    target.add_instruction(Delay(Parameter("time")), dict.fromkeys(readout))
    return target


def _without_idle_qubits(wide: QuantumCircuit, qubits: list[int], calibration: Calibration) -> Transpiled:
    start = wide.layout.initial_index_layout(filter_ancillas=True)
    places = [[wide.find_bit(qubit).index for qubit in step.qubits] for step in wide]
    used = sorted({*start, *(place for where in places for place in where)})
    narrow = QuantumCircuit(QuantumRegister(len(used), "q"), *wide.cregs)
    for step, where in zip(wide, places, strict=True):
        narrow.append(step.operation, [used.index(place) for place in where], step.clbits, copy=False)
    return Transpiled(narrow, tuple(qubits[i] for i in used), tuple(qubits[i] for i in start), calibration)


def _busiest_connected(transpiled: Transpiled, size: int) -> set[int]:
    circuit, calibration = transpiled.circuit, transpiled.calibration
    load = Counter(transpiled.qubits[circuit.find_bit(q).index] for step in circuit for q in step.qubits)
    chosen = {max(load, key=load.__getitem__)}
    while len(chosen) < size:
        border = {other for qubit in chosen for other in calibration.neighbours[qubit]} - chosen
        chosen.add(max(sorted(border), key=load.__getitem__))
    return chosen
