"""What surrounds TorchLayer's numbers, and what is left to PennyLane itself."""

import copy
import warnings

import numpy as np
import pennylane as qml
import pytest
import torch

import hqnn
from hqnn.errors import UserError
from hqnn.models.fallback import FallbackWarning


def z():
    return qml.expval(qml.Z(0))


def both(body=lambda x, w: z(), device="default.qubit", shots=None, **options):
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, range(2), rotation="Y")
        qml.CRX(weights[0], [1, 0])
        return body(inputs, weights)

    layers = []
    for kind, extra in ((hqnn.QuantumLayer, options), (qml.qnn.TorchLayer, {})):
        torch.manual_seed(1)
        qnode = qml.QNode(circuit, qml.device(device, wires=3, seed=0), shots=shots)
        layers.append(kind(qnode, {"weights": 2}, **extra))
    return layers


def step(layer, inputs):
    outputs = layer(inputs)
    return outputs, outputs.requires_grad and torch.autograd.grad(outputs.square().sum(), layer.weights)


EXOTIC = {
    "postselect": (lambda x, w: (qml.measure(1, postselect=0), z())[1],),
    "must come before": (lambda x, w: (qml.StatePrep(np.array([0.6, 0.8]), 0), z())[1],),
    "complex angle": (lambda x, w: (qml.RX(w[1] + 0.3j, 0), z())[1],),
    "BitFlip .* trainable": (lambda x, w: (qml.BitFlip(w[1].sigmoid(), 0), z())[1], "default.mixed"),
    "more than two wires": (
        lambda x, w: (qml.H(2), qml.PauliError("XYZ", 0.1, range(3)), z())[2],
        "default.mixed",
    ),
    "SpecialUnitary": (
        lambda x, w: (qml.SpecialUnitary(w[[0, 1, 0]], 0), qml.H(2), qml.BitFlip(0.1, 0), z())[3],
        "default.mixed",
    ),
    "purity": (lambda x, w: (qml.BitFlip(0.1, 0), qml.purity([0, 1]))[1], "default.mixed"),
    "sample": (lambda x, w: qml.sample(qml.Z(0)), "default.qubit", 5),
}


@pytest.mark.parametrize("message", EXOTIC)
def test_pennylane_runs_the_rest_with_one_warning_and_a_record(message):
    ours, theirs = both(*EXOTIC[message])
    with torch.set_grad_enabled(message != "sample"), pytest.warns(FallbackWarning, match=message) as caught:
        for inputs in (torch.rand(3, 2), torch.rand(3, 2), torch.rand(2)):
            torch.testing.assert_close(step(ours, inputs), step(theirs, inputs))
    assert [each.category for each in caught].count(FallbackWarning) == 1
    assert ours.facts() == {"fallback": ours.device.name, "fallback_reason": ours.why_called}
    assert ours.wiring(inputs) is None


@pytest.mark.parametrize("options", [{"backend": "native"}, {"backend": "lima"}, {"gradient": "spsa"}])
def test_a_named_backend_or_gradient_is_never_swapped(options):
    with pytest.raises(UserError, match="postselect"):
        both(*EXOTIC["postselect"], **options)[0](torch.rand(3, 2))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x, w: qml.state(), "state"),
        (lambda x, w: (qml.BitFlip(0.1, 0), z())[1], "BitFlip"),
        (lambda x, w: (qml.QubitUnitary(torch.matrix_exp(1j * w.diag()), 0), z())[1], "QubitUnitary"),
    ],
)
def test_what_only_the_native_backend_runs_is_refused_elsewhere(body, message):
    with pytest.raises(UserError, match=message):
        both(body, backend="lightning")[0](torch.rand(3, 2))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            lambda x, w: (qml.H(5), z())[1],
            r"wires \[5\] are not on the device.*PennyLane cannot run it either",
        ),
        (lambda x, w: (qml.RX(x[0], 0), z())[1], r"inputs\[\.\.\., i\]"),
    ],
)
def test_a_mistake_is_named_and_not_recorded_as_a_fallback(body, message):
    layer = both(body)[0]
    with pytest.raises(UserError, match=message):
        layer(torch.rand(3, 2))
    assert not layer.facts()


def test_other_devices_complex_inputs_and_dealt_out_distributions():
    def qutrit(inputs):
        qml.TRX(inputs[..., 0], 0)
        return qml.probs(0)

    def embedded(inputs):
        qml.AmplitudeEmbedding(inputs, 0, normalize=True)
        return z()

    for function, device, inputs in (
        (qutrit, "default.qutrit", torch.rand(3, 1)),
        (embedded, "default.qubit", torch.rand(3, 2, dtype=torch.complex64)),
        (lambda inputs: (qml.RX(inputs.sum(), 0), [qml.probs(0)])[1], "default.qubit", torch.rand(2, 3)),
    ):
        qnode = qml.QNode(function, qml.device(device, wires=1))
        with pytest.warns(FallbackWarning):
            torch.testing.assert_close(
                hqnn.QuantumLayer(qnode, {})(inputs), qml.qnn.TorchLayer(qnode, {})(inputs)
            )


