"""The quanvolution that the search chose, against its controls and the CNN of an equal search.

python scripts/results_search.py outputs/search_best docs/results/search_controls.csv
"""

import argparse
from dataclasses import replace
from pathlib import Path

from hqnn.errors import UserError
from hqnn.report.answer import controls_table
from hqnn.report.controls import compare_with_controls
from hqnn.report.design import CONTROL, TRIAL, read_design
from hqnn.report.export import save_csv
from hqnn.report.ranking import best_trials
from hqnn.results import read_study


def write_controls(folder: Path, target: Path) -> None:
    design = read_design(read_study(folder))
    # The report would let only the better of the two CNNs stand in.
    searched = [trial.control_name == "cnn" and not trial.is_control for trial in design.frame[TRIAL]]
    if not any(searched):
        raise UserError(f"{folder} has no searched CNN. Run: hqnn -m experiment=search_best")
    names = design.frame[CONTROL].mask(searched, "the searched cnn")
    design = replace(design, frame=design.frame.assign(**{CONTROL: names}))
    save_csv(controls_table(compare_with_controls(design, best_trials(design.main))), target)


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
