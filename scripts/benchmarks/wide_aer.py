"""Shots of a layer's circuit under the same noise, by each of Qiskit Aer's exact methods."""

import copy
from typing import Any, NamedTuple

import numpy as np
import torch
from qiskit import QuantumCircuit
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_ibm_runtime.fake_provider import FakeFez

from hqnn.engine.circuit import Circuit, Parameters

METHODS: dict[str, dict[str, Any]] = {
    "matrix product state": {"method": "matrix_product_state"},
    "statevector": {"method": "statevector", "precision": "single"},
    "statevector, unfused": {"method": "statevector", "precision": "single", "fusion_enable": False},
    "statevector, branching": {"method": "statevector", "precision": "single", "shot_branching_enable": True},
    "density matrix": {"method": "density_matrix", "precision": "single"},
}


class Sampled(NamedTuple):
    seconds: float  # in Aer's own simulation, without its Python and its set-up
    z: np.ndarray  # of each measured wire


def _numbering(transpiled: Any) -> dict[int, int]:
    """In the order of the wires, so that neighbours stay neighbours in a matrix product state."""
    return {qubit: index for index, qubit in enumerate(transpiled.facts["physical_qubits"])}


def _device_noise(device: Any, transpiled: Any) -> NoiseModel:
    """Aer's own model of the gates and idle times. It is spared the readout error."""
    number, whole, part = _numbering(transpiled), device.target, copy.copy(device)
    qubits = [whole.qubit_properties[qubit] for qubit in number]
    part._target = type(whole)(num_qubits=len(number), dt=device.dt, qubit_properties=qubits)
    for name in ("rz", "sx", "x", "cz"):
        kept = {
            tuple(number[qubit] for qubit in where): value
            for where, value in whole[name].items()
            if number.keys() >= set(where)
        }
        part._target.add_instruction(whole.operation_from_name(name), kept)
    return NoiseModel.from_backend(part)


def _on_device(transpiled: Any, angles: np.ndarray) -> QuantumCircuit:
    """With all measurements last, so that a density matrix is simulated once for all shots."""
    number, scheduled = _numbering(transpiled), transpiled.scheduled
    circuit, read = QuantumCircuit(len(number), scheduled.num_clbits), {}
    for step in scheduled:
        where = [number[transpiled.qubits[scheduled.find_bit(qubit).index]] for qubit in step.qubits]
        if step.name == "measure":
            read[where[0]] = scheduled.find_bit(step.clbits[0]).index
        elif read.keys().isdisjoint(where):
            circuit.append(step.operation, where)
    circuit.measure(*zip(*sorted(read.items()), strict=True))
    return circuit.assign_parameters({each: float(angles[each.index]) for each in circuit.parameters})


def _as_written(source: Circuit, angles: np.ndarray) -> QuantumCircuit:
    circuit, turns = QuantumCircuit(source.n_wires, source.n_wires), iter(angles.tolist())
    for name, wires, _ in source.gates:
        if name == "CNOT":
            circuit.cx(*wires)
        else:
            getattr(circuit, name.lower())(next(turns), *wires)
    circuit.measure(circuit.qubits, circuit.clbits[::-1])
    return circuit


def equivalent(layer: Any, inputs: torch.Tensor, rate: float) -> tuple[QuantumCircuit, NoiseModel]:
    """For one input, of a layer on fez or on `backend=noisy` with the depolarising `rate` alone."""
    (source,) = layer.circuits(inputs)
    angles = source.angles.evaluate(Parameters(layer.weights.flatten(), inputs))[0].numpy(force=True)
    if layer.backend.name == "fez":
        transpiled = layer.backend.prepare(source).transpiled
        return _on_device(transpiled, angles), _device_noise(FakeFez(), transpiled)
    noise, error = NoiseModel(), depolarizing_error(4 / 3 * rate, 1)
    noise.add_all_qubit_quantum_error(error, ["ry", "rz"])
    noise.add_all_qubit_quantum_error(error.tensor(error), ["cx"])
    return _as_written(source, angles), noise


def sample(circuit: QuantumCircuit, noise: NoiseModel, method: str, shots: int) -> Sampled:
    simulator = AerSimulator(noise_model=noise, max_parallel_threads=1, seed_simulator=0, **METHODS[method])
    result = simulator.run(circuit, shots=shots, memory=True).result()
    bits = np.array([[int(bit) for bit in shot] for shot in result.get_memory()])
    return Sampled(result.results[0].time_taken, 1 - 2 * bits.mean(0))
