"""`hqnn export`: a trained trial as OpenQASM 3, and a script that predicts with NumPy and Qiskit alone."""

import argparse
from pathlib import Path

from hqnn.results import read_trained
from hqnn.startup import preload_training
from hqnn.wording import listing


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "hqnn export",
        description="Write a trial's circuits as OpenQASM 3, and a model.py for NumPy and Qiskit alone.",
    )
    add = parser.add_argument
    add("trial", type=Path, help="a trial's folder: outputs/STUDY/trials/ID")
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="the folder to write to")
    add("--trust-code", action="store_true", help="run the code that somebody else's study names")
    arguments = parser.parse_args(argv)

    record = read_trained(arguments.trial)
    preload_training(record.has_circuit)
    from hqnn.export.folder import export_trial

    names = export_trial(arguments.trial, arguments.output, arguments.trust_code)
    print(f"Wrote {listing(names)} to {arguments.output}")
    if record.params.get("shots") != "exact" or (record.backend and record.backend.is_noisy):
        print("The trial had shots or noise. model.py has neither, unless you give it an estimator.")
    return 0
