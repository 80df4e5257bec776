"""A vote's tables on the terminal."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import isnan

from rich.console import Console
from rich.table import Table

from hqnn.task import METRICS
from hqnn.voting.summary import Row, choice_statement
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
    for choice in result.choices:
        console.print(choice_statement(choice), soft_wrap=True)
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
    metric = METRICS[accuracies[0]["metric"]]
    title = f"Test {metric.title}{' in %' * metric.is_percentage}, with its 95% interval; {extent}"
    sizes = sorted({row["size"] for row in accuracies})
    cells: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    for row in accuracies:
        interval = [row[key] for key in (metric.column("test"), "test_low", "test_high")]
        percentages = "{:.1f} [{:.0f},{:.0f}]".format(*(100 * value for value in interval))
        shown = percentages if metric.is_percentage else "{} [{},{}]".format(*map(metric.show, interval))
        cells[row["pool"], row["rule"]][row["size"]] = shown
    yield _table(
        title if group == "all" else f"{group}. {title}",
        ["pool", "rule", *(f"size {size}" for size in sizes)],
        [[*name, *(by_size.get(size, "") for size in sizes)] for name, by_size in cells.items()],
    )
    against_average = [row for row in comparisons if row["against"] == "average"]
    if against_average:
        yield _table(
            "Plurality minus average, in points" if metric.is_percentage else "Plurality's lead over average",
            ["pool", "size", "difference", "p", "won/tied/lost", "verdict"],
            [_comparison_cells(row) for row in against_average if row["pool"] == against_average[0]["pool"]],
        )
    if pools:
        columns = ("disagreement", "impact_right", "impact_wrong")
        yield _table(
            "Members: disagreement, and mean impact factor",
            ["pool", "members", "disagreement", "when right", "when wrong"],
            [[row["pool"], str(row["members"]), *(_number(row[key]) for key in columns)] for row in pools],
        )


def _comparison_cells(row: Row) -> list[str]:
    return [
        row["pool"],
        str(row["size"]),
        "{} [{}, {}]".format(
            *(METRICS[row["metric"]].show_lead(row[key]) for key in ("difference", "low", "high"))
        ),
        _number(row["p_value"]),
        f"{row['wins']}/{row['ties']}/{row['losses']}",
        row["verdict"],
    ]


def _table(title: str, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    table = Table(*columns, title=title, title_justify="left", box=None, pad_edge=False, min_width=len(title))
    for row, previous in zip(rows, [[None], *rows], strict=False):
        table.add_row("" if row[0] == previous[0] else row[0], *row[1:])
    return table


def _number(value: float) -> str:
    return "" if isnan(value) else f"{value:.3f}"
