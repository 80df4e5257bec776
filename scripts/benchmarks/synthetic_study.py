"""Studies with made-up outcomes, for timing and testing what reads trial folders. Nothing is trained."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hqnn.results import Launch, Predictions, SplitPredictions, TrialRecord, record_launch, write_trial

Params = dict[str, Any]

PAPER_GRID = {
    "circuit": ["random", "basic", "strong"],
    "qubits": [4, 9, 16],
    "layers": [2, 3, 4, 5, 6],
    "observable": ["x", "y", "z"],
    "shots": [100, 1024],
}
QUANTUM = {key: values[0] for key, values in PAPER_GRID.items()} | {
    "model": "quanv",
    "backend": "native",
    "gradient": "matched",
    "data": "mnist",
    "data.seed": 0,
    "trainer.lr": 0.01,
    "seed": 0,
    "control": "none",
}
_CLASSES, _EPOCHS = 4, 5


def grid(axes: Mapping[str, Sequence[Any]], base: Params = QUANTUM) -> list[Params]:
    return [base | dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def made_up_trials(
    cells: Iterable[Params], accuracy: Callable[[Params], float], samples: int = 100, seed: int = 0
) -> Iterator[tuple[TrialRecord, Predictions]]:
    """Each cell's trial gets each sample right with probability `accuracy(cell)`."""
    rng = np.random.default_rng(seed)
    for params in cells:
        chance, first = accuracy(params), 2 * samples * params["data.seed"]
        val, test = (_split(rng, chance, np.arange(samples) + first + at) for at in (0, samples))
        size = params.get("qubits", 1) ** 2 * params.get("layers", 1)
        metrics = {
            "train_accuracy": rng.binomial(samples, chance) / samples,
            "val_accuracy": float(val.correct.mean()),
            "test_accuracy": float(test.correct.mean()),
            "train_seconds": size / 50 * rng.uniform(0.9, 1.1),
            "train_cpu_seconds": size / 50 * rng.uniform(0.9, 1.1),
            "circuit_executions": 1000 * size if "circuit" in params else 0,
        }
        epochs = [
            {
                name: metrics[name] * (1 - 0.3**epoch + 0.3**_EPOCHS)
                for name in ("train_accuracy", "val_accuracy")
            }
            for epoch in range(1, _EPOCHS + 1)
        ]
        record = TrialRecord(rng.bytes(8).hex(), "complete", {}, params, metrics, epochs)
        yield record, Predictions(np.arange(_CLASSES), val, test)


def write_study(
    folder: Path,
    cells: Sequence[Params],
    accuracy: Callable[[Params], float],
    sampler: str = "grid",
    **options: int,
) -> Path:
    ids = [write_trial(folder, *trial).name for trial in made_up_trials(cells, accuracy, **options)]
    record_launch(
        folder, Launch(["-m", f"study={folder.name}"], [], sampler, ids if sampler == "grid" else [])
    )
    return folder


def _split(rng: np.random.Generator, chance: float, ids: np.ndarray) -> SplitPredictions:
    labels = ids % _CLASSES
    answers = np.where(rng.random(len(ids)) < chance, labels, (labels + 1) % _CLASSES)
    weights = rng.random((len(ids), _CLASSES)) + np.eye(_CLASSES)[answers] * rng.uniform(1, 9, (len(ids), 1))
    return SplitPredictions(ids, labels, (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32))
