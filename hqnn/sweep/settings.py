"""`hydra.sweeper` and `hydra.launcher`, checked."""

import shutil
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from hqnn.config.fields import Count, Names, Positive, Section
from hqnn.config.keys import REPEAT_KEYS
from hqnn.config.loading import load_section
from hqnn.errors import UserError
from hqnn.results.table import COSTS
from hqnn.task import METRICS, metric_of

DEFAULT_SEARCH_TRIALS = 20

_LAUNCHERS = {"BasicLauncher": "workers", "LocalLauncher": "local", "SlurmLauncher": "slurm"}


@dataclass(frozen=True)
class SweepSettings(Section):
    """conf/hydra/sweeper/optuna.yaml explains the keys."""

    sampler: dict[str, Any] = field(default_factory=dict)
    pruner: dict[str, Any] = field(default_factory=dict)
    params: Annotated[dict[str, Any], BeforeValidator(lambda params: params or {})] = field(
        default_factory=dict
    )
    grids: tuple[dict[str, Any], ...] = ()
    refit: dict[str, Any] | None = None
    n_trials: Count | None = None
    # -1, the stock plugin's way to say "all", leaves the choice to us.
    n_jobs: Annotated[Count | None, BeforeValidator(lambda n: None if n == -1 else n)] = None
    timeout: Positive | None = None
    trial_timeout: Positive | None = None
    objective: Names = ("metric",)
    mean_over: Names = ("seed", "data.seed", "data.bag")
    storage: str | None = None
    dry_run: bool = False

    def __post_init__(self) -> None:
        goals = [name for name in self.objective if name not in COSTS]
        allowed = ["metric", *(metric.column("val") for metric in METRICS.values())]
        if len(goals) != 1 or goals[0] not in allowed or len(set(self.objective)) < len(self.objective):
            raise UserError(
                f"hydra.sweeper.objective=[{','.join(self.objective)}]: should be metric, or a validation "
                f"metric such as val_accuracy, alone or in a list with {' or '.join(COSTS)}. "
                "The test split decides nothing."
            )
        if self.prunes and len(self.objective) > 1:
            raise UserError(
                "hydra/sweeper/pruner needs the metric as the only objective: pruned trials look cheap."
            )
        if self.grids and not self.is_grid:
            raise UserError(
                "hydra.sweeper.grids needs hydra/sweeper/sampler=grid. Search over params instead."
            )
        if self.refit is not None and not self.is_grid:
            raise UserError("hydra.sweeper.refit needs hydra/sweeper/sampler=grid.")
        if not isinstance(self.sampler.get("seed", 0), int | None):
            raise UserError(f"hydra.sweeper.sampler.seed={self.sampler['seed']}: should be a whole number.")

    @property
    def metric(self) -> str | None:
        """The one that the objective names, if it does."""
        return next((metric.name for name in self.objective if (metric := metric_of(name))), None)

    @property
    def repeat_keys(self) -> tuple[str, ...]:
        return *REPEAT_KEYS, *self.mean_over

    @property
    def is_grid(self) -> bool:
        return "_target_" not in self.sampler

    @property
    def is_open_ended(self) -> bool:
        """Whether this is a search that only its time budget ends."""
        return not self.is_grid and self.n_trials is None and self.timeout is not None

    @property
    def sampler_name(self) -> str:
        return self.sampler.get("_target_", "grid").rpartition(".")[2].removesuffix("Sampler").lower()

    @property
    def prunes(self) -> bool:
        return "_target_" in self.pruner


def load_settings(options: dict[str, Any]) -> SweepSettings:
    return load_section(SweepSettings, options, "hydra", "sweeper")


@dataclass(frozen=True)
class Launcher:
    """Where trials run: in our own workers, or in submitit's local or Slurm jobs."""

    kind: Literal["workers", "local", "slurm"]
    options: dict[str, Any]


def load_launcher(options: dict[str, Any]) -> Launcher:
    options = dict(options)
    target = options.pop("_target_")
    kind: Any = _LAUNCHERS.get(target.rpartition(".")[2])
    if kind is None:
        raise UserError(
            f"hydra/launcher is {target}. Allowed: basic (on all cores), submitit_local, submitit_slurm."
        )
    if kind == "slurm" and not shutil.which("sbatch"):
        raise UserError("hydra/launcher=submitit_slurm needs Slurm's sbatch, which is not on the PATH.")
    for key in ("nodes", "tasks_per_node"):
        if options.get(key, 1) != 1:
            raise UserError(
                f"hydra.launcher.{key}={options[key]}: a job runs one trial at a time, so this should be 1. "
                "Set the number of jobs with hydra.sweeper.n_jobs."
            )
    return Launcher(kind, options)
