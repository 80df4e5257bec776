"""Tests the eight claims of Zaman et al. on a finished `paper_grid` study.

python scripts/paper_claims.py outputs/paper_grid docs/results/paper_grid

Writes each table as CSV and four figures, and prints the tables as Markdown.

A claim is one or more checks. A check is an estimate with its 95% interval, and the range in which the
claim puts it. It holds if the whole interval lies inside that range, does not hold if the whole interval
lies outside, and is within noise otherwise. A claim holds if all its checks do, and does not hold if one
does not. The paper argues from training accuracy, so claims on accuracy are judged on both splits.
"""

import argparse
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from omegaconf import OmegaConf

from ensemble import Interval, mean_interval
from hqnn.errors import UserError
from hqnn.report.blocks import Table, points
from hqnn.report.controls import compare_with_controls
from hqnn.report.curves import curves_chart, epoch_frame
from hqnn.report.design import CONTROL, REPEAT, SEEDS, Design, levels, read_design
from hqnn.report.effects import effect_chart
from hqnn.report.export import save_csv, save_figure
from hqnn.report.plotting import report_style
from hqnn.report.ranking import best_trials
from hqnn.report.uncertainty import (
    accuracy_interval,
    gain_interval,
    judge_gain,
    over_repeats,
    read_outcomes,
)
from hqnn.report.variance import complete_repeats
from hqnn.results import read_study
from hqnn.sweep.composition import CONF_DIR, make_loader
from hqnn.sweep.space import parse_params

_SWEEP = OmegaConf.load(CONF_DIR / "experiment" / "paper_grid.yaml").hydra.sweeper.params
GRID = {key: levels(axis.values) for key, axis in parse_params(_SWEEP, make_loader()).items()}
PAPERS_BEST = {"circuit": "random", "qubits": 16, "layers": 3, "observable": "x", "shots": 1024}
CLAIMS = {
    1: "More qubits help random circuits",
    2: "16 qubits hurt basic and strong circuits",
    3: "3–4 layers are best",
    4: "X beats Y and Z, less so with depth",
    5: "More shots help basic and strong circuits, hardly random ones",
    6: "Time grows steeply with qubits, hardly with shots or observable",
    7: "Accuracy settles within 5 epochs",
    8: "Test trends follow training trends",
}
# Where a claim puts its estimate. The paper gives no sizes for "hardly" or "steeply": these are ours.
RANGES = {
    "above 0": (0.0, math.inf),
    "below 0": (-math.inf, 0.0),
    "within 1 point": (-0.01, 0.01),
    "above 3×": (3.0, math.inf),
    "0.8× to 1.25×": (0.8, 1.25),
    "above 0.5": (0.5, math.inf),
}
HOLDS, FAILS, NOISE = "holds", "does not hold", "within noise"

Cells = dict[str, Any]


@dataclass(frozen=True)
class Check:
    claim: int
    measure: str
    what: str
    expected: str
    found: Interval

    @property
    def verdict(self) -> str:
        low, high = RANGES[self.expected]
        if low < self.found.low and self.found.high < high:
            return HOLDS
        return FAILS if self.found.high < low or self.found.low > high else NOISE


def select(rows: pd.DataFrame, cells: Cells) -> pd.DataFrame:
    for key, values in cells.items():
        rows = rows[rows[key].isin(values if isinstance(values, list) else [values])]
    return rows


def contrast(design: Design, split: str, *terms: tuple[float, pd.DataFrame]) -> Interval:
    """A weighted sum of mean accuracies, paired by seed and, on test data, by sample."""
    if split == "train":
        return mean_interval(sum(w * rows.groupby(REPEAT)["train_accuracy"].mean() for w, rows in terms))
    means = [(w, read_outcomes(design, rows)) for w, rows in terms]
    return gain_interval([sum(w * mean[repeat] for w, mean in means) for repeat in means[0][1]])


