"""A vote's tables on the terminal."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import isnan

from rich.console import Console
from rich.table import Table

from hqnn.voting.summary import Row, voting_verdict
from hqnn.voting.vote import VoteResult

_SHOWN_LEFT_OUT = 5


def print_vote(result: VoteResult) -> None:
    # Wider than any table: fitting one to a narrow terminal would cut digits off.
    console = Console(markup=False, highlight=False, emoji=False, width=10_000)
    for group in dict.fromkeys(row["group"] for row in result.accuracies):
        accuracies, comparisons, pools = (
            [row for row in rows if row["group"] == group]
            for rows in (result.accuracies, result.comparisons, result.pools)
        )
        for table in _group_tables(group, accuracies, comparisons, pools):
            console.print(table)
            console.line()
    by_reason = defaultdict(list)
    for trial_id, reason in result.left_out:
        by_reason[reason].append(trial_id)
    for reason, ids in by_reason.items():
        more = f" and {len(ids) - _SHOWN_LEFT_OUT} more" if len(ids) > _SHOWN_LEFT_OUT else ""
        console.print(f"Left out {', '.join(ids[:_SHOWN_LEFT_OUT])}{more}: {reason}.", soft_wrap=True)


def _group_tables(
    group: str, accuracies: list[Row], comparisons: list[Row], pools: list[Row]
) -> Iterator[Table]:
    splits = sorted({row["splits"] for row in accuracies})
    span = f"{splits[0]} to {splits[-1]}" if len(splits) > 1 else splits[0]
    extent = "one split" if splits == [1] else f"mean of {span} splits"
    title = f"Test accuracy in %, with its 95% interval; {extent}"
    sizes = sorted({row["size"] for row in accuracies})
    cells: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    for row in accuracies:
        mean, low, high = (100 * row[key] for key in ("test_accuracy", "test_low", "test_high"))
        cells[row["pool"], row["rule"]][row["size"]] = f"{mean:.1f} [{low:.0f},{high:.0f}]"
    yield _table(
        title if group == "all" else f"{group}. {title}",
        ["pool", "rule", *(f"size {size}" for size in sizes)],
        [[*name, *(by_size.get(size, "") for size in sizes)] for name, by_size in cells.items()],
    )
    against_average = [row for row in comparisons if row["against"] == "average"]
    if against_average:
        yield _table(
            "Plurality minus average, in points",
            ["pool", "size", "difference", "p", "won/tied/lost", "verdict"],
            [_comparison_cells(row) for row in against_average if row["pool"] == against_average[0]["pool"]],
        )
    if pools:
        shown = ("disagreement", "impact_right", "impact_wrong")
        yield _table(
            "Members: disagreement, and mean impact factor",
            ["pool", "members", "disagreement", "when right", "when wrong"],
            [[row["pool"], str(row["members"]), *(_number(row[key]) for key in shown)] for row in pools],
        )


def _comparison_cells(row: Row) -> list[str]:
    return [
        row["pool"],
        str(row["size"]),
        f"{100 * row['difference']:+.2f} [{100 * row['low']:+.2f}, {100 * row['high']:+.2f}]",
        _number(row["p_value"]),
        f"{row['wins']}/{row['ties']}/{row['losses']}",
        voting_verdict(row),
    ]


def _table(title: str, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    table = Table(*columns, title=title, title_justify="left", box=None, pad_edge=False, min_width=len(title))
    for row, previous in zip(rows, [[None], *rows], strict=False):
        table.add_row("" if row[0] == previous[0] else row[0], *row[1:])
    return table


def _number(value: float) -> str:
    return "" if isnan(value) else f"{value:.3f}"
