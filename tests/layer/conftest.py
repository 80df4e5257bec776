import pennylane as qml
import pytest
import torch

import hqnn


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def agree():
    """Holds a layer to TorchLayer on default.qubit: shapes, values and all gradients, for each batch."""

    def check(function, shapes, *batches, wires=None, tolerance=None, **options):
        qnode = qml.QNode(function, qml.device("default.qubit", wires=wires))
        reference = qml.qnn.TorchLayer(qnode, shapes).to(batches[0].dtype)
        layer = hqnn.QuantumLayer(qnode, shapes, **options).to(batches[0].dtype)
        layer.load_state_dict(reference.state_dict())
        atol = tolerance or (1e-9 if batches[0].dtype == torch.float64 else 1e-4)
        for inputs in batches:
            inputs = inputs() if callable(inputs) else inputs
            ours, theirs = layer(inputs), reference(inputs)
            torch.testing.assert_close(ours, theirs, atol=atol, rtol=0)
            upstream = torch.randn_like(theirs)
            torch.testing.assert_close(
                gradients(ours, layer, inputs, upstream),
                gradients(theirs, reference, inputs, upstream),
                atol=atol,
                rtol=0,
            )
        return layer

    def gradients(outputs, module, inputs, upstream):
        leaves = [*module.parameters(), *([inputs] if inputs.requires_grad else [])]
        if not outputs.requires_grad:
            return tuple(map(torch.zeros_like, leaves))
        return torch.autograd.grad(outputs, leaves, upstream, materialize_grads=True)

    return check
