"""Reading the rows of a vote's tables, fresh or as stored in `vote.json`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ensemble import Interval
from hqnn.task import METRICS

VoteRows = Sequence[Mapping[str, Any]]
_MOST_GROUPS = 6


def first_pools(rows: VoteRows) -> dict[str, VoteRows]:
    """A vote lists each group's mixed pool first."""
    groups = {group: [row for row in rows if row["group"] == group] for group in distinct(rows, "group")}
    shown = list(groups.items())[:_MOST_GROUPS]
    return {group: [row for row in own if row["pool"] == own[0]["pool"]] for group, own in shown}


def distinct(rows: VoteRows, key: str, but: str | None = None) -> list[Any]:
    return list(dict.fromkeys(row[key] for row in rows if row[key] != but))


def pick(row: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: row[key] for key in keys}


def row_interval(row: Mapping[str, Any], *keys: str) -> Interval:
    return Interval(*(math.nan if row[key] is None else row[key] for key in keys))


def score_column(row: Mapping[str, Any]) -> str:
    return METRICS[row["metric"]].column("test")


def score_of(row: Mapping[str, Any]) -> Interval:
    return row_interval(row, score_column(row), "test_low", "test_high")
