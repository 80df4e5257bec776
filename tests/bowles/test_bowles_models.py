"""Each published model beside a plain PennyLane one, written from the description of the benchmark."""

import itertools
import math

import numpy as np
import pennylane as qml
import pytest
import torch
from sklearn.svm import SVC

from hqnn.data import load_splits
from hqnn.sweep.composing.composition import Composer
from hqnn.sweep.composing.hydra_setup import make_loader
from hqnn.sweep.composing.space import cells
from hqnn.sweep.driver import _merge_grids, _read_settings
from hqnn.task import METRICS
from hqnn.training import fit, predict_scores
from hqnn.training.building import untrained_model
from hqnn.training.compiled_steps import CompiledSteps
from hqnn.training.fitting import resolved
from hqnn.training.loop import Trainer
from hqnn.training.runtime import Stream

STEPS, RATE = 3, 0.05


@pytest.fixture(scope="module")
def grids():
    composer = Composer(["experiment=bowles", "data=two_curves"], make_loader(None))
    merged = _merge_grids(composer, _read_settings(composer.master()))
    return composer, {grid["family"].values[0]: list(cells(grid.values())) for grid in merged}


def trial(grids, family, keys):
    composer, families = grids
    config = composer.config(families[family][0] | {"data.fold": 0} | keys)
    splits = load_splits(config.data)
    return resolved(config, METRICS["accuracy"], False), splits, untrained_model(config, splits)


def read(qubits, gates, observables):
    def function():
        gates()
        return [qml.expval(each) for each in observables]

    return torch.stack(
        [*map(torch.as_tensor, qml.QNode(function, qml.device("default.qubit", wires=qubits))())], 1
    )


def amplitudes(x, size):
    padded = torch.cat([x, torch.full((len(x), size - x.shape[1]), 1 / size)], 1)
    return padded / padded.norm(dim=1, keepdim=True)


def iqp(x, repeats, coupled):
    for repeat in range(repeats):
        for i in range(x.shape[1]):
            qml.H(i), qml.RZ(x[:, i], i)
        for i, j in itertools.combinations(range(x.shape[1]), 2) if repeat < coupled else ():
            qml.IsingZZ(x[:, i] * x[:, j], [i, j])


def circuit_centric(x, y, angles, bias):
    def gates():
        qml.StatePrep(torch.stack([torch.kron(row, row) for row in amplitudes(x, 4)]), range(4))
        qml.StronglyEntanglingLayers(angles, range(4))

    f = read(4, gates, [qml.Z(0)])[:, 0] + bias
    return f, ((f - y) ** 2).mean() / 2


def tree_tensor(x, y, angles, bias):
    def gates():
        qml.StatePrep(amplitudes(x, 16), range(4))
        for i in range(4):
            qml.RY(angles[i], i)
        qml.CNOT([1, 0]), qml.CNOT([3, 2]), qml.RY(angles[4], 0), qml.RY(angles[5], 2)
        qml.CNOT([2, 0]), qml.RY(angles[6], 0)

    f = read(4, gates, [qml.Z(0)])[:, 0] + bias
    return f, ((f - y) ** 2).mean()


def iqp_variational(x, y, angles):
    def gates():
        iqp(x * math.pi / 2, 2, coupled=1)
        qml.StronglyEntanglingLayers(angles, range(3), imprimitive=qml.CZ)

    f = read(3, gates, [qml.Z(0) @ qml.Z(1)])[:, 0]
    return f, ((1 - y * f) / 2).mean()


def data_reuploading(x, y, angles, scales):
    w, t, x = (
        angles[:, :, 0],
        angles[:, :, 1],
        torch.cat([x * math.pi / 2, 0 * x[:, :2]], 1).reshape(-1, 3, 3),
    )

    def gates():
        for layer, pair in enumerate(([0, 1], [1, 2])):
            for i in range(3):
                qml.Rot(*(w[layer, i] * x[:, i]).T, i), qml.Rot(*t[layer, i], i)
            qml.CZ(pair)
        for i in range(3):
            qml.Rot(*(w[2, i] * x[:, i] + t[2, i]).T, i)

    z, y = read(3, gates, [qml.Z(i) for i in range(3)]), y[:, None]
    rows = (scales[:3] * (1 - z) / 2 - (1 - y) / 2) ** 2 + (scales[3:6] * (1 + z) / 2 - (1 + y) / 2) ** 2
    return z.mean(1), rows.sum(1).mean() / 2


def dressed_circuit(x, y, before, angles, after):
    def gates():
        for i, u in enumerate((math.pi / 2 * torch.tanh(x @ before.T)).T):
            qml.H(i), qml.RY(u, i)
        qml.BasicEntanglerLayers(angles, range(3), rotation=qml.RY)

    logits = read(3, gates, [qml.Z(i) for i in range(3)]) @ after.T
    return (logits[:, 1] - logits[:, 0]) / 2, torch.nn.functional.cross_entropy(logits, (y > 0).long())


def separable_variational(x, y, angles):
    def gates():
        for i in range(3):
            for layer in range(2):
                qml.Rot(*angles[layer, i], i), qml.RY(x[:, i] * math.pi / 2, i)
            qml.Rot(*angles[2, i], i)

    f = read(3, gates, [qml.Z(i) for i in range(3)]).mean(1)
    return 3 * f, torch.nn.functional.binary_cross_entropy_with_logits(6 * f, (y + 1) / 2)


