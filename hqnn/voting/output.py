"""A vote's files, its MLflow run and its tables on the terminal."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from math import isnan
from pathlib import Path

from rich.console import Console
from rich.table import Table

from hqnn.results.files import replace_file, to_json
from hqnn.results.mlflow_view import log_summary
from hqnn.results.table import write_csv
from hqnn.voting.options import VoteOptions
from hqnn.voting.summary import Row
from hqnn.voting.vote import VoteResult

TABLE_FILE = "vote.csv"
DETAILS_FILE = "vote.json"

_SHOWN_LEFT_OUT = 5


def write_vote(folder: Path, options: VoteOptions, result: VoteResult) -> list[Path]:
    """Write the tables and the saved ensemble, and log them to MLflow. Returns the files."""
    files = [folder / TABLE_FILE, folder / DETAILS_FILE]
    write_csv(
        files[0], [column for column in result.accuracies[0] if column != "by_split"], result.accuracies
    )
    tables = {
        name: [{key: None if _is_unknown(value) else value for key, value in row.items()} for row in rows]
        for name, rows in (
            ("accuracies", result.accuracies),
            ("comparisons", result.comparisons),
            ("pools", result.pools),
        )
    }
    left_out = [entry._asdict() for entry in result.left_out]
    replace_file(files[1], to_json({"options": asdict(options), **tables, "left_out": left_out}))
    if result.saved:
        files.append(result.saved.save())
    log_summary(folder, "vote", asdict(options), _curves(result), files)
    return files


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
    extent = (
        "one split"
        if splits == [1]
        else f"mean of {' to '.join(map(str, {splits[0]: 0, splits[-1]: 0}))} splits"
    )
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
    verdict = "voting wins" if row["difference"] > 0 else "averaging wins"
    return [
        row["pool"],
        str(row["size"]),
        f"{100 * row['difference']:+.2f} [{100 * row['low']:+.2f}, {100 * row['high']:+.2f}]",
        _number(row["p_value"]),
        f"{row['wins']}/{row['ties']}/{row['losses']}",
        verdict if row["p_value"] < 0.05 else "within noise",
    ]


def _table(title: str, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    table = Table(*columns, title=title, title_justify="left", box=None, pad_edge=False, min_width=len(title))
    for row, previous in zip(rows, [[None], *rows], strict=False):
        table.add_row("" if row[0] == previous[0] else row[0], *row[1:])
    return table


def _curves(result: VoteResult) -> dict[str, dict[int, float]]:
    """Metrics with the ensemble size as their step."""
    curves: dict[str, dict[int, float]] = defaultdict(dict)
    for rows, name, metrics in (
        (result.accuracies, "{rule}", ("test_accuracy", "test_low", "test_high", "val_accuracy")),
        (result.comparisons, "{rule}_minus_{against}", ("difference", "p_value")),
        (result.pools, "members", ("disagreement", "impact_right", "impact_wrong")),
    ):
        for row in rows:
            path = "/".join(
                [*([] if row["group"] == "all" else [row["group"]]), row["pool"], name.format(**row)]
            )
            for metric in metrics:
                if not _is_unknown(row[metric]):
                    curves[f"{path}/{metric}"][row.get("size", 0)] = row[metric]
    return curves


def _is_unknown(value: object) -> bool:
    return isinstance(value, float) and isnan(value)


def _number(value: float) -> str:
    return "" if isnan(value) else f"{value:.3f}"
