"""Ensembles: accuracy by size, rule and device, and the impact factors of right and wrong predictions."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ensemble import Interval
from hqnn.errors import UserError
from hqnn.report.blocks import Block, Chart, Section, Table, count, percent, points
from hqnn.report.design import Design
from hqnn.report.plotting import (
    add_legend,
    dodge,
    label_levels,
    panels,
    plot_intervals,
    series_style,
    short,
    show_metric,
)
from hqnn.results.files import read_json
from hqnn.voting import vote_study
from hqnn.voting.output import DETAILS_FILE
from hqnn.voting.vote import CONTROLS

Rows = Sequence[Mapping[str, Any]]

_VOTED_APART = ("qubits", "backend.noise")
_MOST_GROUPS = 6


def ensembles_section(design: Design) -> Section:
    vote = _vote(design)
    return Section("Ensembles", list(_blocks(vote)) if vote else [])


def _vote(design: Design) -> Mapping[str, Any] | None:
    """The study's last vote, taken again if trials finished since. Unvoted ensemble members get a new one."""
    study, path = design.study, design.study.folder / DETAILS_FILE
    options = None
    with suppress(FileNotFoundError, ValueError, KeyError):
        stored = read_json(path)
        if path.stat().st_mtime >= max((trial.finished for trial in study.trials), default=0):
            return stored
        options = stored["options"]
    if options is None:
        if not any(_is_member(trial.params) for trial in study.trials):
            return None
        options = {"by": [key for key in _VOTED_APART if key in design.factors]}
    with suppress(UserError):  # too few members have finished
        return vars(vote_study(study, **options)) | {"options": options}
    return None


def _is_member(params: Mapping[str, Any]) -> bool:
    is_specialist = params.get("model.task") not in (None, "multiclass")
    return is_specialist or params.get("circuit") == "variant" or "data.bag" in params


def _blocks(vote: Mapping[str, Any]) -> Iterator[Block]:
    accuracies, pools = vote["accuracies"], vote["pools"]
    against_average = [row for row in vote["comparisons"] if row["against"] == "average"]
    yield _summary(accuracies, against_average, vote["options"])
    yield size_chart(accuracies)
    if len(_distinct(accuracies, "pool", but=CONTROLS)) > 1:
        yield device_chart(accuracies)
    if pools:
        yield impact_chart(pools)

    rows = [
        _pick(row, "group", "pool", "rule", "size", "splits", "val_accuracy")
        | {"test_accuracy": _accuracy(row)}
        for row in accuracies
    ]
    formats = {"val_accuracy": percent, "test_accuracy": percent}
    yield Table("ensembles", "Accuracy of each rule by pool and size.", rows, formats, folded=True)
    if against_average:
        rows = [
            _pick(row, "group", "pool", "size")
            | {"lead": _interval(row, "difference", "low", "high")}
            | _pick(row, "p_value", "test", "wins", "ties", "losses")
            | {"verdict": _winner(row)}
            for row in against_average
        ]
        caption = "The lead of plurality voting over averaging, in points of test accuracy."
        yield Table("voting_against_averaging", caption, rows, {"lead": points}, folded=True)
    if pools:
        rows = [
            _pick(row, "group", "pool", "members", "disagreement", "impact_right", "impact_wrong")
            for row in pools
        ]
        yield Table("members", "Members' disagreement and mean impact factors.", rows, folded=True)


def _summary(accuracies: Rows, comparisons: Rows, options: Mapping[str, Any]) -> str:
    splits = max(row["splits"] for row in accuracies)
    text = f"Voted within each of {splits} data splits. " if splits > 1 else "Voted on a single data split. "
    if chosen := [
        f"{name}={options[name]}" for name in ("where", "top", "eval_backends") if options.get(name)
    ]:
        text += f"Members were chosen with {', '.join(chosen)}. "
    for group, rows in _first_pools(accuracies).items():
        # The first rule at full size: picking the best of the table would be choosing on test data.
        whole = max(rows, key=lambda row: row["size"])
        estimate, low, high = map(percent, _accuracy(whole))
        text += "" if group == "all" else f"For {group}: "
        text += f"{whole['size']} members under {whole['rule']} score {estimate} [{low}, {high}] on test"
        single = [percent(row["test_accuracy"]) for row in rows if row["rule"] == "single_mean"]
        text += f", and the mean member {single[0]}. " if single else ". "
    if comparisons:
        winners = [_winner(row) for row in comparisons]
        text += (
            f"Of {count(len(winners), 'comparison')} of plurality voting with averaging, voting wins "
            f"{winners.count('voting')}, averaging wins {winners.count('averaging')}, and the rest are "
            "within the noise. They share members and are not corrected for their number."
        )
    return text


