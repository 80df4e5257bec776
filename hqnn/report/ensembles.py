"""The section on ensembles, from the study's vote."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from hqnn.errors import UserError
from hqnn.report.blocks import Block, Section, Table, percent, points
from hqnn.report.design import Design
from hqnn.report.ensemble_charts import device_chart, impact_chart, size_chart
from hqnn.report.vote_rows import Rows, accuracy_of, distinct, first_pools, pick, row_interval
from hqnn.results import TrialRecord
from hqnn.results.files import read_json
from hqnn.voting import vote_study
from hqnn.voting.output import DETAILS_FILE
from hqnn.voting.summary import voting_verdict
from hqnn.voting.vote import CONTROLS
from hqnn.wording import count

_VOTED_APART = ("qubits", "backend.noise")


def ensembles_section(design: Design) -> Section:
    vote = _vote(design)
    return Section("Ensembles", list(_blocks(vote)) if vote else [])


def _vote(design: Design) -> Mapping[str, Any] | None:
    """The study's last vote, taken again if its trials have changed. Unvoted members get a new one."""
    study, path = design.study, design.study.folder / DETAILS_FILE
    options = None
    with suppress(FileNotFoundError, ValueError, KeyError):
        stored = read_json(path)
        if stored.get("trials") == study.revision():
            return stored
        options = stored["options"]
    if options is None:
        if not any(_is_member(trial) for trial in study.trials):
            return None
        options = {"by": [key for key in _VOTED_APART if key in design.factors]}
    with suppress(UserError):  # too few members have finished
        return vars(vote_study(study, **options)) | {"options": options}
    return None


def _is_member(trial: TrialRecord) -> bool:
    return (
        trial.task != "multiclass" or trial.params.get("circuit") == "variant" or "data.bag" in trial.params
    )


def _blocks(vote: Mapping[str, Any]) -> Iterator[Block]:
    accuracies, pools = vote["accuracies"], vote["pools"]
    against_average = [row for row in vote["comparisons"] if row["against"] == "average"]
    yield _summary(accuracies, against_average, vote["options"])
    yield size_chart(accuracies)
    if len(distinct(accuracies, "pool", but=CONTROLS)) > 1:
        yield device_chart(accuracies)
    if pools:
        yield impact_chart(pools)

    rows = [
        pick(row, "group", "pool", "rule", "size", "splits", "val_accuracy")
        | {"test_accuracy": accuracy_of(row)}
        for row in accuracies
    ]
    yield Table("ensembles", "Accuracy of each rule by pool and size.", rows, folded=True)
    if against_average:
        rows = [
            pick(row, "group", "pool", "size")
            | {"lead": row_interval(row, "difference", "low", "high")}
            | pick(row, "p_value", "test", "wins", "ties", "losses")
            | {"verdict": voting_verdict(row)}
            for row in against_average
        ]
        caption = "The lead of plurality voting over averaging, in points of test accuracy."
        yield Table("voting_against_averaging", caption, rows, {"lead": points}, folded=True)
    if pools:
        rows = [
            pick(row, "group", "pool", "members", "disagreement", "impact_right", "impact_wrong")
            for row in pools
        ]
        yield Table("members", "Members' disagreement and mean impact factors.", rows, folded=True)


def _summary(accuracies: Rows, comparisons: Rows, options: Mapping[str, Any]) -> str:
    splits = max(row["splits"] for row in accuracies)
    text = f"Voted within each of {splits} data splits. " if splits > 1 else "Voted on a single data split. "
    if chosen := _selection(options):
        text += f"Members were chosen with {chosen}. "
    for group, rows in first_pools(accuracies).items():
        # The first rule at full size: picking the best of the table would be choosing on test data.
        whole = max(rows, key=lambda row: row["size"])
        estimate, low, high = map(percent, accuracy_of(whole))
        text += "" if group == "all" else f"For {group}: "
        text += f"{whole['size']} members under {whole['rule']} score {estimate} [{low}, {high}] on test"
        single = [percent(row["test_accuracy"]) for row in rows if row["rule"] == "single_mean"]
        text += f", and the mean member {single[0]}. " if single else ". "
    if comparisons:
        winners = [voting_verdict(row) for row in comparisons]
        text += (
            f"Of {count(len(winners), 'comparison')} of plurality voting with averaging, voting wins "
            f"{winners.count('voting wins')}, averaging wins {winners.count('averaging wins')}, and the "
            "rest are within the noise. They share members and are not corrected for their number."
        )
    return text


def _selection(options: Mapping[str, Any]) -> str:
    """The options that picked the members, as `hqnn vote` takes them."""
    words = [
        f"--where {key}={','.join(map(str, values))}" for key, values in options.get("where", {}).items()
    ]
    if top := options.get("top"):
        words.append(f"--top {top}")
    if backends := options.get("eval_backends"):
        words.append(f"--eval-backend {','.join(backends)}")
    return " ".join(words)
