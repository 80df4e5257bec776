"""Running overrides, for the command line and for Python."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from hqnn.errors import UserError
from hqnn.sweep.running.forks import fork_server

if TYPE_CHECKING:
    import pandas as pd

    from hqnn.results import TrialRecord
    from hqnn.sweep.driver import Outcome


def run_overrides(
    overrides: Sequence[str],
    config_dir: Path | str | None,
    config_name: str = "config",
    multirun: bool = True,
    preload: Callable[[bool], None] = lambda has_circuit: None,
    check_count: Callable[[int], None] | None = None,
) -> "Outcome":
    """Compose, check and run. Without `multirun` only an experiment's own sweep is allowed.

    A lone trial without `multirun` runs in this process, after `preload` has had the chance to import for it.
    """
    if multirun:
        fork_server()  # first, so that the workers' imports run beside ours

    from hydra.types import RunMode

    from hqnn.sweep.composing.composition import Composer, resolve
    from hqnn.sweep.composing.hydra_setup import Callbacks, make_loader
    from hqnn.sweep.driver import Sweep

    composer = Composer(overrides, make_loader(config_dir), config_name)
    master = composer.master()
    sweeper = resolve(master.hydra.sweeper)
    if not sweeper["_target_"].endswith("HqnnSweeper"):
        raise UserError(
            "hydra/sweeper can only be optuna. Choose how it searches with hydra/sweeper/sampler=."
        )
    multirun = bool(
        multirun or master.hydra.mode == RunMode.MULTIRUN or sweeper["params"] or sweeper["grids"]
    )
    if not multirun:
        composer.only_cell()

    callbacks, event = Callbacks(master), "on_multirun" if multirun else "on_run"
    sweep = Sweep(composer, master, callbacks, None if multirun else preload)
    callbacks.notify(f"{event}_start", config=master, config_name=config_name)
    outcome = sweep.run(list(overrides), check_count)
    callbacks.notify(f"{event}_end", config=master, config_name=config_name)
    return outcome


def run_sweep(*overrides: str, config_dir: Path | str | None = None) -> "pd.DataFrame":
    """Run `hqnn -m` with these overrides, and return the rows of the trials that they ask for.

        table = hqnn.run_sweep("study=depth", "layers=range(2,7)", "circuit=basic,strong")

    A trial that fails has `state` "failed" and its reason under `error`. Bad input raises `UserError`.
    """
    import hqnn

    outcome = run_overrides(_flatten(overrides), config_dir)
    if not outcome.records:  # a dry run
        import pandas as pd

        return pd.DataFrame()
    table = hqnn.load_study(outcome.study_dir)
    return table[table.trial_id.isin([record.trial_id for record in outcome.records])].reset_index(drop=True)


def run_trial(*overrides: str, config_dir: Path | str | None = None) -> "TrialRecord":
    """Run `hqnn` with these overrides, in this process, and return the trial's record. Raises if it fails.

    record = hqnn.run_trial("circuit=basic", "qubits=9")
    record.metrics["test_accuracy"], record.epochs
    """
    outcome = run_overrides(_flatten(overrides), config_dir, multirun=False, check_count=_require_one)
    asked = [record for record in outcome.records if not record.is_control] or outcome.records
    _require_one(len(asked))
    if asked[0].state == "failed":
        raise RuntimeError(f"Trial {asked[0].trial_id} failed: {asked[0].error}") from next(
            iter(outcome.errors), None
        )
    return replace(asked[0], epochs=list(asked[0].epochs))


def _require_one(trials: int) -> None:
    if trials != 1:
        raise UserError(f"These overrides give {trials} trials, not one: use hqnn.run_sweep.")


def _flatten(overrides: Sequence[str | Sequence[str]]) -> list[str]:
    """Hydra's own `compose` takes a list, so one is accepted here too."""
    return [each for given in overrides for each in ([given] if isinstance(given, str) else given)]