def _winner(row: Mapping[str, Any]) -> str:
    if row["p_value"] is not None and row["p_value"] < 0.05:
        return "voting" if row["difference"] > 0 else "averaging"
    return "within noise"


def size_chart(accuracies: Rows) -> Chart:
    """Each rule by ensemble size, in the widest pool of each group. `accuracies` are a vote's rows."""
    groups = _first_pools(accuracies)
    rules = _distinct([row for rows in groups.values() for row in rows], "rule")
    rules.sort(key=lambda rule: rule.startswith("single"))
    figure, axes = panels(1, len(groups), height=3.2, sharey=True)
    for ax, (group, rows) in zip(axes[0], groups.items(), strict=True):
        _plot_rules(ax, rows, rules, "size", sorted(_distinct(rows, "size")))
        ax.set(title="" if group == "all" else short(group), xlabel="ensemble size")
    show_metric(axes[0, 0], "test_accuracy", None)
    add_legend(figure, "rule", rules)
    caption = "Test accuracy by ensemble size, beside the mean single member and the best by validation."
    return Chart("ensemble_size", f"{caption} Bars are 95% intervals.", figure)


def device_chart(accuracies: Rows) -> Chart:
    """Ensembles from one device against mixed ones, at the largest size that they all reach."""
    groups = _distinct(accuracies, "group")[:_MOST_GROUPS]
    rules = [
        rule for rule in ("plurality", "average", "single_mean") if rule in _distinct(accuracies, "rule")
    ]
    rules = rules or _distinct(accuracies, "rule")[:3]
    figure, axes = panels(1, len(groups), height=2.8, sharey=True)
    for ax, group in zip(axes[0], groups, strict=True):
        rows = [row for row in accuracies if row["group"] == group and row["pool"] != CONTROLS]
        pools = _distinct(rows, "pool")
        sizes = [{row["size"] for row in rows if row["pool"] == pool} for pool in pools]
        size = max(set.intersection(*[each for each in sizes if max(each) > 1] or sizes), default=1)
        _plot_rules(ax, [row for row in rows if row["size"] in (1, size)], rules, "pool", pools)
        ax.set(title=("" if group == "all" else f"{short(group)}, ") + count(size, "member"), xlabel="device")
    show_metric(axes[0, 0], "test_accuracy", None)
    add_legend(figure, "rule", rules)
    return Chart(
        "ensemble_device", "Ensembles of one size from each device, and from the devices mixed.", figure
    )


def impact_chart(pools: Rows) -> Chart:
    """Histograms of the impact factor. `pools` are a vote's rows."""
    groups = _first_pools(pools)
    figure, axes = panels(1, len(groups), height=2.5, sharey=True)
    for ax, (group, (row, *_)) in zip(axes[0], groups.items(), strict=True):
        for index, outcome in enumerate(("right", "wrong")):
            counts = np.array(row[f"histogram_{outcome}"])
            edges, colour = np.linspace(0, 1, len(counts) + 1), series_style(index)["color"]
            ax.stairs(counts / max(1, counts.sum()), edges, color=colour, fill=True, alpha=0.45)
        ax.set(title="" if group == "all" else short(group), xlabel="impact factor")
    axes[0, 0].set_ylabel("share of such predictions")
    add_legend(figure, "prediction", ["right", "wrong"])
    caption = "The impact factor, a member's top confidence minus its second, on the test samples."
    return Chart("impact_factors", caption, figure)


def _plot_rules(axes: Axes, rows: Rows, rules: Sequence[str], key: str, positions: list[Any]) -> None:
    for index, rule in enumerate(rules):
        own = sorted((row for row in rows if row["rule"] == rule), key=lambda row: positions.index(row[key]))
        x = [positions.index(row[key]) + dodge(index, len(rules)) for row in own]
        plot_intervals(axes, x, [_accuracy(row) for row in own], index, joined=key == "size")
    label_levels(axes, key, positions)


def _first_pools(rows: Rows) -> dict[str, Rows]:
    """A vote lists each group's mixed pool first."""
    groups = {group: [row for row in rows if row["group"] == group] for group in _distinct(rows, "group")}
    shown = list(groups.items())[:_MOST_GROUPS]
    return {group: [row for row in own if row["pool"] == own[0]["pool"]] for group, own in shown}


def _distinct(rows: Rows, key: str, but: str | None = None) -> list[Any]:
    return list(dict.fromkeys(row[key] for row in rows if row[key] != but))


def _pick(row: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: row[key] for key in keys}


def _interval(row: Mapping[str, Any], *keys: str) -> Interval:
    return Interval(*(math.nan if row[key] is None else row[key] for key in keys))


def _accuracy(row: Mapping[str, Any]) -> Interval:
    return _interval(row, "test_accuracy", "test_low", "test_high")
