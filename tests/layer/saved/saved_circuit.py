"""The circuit in layers.pt. Run with hqnn 0.1.0, in this folder, it writes that file."""

import pennylane as qml
import torch

import hqnn

SHAPES = {"weights": (2, 2, 3), "scale": 1}


def circuit(inputs, weights, scale):
    qml.AngleEmbedding(scale * inputs, range(2))
    qml.StronglyEntanglingLayers(weights, range(2))
    return [qml.expval(qml.Z(0)), qml.probs(1)]


def model(backend, function=circuit):
    qnode = qml.QNode(function, qml.device("default.qubit", wires=2))
    return torch.nn.Sequential(torch.nn.Linear(3, 2), hqnn.QuantumLayer(qnode, SHAPES, backend=backend))


if __name__ == "__main__":
    import saved_circuit  # by name, since pickled code loads only in the Python version that wrote it

    inputs, saved = torch.rand(4, 3), {}
    for name in ("native", "lima"):
        whole = model(name, saved_circuit.circuit)
        saved[name] = whole, whole.state_dict(), inputs, whole(inputs).detach()
    torch.save(saved, "layers.pt")
