"""Whole training through `hqnn -m`, beside TensorCircuit-NG with its loop compiled and all models mapped.

    scripts/setup benchmark
    .venv/bin/python scripts/benchmarks/training.py [--qubits 4 6] [--layers 2]

Each cell is a study of 45 fits of `model=vqc`: 5 folds, 3 seeds and 3 rates, at batch 32 on one core. Times
are microseconds per step and model. The peer's first run of a cell searches and compiles for up to minutes.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import jax
import numpy as np
import torch
from layer_timing import best_seconds, use_cores
from training_tensorcircuit import compiled_training

from hqnn.config import load_config
from hqnn.data import load_splits
from hqnn.results import TrialRecord, read_study
from hqnn.training.building import untrained_model
from hqnn.training.runtime import Stream, seeded

BATCH, STEPS_PER_EPOCH = 32, 20  # 1,000 rows leave 640 to train on in each fold
FITS = ["data.folds=5", "seed=0,1,2", "trainer.lr=0.003,0.01,0.03"]
EPOCHS = {2: 1000, 3: 1000, 4: 600, 6: 200, 8: 60, 10: 20}  # so that training outlasts the start-up's scatter


def write_data(path: Path, features: int) -> None:
    rng = np.random.default_rng(features)
    x = rng.normal(size=(1000, features))
    np.savez(path, x=x, y=np.sin(x @ rng.normal(size=features) / features**0.5 * 2) > 0)


def study(folder: Path, qubits: int, layers: int, epochs: int) -> tuple[float, list[TrialRecord]]:
    """The command's wall time, and its trials."""
    keys = ["model=vqc", "data=npz", f"data.path={folder}/data.npz", f"qubits={qubits}", f"layers={layers}"]
    keys += [f"trainer.batch_size={BATCH}", f"trainer.epochs={epochs}", f"output_dir={folder}/{epochs}"]
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "hqnn", "-m", *keys, *FITS], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began, read_study(folder / str(epochs) / "default").trials


def first_epoch(trial: TrialRecord) -> tuple[Any, ...]:
    """A trial's weights, rate, rows and batches, as the peer takes them."""
    config = load_config(trial.config)
    train = load_splits(config.data).train
    weights = {name: each.detach().numpy() for name, each in untrained_model(config).named_parameters()}
    with seeded(config.seed, Stream.EPOCH, 0):
        batches = torch.randperm(len(train.labels)).view(-1, BATCH).int().numpy()
    return weights, np.float32(config.trainer.lr), train.features, np.eye(2, dtype="f")[train.labels], batches


def peer_seconds(trials: list[TrialRecord], qubits: int, layers: int) -> float:
    arrays = jax.tree.map(lambda *parts: jax.numpy.stack(parts), *map(first_epoch, trials))
    times = []
    for searched in (True, False) if qubits <= 6 else (True,):
        train = compiled_training(qubits, layers, searched)
        losses = np.asarray(train(*arrays)[1]).mean(1)
        if not (error := abs(losses - [each.epochs[0]["train_loss"] for each in trials]).max()) < 1e-4:
            raise SystemExit(f"TensorCircuit's losses differ from hqnn's by {error:.1e}")
        times.append(best_seconds(partial(train, *arrays), 0.5))
    return min(times) / len(trials) / STEPS_PER_EPOCH


def measure(qubits: int, layers: int) -> dict[str, float]:
    """`whole` is what further epochs add to the command: validation, metrics, folders and both stores too."""
    with tempfile.TemporaryDirectory() as name:
        folder, epochs = Path(name), EPOCHS[qubits]
        write_data(folder / "data.npz", qubits)
        (short, _), (long, trials) = (study(folder, qubits, layers, each) for each in (1, epochs + 1))
        steps = len(trials) * STEPS_PER_EPOCH
        seconds = {
            "hqnn steps": sum(each.metrics["train_seconds"] for each in trials) / steps / (epochs + 1),
            "hqnn whole": (long - short) / steps / epochs,
            "TensorCircuit": peer_seconds(trials, qubits, layers),
        }
    return {name: 1e6 * value for name, value in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--qubits", nargs="+", type=int, choices=list(EPOCHS), default=list(EPOCHS))
    parser.add_argument("--layers", nargs="+", type=int, default=[2, 4])
    options = parser.parse_args()
    use_cores(1)
    print("| Qubits | Layers | hqnn steps µs | hqnn whole µs | TensorCircuit µs | × steps | × whole |")
    print("|--:" * 7 + "|")
    ratios = []
    for qubits, layers in itertools.product(options.qubits, options.layers):
        steps, whole, peer = measure(qubits, layers).values()
        ratios.append((peer / steps, peer / whole))
        figures = (f"{float(f'{value:.3g}'):g}" for value in (steps, whole, peer, *ratios[-1]))
        print(f"| {qubits} | {layers} |", " | ".join(figures), "|", flush=True)
    for name, column in zip(("steps", "whole"), zip(*ratios, strict=True), strict=True):
        print(f"× {name}: least {min(column):.1f}, geometric mean {geometric_mean(column):.1f}")


if __name__ == "__main__":
    main()
