"""The quanvolution that the search chose, against its controls and the CNN of an equal search.

python scripts/results_search.py outputs/search_best docs/results/search_controls.csv
"""

import argparse
from pathlib import Path

from hqnn.analysis import answer, read_design
from hqnn.analysis.answer import control_trials
from hqnn.errors import UserError
from hqnn.report.answer import controls_table
from hqnn.report.export import save_csv


def write_controls(folder: Path, target: Path) -> None:
    (problem,) = read_design(folder).problems
    # The report would let only the better of the two CNNs stand in.
    rivals = control_trials(problem)
    cnns = rivals.get("cnn", [])
    rivals["the searched cnn"] = [result for result in cnns if not result.record.is_control]
    rivals["cnn"] = [result for result in cnns if result.record.is_control]
    if not rivals["the searched cnn"] or not (found := answer(problem, rivals)):
        raise UserError(f"{folder} lacks the searched models. Run: hqnn -m experiment=search_best")
    save_csv(controls_table(found), target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", type=Path)
    parser.add_argument("target", type=Path, help="the CSV file to write")
    options = parser.parse_args()
    try:
        write_controls(options.study, options.target)
    except UserError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