def accuracy_checks(design: Design, grid: pd.DataFrame, split: str) -> Iterator[Check]:
    def check(claim: int, key: str, first: Any, second: Any, expected: str, **within: Any) -> Check:
        rows = select(grid, within)
        found = contrast(design, split, (1, select(rows, {key: first})), (-1, select(rows, {key: second})))
        where = "".join(f"{value}: " for value in within.values())
        return Check(claim, split, f"{where}{key} {first} − {second}", expected, found)

    yield check(1, "qubits", 9, 4, "above 0", circuit="random")
    yield check(1, "qubits", 16, 9, "above 0", circuit="random")
    for circuit in ("basic", "strong"):
        yield check(2, "qubits", 16, [4, 9], "below 0", circuit=circuit)
    yield check(3, "layers", [3, 4], 2, "above 0")
    yield check(3, "layers", [3, 4], [5, 6], "above 0")
    yield check(4, "observable", "x", "y", "above 0")
    yield check(4, "observable", "x", "z", "above 0")
    fading = [
        (depth * lead, select(grid, {"layers": layers, "observable": observables}))
        for depth, layers in ((1, [2, 3]), (-1, [5, 6]))
        for lead, observables in ((1, "x"), (-1, ["y", "z"]))
    ]
    yield Check(4, split, "lead of x, layers [2, 3] − [5, 6]", "above 0", contrast(design, split, *fading))
    for circuit in ("basic", "strong"):
        yield check(5, "shots", 1024, 100, "above 0", circuit=circuit)
    yield check(5, "shots", 1024, 100, "within 1 point", circuit="random")


def time_checks(grid: pd.DataFrame) -> Iterator[Check]:
    """Ratios of geometric means, so that the slowest cells do not decide alone."""
    logs = grid.assign(log_seconds=np.log(grid["train_seconds"]))
    for key, first, second, expected in (
        ("qubits", 16, 4, "above 3×"),
        ("shots", 1024, 100, "0.8× to 1.25×"),
        ("observable", "x", "z", "0.8× to 1.25×"),
        ("observable", "y", "z", "0.8× to 1.25×"),
    ):
        above, below = (select(logs, {key: v}).groupby(REPEAT)["log_seconds"].mean() for v in (first, second))
        ratio = Interval(*map(math.exp, mean_interval(above - below)))
        yield Check(6, "time", f"{key} {first} ÷ {second}", expected, ratio)


def settling_checks(grid: pd.DataFrame) -> Iterator[Check]:
    epochs = epoch_frame(grid)
    for split in ("train", "val"):
        curve = epochs.groupby([REPEAT, "epoch"])[f"{split}_accuracy"].mean().unstack()
        gain = mean_interval(curve.iloc[:, -1] - curve.iloc[:, -2])
        yield Check(7, split, "last epoch − the one before", "within 1 point", gain)


def trend_check(grid: pd.DataFrame) -> Check:
    """Over the points of the paper's figures: means by circuit, depth and one more key."""
    correlations = []
    for _, rows in grid.groupby(REPEAT):
        plotted = pd.concat(
            rows.groupby(["circuit", "layers", key])[["train_accuracy", "test_accuracy"]].mean()
            for key in ("qubits", "observable", "shots")
        )
        correlations.append(plotted.corr(method="spearman").iloc[0, 1])
    fisher = mean_interval(np.arctanh(np.clip(correlations, -0.9999, 0.9999)))
    return Check(8, "both", "rank correlation", "above 0.5", Interval(*map(math.tanh, fisher)))


def claim_tables(design: Design, grid: pd.DataFrame) -> Iterator[Table]:
    checks = [*accuracy_checks(design, grid, "train"), *accuracy_checks(design, grid, "test")]
    checks += [*time_checks(grid), *settling_checks(grid), trend_check(grid)]
    verdicts: dict[int, dict[str, set[str]]] = {claim: {} for claim in CLAIMS}
    for check in checks:
        verdicts[check.claim].setdefault(check.measure, set()).add(check.verdict)
    rows = [
        {"claim": f"{claim}. {CLAIMS[claim]}", "verdict": _overall(by_measure)}
        for claim, by_measure in verdicts.items()
    ]
    yield Table("claims", "The claims", rows)
    details = [
        {"claim": c.claim, "measure": c.measure, "check": c.what, "paper": c.expected}
        | {_unit(c): c.found, "verdict": c.verdict}
        for c in sorted(checks, key=lambda check: check.claim)
    ]
    yield Table("checks", "Their checks", details, {"points": points, "ratio": "{:.2f}".format})


