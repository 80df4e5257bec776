import time
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from hqnn.engine.circuit import Angle, Circuit, Gate, Parameters

BASIS_CHANGE = {"z": None, "x": ("RY", -np.pi / 2), "y": ("RX", np.pi / 2)}


@pytest.fixture
def ring():
    """Builds an encoded ring circuit, which no IBM device can run without routing, and random parameters."""

    def build(n_wires=4, observable="z", batch=3, dtype=torch.float64):
        wires = range(n_wires)
        gates = [Gate("RY", (w,), Angle(0.1, batched=((w, 2.0),))) for w in wires]
        for layer, (axis, entangler) in enumerate([("RX", "CNOT"), ("RY", "CZ")]):
            gates += [Gate("RZ", (w,), Angle(0.3 + w)) for w in wires]
            gates += [Gate(axis, (w,), Angle(shared=((layer * n_wires + w, 1.0),))) for w in wires]
            gates += [Gate(entangler, (w, (w + 1) % n_wires)) for w in wires]
        if change := BASIS_CHANGE[observable]:
            gates += [Gate(change[0], (w,), Angle(change[1])) for w in wires]
        parities = (*((w,) for w in wires), (0, n_wires - 1))
        circuit = Circuit(n_wires, tuple(gates), 2 * n_wires, n_wires, parities, marginals=((1, 0),))
        rng = np.random.default_rng(n_wires)
        values = rng.uniform(-3, 3, 2 * n_wires), rng.uniform(-1, 1, (batch, n_wires))
        return circuit, Parameters(*(torch.tensor(part, dtype=dtype) for part in values))

    return build


@pytest.fixture
def line():
    """Builds layers of RY, RZ and CNOTs along `order`, with ⟨Z⟩ of each wire, and random parameters."""

    def build(order, layers=2, batch=2):
        wires = range(len(order))
        gates = [Gate("RY", (w,), Angle(batched=((w, 1.0),))) for w in wires]
        for layer in range(layers):
            for turn, axis in enumerate(("RY", "RZ"), 2 * layer):
                gates += [Gate(axis, (w,), Angle(shared=((turn * len(order) + w, 1.0),))) for w in wires]
            gates += [Gate("CNOT", pair) for pair in pairwise(order)]
        n_shared = 2 * layers * len(order)
        circuit = Circuit(len(order), tuple(gates), n_shared, len(order), tuple((w,) for w in wires))
        rng = np.random.default_rng(0)
        values = rng.uniform(-0.7, 0.7, n_shared), rng.uniform(-0.7, 0.7, (batch, len(order)))
        return circuit, Parameters(*map(torch.tensor, values))

    return build


@pytest.fixture
def service(monkeypatch):
    """The stand-in for IBM. The pauses between tries take next to no time."""
    from hqnn.backends.ibm import budget, purchase, runtime

    from .stand_in import Service

    def no_network(*_, **__):
        pytest.fail("a test reached for the network")

    monkeypatch.setattr("socket.socket.connect", no_network)
    monkeypatch.setattr("socket.getaddrinfo", no_network)
    for module in (budget, purchase, runtime):
        monkeypatch.setattr(module, "time", SimpleNamespace(sleep=lambda seconds: time.sleep(seconds / 1000)))
    service = Service()
    service.install(monkeypatch)
    runtime.connect.cache_clear()
    yield service
    runtime.connect.cache_clear()
