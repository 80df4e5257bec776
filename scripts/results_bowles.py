"""Each family's test accuracy beside the one that Bowles, Ahmed and Schuld published.

python scripts/results_bowles.py docs/results/bowles_published.csv docs/results/bowles.csv outputs/bowles
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from hqnn.analysis import read_design
from hqnn.analysis.families import rank_families

PLACE = ["data", "features", "family"]


def our_rows(study: Path) -> Iterator[dict[str, Any]]:
    """Of the families whose winner has been refitted."""
    for problem in read_design(study).problems:
        for family in (each for each in rank_families(problem) if each.is_refitted):
            trials = (each.record for each in problem.results if each.record.family == family.name)
            yield {
                "data": problem.keys["data"],
                "features": problem.keys.get("data.features"),
                "family": family.name,
                "test": family.test.value,
                "train_cpu_seconds": round(
                    sum(each.metrics.get("train_cpu_seconds", 0) for each in trials), 1
                ),
                "winner": family.settings,
            }


def print_markdown(table: pd.DataFrame) -> None:
    cells = table.assign(
        cell=[f"{100 * row.test:.1f} / {100 * row.published:.1f}" for row in table.itertuples()]
    )
    wide = cells.pivot(index="family", columns=["features", "data"], values="cell").sort_index(axis=1)
    print("| Family |", " | ".join(f"`{data}`, {features}" for features, data in wide.columns), "|")
    print("|---" * (1 + len(wide.columns)) + "|")
    for family, row in wide.fillna("not run").iterrows():
        print(f"| `{family}` |", " | ".join(row), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("published", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("studies", type=Path, nargs="+")
    options = parser.parse_args()
    ours = pd.DataFrame(row for study in options.studies for row in our_rows(study))
    table = pd.read_csv(options.published).merge(ours, on=PLACE).sort_values(PLACE)
    table.insert(len(PLACE), "difference", table["test"] - table["published"])
    table.round(4).to_csv(options.target, index=False)
    print_markdown(table)
    print(
        f"\n{len(table)} pairs, mean absolute difference {table['difference'].abs().mean():.4f}. Above 0.1:"
    )
    print(table[table["difference"].abs() > 0.1][[*PLACE, "test", "published", "published_sd"]])


if __name__ == "__main__":
    main()
