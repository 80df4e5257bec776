"""How many trials each sampler needs to come within one point of a finished grid's best validation accuracy.

    hqnn -m experiment=paper_grid
    python scripts/benchmarks/samplers.py outputs/paper_grid/results.csv

Nothing is trained: the samplers, as hqnn configures them, look their cells up in the table.
"""

import argparse
import csv
from pathlib import Path
from statistics import fmean, median

import yaml

from hqnn.results.optuna.quiet import quiet
from hqnn.sweep.composing.composition import CONF_DIR
from hqnn.sweep.composing.space import Axis, count_cells
from hqnn.sweep.scheduling.sampling import Proposer

SAMPLERS = ("random", "qmc", "tpe", "gp", "cmaes", "nsgaii")


def read_grid(path: Path, keys: list[str]) -> dict[tuple, float]:
    """Validation accuracy by cell, averaged over whatever else varies."""
    found: dict[tuple, list[float]] = {}
    for row in csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()):
        if row["state"] == "complete" and row.get("control", "none") == "none" and not row.get("outdated"):
            cell = tuple(yaml.safe_load(row[key]) for key in keys)
            found.setdefault(cell, []).append(float(row["val_accuracy"]))
    return {cell: fmean(values) for cell, values in found.items()}


def trials_needed(grid: dict[tuple, float], axes: list[Axis], sampler: dict, target: float) -> int:
    proposer, count = Proposer(axes, sampler, ["maximize"]), 0
    while asked := proposer.propose():
        count += 1
        accuracy = grid[tuple(proposer.cell(asked.params).values())]
        if accuracy >= target:
            break
        proposer.report(asked, [accuracy])
    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--keys", nargs="+", default=["circuit", "layers", "qubits", "observable", "shots"])
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()

    grid = read_grid(options.table, options.keys)
    columns = zip(options.keys, zip(*grid, strict=True), strict=True)
    axes = [Axis(key, sorted(set(values), key=str)) for key, values in columns]
    if count_cells(axes) != len(grid):
        parser.error(f"the table has {len(grid)} of the grid's {count_cells(axes)} cells")
    target = max(grid.values()) - 0.01 - 1e-9
    print(f"{sum(value >= target for value in grid.values())} of {len(grid)} cells are within one point.")
    for name in SAMPLERS:
        sampler = yaml.safe_load((CONF_DIR / f"hydra/sweeper/sampler/{name}.yaml").read_text())
        with quiet():
            counts = [trials_needed(grid, axes, sampler | {"seed": s}, target) for s in range(options.seeds)]
        print(f"{name:8} median {median(counts):5.1f}  mean {fmean(counts):5.1f}  worst {max(counts)}")


if __name__ == "__main__":
    main()