@pytest.mark.parametrize(
    ("reference", "keys"),
    [
        (circuit_centric, {"model.options.copies": 2}),
        (tree_tensor, {"data.features": 5, "layers": 1}),
        (iqp_variational, {"encoding.options.repeats": 2}),
        (data_reuploading, {"data.features": 7, "readout": "full"}),
        (dressed_circuit, {}),
        (separable_variational, {}),
    ],
)
def test_compiled_steps_are_pennylanes(grids, reference, keys):
    common = {"data.features": 3, "layers": 2, "trainer.lr": RATE, "trainer.plateau": STEPS}
    config, splits, model = trial(grids, reference.__name__, common | keys)
    ours = [each for each in model.parameters() if each.requires_grad]
    theirs = [each.detach().double().requires_grad_() for each in ours]
    trainer = Trainer(model, config.trainer, METRICS["accuracy"], splits.train, splits.val)
    assert isinstance(trainer.steps, CompiledSteps)
    trainer.run_epochs(0)

    x, y = torch.tensor(splits.train.features).double(), 2.0 * torch.tensor(splits.train.labels).double() - 1
    optimizer, losses = torch.optim.Adam(theirs, RATE), []
    for rows in np.random.default_rng([42, Stream.EPOCH, 0]).integers(len(x), size=(STEPS, 32)):
        optimizer.zero_grad()
        losses.append(reference(x[rows], y[rows], *theirs)[1])
        losses[-1].backward()
        optimizer.step()
    assert trainer.stopping.plateau.recent[-STEPS:] == pytest.approx(
        [each.item() for each in losses], abs=2e-5
    )
    expected = torch.sigmoid(2 * reference(x[:8], y[:8], *theirs)[0]).detach().numpy()
    assert predict_scores(model, splits.train.features[:8])[:, 1] == pytest.approx(expected, abs=1e-4)


def states(qubits, gates):
    def function():
        gates()
        return qml.state()

    return np.asarray(qml.QNode(function, qml.device("default.qubit", wires=qubits))())


def iqp_kernel(x):
    found = states(3, lambda: iqp(x, 5, coupled=5))
    return abs(found @ found.conj().T) ** 2


def separable_kernel(x):
    lone = (states(1, lambda c=c: [(qml.RX(-math.pi / 4, 0), qml.RY(-c, 0)) for _ in range(5)]) for c in x.T)
    return math.prod(abs(each @ each.conj().T) ** 2 for each in lone)


def projected_kernel(x):
    rng = np.random.default_rng(42)
    angles = (rng.integers(100_000), rng.uniform(size=(4, 3)) * 2 * math.pi)[1]

    def gates():
        for i in range(4):
            qml.Rot(*angles[i], i)
        for _, j, word in itertools.product(range(3), range(3), ("XX", "YY", "ZZ")):
            qml.PauliRot(x[:, j] * 0.5 * 3 / 3, word, [j, j + 1])

    g = read(4, gates, [pauli(i) for pauli in (qml.X, qml.Y, qml.Z) for i in range(4)]).numpy()
    return np.exp(-10 / (3 * g[:192].var()) * ((g[:, None] - g) ** 2).sum(2))


@pytest.mark.parametrize(
    ("reference", "keys"),
    [
        (iqp_kernel, {"encoding.options.repeats": 5, "encoding.options.couple_each": True}),
        (separable_kernel, {"model.repeats": 5}),
        (
            projected_kernel,
            {"model.gamma_factor": 10, "encoding.options.time": 0.5, "encoding.options.steps": 3},
        ),
    ],
)
def test_kernel_machines_are_pennylanes(grids, reference, keys):
    config, splits, model = trial(grids, reference.__name__, {"data.features": 3, "model.C": 1} | keys)
    fit(model, config, splits.train, splits.val)
    gram = reference(
        np.concatenate([splits.train.features, splits.test.features]).astype(float) * math.pi / 2
    )
    margins = (
        SVC(kernel="precomputed")
        .fit(gram[:192, :192], splits.train.labels)
        .decision_function(gram[192:, :192])
    )
    logits = model(torch.tensor(splits.test.features)) / model.sharpness
    assert logits[:, 1].numpy() == pytest.approx(margins, abs=5e-3)


def test_the_iqp_kernel_gives_the_fold_scores_that_the_authors_stored(grids):
    right = []
    for fold in range(5):
        keys = {"model.C": 100, "encoding.options.repeats": 5, "data.fold": fold}
        config, splits, model = trial(grids, "iqp_kernel", keys)
        fit(model, config, splits.train, splits.val)
        right.append((predict_scores(model, splits.val.features).argmax(1) == splits.val.labels).sum())
    assert right == [44, 48, 46, 48, 43]


def test_kitchen_sinks_read_parities_of_independent_bits(grids):
    _, splits, model = trial(grids, "kitchen_sinks", {"model.episodes": 500})
    rows = torch.tensor(splits.train.features[:40]).double()
    z = torch.cos(rows @ model.mixing + model.shifts).reshape(40, 500, 4)
    # CNOTs 01 and 23, then 02 and 13.
    expected = torch.stack([z[..., 0], z[..., :2].prod(2), z[..., 0] * z[..., 2], z.prod(2)], 2)
    shots = model.measure(rows).reshape(expected.shape)
    assert set(shots.unique().tolist()) == {-1, 1} and model.mixing.std() == pytest.approx(1, abs=0.03)
    assert (shots * expected).mean((0, 1)) == pytest.approx((expected**2).mean((0, 1)), abs=0.015)


def test_the_grids_have_the_published_sizes(grids):
    assert [len(each) for each in grids[1].values()] == [27, 36, 12, 36, 3, 12, 12, 16, 108, 8, 16, 27]
