"""The noise of a calibrated device, as Qiskit Aer models it, with both directions of readout error.

A multiplier m applies every channel m times in a row: 0 is ideal, and no m is unphysical.
"""

import math
from functools import cache, lru_cache

import numpy as np
from qiskit.circuit import ParameterExpression
from qiskit.circuit.library import get_standard_gate_name_mapping

from hqnn.backends.ibm.calibration import Calibration, Qubit
from hqnn.backends.ibm.crosstalk import with_crosstalk
from hqnn.backends.ibm.readout import response
from hqnn.backends.ibm.transpiling import Transpiled
from hqnn.backends.mixed import NoisyCircuit
from hqnn.backends.overrotation import Overrotation, entangling_excess
from hqnn.engine.circuit import Terms
from hqnn.engine.density.operations import Channel, Coupling, DensityOperation, PairChannel, ZRotation
from hqnn.engine.paulis import rotation_matrix, transfer_matrix


@lru_cache(maxsize=256)
def with_noise(
    transpiled: Transpiled, multiplier: float, crosstalk: float, overrotation: Overrotation
) -> NoisyCircuit:
    calibration = transpiled.calibration
    operations: list[DensityOperation] = []
    angles: list[Terms] = []
    for step in with_crosstalk(transpiled, crosstalk) if crosstalk else transpiled.timeline:
        qubit = step.qubits[0]
        if step.name == "rz":
            constant, terms = _linear(step.params[0])
            operations.append(Channel(qubit, rotation_matrix("RZ", constant)))
            if terms:
                operations.append(ZRotation(qubit, len(angles)))
                angles.append(terms)
        elif step.name == "delay":
            idle = (step.end - step.start) * calibration.dt
            operations.append(Channel(qubit, _relaxation(calibration.qubits[qubit], idle * multiplier)))
        elif step.name == "zz":
            phases = np.diag([1, 1, 1, np.exp(1j * step.params[0])])
            operations.append(PairChannel((qubit, step.qubits[1]), transfer_matrix(phases)))
        else:
            operations += _noisy_gate(calibration, step.name, step.qubits, multiplier, overrotation)
    readout = tuple(response(calibration.qubits[qubit], multiplier) for qubit in transpiled.read_from)
    return NoisyCircuit(operations, angles, transpiled.read_from, readout)


def _linear(angle: float | ParameterExpression) -> tuple[float, Terms]:
    if not isinstance(angle, ParameterExpression):
        return float(angle), ()
    terms = sorted((parameter.index, float(angle.gradient(parameter))) for parameter in angle.parameters)
    return float(angle.bind(dict.fromkeys(angle.parameters, 0.0))), tuple(terms)


def _relaxation(qubit: Qubit, seconds: float) -> np.ndarray:
    excited, coherent = math.exp(-seconds / qubit.t1), math.exp(-seconds / qubit.t2)
    matrix = np.diag([1, excited, coherent, coherent])
    matrix[1, 0] = 1 - excited
    return matrix


@cache
def _ideal_gate(name: str) -> np.ndarray:
    """The gate's transfer matrix, with its first qubit made the more significant, unlike Qiskit's."""
    unitary = get_standard_gate_name_mapping()[name].to_matrix()
    order = [0, 1] if len(unitary) == 2 else [0, 2, 1, 3]
    return transfer_matrix(unitary[np.ix_(order, order)]).round()  # all are Clifford gates


def _excess_turn(name: str, fraction: float) -> np.ndarray:
    if name in ("sx", "x"):
        return rotation_matrix("RX", fraction * (math.pi if name == "x" else math.pi / 2))
    return transfer_matrix(entangling_excess(name == "cz", fraction))


@lru_cache(maxsize=4096)
def _noisy_gate(
    calibration: Calibration, name: str, where: tuple[int, ...], multiplier: float, overrotation: Overrotation
) -> tuple[DensityOperation, ...]:
    """The gate, as much depolarising as its measured error leaves room for, then relaxation."""
    error, duration = calibration.gates[name, where]
    qubits = [calibration.qubits[qubit] for qubit in where]
    size = 2 ** len(where)
    process_fidelity = math.prod(np.trace(_relaxation(qubit, duration)) / 4 for qubit in qubits)
    relaxed = (size * process_fidelity + 1) / (size + 1)  # average gate fidelity under relaxation alone
    unexplained = error - (1 - relaxed)
    survival = (1 - size * unexplained / (size * relaxed - 1)) ** multiplier if unexplained > 0 else 1.0
    unitary = _ideal_gate(name)
    if excess := overrotation.at(where):
        unitary = unitary @ _excess_turn(name, excess)
    gate: DensityOperation
    if len(where) == 1:
        gate = Channel(where[0], np.diag([1, survival, survival, survival]) @ unitary)
    else:
        gate = Coupling((where[0], where[1]), unitary, survival)
    decays = (_relaxation(qubit, duration * multiplier) for qubit in qubits)
    return (gate, *map(Channel, where, decays))
