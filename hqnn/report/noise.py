"""Ideal against noisy results, for pairs that differ in the backend alone."""

from collections.abc import Iterator

import pandas as pd

from hqnn.config.backend import IDEAL_BACKENDS
from hqnn.report.blocks import Chart, Section, Table, percent, plain, points
from hqnn.report.design import REPEAT, TRIAL, Design, Outcomes, settings_label
from hqnn.report.plotting import add_legend, panels, plot_points, short, show_metric
from hqnn.report.uncertainty import gain_interval, judge_gain, mean_by_repeat, over_repeats
from hqnn.results import TrialRecord

_TRAINED, _EVALUATED = "trained and tested there", "trained ideal, tested there"
_PREFIX = "test_accuracy/"


def noise_section(design: Design) -> Section:
    title = "Ideal against noisy"
    pairs = pd.DataFrame(_pairs(design))
    if pairs.empty:
        return Section(title, [])
    rows = []
    for (device, how), group in pairs.groupby(["device", "how"]):
        gains = list(mean_by_repeat(group[REPEAT], group["gain"]).values())
        change = gain_interval(gains)
        rows.append(
            {"device": device, "how": how, "pairs": len(group)}
            | {side: over_repeats(group, side).estimate for side in ("ideal", "noisy")}
            | {"change": change, "verdict": judge_gain(change, len(gains), "better", "worse")}
        )
    caption = (
        "Mean test accuracy of the pairs that each device has, and its change in points. "
        "Devices may have different pairs, so compare changes rather than accuracies."
    )
    table = Table("noise", caption, rows, {"ideal": percent, "noisy": percent, "change": points})
    return Section(title, [_chart(pairs), table])


def _pairs(design: Design) -> Iterator[dict[str, object]]:
    trials = list(zip(design.main[TRIAL], design.main[REPEAT], strict=True))
    ideal = [trial for trial, _ in trials if trial.params.get("backend") in IDEAL_BACKENDS]
    twins = {(_twin_label(trial), trial.params.get("shots")): trial for trial in ideal}
    options = [key for key in design.factors if key.startswith("backend.")]
    for trial, repeat in trials:
        params = trial.params
        if params.get("backend") in IDEAL_BACKENDS:
            for name in trial.metrics:
                if name.startswith(_PREFIX) and (device := name.removeprefix(_PREFIX)) not in IDEAL_BACKENDS:
                    sides = design.outcomes(trial, "test"), design.outcomes(trial, "test", device)
                    yield _pair(device, _EVALUATED, repeat, *sides)
        elif "backend" in params:
            # A twin with the same shots is preferred; failing that, an exact one stands in.
            label = _twin_label(trial)
            if twin := twins.get((label, params.get("shots"))) or twins.get((label, "exact")):
                shown = [f"{k.removeprefix('backend.')}={plain(params[k])}" for k in options if k in params]
                sides = design.outcomes(twin, "test"), design.outcomes(trial, "test")
                yield _pair(" ".join([str(params["backend"]), *shown]), _TRAINED, repeat, *sides)


def _pair(device: str, how: str, repeat: str, ideal: Outcomes, noisy: Outcomes) -> dict[str, object]:
    place = {"device": device, "how": how, REPEAT: repeat}
    return {**place, "ideal": ideal.mean(), "noisy": noisy.mean(), "gain": noisy - ideal}


def _twin_label(trial: TrialRecord) -> str:
    backend_keys = [key for key in trial.params if key.partition(".")[0] == "backend"]
    return settings_label(trial, [*backend_keys, "gradient", "shots"])


def _chart(pairs: pd.DataFrame) -> Chart:
    devices, ways = sorted(set(pairs["device"])), pairs.groupby("how")
    figure, axes = panels(1, len(ways), height=3.2, sharex=True, sharey=True)
    ends = [pairs[["ideal", "noisy"]].min(axis=None), pairs[["ideal", "noisy"]].max(axis=None)]
    for ax, (how, group) in zip(axes[0], ways, strict=True):
        ax.plot(ends, ends, color="#999999", linewidth=1)
        for index, device in enumerate(devices):
            rows = group[group["device"] == device]
            plot_points(ax, rows["ideal"], rows["noisy"], index)
        ax.set_title(how if len(devices) > 1 else f"{short(devices[0])}: {how}")
        show_metric(ax, "ideal test accuracy", None, "x")
    show_metric(axes[0, 0], "noisy test accuracy", None)
    add_legend(figure, "device", devices, linestyle="none")
    return Chart(
        "noise",
        "Each point is one trial against its ideal twin. Below the line, noise cost accuracy.",
        figure,
    )
