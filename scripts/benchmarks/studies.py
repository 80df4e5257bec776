"""Whole studies through `hqnn -m`, with start-up, folders and both stores, beside `--dry-run`'s estimate.

    .venv/bin/python scripts/benchmarks/studies.py [kinds] [sizes]

`kinds` runs a small study of each kind of trial. `sizes` runs 1,080 and 10,080 trials.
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
SIZED = "model=vqc data=digits data.classes=[3,5,8] data.pca=6 data.folds=5 trainer.lr=0.01,0.03,0.1 "
SIZED += "qubits=4,6 layers=1,2,3,4 circuit=basic,strong,hardware_efficient"
_UNITS = {"s": 1, "min": 60, "h": 3600}


def estimate(overrides: list[str], workers: int) -> float:
    command = [sys.executable, "-m", "hqnn", "-m", "--dry-run", f"hydra.sweeper.n_jobs={workers}", *overrides]
    found = re.search(r"Estimated time ([\d.]+) (\w+)", subprocess.check_output(command, text=True))
    assert found
    return float(found[1]) * _UNITS[found[2]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["kinds", "sizes"])
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    studies = KINDS if "kinds" in options.parts else {}
    if "sizes" in options.parts:
        studies = studies | {f"{360 * seeds:,} trials": f"{SIZED} seed=range({seeds})" for seeds in (3, 28)}
    print(
        "| Study | Wall s | Estimate s | Steps s, all workers | Parent MB | Worker MB |\n|---"
        + "|--:" * 5
        + "|"
    )
    for name, overrides in studies.items():
        run = ours(*overrides.split(), workers=options.workers)
        seconds = (run.seconds, estimate(overrides.split(), options.workers), run.training)
        figures = [*(f"{each:.1f}" for each in seconds), f"{run.parent_mb:.0f}", f"{run.worker_mb:.0f}"]
        print(f"| {name} |", " | ".join(figures), "|", flush=True)


if __name__ == "__main__":
    main()
