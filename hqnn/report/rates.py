"""The test score against each error rate that a study varies, in training or in its evaluations."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import NamedTuple

from hqnn.analysis import Measurement, Result, estimate, verdicts
from hqnn.analysis.estimates import lead
from hqnn.analysis.placement import settings
from hqnn.analysis.selection import grouped
from hqnn.config.backend import NOISE_SIZES, BackendConfig
from hqnn.report.blocks import Block, Chart, Table
from hqnn.report.plotting import add_legend, dodge, label_levels, panels, plot_intervals, show_metric
from hqnn.report.view import RESULT, View

_Curve = dict[float, list[Measurement]]  # by rate, in order


class _Test(NamedTuple):
    result: Result
    condition: str | None
    backend: BackendConfig

    @property
    def series(self) -> tuple[str, str]:
        """The device with its mitigation, and whether the model trained there."""
        device = BackendConfig(self.backend.name, mitigate_readout=self.backend.mitigate_readout)
        return replace(device, zne=self.backend.zne).label, "evaluated" if self.condition else "trained"

    def score(self, view: View) -> Measurement:
        """A day is a repeat, so that intervals cover the luck of its draw."""
        (found,) = view.design.measure([self.result], "test", self.condition)
        day = (("day", self.backend.day),) if self.backend.overrotation else ()
        return found._replace(repeat=found.repeat + day)


def rates_blocks(view: View) -> Iterator[Block]:
    tests = [
        _Test(result, condition, backend)
        for result in view.gridded[RESULT]
        for condition, backend in ({None: result.record.backend} | result.record.conditions).items()
        if backend and backend.is_noisy
    ]
    for key in NOISE_SIZES:
        reading = [test for test in tests if key in test.backend.deciding_options()]
        by_series = sorted(grouped(reading, lambda test: test.series).items())
        if curves := {series: curve for series, own in by_series if len(curve := _curve(view, key, own)) > 1}:
            yield _chart(view, key, curves)
            yield _table(view, key, curves)


def _curve(view: View, key: str, tests: list[_Test]) -> _Curve:
    """Only settings that were tested at every rate count, so that the means differ by the rate alone."""

    def rate(test: _Test) -> float:
        return float(getattr(test.backend, key))

    rates = sorted({*map(rate, tests)})
    if len(rates) < 2:
        return {}
    alike = grouped(tests, lambda test: _all_but(key, test)).values()
    kept = grouped((test for own in alike if len({*map(rate, own)}) == len(rates) for test in own), rate)
    return {each: [test.score(view) for test in kept[each]] for each in sorted(kept)}


def _all_but(key: str, test: _Test) -> Hashable:
    """Its settings less this rate, and less the day, over which the scores are averaged."""
    trained, name = settings(test.result.params, ()), f"backend.{key}"
    tested_at = {getattr(each, key) for each in test.result.record.conditions.values()}
    if test.condition is None or tested_at == {trained.get(name)}:
        trained = {other: value for other, value in trained.items() if other not in (name, "backend.day")}
    others = [item for item in test.backend.deciding_options().items() if item[0] not in (key, "day")]
    return test.result.split, frozenset(trained.items()), tuple(others)


def _chart(view: View, key: str, curves: dict[tuple[str, str], _Curve]) -> Chart:
    figure, axes = panels(1, 1, height=2.8)
    rates = sorted({rate for curve in curves.values() for rate in curve})
    for index, curve in enumerate(curves.values()):
        x = [rates.index(rate) + dodge(index, len(curves)) for rate in curve]
        plot_intervals(
            axes[0, 0], x, [estimate(view.metric, each).interval() for each in curve.values()], index
        )
    label_levels(axes[0, 0], f"backend.{key}", rates)
    show_metric(axes[0, 0], view.test, None)
    names = [f"{device}, {how}" for device, how in curves]
    add_legend(figure, "", names)
    caption = (
        f"Test {view.metric.title} against backend.{key}{'' if names[1:] else f' on {names[0]} there'}, "
        "averaged over the other settings and days, with 95% intervals."
    )
    return Chart(f"rate_{key}{view.suffix}", caption, figure)


def _table(view: View, key: str, curves: dict[tuple[str, str], _Curve]) -> Table:
    metric, rows = view.metric, []
    level = verdicts.shared_level(sum(len(curve) - 1 for curve in curves.values()))
    for (device, how), curve in curves.items():
        for rate, scores in curve.items():
            row = {"device": device, "how": how, f"backend.{key}": rate, "tests": len(scores)}
            row[view.test] = estimate(metric, scores).interval()
            if rate != min(curve):
                change = lead(metric, scores, curve[min(curve)]).interval(level)
                row |= {"change": change, "verdict": verdicts.verdict(change, view.margin)}
            rows.append(row)
    caption = f"Each value of backend.{key}, and its lead over the lowest, corrected for the number of rows."
    return Table(f"rate_{key}{view.suffix}", caption, rows, {"change": metric.show_lead})
