"""Each quantum kernel's alignment with the labels, and whether it has concentrated."""

from collections.abc import Iterator
from operator import methodcaller

from hqnn.analysis import Configuration, Result
from hqnn.config.kernels import KERNEL_MEASURES
from hqnn.report.blocks import Block, Headline, Table, percent
from hqnn.report.view import View
from hqnn.wording import count

# Values near 1 can be closer together, since a large C makes up for that.
_LEAST_SPREAD, _LEAST_SPREAD_NEAR_ONE = 0.02, 0.002
_MOST_SHOT_NOISE = 0.5


def concentration(configuration: Configuration[Result]) -> str | None:
    """How its kernel has concentrated and what helps, if it has one that has."""
    # A missing measure is NaN, for which no comparison holds.
    measures = {name: configuration.mean(methodcaller("value", name)) for name in KERNEL_MEASURES}
    if (noise := measures["kernel_shot_noise"]) > _MOST_SHOT_NOISE:
        return (
            f"shot noise is {percent(noise)} of the variance of what it measures. Use more shots, fewer "
            "qubits or another model.bandwidth."
        )
    mean, spread = measures["kernel_mean"], measures["kernel_spread"]
    if not spread < (_LEAST_SPREAD_NEAR_ONE if mean > 0.5 else _LEAST_SPREAD):
        return None
    values = f"its values for two different rows are {mean:.4f} ± {spread:.4f}"
    if mean > 0.5:
        return f"{values}, so all rows look alike. Raise model.bandwidth."
    return f"{values}, so all rows look unrelated. Lower model.bandwidth, or use fewer qubits or repeats."


def concentration_warnings(view: View) -> Iterator[Headline]:
    if found := concentration(view.problem.ranking[0]):
        yield Headline(f"The recommended kernel has concentrated: {found}")


def kernels_blocks(view: View) -> Iterator[Block]:
    kernels = [each for each in view.problem.ranking if KERNEL_MEASURES[0] in each.complete[0].record.metrics]
    if not kernels:
        return
    findings = [concentration(each) for each in kernels]
    if concentrated := [pair for pair in zip(kernels, findings, strict=True) if pair[1]]:
        first, finding = concentrated[0]
        yield Headline(f"Concentrated: {len(concentrated):,} of {count(len(kernels), 'kernel')}.")
        yield f"The best of these is {view.problem.describe(first.complete[0])}: {finding}"
    else:
        yield "No kernel has concentrated."
    table = view.table(kernels, KERNEL_MEASURES)
    table = table[[*view.factors, view.val, *KERNEL_MEASURES]].dropna(axis=1, how="all")
    table["concentrated"] = ["yes" if each else "no" for each in findings]
    caption = (
        "Measured on the training rows. Alignment is the cosine between the centred kernel and the labels'; "
        "mean and spread are those of the values for two different rows. A kernel has concentrated if the "
        f"spread is below {_LEAST_SPREAD} ({_LEAST_SPREAD_NEAR_ONE} for values near 1), or shots explain "
        f"over {_MOST_SHOT_NOISE:.0%} of the variance."
    )
    formats = {"kernel_shot_noise": percent}
    yield Table(f"kernels{view.suffix}", caption, table.to_dict("records"), formats, folded=len(kernels) > 20)
