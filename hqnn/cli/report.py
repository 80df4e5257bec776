"""`hqnn report`: a study's findings as one web page."""

import argparse
from pathlib import Path


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="hqnn report",
        description="Write STUDY/report/index.html, figures as PDF and PNG, and tables as CSV and LaTeX.",
    )
    parser.add_argument("study", type=Path, metavar="STUDY", help="a study's folder, such as outputs/first")
    study = parser.parse_args(argv).study

    from hqnn.report.page import write_report

    print(write_report(study))
    return 0
