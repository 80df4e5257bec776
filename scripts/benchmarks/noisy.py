"""One gradient step under snapshot noise: hqnn against Qiskit Aer with exact parameter-shift.

    python scripts/benchmarks/noisy.py [--cases vqc4 vqc6 quanv vqc7 vqc8 vqc10] [--no-aer]

Both run the same transpiled, scheduled circuit on one thread, and their gradients are compared. Aer gets
every shifted circuit in one call and returns exact probabilities. Transpiling and compiling are left out.
"""

import argparse
import time
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

import numpy as np
import pennylane as qml
import torch
from qiskit import QuantumCircuit
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_ibm_runtime import fake_provider

import hqnn
from hqnn.config import load_config
from hqnn.data import load_splits

FAKES = {"lima": fake_provider.FakeLimaV2, "oslo": fake_provider.FakeOslo, "fez": fake_provider.FakeFez}


class Case(NamedTuple):
    label: str
    device: str
    qubits: int
    layers: int
    inputs: Callable[[], torch.Tensor]


def mnist_patches() -> torch.Tensor:
    images = torch.tensor(load_splits(load_config({}).data).train.features[:5])
    return 2 * torch.nn.functional.unfold(images, 2, stride=2).transpose(1, 2).reshape(-1, 4)


CASES = {
    "vqc4": Case("4 qubits, batch 100", "lima", 4, 4, lambda: torch.rand(100, 4) * np.pi),
    "vqc6": Case("6 qubits, batch 100", "oslo", 6, 4, lambda: torch.rand(100, 6) * np.pi),
    "vqc7": Case("7 qubits, batch 100", "oslo", 7, 4, lambda: torch.rand(100, 7) * np.pi),
    "vqc8": Case("8 qubits, batch 32", "fez", 8, 4, lambda: torch.rand(32, 8) * np.pi),
    "vqc10": Case("10 qubits, batch 8", "fez", 10, 4, lambda: torch.rand(8, 10) * np.pi),
    "quanv": Case("2×2 quanvolution, 5 images", "lima", 4, 4, mnist_patches),
}


def make_layer(case: Case, shots: int | None) -> torch.nn.Module:
    wires = range(case.qubits)

    @qml.qnode(qml.device("default.qubit", wires=case.qubits), shots=shots)
    def circuit(inputs: torch.Tensor, weights: torch.Tensor) -> list:
        qml.AngleEmbedding(inputs, wires, rotation="Y")
        qml.BasicEntanglerLayers(weights, wires)
        return [qml.expval(qml.Z(wire)) for wire in wires]

    return hqnn.QuantumLayer(circuit, {"weights": (case.layers, case.qubits)}, backend=case.device)


def time_step(layer: torch.nn.Module, inputs: torch.Tensor) -> tuple[float, np.ndarray]:
    times: list[float] = []
    while len(times) < 4 or sum(times[1:]) < 1:
        started = time.perf_counter()
        (gradient,) = torch.autograd.grad(layer(inputs).square().mean(), layer.weights)
        times.append(time.perf_counter() - started)
    return median(times[1:]), gradient.numpy().ravel()


def time_aer(case: Case, layer: torch.nn.Module, inputs: torch.Tensor) -> tuple[float, np.ndarray]:
    transpiled = layer.backend.prepare(layer.circuits(inputs)[0]).transpiled
    device, read = FAKES[case.device](), transpiled.read_from
    body, done = QuantumCircuit(device.num_qubits), set()
    scheduled = transpiled.on_device(scheduled=True)
    for step in scheduled:
        where = [scheduled.find_bit(qubit).index for qubit in step.qubits]
        if step.name == "measure":
            done.update(where)
        elif done.isdisjoint(where):
            body.append(step.operation, where)
    body.save_probabilities(read)
    noise = NoiseModel.from_backend(device)
    simulator = AerSimulator(method="density_matrix", noise_model=noise, max_parallel_threads=1)
    qubits = [transpiled.calibration.qubits[qubit] for qubit in read]
    z_as_read = np.array([[1 - 2 * q.reads_one_for_zero, 2 * q.reads_zero_for_one - 1] for q in qubits])
    bits = np.arange(2**case.qubits)[:, None] >> np.arange(case.qubits) & 1
    observables = z_as_read[np.arange(case.qubits), bits]

    started = time.perf_counter()
    weights = layer.weights.detach().numpy().ravel()
    shifts = np.eye(len(weights)) * np.pi / 2
    settings = np.vstack([weights, weights + shifts, weights - shifts])
    angles = np.hstack([np.tile(inputs, (len(settings), 1)), settings.repeat(len(inputs), axis=0)])
    binds = {parameter: angles[:, parameter.index].tolist() for parameter in body.parameters}
    result = simulator.run(body, parameter_binds=[binds], shots=1).result()
    probabilities = np.array([result.data(row)["probabilities"] for row in range(len(angles))])
    outputs = (probabilities @ observables).reshape(len(settings), -1)
    plus, minus = np.split(outputs[1:], 2)
    gradient = (plus - minus) / 2 @ (2 * outputs[0] / outputs[0].size)
    return time.perf_counter() - started, gradient


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=["vqc4", "vqc6", "quanv"])
    parser.add_argument("--no-aer", action="store_true")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print("| Step | Device | hqnn, exact | hqnn, 1024 shots | Aer, exact | Speed-up | Gradients differ by |")
    print("|---|---|---|---|---|---|---|")
    for case in map(CASES.__getitem__, arguments.cases):
        torch.manual_seed(0)
        layer, inputs = make_layer(case, None), case.inputs()
        seconds, gradient = time_step(layer, inputs)
        sampled, _ = time_step(make_layer(case, 1024), inputs)
        cells = [case.label, case.device, f"{1e3 * seconds:.1f} ms", f"{1e3 * sampled:.1f} ms"]
        if not arguments.no_aer:
            aer_seconds, expected = time_aer(case, layer, inputs)
            difference = np.abs(gradient - expected).max()
            cells += [f"{aer_seconds:.1f} s", f"{aer_seconds / seconds:,.0f}×", f"{difference:.0e}"]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
