"""Tests the eight claims of Zaman et al. on a finished `paper_grid` study.

python scripts/paper_claims.py outputs/paper_grid docs/results/paper_grid

Writes each table as CSV and four figures, and prints the tables as Markdown.

A claim is one or more checks. A check is an estimate with its 95% interval, and the range in which the
claim puts it. It holds if the whole interval lies inside that range, does not hold if the whole interval
lies outside, and is undecided otherwise. A claim holds if all its checks do, and does not hold if one
does not. The paper argues from training accuracy, so claims on accuracy are judged on both splits.
"""

import argparse
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from omegaconf import OmegaConf

from ensemble import Interval
from hqnn.analysis import Role, answer, contrast, estimate, read_design, statements, verdicts
from hqnn.analysis.factors import levels
from hqnn.analysis.variance import REPEAT, SEEDS, complete_repeats
from hqnn.errors import UserError
from hqnn.report.blocks import Table
from hqnn.report.curves import by_epoch, curves_chart
from hqnn.report.effects import effect_chart
from hqnn.report.export import save_csv, save_figure
from hqnn.report.plotting import report_style
from hqnn.report.view import RESULT, View
from hqnn.sweep.composing.hydra_setup import CONF_DIR, make_loader
from hqnn.sweep.composing.space import parse_params
from hqnn.task import METRICS

points = METRICS["accuracy"].show_lead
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
HOLDS, FAILS, UNDECIDED = "holds", "does not hold", "undecided"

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
        return FAILS if self.found.high < low or self.found.low > high else UNDECIDED


def select(rows: pd.DataFrame, cells: Cells) -> pd.DataFrame:
    for key, values in cells.items():
        rows = rows[rows[key].isin(values if isinstance(values, list) else [values])]
    return rows


def weighted(view: View, split: str, *terms: tuple[float, pd.DataFrame], level: float = 0.95) -> Interval:
    """A weighted sum of mean accuracies. On training data its interval covers the seeds alone."""
    if split == "train":
        return over_seeds(view, *((weight, rows, rows[view.train]) for weight, rows in terms))
    return contrast(view.metric, *((weight, view.measure(rows, split)) for weight, rows in terms)).interval(
        level
    )


def over_seeds(view: View, *terms: tuple[float, pd.DataFrame, Any]) -> Interval:
    sides = ((weight, view.problem.plain(rows[RESULT], values)) for weight, rows, values in terms)
    return contrast(None, *sides).interval()


def accuracy_checks(view: View, grid: pd.DataFrame, split: str) -> Iterator[Check]:
    def check(claim: int, key: str, first: Any, second: Any, expected: str, **within: Any) -> Check:
        rows = select(grid, within)
        found = weighted(view, split, (1, select(rows, {key: first})), (-1, select(rows, {key: second})))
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
    yield Check(4, split, "lead of x, layers [2, 3] − [5, 6]", "above 0", weighted(view, split, *fading))
    for circuit in ("basic", "strong"):
        yield check(5, "shots", 1024, 100, "above 0", circuit=circuit)
    yield check(5, "shots", 1024, 100, "within 1 point", circuit="random")


def time_checks(view: View, grid: pd.DataFrame) -> Iterator[Check]:
    """Ratios of geometric means of processor time, which other work on the machine disturbs the least."""
    for key, first, second, expected in (
        ("qubits", 16, 4, "above 3×"),
        ("shots", 1024, 100, "0.8× to 1.25×"),
        ("observable", "x", "z", "0.8× to 1.25×"),
        ("observable", "y", "z", "0.8× to 1.25×"),
    ):
        sides = ((weight, select(grid, {key: value})) for weight, value in ((1, first), (-1, second)))
        logs = over_seeds(
            view, *((weight, rows, np.log(rows["train_cpu_seconds"])) for weight, rows in sides)
        )
        ratio = Interval(*map(math.exp, logs))
        yield Check(6, "time", f"{key} {first} ÷ {second}", expected, ratio)


def settling_checks(view: View, grid: pd.DataFrame) -> Iterator[Check]:
    for split in ("train", "val"):
        curves = by_epoch(grid, view.metric.column(split), 0)
        gain = over_seeds(view, (1, grid, curves[:, -1]), (-1, grid, curves[:, -2]))
        yield Check(7, split, "last epoch − the one before", "within 1 point", gain)


