"""Circuits with Kraus channels, and their outputs by means that share nothing with the engine."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pennylane as qml
import torch

from hqnn.circuits.entangling import pairs
from hqnn.engine.circuit import Angle, Circuit, Gate, Noise, Parameters


class Kraus(NamedTuple):
    wires: tuple
    operators: list


class Case(NamedTuple):
    steps: list  # of Gate and Kraus
    circuit: Circuit
    parameters: Parameters


def random_channel(rng, wires, strength):
    """A random channel with no symmetry, as far from the identity as `strength` says."""
    size = 2 ** len(wires)
    stacked = np.eye(3 * size, size) + strength * rng.normal(size=(3 * size, size, 2)) @ [1, 1j]
    return Kraus(wires, list(np.linalg.qr(stacked)[0].reshape(3, size, size)))


def depolarising(wires, rate):
    paulis = [qml.matrix(gate(0)) for gate in (qml.I, qml.X, qml.Y, qml.Z)]
    words = paulis if len(wires) == 1 else [np.kron(a, b) for a in paulis for b in paulis]
    shares = [rate / len(words) + (1 - rate) * (index == 0) for index in range(len(words))]
    return Kraus(wires, [np.sqrt(share) * word for share, word in zip(shares, words, strict=True)])


def assemble(steps, n_wires, n_shared, n_batched, rng, batch=3, **outputs):
    gates, channels = [], []
    for step in steps:
        if isinstance(step, Kraus):
            channels.append(Noise.from_kraus(len(gates), *step))
        else:
            gates.append(step)
    circuit = Circuit(n_wires, tuple(gates), n_shared, n_batched, channels=tuple(channels), **outputs)
    values = rng.uniform(-3, 3, n_shared), rng.uniform(-1, 1, (batch, n_batched))
    return Case(steps, circuit, Parameters(*(torch.tensor(part, requires_grad=True) for part in values)))


def random_case(seed, n_wires=5, length=30, strength=0.15, batch=3):
    rng = np.random.default_rng(seed)
    angles = [Angle(np.pi / 2), Angle(0.7), Angle(shared=((0, -1.0),)), Angle(1.0, ((1, 0.5),), ((0, 2.0),))]
    steps = [Gate("RY", (wire,), Angle(wire, ((2, 1.0),), ((1, wire / 3),))) for wire in range(n_wires)]
    for name in rng.choice(["RX", "RY", "RZ", "CNOT", "CZ", "one", "two", "depolarised"], length).tolist():
        a, b = rng.permutation(n_wires)[:2].tolist()
        if name in ("one", "two"):
            steps.append(random_channel(rng, (a,) if name == "one" else (a, b), strength))
        elif name == "depolarised":
            steps += [Gate("CNOT", (a, b)), depolarising((b, a), strength)]
        else:
            steps.append(Gate(name, (a,), angles[rng.integers(4)]) if name[0] == "R" else Gate(name, (a, b)))

    def some(most):
        return tuple(rng.permutation(n_wires)[: rng.integers(1, most + 1)].tolist())

    parities = tuple(some(n_wires if seed % 2 else 1) for _ in range(rng.integers(1, 5)))
    marginals = tuple(some(3) for _ in range(seed % 3))
    return assemble(steps, n_wires, 3, 2, rng, batch, parities=parities, marginals=marginals)


def layered_case(topology, n_wires, layers, noisy, entangler="CNOT", batch=2, **outputs):
    """Small angles, so that the outputs of a long circuit stay well away from zero."""
    rng = np.random.default_rng(n_wires)
    steps = [Gate("RY", (wire,), Angle(batched=((wire, 0.3),))) for wire in range(n_wires)]
    for layer in range(layers):
        for wire in range(n_wires):
            column = 2 * (layer * n_wires + wire)
            steps.append(Gate("RY", (wire,), Angle(shared=((column, 0.1),))))
            steps.append(Gate("RZ", (wire,), Angle(shared=((column + 1, 1.0),))))
        for pair in pairs(topology, n_wires, layer):
            steps.append(Gate(entangler, pair))
            if noisy:
                steps += [depolarising(pair, 0.01), random_channel(rng, pair[1:], 0.03)]
    outputs = outputs or {"parities": tuple((wire,) for wire in range(n_wires))}
    return assemble(steps, n_wires, 2 * layers * n_wires, n_wires, rng, batch, **outputs)


def _operations(case):
    angles = iter(case.circuit.angles.evaluate(case.parameters).T)
    for step in case.steps:
        if isinstance(step, Kraus):
            yield qml.QubitChannel(step.operators, step.wires)
        elif len(step.wires) == 2:
            yield getattr(qml, step.name)(step.wires)
        else:
            yield getattr(qml, step.name)(
                step.angle.constant if step.angle.is_constant else next(angles), step.wires
            )


@torch.enable_grad()
def on_default_mixed(case):
    circuit = case.circuit
    start = [qml.StatePrep(case.parameters.amplitudes, circuit.prepared)] if circuit.prepared else []
    measurements = [qml.expval(qml.prod(*map(qml.Z, wires))) for wires in circuit.parities]
    measurements += [qml.probs(wires) for wires in circuit.marginals]
    tape = qml.tape.QuantumScript([*start, *_operations(case)], measurements)
    device = qml.device("default.mixed", wires=circuit.n_wires)
    (results,) = qml.execute([tape], device, diff_method="backprop", interface="torch")
    return torch.column_stack(results if len(measurements) > 1 else [results])


@torch.enable_grad()
def contracted(case, words):
    """⟨Z…Z⟩ of each word for the one input, as a tensor network of superoperators on ρ's entries."""
    by_wire = {wire: [] for wire in range(case.circuit.n_wires)}
    for bond, operation in enumerate(_operations(case)):
        is_channel = isinstance(operation, qml.QubitChannel)
        kraus = torch.as_tensor(np.array(operation.data) if is_channel else operation.matrix()).cdouble()
        if len(operation.wires) == 1:
            kraus = kraus.reshape(-1, 2, 2)
            by_wire[operation.wires[0]].append((torch.einsum("kab,kcd->acbd", kraus, kraus.conj()), None))
            continue
        kraus = kraus.reshape(-1, 2, 2, 2, 2)
        both = torch.einsum("kabcd,kefgh->aecgbfdh", kraus, kraus.conj()).reshape(16, 16)
        left, values, right = torch.linalg.svd(both)
        for wire, half in zip(operation.wires, ((left * values).T, right), strict=True):
            by_wire[wire].append((half[values > 1e-13], bond))
    total, bonds = torch.ones(len(words)).cdouble(), []
    for wire, tensors in by_wire.items():
        total = total[..., None] * torch.tensor([1, 0, 0, 0])
        for tensor, bond in tensors:
            if bond is None:
                total = total @ tensor.reshape(4, 4).T
            elif bond in bonds:
                total = torch.tensordot(
                    total, tensor.reshape(-1, 4, 4), ([1 + bonds.index(bond), -1], [0, 2])
                )
                bonds.remove(bond)
            else:
                total = torch.tensordot(total, tensor.reshape(-1, 4, 4), ([-1], [2]))
                bonds.append(bond)
        ends = torch.tensor([[1, 0, 0, -1 if wire in word else 1] for word in words]).cdouble()
        total = torch.einsum("w...p,wp->w...", total, ends)
    return total.real[None]


def assert_agrees(run, expected, parameters, tolerance=1e-10):
    """In the values, and in the gradients for an arbitrary upstream one."""
    torch.testing.assert_close(run.values, expected, atol=tolerance, rtol=0)
    upstream = torch.cos(torch.arange(expected.numel(), dtype=expected.dtype)).view_as(expected)
    wanted = torch.autograd.grad(expected, parameters[:2], upstream, materialize_grads=True)
    torch.testing.assert_close(run.pullback(upstream)[:2], wanted, atol=tolerance, rtol=0)


def with_all_outcomes(case, wires):
    return case._replace(circuit=replace(case.circuit, parities=(), marginals=(tuple(wires),)))
