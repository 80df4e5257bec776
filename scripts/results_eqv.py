"""Makes the tables and figures of docs/paper-eqv.md from the finished experiments.

python scripts/results_eqv.py [OUTPUT_DIR]
"""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ensemble import Interval
from hqnn.analysis import Measurement
from hqnn.analysis.estimates import lead
from hqnn.report.blocks import Chart
from hqnn.report.ensemble_charts import impact_chart, size_chart
from hqnn.report.export import save_figure
from hqnn.report.plotting import (
    add_legend,
    dodge,
    label_levels,
    panels,
    plot_intervals,
    report_style,
    show_metric,
)
from hqnn.results.table import write_csv
from hqnn.task import METRICS
from hqnn.voting import VoteResult, vote_study
from hqnn.voting.summary import Row, tested

RESULTS = Path(__file__).parents[1] / "docs" / "results"
DEVICES = ("lima", "belem", "quito")
MULTIPLIERS = (1, 2, 4, 8, 16)
BOTH_RULES = ("plurality", "average")
# The name of each problem, its classes, and the size at which the paper reports EQV.
PROBLEMS = (("mnist2", "[1,9]", 7), ("mnist4", "[1,4,7,9]", 11))


def vote_all(outputs: Path) -> dict[str, VoteResult]:
    votes = {}
    for name, classes, _ in PROBLEMS:
        votes[f"eqv_{name}"] = vote_study(outputs / f"eqv_{name}")
        votes[f"eqv_tuned_{name}"] = vote_study(outputs / f"eqv_tuned_{name}")
        for baseline in ("quilt", "one_vs_one"):
            for backend in ("lima", "native"):
                where = {"data.classes": classes, "backend": backend}
                votes[f"{baseline}_{name}_{backend}"] = vote_study(
                    outputs / baseline, where=where, rules=baseline
                )
    for qubits in (2, 4, 6):
        votes[f"qubits_{qubits}"] = vote_study(outputs / "eqv_qubits", where={"qubits": qubits}, sizes=[])
    for noise in MULTIPLIERS:
        devices = ["lima", "belem", "quito" if noise == 1 else f"quito_x{noise}"]
        votes[f"noise_{noise}"] = vote_study(outputs / "eqv_noise", where={"device": devices}, sizes=[])
    return votes


def find(vote: VoteResult, pool: str, rule: str, size: int | None = None) -> Row:
    """The row of that size, or of the largest."""
    return [
        r for r in vote.accuracies if (r["pool"], r["rule"]) == (pool, rule) and size in (None, r["size"])
    ][-1]


def scores(vote: VoteResult, pool: str, rule: str, size: int | None = None) -> list[Measurement]:
    """The test scores behind that row."""
    row = find(vote, pool, rule, size)
    return tested(vote.outcomes[row["group"], pool, rule, row["size"]])


def differences(votes: dict[str, VoteResult]) -> Iterator[Row]:
    """The claims that span pools or studies. The studies compared have the same splits, so they pair up."""

    def compare(name: str, first: list[Measurement], second: list[Measurement]) -> Row:
        found = lead(METRICS["accuracy"], first, second)
        bounds = dict(zip(("difference", "low", "high"), found.interval(), strict=True))
        return {"comparison": name} | bounds | {"p_value": found.p_value()}

    for name, _, size in PROBLEMS:
        paper, tuned = votes[f"eqv_{name}"], votes[f"eqv_tuned_{name}"]
        eqv = scores(paper, "mixed", "plurality", size)
        rivals = {device: scores(paper, device, "plurality", size) for device in (*DEVICES, "native")}
        rivals |= {f"size {n}": scores(paper, "mixed", "plurality", n) for n in (3, 5, 7, 9, 11) if n != size}
        rivals |= {
            rule: scores(votes[f"{rule}_{name}_lima"], "lima", rule) for rule in ("quilt", "one_vs_one")
        }
        rivals["the mean device"] = [each for device in DEVICES for each in rivals[device]]
        for rival, theirs in rivals.items():
            yield compare(f"{name}: EQV minus {rival}", eqv, theirs)
        for model in ("linear", "mlp", "svm"):
            control = scores(tuned, "controls", f"control:{model}")
            yield compare(f"{name}: tuned minus {model}", scores(tuned, "mixed", "plurality"), control)
    for fewer, more in ((2, 4), (4, 6)):
        sides = (
            [
                each
                for device in ("nairobi", "oslo")
                for each in scores(votes[f"qubits_{n}"], device, "single_mean")
            ]
            for n in (more, fewer)
        )
        yield compare(f"{more} qubits minus {fewer}, on nairobi and oslo", *sides)


