"""The section on ensembles, from the study's vote."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from hqnn.analysis import Design
from hqnn.analysis.selection import grouped
from hqnn.config.backend import NOISE_SIZES
from hqnn.errors import UserError
from hqnn.report.blocks import Block, Table
from hqnn.report.ensemble_charts import device_chart, impact_chart, size_chart
from hqnn.report.vote_rows import VoteRows, distinct, pick, row_interval, score_column, score_of
from hqnn.results import TrialRecord
from hqnn.results.files import read_json
from hqnn.results.ownership import own_path
from hqnn.task import METRICS
from hqnn.voting import vote_study
from hqnn.voting.output import DETAILS_FILE
from hqnn.voting.vote import CONTROLS
from hqnn.wording import count, listing

_VOTED_APART = ("qubits", *(f"backend.{key}" for key in (*NOISE_SIZES, "zne")))


def study_vote(design: Design) -> Mapping[str, Any] | None:
    """The study's last vote, taken again if its trials have changed. Unvoted members get a new one."""
    study, options = design.study, None
    with suppress(FileNotFoundError, ValueError, KeyError):
        stored = read_json(own_path(study.folder / DETAILS_FILE))
        if stored.get("trials") == study.revision() and "choices" in stored:
            return stored
        options = stored["options"]
    if options is None:
        if not any(_is_member(trial) for trial in study.trials):
            return None
        options = {
            "by": [key for key in _VOTED_APART if any(key in each.factors for each in design.problems)]
        }
    with suppress(UserError):  # too few members have finished
        return vars(vote_study(study, **options)) | {"options": options}
    return None


def _is_member(trial: TrialRecord) -> bool:
    return (
        trial.question != "multiclass"
        or trial.params.get("circuit") == "variant"
        or "data.bag" in trial.params
    )


def ensembles_blocks(vote: Mapping[str, Any]) -> Iterator[Block]:
    accuracies, pools = vote["accuracies"], vote["pools"]
    against_average = [row for row in vote["comparisons"] if row["against"] == "average"]
    yield _summary(accuracies, against_average, vote["options"])
    yield size_chart(accuracies)
    if len(distinct(accuracies, "pool", but=CONTROLS)) > 1:
        yield device_chart(accuracies)
    if pools:
        yield impact_chart(pools)

    rows = [
        pick(row, "group", "pool", "rule", "size", "splits", METRICS[row["metric"]].column("val"))
        | {score_column(row): score_of(row)}
        for row in accuracies
    ]
    yield Table("ensembles", "The score of each rule by pool and size.", rows, folded=True)
    for number, (name, own) in enumerate(grouped(against_average, lambda row: row["metric"]).items()):
        rows = [
            pick(row, "group", "pool", "size")
            | {"lead": row_interval(row, "difference", "low", "high")}
            | pick(row, "p_value", "wins", "ties", "losses", "verdict")
            for row in own
        ]
        caption = f"The lead of plurality voting over averaging, in test {METRICS[name].title}."
        stem = "voting_against_averaging" + f"_{name}" * bool(number)
        yield Table(stem, caption, rows, {"lead": METRICS[name].show_lead}, folded=True)
    if pools:
        columns = ("group", "pool", "members", "disagreement", "impact_right", "impact_wrong")
        rows = [pick(row, *columns) for row in pools]
        yield Table("members", "Members' disagreement and mean impact factors.", rows, folded=True)


def _summary(accuracies: VoteRows, comparisons: VoteRows, options: Mapping[str, Any]) -> str:
    splits = max(row["splits"] for row in accuracies)
    text = f"Voted within each of {splits} data splits. " if splits > 1 else "Voted on a single data split. "
    if chosen := _selection(options):
        text += f"Members were chosen with {chosen}. "
    if verdicts := Counter(row["verdict"] for row in comparisons):
        found = listing([f"{verdict} in {number}" for verdict, number in verdicts.items()])
        text += (
            f"Of {count(len(comparisons), 'comparison')} with averaging, plurality voting is {found}. "
            "They share members and are not corrected for their number."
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
