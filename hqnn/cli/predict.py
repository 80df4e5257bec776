"""`hqnn predict`: label new files with a trained trial or a voted ensemble."""

import argparse
import sys
from pathlib import Path

from hqnn.errors import UserError
from hqnn.prediction import Prediction
from hqnn.results.table import csv_text, write_csv
from hqnn.startup import preload_training

_DIGITS = 6


def main(argv: list[str]) -> int:
    arguments = _parser().parse_args(argv)
    output = arguments.output
    if output:
        _check_output(output)
    prediction = Prediction(
        arguments.model,
        arguments.inputs,
        arguments.backend,
        arguments.decimal,
        arguments.budget_seconds,
        arguments.trust_code,
    )
    preload_training(prediction.has_circuits)
    try:
        columns = prediction.columns()
    except UserError as error:  # this command takes no config keys
        raise UserError(str(error).replace("backend.budget_seconds=", "--budget-seconds ")) from error
    cells = (
        (column.astype(float).round(_DIGITS) if name.startswith("confidence") else column).tolist()
        for name, column in columns.items()
    )
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True))
    if output:
        write_csv(output, list(columns), rows)
        print(f"Wrote {len(columns['row']):,} predictions to {output}")
    else:
        sys.stdout.write(csv_text(list(columns), rows).replace("\r\n", "\n"))
    return 0


def _check_output(output: Path) -> None:
    """Only earlier predictions are replaced: a slip of the hand must not cost anybody their data."""
    if not output.parent.is_dir():
        raise UserError(f"--output {output}: there is no folder {output.parent}.")
    if output.is_file():
        with output.open("rb") as file:
            if file.read(64).startswith((b"file,row,label,confidence,", b"file,row,prediction\r")):
                return
    if output.exists():
        raise UserError(f"--output {output} exists and holds no earlier predictions. Choose another name.")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "hqnn predict",
        description="Predict for new samples, preprocessed as the training data was. Prints CSV.",
    )
    add = parser.add_argument
    add("model", help="a trial's folder, or the folder of a study on which `hqnn vote` has run")
    add("inputs", nargs="+", help="tables, images, folders of images, or .npy, .npz or IDX files")
    add("-o", "--output", type=Path, metavar="FILE", help="write the CSV to this file")
    add("--backend", metavar="NAME", help="run the circuits here, not on the backend of training")
    add("--budget-seconds", type=float, metavar="S", help="hardware time for the whole study, spent or not")
    add("--decimal", choices=("point", "comma"), help="a table's decimal mark, where its numbers do not tell")
    add("--trust-code", action="store_true", help="run the code that somebody else's study names")
    return parser
