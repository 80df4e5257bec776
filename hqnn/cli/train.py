"""`hqnn key=value ...`: one trial or a sweep."""

import argparse
import difflib
from importlib import metadata

from hqnn.cli import SUBCOMMANDS
from hqnn.errors import UserError
from hqnn.startup import preload_training

_EXAMPLES = """\
examples:
  hqnn -m experiment=quickstart
  hqnn circuit=strong qubits=9 layers=3
  hqnn -m study=first circuit=basic,strong,random qubits=4,9,16 observable=x,y,z shots=100,1024
  hqnn -m study=tpe hydra/sweeper/sampler=tpe hydra.sweeper.n_trials=60 \\
       'layers=range(2,7)' 'trainer.lr=tag(log,interval(1e-3,1e-1))'
  hqnn -m study=noise model=vqc data=iris backend=native,lima,quito seed=0,1,2 controls=true
  hqnn model=vqc data=csv data.path=wine.csv data.label=class
  hqnn -m model=vqc data=diabetes task=regression layers=1,2,3 data.folds=5 controls=true
  hqnn report outputs/first

Results go to <output_dir>/<study>/. The same command again does only what is missing."""

_VALUES = {
    "qubits, layers": "any whole number (4 and 3)",
    "shots": "exact, or any whole number",
    "task": "classification, regression",
    "metric": "auto, accuracy, balanced_accuracy, f1, roc_auc, pr_auc, log_loss; rmse, mae, r2",
    "gradient": "auto, adjoint, matched, parameter_shift, spsa",
    "more": "seed, trainer.epochs, trainer.lr, data.folds, study, ...: `hqnn --cfg job` shows all",
}
_GROUPS = ("circuit", "observable", "encoding", "model", "backend", "data", "trainer", "experiment")
_HYDRA_GROUPS = ("hydra/sweeper/sampler", "hydra/sweeper/pruner", "hydra/launcher")


def main(argv: list[str]) -> int:
    parser = _make_parser()
    options = parser.parse_intermixed_args(argv)
    if options.help:
        print(f"{parser.format_help()}\n{_catalogue(options.config_dir)}\n\n{_EXAMPLES}")
        return 0
    for word in options.overrides:
        if "=" not in word and not word.startswith("~"):
            raise UserError(_stray_word(word))
    if options.cfg:
        _show_config(options)
        return 0

    from hqnn.sweep.command import run_overrides

    overrides = [*options.overrides, *(["hydra.sweeper.dry_run=true"] if options.dry_run else [])]
    outcome = run_overrides(
        overrides, options.config_dir, options.config_name, options.multirun, preload_training
    )
    return 0 if outcome.succeeded else 1


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "hqnn",
        usage="hqnn [-m] [key=value ...]\n       hqnn COMMAND ...",
        description="Train hybrid quantum-classical networks and sweep their hyperparameters.",
        add_help=False,
    )
    add = parser.add_argument
    add("overrides", nargs="*", help=argparse.SUPPRESS)
    add("-h", "--help", action="store_true", help="show this help")
    add("--version", action="version", version=f"hqnn {metadata.version('hqnn')}")
    add("-m", "--multirun", action="store_true", help="sweep the keys that have several values")
    add("-n", "--dry-run", action="store_true", help="list the trials with their estimated time and memory")
    add("-cd", "--config-dir", metavar="DIR", help="a folder of your own circuits, experiments and so on")
    add("-cn", "--config-name", metavar="NAME", default="config", help="another main config in that folder")
    add("-c", "--cfg", choices=("job", "hydra", "all"), help="show the config and run nothing")
    add("--resolve", action="store_true", help=argparse.SUPPRESS)  # Hydra's flag; the job is always resolved
    return parser


def _catalogue(config_dir: str | None) -> str:
    import textwrap

    from hqnn.sweep.composing.hydra_setup import make_loader

    loader = make_loader(config_dir)

    def listed(groups: tuple[str, ...]) -> dict[str, str]:
        return {g: ", ".join(o for o in loader.get_group_options(g) if not o.startswith("_")) for g in groups}

    def section(title: str, entries: dict[str, str]) -> str:
        rows = (
            textwrap.fill(text, 100, initial_indent=f"  {name:<23}", subsequent_indent=" " * 25)
            for name, text in entries.items()
        )
        return "\n".join([f"{title}:", *rows])

    keys = listed(_GROUPS) | listed(_HYDRA_GROUPS) | _VALUES
    return f"{section('keys', keys)}\n\n{section('commands (each has its own --help)', SUBCOMMANDS)}"


def _show_config(options: argparse.Namespace) -> None:
    from omegaconf import OmegaConf

    from hqnn.config import load_config
    from hqnn.sweep.composing.composition import Composer
    from hqnn.sweep.composing.hydra_setup import make_loader

    composer = Composer(options.overrides, make_loader(options.config_dir), options.config_name)
    if options.cfg != "job":
        hydra = composer.master().hydra
        print(OmegaConf.to_yaml({"hydra": OmegaConf.masked_copy(hydra, ["sweeper", "launcher"])}), end="")
    if options.cfg != "hydra":
        mapping = composer.mapping(composer.only_cell())
        load_config(mapping)
        print(OmegaConf.to_yaml(mapping), end="")


def _stray_word(word: str) -> str:
    if close := difflib.get_close_matches(word, SUBCOMMANDS, n=1):
        hint = "A command comes first." if word == close[0] else f"Did you mean `hqnn {close[0]}`?"
    else:
        hint = "Write key=value or key=a,b with no spaces."
    return f"{word!r} is neither a command nor a key=value. {hint} See `hqnn --help`."
