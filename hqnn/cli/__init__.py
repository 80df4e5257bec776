"""The `hqnn` command. Each sub-command is the module of its name, imported only when it is run."""

import sys
from importlib import import_module

from hqnn.errors import UserError

SUBCOMMANDS = {
    "inspect": "draw a circuit and measure its expressibility, entanglement and gradients",
    "devices": "list the IBM devices and their error rates",
    "vote": "combine a study's trials into ensembles, without training",
    "report": "write a study's report as a web page",
    "ui": "browse results in MLflow and the Optuna dashboard",
    "predict": "apply a trained trial or an ensemble to new files",
    "export": "write a trained trial as OpenQASM 3, with a script that needs only NumPy and Qiskit",
    "rerun": "run a study's commands again, with the code and config files that it carries",
}


def main(argv: list[str] | None = None) -> int:
    """Run a sub-command, or else a trial or a sweep. Returns the exit status."""
    argv = sys.argv[1:] if argv is None else argv
    name, arguments = (argv[0], argv[1:]) if argv and argv[0] in SUBCOMMANDS else ("train", argv)
    try:
        return import_module(f"hqnn.cli.{name}").main(arguments)
    except UserError as error:
        print(f"hqnn: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        advice = " The same command continues from here." if name == "train" else ""
        print(f"\nInterrupted.{advice}", file=sys.stderr)
        return 130
