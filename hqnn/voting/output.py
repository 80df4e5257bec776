"""A vote's files and its MLflow run."""

from collections import defaultdict
from dataclasses import asdict
from math import isnan
from pathlib import Path

from hqnn.results import Study
from hqnn.results.files import to_json
from hqnn.results.mlflow.view import log_summary
from hqnn.results.ownership import is_json_with, write_own
from hqnn.results.table import csv_text, is_table_with
from hqnn.voting.options import VoteOptions
from hqnn.voting.vote import VoteResult

TABLE_FILE = "vote.csv"
DETAILS_FILE = "vote.json"


def write_vote(study: Study, options: VoteOptions, result: VoteResult) -> list[Path]:
    """Write the tables and the saved ensemble, and log them to MLflow. Returns the files."""
    columns = list(dict.fromkeys(key for row in result.accuracies for key in row if key != "by_split"))
    table = csv_text(columns, result.accuracies)
    tables = {
        name: [{key: None if _is_unknown(value) else value for key, value in row.items()} for row in rows]
        for name, rows in (
            ("accuracies", result.accuracies),
            ("comparisons", result.comparisons),
            ("pools", result.pools),
            ("choices", result.choices),
        )
    }
    left_out = [entry._asdict() for entry in result.left_out]
    details = to_json(
        {"options": asdict(options), **tables, "left_out": left_out, "trials": study.revision()}
    )
    files = [
        write_own(study.folder / TABLE_FILE, table, is_table_with("group,pool,rule,size,", columns)),
        write_own(study.folder / DETAILS_FILE, details, is_json_with("options")),
    ]
    if result.saved:
        files.append(result.saved.save())
    log_summary(study.folder, "vote", asdict(options), _curves(result), files)
    return files


def _curves(result: VoteResult) -> dict[str, dict[int, float]]:
    """Metrics with the ensemble size as their step."""
    curves: dict[str, dict[int, float]] = defaultdict(dict)
    for rows, name, metrics in (
        (result.accuracies, "{rule}", ("test_{metric}", "test_low", "test_high", "val_{metric}")),
        (result.comparisons, "{rule}_minus_{against}", ("difference", "p_value")),
        (result.pools, "members", ("disagreement", "impact_right", "impact_wrong")),
    ):
        for row in rows:
            path = "/".join(
                [*([] if row["group"] == "all" else [row["group"]]), row["pool"], name.format(**row)]
            )
            for metric in (each.format(**row) for each in metrics):
                if not _is_unknown(row[metric]):
                    curves[f"{path}/{metric}"][row.get("size", 0)] = row[metric]
    return curves


def _is_unknown(value: object) -> bool:
    return isinstance(value, float) and isnan(value)