def _overall(by_measure: dict[str, set[str]]) -> str:
    worst = {name: next(v for v in (FAILS, NOISE, HOLDS) if v in seen) for name, seen in by_measure.items()}
    if len(set(worst.values())) == 1:
        return next(iter(worst.values()))
    return "; ".join(f"{name}: {verdict}" for name, verdict in worst.items())


def _unit(check: Check) -> str:
    return "ratio" if check.claim in (6, 8) else "points"


def accuracy_table(design: Design, grid: pd.DataFrame) -> Table:
    chosen = best_trials(grid)
    named = {
        f"recommended: {design.describe(chosen.iloc[0])}": chosen,
        "the paper's best cell": select(grid, PAPERS_BEST),
    }
    rows = [
        {"configuration": name}
        | {
            f"{split}_accuracy": over_repeats(trials, f"{split}_accuracy").estimate
            for split in ("train", "val")
        }
        | {"test_accuracy": accuracy_interval(read_outcomes(design, trials).values())}
        | {"train_seconds": over_repeats(trials, "train_seconds").estimate}
        for name, trials in named.items()
    ]
    rows += [
        {
            "configuration": control.name,
            "val_accuracy": control.val_accuracy,
            "test_accuracy": control.test_accuracy,
        }
        | {"lead of the recommended": control.lead, "verdict": control.verdict}
        for control in compare_with_controls(design, chosen)
    ]
    return Table("accuracy", "Best cells and controls", rows, {"lead of the recommended": points})


def ablation_table(design: Design, grid: pd.DataFrame) -> Table:
    """What training the circuit, and its entanglers, are worth over the whole grid."""
    rows = []
    for circuit in GRID["circuit"]:
        ours = select(grid, {"circuit": circuit})
        for kind in ("frozen", "unentangled"):
            theirs = select(design.frame, {CONTROL: kind, "circuit": circuit, SEEDS: levels(grid[SEEDS])})
            if len(theirs) == len(ours):
                lead = contrast(design, "test", (1, ours), (-1, theirs))
                rows.append(
                    {"circuit": circuit, "control": kind, "lead": lead}
                    | {"verdict": judge_gain(lead, ours[REPEAT].nunique(), "ahead", "behind")}
                )
    return Table(
        "ablations", "Lead in test accuracy over the ablations, across the grid", rows, {"lead": points}
    )


def markdown(table: Table) -> str:
    columns = sorted(table.columns, key=lambda column: column == "verdict")
    lines = [columns, ["---"] * len(columns), *([table.shown(row, c) for c in columns] for row in table.rows)]
    return f"## {table.caption}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def read_grid(folder: Path) -> tuple[Design, pd.DataFrame]:
    """The study, and its trials for those seeds that have all 270 cells."""
    design = read_design(read_study(folder))
    if set(design.factors) != set(GRID) or any(levels(design.main[key]) != GRID[key] for key in GRID):
        raise UserError(f"{folder} is not the paper's grid. It must vary just these keys and values: {GRID}")
    grid = complete_repeats(design.main, design.factors)
    if (seeds := grid[REPEAT].nunique()) < 2:
        raise UserError(f"{folder} has all 270 cells for {seeds} seeds. Intervals take two or more.")
    return design, grid


def write_claims(folder: Path, target: Path) -> str:
    design, grid = read_grid(folder)
    tables = [*claim_tables(design, grid), accuracy_table(design, grid), ablation_table(design, grid)]
    tables = [table for table in tables if table.rows]
    for table in tables:
        save_csv(table, target / f"{table.name}.csv")
    with report_style():
        metrics = ("train_accuracy", "test_accuracy", "train_seconds")
        charts = [effect_chart(design, key, metrics) for key in ("qubits", "observable", "shots")]
        for chart in filter(None, [*charts, curves_chart(design)]):
            save_figure(chart, target / f"{chart.name}.png")
    return "\n".join([f"# The paper's grid over {grid[REPEAT].nunique()} seeds\n", *map(markdown, tables)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", type=Path)
    parser.add_argument("target", type=Path, help="the folder to write to")
    options = parser.parse_args()
    try:
        print(write_claims(options.study, options.target))
    except UserError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
