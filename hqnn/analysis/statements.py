"""An answer in words, the same on the terminal and in the report."""

from collections.abc import Iterator, Mapping

from hqnn.analysis.answer import CONSTANT, Answer, Comparison
from hqnn.analysis.design import Problem
from hqnn.analysis.estimates import SPLIT
from hqnn.analysis.selection import configurations, grouped
from hqnn.analysis.verdicts import Verdict
from hqnn.wording import count, listing

_NAMES = {
    "frozen": "the frozen circuit",
    "unentangled": "the circuit without entanglers",
    "classical": "a classical layer in its place",
    "single_best": "the best single member",
    CONSTANT: "the constant baseline",
}
_REPEATS = {SPLIT: "split", "seed": "seed", "data.fold": "fold", "data.bag": "bag"}
_VERDICTS: dict[Verdict, str] = {
    "behind": "behind",
    "level": "level with",
    "undecided": "undecided against",
    "ahead": "ahead of",
}


def control_title(name: str) -> str:
    return _NAMES.get(name, name)


def subject(problem: Problem) -> str:
    return f"On {problem.name}"


def headline(answer: Answer) -> str:
    metric = answer.problem.metric
    value, low, high = map(metric.show, answer.test.interval())
    return (
        f"Test {metric.title} {value} (95% interval {low} to {high}). "
        f"Always giving the same answer scores {metric.show(answer.baseline)}."
    )


def standing(verdicts: Mapping[str, Verdict]) -> str:
    """The verdict against each named rival, as in "behind svm; ahead of linear and mlp"."""
    named = grouped(verdicts, verdicts.__getitem__)
    titles = {kind: [control_title(name) for name in names] for kind, names in named.items()}
    return "; ".join(
        f"{words} {listing(titles[kind])}" for kind, words in _VERDICTS.items() if kind in titles
    )


def verdict(answer: Answer) -> str:
    advice = " For other controls, add controls=true to the command." if len(answer.controls) == 1 else ""
    return f"It is {standing({control.name: control.verdict for control in answer.controls})}.{advice}"


def margin(answer: Answer) -> str:
    metric = answer.problem.metric
    return metric.show_lead(answer.margin).removeprefix("+") + " points" * metric.is_percentage


def to_decide(control: Comparison) -> str:
    if control.remedy is None:
        return ""
    rows, repeats, key, both = control.remedy
    parts = [
        count(number, f"more {noun}")
        for number, noun in ((rows, "test row"), (repeats, _noun(key)))
        if number
    ]
    return f"about {(' and ' if both else ' or ').join(parts)}" if parts else "out of reach"


def warnings(answer: Answer) -> Iterator[str]:
    """What a reader must know before using the recommendation."""
    dead, weights = answer.recommended.complete[0].record.dead_weights
    if answer.cannot_learn:
        yield (
            f"The recommended circuit cannot learn: {dead} of its {weights} weights affect no output. "
            "It is a fixed map of the features, and only the classical part of the model is trained."
        )
    efforts = [("the recommended configuration", answer.effort)]
    efforts += [
        (control_title(control.name), control.effort) for control in answer.controls if control.effort
    ]
    if cut := [
        f"{count(effort.unconverged, 'trial')} of {name}" for name, effort in efforts if effort.unconverged
    ]:
        yield f"Stopped at a cap before converging, and so perhaps underrated: {listing(cut)}."


def basis(answer: Answer) -> Iterator[str]:
    """What the estimate is the score of, and what its interval covers."""
    problem, test = answer.problem, answer.test
    repeats = [count(each.count, _noun(each.key)) for each in test.scatters]
    rows = count(test.rows, "test row")
    rows += " in their groups" * ("data.group" in problem.keys) + " in their order" * (
        "data.time" in problem.keys
    )
    if not repeats:
        yield f"This is a single seed. The intervals cover the luck of {rows}, and not that of the seed."
    else:
        yield f"This is the mean over {listing(repeats)}. The intervals cover them and the luck of {rows}."
    if repeats and max(each.count for each in test.scatters) == 2:
        yield "Two repeats say little about their scatter: a third makes the intervals far steadier."
    if len(problem.choices) > 1 and len(problem.ranking) > 1:
        same = sum(choice.key == answer.recommended.key for choice in problem.choices.values())
        yield (
            "The score is that of choosing anew on each split, by its own validation rows. "
            f"{same} of the {len(problem.choices)} splits chose the recommended configuration. Its own test "
            "score would flatter it, since the rows that recommend it are test rows of other splits."
        )
        splits = grouped(problem.candidates, lambda result: result.split).values()
        if (
            not problem.design.samplers
            and len({len({each.configuration for each in own}) for own in splits}) > 1
        ):
            yield (
                "Not every configuration has run on every split. If some were picked by looking at another "
                "split, the score is optimistic."
            )
    if late := len(configurations(problem.candidates)) - len(problem.ranking):
        yield f"Left out of the ranking for fewer repeats than the rest: {count(late, 'configuration')}."


def _noun(key: str | None) -> str:
    return _REPEATS.get(str(key), f"{key} value")