def doubling(base):
    class Doubling(base):
        def _evaluate_qnode(self, x):
            return 2 * super()._evaluate_qnode(x)

    return Doubling


def unflattened(base):
    class Unflattened(base):
        def forward(self, inputs):
            return self._evaluate_qnode(inputs)

    return Unflattened


@pytest.mark.parametrize("measure", [z, lambda: [z(), qml.probs(0)]])
@pytest.mark.parametrize(
    ("subclass", "angle", "shape"),
    [
        (doubling, lambda x: x[..., 0], (2, 3, 2)),
        (unflattened, lambda x: x[:, 0, 1] * x[:, 1, 0], (5, 2, 2)),
        (unflattened, lambda x: x[..., 0], (5, 2)),
    ],
)
def test_subclasses_that_use_torchlayers_own_method_run_on_the_engine(subclass, angle, shape, measure):
    qnode = qml.QNode(lambda inputs: (qml.RX(angle(inputs), 0), measure())[1], qml.device("default.qubit"))
    ours, inputs = subclass(hqnn.QuantumLayer)(qnode, {}, backend="native"), torch.rand(shape)
    torch.testing.assert_close(ours(inputs), subclass(qml.qnn.TorchLayer)(qnode, {})(inputs))
    assert ours.executions > 0


@pytest.mark.parametrize(
    "record",
    [
        lambda layer, x: torch.jit.trace(layer, x, check_trace=False),
        lambda layer, x: torch.export.export(layer, (x,)).module(),
    ],
)
def test_a_recording_is_left_to_pennylane_and_later_calls_are_not(record):
    (ours, theirs), inputs = both(), torch.rand(3, 2)
    with warnings.catch_warnings(action="ignore"):
        traced = record(ours, torch.rand(3, 2))
    torch.testing.assert_close([traced(inputs), ours(inputs)], [theirs(inputs)] * 2)
    assert ours.why_called is None


@pytest.mark.parametrize("whole_step", [False, True])
def test_a_model_survives_torch_compile(whole_step):
    ours, theirs = (torch.nn.Sequential(torch.nn.Tanh(), layer, torch.nn.Softplus()) for layer in both())

    def train(model, inputs):
        outputs = model(inputs)
        return outputs, torch.autograd.grad(outputs.sum(), list(model.parameters()))

    torch.compiler.reset()
    compiled = torch.compile(train if whole_step else ours, backend="aot_eager")
    for inputs in torch.rand(2, 3, 2):
        found = compiled(ours, inputs) if whole_step else train(compiled, inputs)
        torch.testing.assert_close(found, train(theirs, inputs))
    assert ours[1].why_called is None


def test_drawings_and_specs_are_torchlayers():
    (ours, theirs), inputs = both(), torch.rand(2)
    for level in ("top", "device"):
        assert qml.draw(ours, level=level)(inputs) == qml.draw(theirs, level=level)(inputs)
    assert qml.specs(ours)(inputs) == qml.specs(theirs)(inputs)
    texts = [[text.get_text() for text in qml.draw_mpl(layer)(inputs)[1].texts] for layer in (ours, theirs)]
    assert texts[0] == texts[1] != []


def test_the_qnodes_attributes_are_read_and_written_through_the_layer():
    layer, inputs = copy.deepcopy(both(lambda x, w: qml.probs())[0]), torch.rand(2)
    assert (layer.interface, layer.func.__name__, len(layer(inputs))) == ("auto", "circuit", 8)
    layer.device = qml.device("default.qubit", wires=2)
    assert (len(layer.qnode.device.wires), len(layer(inputs))) == (2, 4)
    with pytest.raises(AttributeError, match=r"QuantumLayer.*nothing"):
        _ = layer.nothing


def test_the_input_argument_can_be_renamed():
    earlier, qnode = (
        both()[0],
        qml.QNode(lambda x: (qml.RX(x[..., 0], 0), z())[1], qml.device("default.qubit")),
    )
    hqnn.QuantumLayer.set_input_argument("x")
    try:
        layer, inputs = hqnn.QuantumLayer(qnode, {}), torch.rand(3, 2)
        torch.testing.assert_close(layer(inputs), inputs[:, 0].cos())
        assert (layer.input_arg, earlier(inputs).shape) == ("x", (3,))
    finally:
        hqnn.QuantumLayer.set_input_argument()
