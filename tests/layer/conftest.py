import pennylane as qml
import pytest
import torch

import hqnn


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def agree():
    """Holds a layer to TorchLayer in shapes, values and all gradients, with no fallback."""

    def check(
        function, shapes, *batches, wires=None, tolerance=None, device="default.qubit", order=1, **options
    ):
        qnode = qml.QNode(function, qml.device(device, wires=wires))
        reference = qml.qnn.TorchLayer(qnode, shapes).to(batches[0].dtype)
        layer = hqnn.QuantumLayer(qnode, shapes, **{"backend": "native", **options}).to(batches[0].dtype)
        layer.load_state_dict(reference.state_dict())
        atol = tolerance or (1e-9 if batches[0].dtype == torch.float64 else 1e-4)
        for inputs in batches:
            inputs = inputs() if callable(inputs) else inputs
            ours, theirs = layer(inputs), reference(inputs)
            torch.testing.assert_close(ours, theirs, atol=atol, rtol=0)
            upstream = torch.randn_like(theirs)
            torch.testing.assert_close(
                gradients(ours, layer, inputs, upstream, order),
                gradients(theirs, reference, inputs, upstream, order),
                atol=atol,
                rtol=0,
            )
        return layer

    def gradients(outputs, module, inputs, upstream, order):
        leaves = [*module.parameters(), *([inputs] if inputs.requires_grad else [])]
        if not outputs.requires_grad:
            return tuple(map(torch.zeros_like, leaves))
        found = torch.autograd.grad(outputs, leaves, upstream, create_graph=order > 1, materialize_grads=True)
        if order == 1:
            return found
        mixed = torch.cat([each.flatten() for each in found]).sin().sum()
        return *found, *gradients(mixed, module, inputs, None, order - 1)

    return check