def noise_chart(votes: dict[str, VoteResult]) -> Chart:
    figure, axes = panels(1, 1, height=2.8)
    series = [("mixed", rule) for rule in (*BOTH_RULES, "weighted_vote")] + [("quito", "single_mean")]
    for index, (pool, rule) in enumerate(series):
        pools = [f"quito_x{noise}" if pool == "quito" and noise > 1 else pool for noise in MULTIPLIERS]
        rows = [find(votes[f"noise_{n}"], name, rule) for n, name in zip(MULTIPLIERS, pools, strict=True)]
        values = [Interval(row["test_accuracy"], row["test_low"], row["test_high"]) for row in rows]
        plot_intervals(axes[0, 0], [x + dodge(index, len(series)) for x in range(len(rows))], values, index)
    label_levels(axes[0, 0], "noise multiplier of quito", MULTIPLIERS)
    show_metric(axes[0, 0], "test_accuracy", None)
    add_legend(figure, "", [rule for _, rule in series[:-1]] + ["one on quito"])
    return Chart("noise", "", figure)


def is_main(row: Row) -> bool:
    """Keeps the tables small: a single device gets only the rules that the paper compares."""
    return row["pool"] == "mixed" or row["rule"] not in (
        "weighted_vote",
        "weighted_average",
        "greedy",
        "stacking",
    )


def write(name: str, rows: Iterable[Row]) -> None:
    def short(value: Any) -> Any:
        return float(f"{value:.4g}") if isinstance(value, float) else value

    table = [{key: short(v) for key, v in row.items() if not isinstance(v, list)} for row in rows]
    write_csv(RESULTS / f"eqv_{name}.csv", [key for key in table[0] if key != "group"], table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("outputs", type=Path, nargs="?", default=Path("outputs"))
    outputs = parser.parse_args().outputs
    votes = vote_all(outputs)
    for table in ("accuracies", "comparisons", "pools"):
        rows = [{"experiment": name} | row for name, vote in votes.items() for row in getattr(vote, table)]
        write(
            table,
            (
                row
                for row in rows
                if row["pool"] == "mixed" or (table != "comparisons" and is_main({"rule": ""} | row))
            ),
        )
    write("differences", differences(votes))

    keys = ("layers", "model.repeats", "encoding.scale")
    search = vote_study(outputs / "eqv_search", by=("backend", *keys), rules=["average"]).accuracies
    shown = (row for row in search if row["rule"] != "single_best")
    write(
        "search",
        ({"design": r["group"], "rule": r["rule"], "val_accuracy": r["val_accuracy"]} for r in shown),
    )

    def both_problems(table: str) -> list[Row]:
        return [
            row | {"group": f"digits {classes[1:-1]}"}
            for name, classes, _ in PROBLEMS
            for row in getattr(votes[f"eqv_{name}"], table)
        ]

    with report_style():
        rules = (*BOTH_RULES, "stacking", "single_mean", "single_best")
        sizes = size_chart([row for row in both_problems("accuracies") if row["rule"] in rules])
        for name, chart in (
            ("size", sizes),
            ("impact", impact_chart(both_problems("pools"))),
            ("noise", noise_chart(votes)),
        ):
            save_figure(chart, RESULTS / f"eqv_{name}.png")


if __name__ == "__main__":
    main()
