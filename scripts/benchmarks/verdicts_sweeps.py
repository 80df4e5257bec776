"""hqnn's own search and pruning, with the shipped settings, over simulated trials."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml
from verdicts_latent import EPOCHS, World
from verdicts_study import Params, Split, trial_id

from hqnn.config.keys import REPEAT_KEYS
from hqnn.results.optuna.quiet import quiet
from hqnn.sweep.composing.composition import CONF_DIR
from hqnn.sweep.composing.space import Axis, Cell, cells
from hqnn.sweep.running.messages import PlannedTrial
from hqnn.sweep.scheduling.pruning import Pruning
from hqnn.sweep.scheduling.search import Search
from hqnn.sweep.settings import SweepSettings

_TPE, _MEDIAN = (
    yaml.safe_load((Path(CONF_DIR) / "hydra" / "sweeper" / name).read_text())
    for name in ("sampler/tpe.yaml", "pruner/median.yaml")
)


class Planner:
    """Stands in for hqnn's, which would load data and trace circuits."""

    evaluation_keys = ()

    def __init__(self, world: World, study_dir: Path = Path()) -> None:
        self._world, self.study_dir = world, study_dir

    def plan(self, cells: Sequence[Cell], rivals: int | None = None) -> list[list[PlannedTrial]]:
        planned = []
        for cell in cells:
            settings, split, seed = self.parts(cell)
            params = self._world.trials.params("vqc", settings, split, seed)
            planned.append([PlannedTrial(trial_id(params), (), params, split.fingerprints, 0.0, 0)])
        return planned

    def parts(self, keys: dict[str, Any]) -> tuple[Params, Split, int]:
        settings = {key: keys[key] for key in ("layers", "trainer.lr")}
        return settings, self._world.splits[keys["data.seed"]], keys["seed"]


def sampled(world: World) -> None:
    """TPE draws 15 of 30 configurations."""
    world.trials.sampler = "tpe"
    settings = SweepSettings(sampler=_TPE | {"seed": int(world.rng.integers(2**30))}, n_trials=15)
    with TemporaryDirectory() as folder, quiet():
        planner = Planner(world, Path(folder))
        search = Search({axis.name: axis for axis in _axes(world, 6, 5)}, settings, planner)
        while trial := search.next():
            search.finish(trial, world.train(*planner.parts(trial.params)))


def pruned(world: World) -> None:
    """The median pruner, on a grid of 12 configurations."""
    planner = Planner(world)
    with quiet():
        pruning = Pruning(_MEDIAN, EPOCHS, REPEAT_KEYS)
        for (trial,) in planner.plan(list(cells(_axes(world, 4, 3)))):
            record = world.train(*planner.parts(trial.params), partial(pruning.should_prune, trial))
            pruning.finish(trial, record)


def _axes(world: World, depths: int, rates: int) -> list[Axis]:
    return [
        Axis("layers", range(1, depths + 1)),
        Axis("trainer.lr", [0.001, 0.003, 0.01, 0.03, 0.1][:rates]),
        Axis("data.seed", range(world.plan.splits)),
        Axis("seed", range(world.plan.seeds)),
    ]