def trend_check(view: View, grid: pd.DataFrame) -> Check:
    """Over the points of the paper's figures: means by circuit, depth and one more key."""
    correlations = []
    for _, rows in grid.groupby(REPEAT):
        plotted = pd.concat(
            rows.groupby(["circuit", "layers", key])[["train_accuracy", "test_accuracy"]].mean()
            for key in ("qubits", "observable", "shots")
        )
        correlations.append(plotted.corr(method="spearman").iloc[0, 1])
    seeds = grid.groupby(REPEAT)[RESULT].first()
    fisher = view.problem.over_repeats(seeds, np.arctanh(np.clip(correlations, -0.9999, 0.9999))).interval()
    return Check(8, "both", "rank correlation", "above 0.5", Interval(*map(math.tanh, fisher)))


def claim_tables(view: View, grid: pd.DataFrame) -> Iterator[Table]:
    checks = [*accuracy_checks(view, grid, "train"), *accuracy_checks(view, grid, "test")]
    checks += [*time_checks(view, grid), *settling_checks(view, grid), trend_check(view, grid)]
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
    worst = {
        name: next(v for v in (FAILS, UNDECIDED, HOLDS) if v in seen) for name, seen in by_measure.items()
    }
    if len(set(worst.values())) == 1:
        return next(iter(worst.values()))
    return "; ".join(f"{name}: {verdict}" for name, verdict in worst.items())


def _unit(check: Check) -> str:
    return "ratio" if check.claim in (6, 8) else "points"


def accuracy_table(view: View, grid: pd.DataFrame) -> Table:
    found = answer(view.problem)
    assert found is not None
    chosen = found.recommended.complete
    named = {
        f"recommended: {view.problem.describe(chosen[0])}": view.frame(chosen),
        "the paper's best cell": select(grid, PAPERS_BEST),
    }
    rows = [
        {"configuration": name}
        | {column: trials[column].mean() for column in (view.train, view.val)}
        | {view.test: estimate(view.metric, view.measure(trials, "test")).interval()}
        | {"dead weights": "{} of {}".format(*trials[RESULT].iloc[0].record.dead_weights)}
        for name, trials in named.items()
    ]
    rows += [
        {"configuration": statements.control_title(control.name)}
        | {view.val: control.validation, view.test: control.test.interval()}
        | {"lead of the recommended": control.lead, "to decide": statements.to_decide(control)}
        | {"verdict": control.verdict}
        for control in found.controls
    ]
    return Table("accuracy", "Best cells and controls", rows, {"lead of the recommended": points})


def ablation_table(view: View, grid: pd.DataFrame) -> Table:
    """What training the circuit, and its entanglers, are worth over the whole grid."""
    rows, pairs = [], list(product(GRID["circuit"], ("frozen", "unentangled")))
    ablations = view.frame([each for each in view.problem.of_role(Role.ABLATION) if each.is_complete])
    for circuit, kind in pairs if len(ablations) else ():
        ours = select(grid, {"circuit": circuit})
        theirs = select(ablations, {"control": kind, "circuit": circuit, SEEDS: levels(grid[SEEDS])})
        if len(theirs) == len(ours):
            lead = weighted(view, "test", (1, ours), (-1, theirs), level=verdicts.shared_level(len(pairs)))
            rows.append(
                {
                    "circuit": circuit,
                    "control": kind,
                    "lead": lead,
                    "verdict": verdicts.verdict(lead, view.margin),
                }
            )
    return Table(
        "ablations", "Lead in test accuracy over the ablations, across the grid", rows, {"lead": points}
    )


def markdown(table: Table) -> str:
    columns = sorted(table.columns, key=lambda column: column == "verdict")
    lines = [columns, ["---"] * len(columns), *([table.shown(row, c) for c in columns] for row in table.rows)]
    return f"## {table.caption}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def read_grid(folder: Path) -> tuple[View, pd.DataFrame]:
    """The study, and its trials for those seeds that have all 270 cells."""
    view = View(read_design(folder).problems[0])
    if set(view.factors) != set(GRID) or any(levels(view.main[key]) != GRID[key] for key in GRID):
        raise UserError(f"{folder} is not the paper's grid. It must vary just these keys and values: {GRID}")
    grid = complete_repeats(view.main, view.factors)
    if (seeds := grid[REPEAT].nunique()) < 2:
        raise UserError(f"{folder} has all 270 cells for {seeds} seeds. Intervals take two or more.")
    return view, grid


def write_claims(folder: Path, target: Path) -> str:
    view, grid = read_grid(folder)
    tables = [*claim_tables(view, grid), accuracy_table(view, grid), ablation_table(view, grid)]
    tables = [table for table in tables if table.rows]
    for table in tables:
        save_csv(table, target / f"{table.name}.csv")
    with report_style():
        metrics = (view.train, view.test, "train_cpu_seconds")
        charts = [effect_chart(view, key, metrics) for key in ("qubits", "observable", "shots")]
        for chart in filter(None, [*charts, curves_chart(view)]):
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
