"""A function that must be called gets its numbers right although its tape is taken apart only once."""

from itertools import count

import numpy as np
import pennylane as qml
import pytest
import torch

from hqnn.tracing import tapes


class Own(qml.operation.Operation):
    """Its gates depend on something that is none of its data."""

    angle = 0.0

    def decomposition(self):
        return [qml.RX(Own.angle, self.wires)]


def own(x, w, step):
    Own.angle = step / 3
    Own(0)


BUFFER = np.zeros(())
REPLAYED = {
    "tensors": lambda x, w, step: [qml.CRX(w[i] * step, [i, 2]) for i in range(2)],
    "numbers": lambda x, w, step: (
        qml.RX(step / 3, 0),
        qml.RY(0.2, 1),
        qml.IsingXX(0.1 * (step > 2), [0, 1]),
    ),
    "arrays": lambda x, w, step: qml.AngleEmbedding(np.sin(x.detach().numpy()), range(3)),
    "a refilled array": lambda x, w, step: (BUFFER.fill(step / 3), qml.RX(BUFFER, 0), qml.CRZ(w[0], [0, 1])),
    "templates": lambda x, w, step: qml.StronglyEntanglingLayers(w.repeat(1, 3, 1) + step, range(3)),
    "wrapped": lambda x, w, step: qml.ctrl(qml.adjoint(qml.RY(x[..., 0] * step, 0)), 1),
    "evolution": lambda x, w, step: qml.evolve(qml.X(0) @ qml.Y(2), step * w[0]),
    "matrix": lambda x, w, step: qml.SpecialUnitary(w * step, 1),
    "coefficients": lambda x, w, step: [qml.expval(step / 2 * qml.Z(0) + (step * w[1]) * qml.X(1))],
}
CHANGING = {
    "gates": lambda x, w, step: (qml.RX, qml.RY, qml.RZ)[step % 3](w[0], 0),
    "wires": lambda x, w, step: qml.CNOT([step % 2, 2]),
    "axes": lambda x, w, step: qml.AngleEmbedding(x, range(3), rotation="XYZ"[step % 3]),
    "controls": lambda x, w, step: qml.ctrl(qml.RX(w[0], 0), 1, control_values=step % 2),
    "powers": lambda x, w, step: qml.pow(qml.RX(w[0], 0), step),
    "hidden coefficients": lambda x, w, step: qml.ApproxTimeEvolution(
        step * qml.X(0) + w[0] * qml.Z(1), 0.3, 1
    ),
    "a fixed matrix": lambda x, w, step: qml.QubitUnitary(qml.RY.compute_matrix(step / 2), 0),
    "large angles": lambda x, w, step: qml.RX(w[0] * 10.0**step, 0),
    "own operator": own,
}


def called(body):
    steps = count(1)

    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, range(3), rotation="Y")
        qml.BasicEntanglerLayers(weights[None], range(3))
        own = body(inputs, weights, circuit.step) or []
        own = (
            [each for each in own if isinstance(each, qml.measurements.ExpectationMP)]
            if type(own) is list
            else []
        )
        plain = [qml.probs([0, 1]), qml.expval(qml.X(0) @ qml.Y(2)), qml.expval(qml.Y(0))]
        return [*own, *plain, qml.expval(weights[1] * qml.Z(1))]

    def batch():
        circuit.step = next(steps)
        return torch.rand(3, 3, dtype=torch.float64, requires_grad=True)

    return circuit, batch


@pytest.mark.parametrize("name", [*REPLAYED, *CHANGING])
def test_each_call_has_its_own_numbers(agree, monkeypatch, name):
    lowered, lower = [], tapes.lower
    monkeypatch.setattr(tapes, "lower", lambda *given: lowered.append(1) or lower(*given))
    monkeypatch.setattr("hqnn.tracing.tracer.lower", tapes.lower)
    circuit, batch = called({**REPLAYED, **CHANGING}[name])
    monkeypatch.setattr("hqnn.tracing.tracer.Tracer._obstacle", lambda _: "the test says so")
    layer = agree(circuit, {"weights": 3}, batch(), *[batch] * 5, tolerance=1e-6)
    lowered.clear()
    layer(batch())
    assert name in CHANGING or not lowered


def test_gates_that_keep_changing_are_not_planned_each_time(agree, monkeypatch):
    circuit, batch = called(lambda x, w, step: [qml.RX(w[0], wire % 3) for wire in range(step)])
    layer = agree(circuit, {"weights": 3}, batch(), *[batch] * 11)
    monkeypatch.setattr(type(layer.backend), "prepare", None)
    inputs = batch()
    torch.testing.assert_close(layer(inputs)[:, :4], layer.qnode(inputs, layer.weights)[0])
