"""Makes the table and figure on drift in docs/paper-eqv.md from `hqnn -m experiment=eqv_drift`.

python scripts/results_eqv_drift.py [OUTPUT_DIR]
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from results_eqv import DEVICES, PROBLEMS, RESULTS, write

from ensemble import Interval
from hqnn.analysis import Measurement, estimate, verdicts
from hqnn.analysis.estimates import lead
from hqnn.analysis.selection import grouped
from hqnn.report.blocks import Chart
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
from hqnn.results import Study, read_study
from hqnn.task import METRICS
from hqnn.voting import vote_study
from hqnn.voting.summary import Row, tested

ACCURACY = METRICS["accuracy"]
RULES = ("single_mean", "plurality", "average")
KEYS = ("backend.overrotation", "backend.day")


def on_other_days(study: Study, classes: str) -> dict[float, dict[str, list[Measurement]]]:
    """By over-rotation and rule. Each day is a repeat, so that the intervals cover the luck of its draw."""
    where = {"data.classes": classes}
    vote = vote_study(study, where=where, eval_backends=DEVICES, by=KEYS, rules=RULES[1:], sizes=[])
    found: dict[float, dict[str, list[Measurement]]] = defaultdict(lambda: defaultdict(list))
    for (group, pool, rule, _), outcomes in vote.outcomes.items():
        size, day = (float(word.partition("=")[2]) for word in group.split())
        if pool == "mixed" and (day or not size):
            days = (("day", day),) if size else ()
            found[size][rule] += [each._replace(repeat=each.repeat + days) for each in tested(outcomes)]
    return found


def without_noise(study: Study, classes: str) -> list[Measurement]:
    vote = vote_study(
        study, where={"data.classes": classes, "backend": "native"}, rules="plurality", sizes=[]
    )
    return next(
        tested(outcomes) for (_, _, rule, _), outcomes in vote.outcomes.items() if rule == "plurality"
    )


def drift_rows(study: Study) -> Iterator[Row]:
    for _, classes, _ in PROBLEMS:
        ideal, drifted = without_noise(study, classes), on_other_days(study, classes)
        level = verdicts.shared_level(len(PROBLEMS) * len(drifted))
        for size, scores in sorted(drifted.items()):
            intervals = {rule: estimate(ACCURACY, scores[rule]).interval() for rule in RULES}
            intervals["loss"] = lead(ACCURACY, ideal, scores["plurality"]).interval()
            intervals["lead"] = lead(ACCURACY, scores["plurality"], scores["average"]).interval(level)
            row = {
                "digits": classes[1:-1],
                "overrotation": size,
                "noiseless": estimate(ACCURACY, ideal).value,
            }
            for name, interval in intervals.items():
                row |= dict(zip((name, f"{name}_low", f"{name}_high"), interval, strict=True))
            yield row


def drift_chart(rows: list[Row]) -> Chart:
    problems = grouped(rows, lambda row: row["digits"])
    figure, axes = panels(1, len(problems), height=2.8)
    for ax, (digits, own) in zip(axes[0], problems.items(), strict=True):
        for index, rule in enumerate(RULES):
            values = [Interval(row[rule], row[f"{rule}_low"], row[f"{rule}_high"]) for row in own]
            plot_intervals(ax, [x + dodge(index, len(RULES)) for x in range(len(own))], values, index)
        label_levels(ax, KEYS[0], [row["overrotation"] for row in own])
        show_metric(ax, "test_accuracy", None)
        ax.set_title(f"digits {digits}")
    add_legend(figure, "", ["one member", *RULES[1:]])
    return Chart("drift", "", figure)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("outputs", type=Path, nargs="?", default=Path("outputs"))
    rows = list(drift_rows(read_study(parser.parse_args().outputs / "eqv_drift")))
    write("drift", rows)
    with report_style():
        save_figure(drift_chart(rows), RESULTS / "eqv_drift.png")


if __name__ == "__main__":
    main()
