"""Ideal against noisy results, for pairs that differ in the backend alone."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from hqnn.analysis import Measurement, Result, estimate, verdicts
from hqnn.analysis.estimates import lead
from hqnn.analysis.placement import settings
from hqnn.analysis.selection import grouped
from hqnn.report.blocks import Block, Chart, Table
from hqnn.report.plotting import add_legend, panels, plot_points, short, show_metric
from hqnn.report.view import RESULT, View

_TRAINED, _EVALUATED = "trained and tested there", "trained ideal, tested there"


class _Pair(NamedTuple):
    device: str
    how: str
    ideal: Measurement
    noisy: Measurement


def noise_blocks(view: View) -> list[Block]:
    if not (pairs := list(_pairs(view))):
        return []
    metric, groups, rows = view.metric, grouped(pairs, lambda pair: (pair.device, pair.how)), []
    for (device, how), group in sorted(groups.items()):
        ideal, noisy = [pair.ideal for pair in group], [pair.noisy for pair in group]
        change = lead(metric, noisy, ideal).interval(verdicts.shared_level(len(groups)))
        rows.append(
            {"device": device, "how": how, "pairs": len(group)}
            | {"ideal": estimate(metric, ideal).value, "noisy": estimate(metric, noisy).value}
            | {"change": change, "verdict": verdicts.verdict(change, view.margin)}
        )
    caption = (
        f"Mean test {metric.title} of each device's pairs, and the noisy one's lead over the ideal, "
        "corrected for the number of rows. Devices may have different pairs, so compare the changes."
    )
    formats = {"ideal": metric.show, "noisy": metric.show, "change": metric.show_lead}
    return [_chart(view, pairs), Table(f"noise{view.suffix}", caption, rows, formats)]


def _pairs(view: View) -> Iterator[_Pair]:
    def tested(result: Result, condition: str | None = None) -> Measurement:
        return view.design.measure([result], "test", condition)[0]

    trained = [(result, backend) for result in view.main[RESULT] if (backend := result.record.backend)]
    twins = {
        (_twin_key(each), each.params.get("shots")): each for each, backend in trained if not backend.is_noisy
    }
    for result, backend in trained:
        if backend.is_noisy:
            # A twin with the same shots is preferred; failing that, an exact one stands in.
            key = _twin_key(result)
            if twin := twins.get((key, result.params.get("shots"))) or twins.get((key, "exact")):
                yield _Pair(backend.label, _TRAINED, tested(twin), tested(result))
            continue
        for name, condition in result.record.conditions.items():
            if condition.is_noisy:
                yield _Pair(condition.label, _EVALUATED, tested(result), tested(result, name))


def _twin_key(result: Result) -> Hashable:
    kept = {
        key: v
        for key, v in result.params.items()
        if key.partition(".")[0] not in ("backend", "gradient", "shots")
    }
    return result.split, frozenset(settings(kept, ()).items())


def _chart(view: View, pairs: list[_Pair]) -> Chart:
    devices, ways = sorted({pair.device for pair in pairs}), grouped(pairs, lambda pair: pair.how)
    figure, axes = panels(1, len(ways), height=3.2, sharex=True, sharey=True)
    values = [side.value for pair in pairs for side in (pair.ideal, pair.noisy)]
    ends = [min(values), max(values)]
    for ax, (how, group) in zip(axes[0], sorted(ways.items()), strict=True):
        ax.plot(ends, ends, color="#999999", linewidth=1)
        for index, device in enumerate(devices):
            own = [pair for pair in group if pair.device == device]
            plot_points(ax, [pair.ideal.value for pair in own], [pair.noisy.value for pair in own], index)
        ax.set_title(how if len(devices) > 1 else f"{short(devices[0])}: {how}")
        show_metric(ax, view.test, None, "x", prefix="ideal ")
    show_metric(axes[0, 0], view.test, None, prefix="noisy ")
    add_legend(figure, "device", devices, linestyle="none")
    side = "Below" if view.metric.sign > 0 else "Above"
    caption = f"Each point is one trial against its ideal twin. {side} the line, noise did harm."
    return Chart(f"noise{view.suffix}", caption, figure)
