"""Time and peak memory of voting over many members, through Python and through `hqnn vote`.

python scripts/benchmarks/voting.py [--members 1000 --samples 10000 --classes 10]

Validation and test data each have that many samples. The trial folders go to a temporary folder.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import ensemble
from hqnn.results import Predictions, SplitPredictions, TrialRecord, write_trial


def member_scores(labels: np.ndarray, classes: int, rng: np.random.Generator) -> np.ndarray:
    odds = rng.standard_normal((len(labels), classes), dtype=np.float32)
    odds[np.arange(len(labels)), labels] += rng.uniform(0, 0.3)
    return np.exp(odds) / np.exp(odds).sum(axis=1, keepdims=True)


def time_python(members: int, labels: np.ndarray, classes: int) -> None:
    rng = np.random.default_rng(0)
    val, test = np.empty((2, members, len(labels), classes), dtype=np.float32)
    for member in (*val, *test):
        member[:] = member_scores(labels, classes, rng)
    for rule in ensemble.GENERAL_RULES:
        validation = None if rule in ("plurality", "average") else (val, labels)
        timed(f"aggregate, {rule}", partial(ensemble.aggregate, test, rule, validation=validation))
    peak = gigabytes(resource.getrusage(resource.RUSAGE_SELF))
    print(f"Peak memory in Python, inputs included: {peak:.2f} GB")


def time_command(members: int, labels: np.ndarray, classes: int, study: Path) -> None:
    rng, ids = np.random.default_rng(0), np.arange(len(labels))
    for index in range(members):
        val, test = (SplitPredictions(ids, labels, member_scores(labels, classes, rng)) for _ in range(2))
        record = TrialRecord(f"{index:016x}", "complete", {}, {"circuit": "variant", "circuit.seed": index})
        write_trial(study, record, Predictions(np.arange(classes), val, test))
    for options in ([], ["--rules", "plurality,average"]):
        start = time.perf_counter()
        command = [sys.executable, "-m", "hqnn", "vote", str(study), *options]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        if status:
            raise SystemExit("hqnn vote failed")
        seconds, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
        name = " ".join(["hqnn vote", *options])
        print(f"{name:36} {seconds:6.2f} s {cpu:6.2f} s of CPU {gigabytes(usage):6.2f} GB")


def timed(name: str, work: Callable[[], object]) -> None:
    start, cpu = time.perf_counter(), time.process_time()
    work()
    print(f"{name:36} {time.perf_counter() - start:6.2f} s {time.process_time() - cpu:6.2f} s of CPU")


def gigabytes(usage: resource.struct_rusage) -> float:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--members", type=int, default=1000)
    parser.add_argument("--samples", type=int, default=10_000)
    parser.add_argument("--classes", type=int, default=10)
    size = parser.parse_args()
    labels = np.random.default_rng(0).integers(size.classes, size=size.samples)
    # The command goes first: a child's peak memory starts from its parent's.
    with tempfile.TemporaryDirectory() as folder:
        time_command(size.members, labels, size.classes, Path(folder) / "large")
    time_python(size.members, labels, size.classes)


if __name__ == "__main__":
    main()
