"""Whole studies through `hqnn -m`, with start-up, folders and both stores, beside `--dry-run`'s estimate.

    .venv/bin/python scripts/benchmarks/studies.py [kinds] [sizes]

`kinds` runs a small study of each kind of trial on two workers. `sizes` runs 1,080 and 10,080 trials on one,
so that the parent has a core of its own. Bookkeeping is the processor time outside trials, less the start.
"""

import argparse
import re
import subprocess
import sys

from sweeper import ours

REPEATS = "data.folds=5 seed=0,1,2 trainer.lr=0.01,0.03,0.1"
KINDS = {
    "vqc, 4 qubits": f"model=vqc data=wine {REPEATS} layers=1,2,3",
    "vqc, 10 qubits": "model=vqc data=breast_cancer qubits=10 seed=0,1,2 layers=2,4",
    "vqc, 1024 shots": f"model=vqc data=wine shots=1024 {REPEATS}",
    "vqc, on lima": "model=vqc data=wine backend=lima data.folds=5 seed=0,1,2",
    "dressed, regression": f"model=dressed task=regression data=diabetes qubits=6 {REPEATS}",
    "quanv, 4 and 9 qubits": "qubits=4,9 seed=0,1 layers=1,2",
    "with controls": "model=vqc data=breast_cancer controls=true seed=0,1,2 layers=1,2,3",
    "20,000 rows": "model=vqc data=moons data.samples=20000 qubits=5 seed=0,1,2 layers=2,3,4",
}
ONE = "model=vqc data=digits data.classes=[3,5,8] data.pca=6"
SIZED = f"{ONE} data.folds=5 trainer.lr=0.01,0.03,0.1 qubits=4,6 layers=1,2,3,4 circuit=basic,strong,tree"
_UNITS = {"s": 1, "min": 60, "h": 3600}


def estimate(overrides: list[str], workers: int) -> float:
    command = [sys.executable, "-m", "hqnn", "-m", "--dry-run", f"hydra.sweeper.n_jobs={workers}", *overrides]
    found = re.search(r"Estimated time ([\d.]+) (\w+)", subprocess.check_output(command, text=True))
    assert found
    return float(found[1]) * _UNITS[found[2]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["kinds", "sizes"])
    parts = parser.parse_args().parts
    if "kinds" in parts:
        print("| Study | Wall s | Estimate s |\n|---|--:|--:|")
        for name, overrides in KINDS.items():
            seconds, guess = ours(*overrides.split(), workers=2).seconds, estimate(overrides.split(), 2)
            print(f"| {name} | {seconds:.1f} | {guess:.1f} |", flush=True)
    if "sizes" in parts:
        print("| Trials | Wall s | Estimate s | In trials, ms | Bookkeeping, ms | Parent MB | Worker MB |")
        print("|--:" * 7 + "|")
        start = ours(*ONE.split())
        for seeds in (3, 28):
            overrides, trials = [*SIZED.split(), f"seed=range({seeds})"], 360 * seeds
            run = ours(*overrides)
            rest = run.processor - run.in_trials - (start.processor - start.in_trials)
            figures = [f"{each:.1f}" for each in (run.seconds, estimate(overrides, 1))]
            figures += [f"{1000 * each / trials:.1f}" for each in (run.in_trials, rest)]
            print(
                f"| {trials:,} |",
                " | ".join(figures),
                f"| {run.parent_mb:.0f} | {run.worker_mb:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
