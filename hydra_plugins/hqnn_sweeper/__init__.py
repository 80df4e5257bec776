"""Hydra looks for sweepers only here, and imports this in every Hydra app: hqnn loads on use."""

from typing import Any

from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class HqnnSweeper(Sweeper):
    """Runs hqnn trials. Workers call the training code themselves, so the task function is unused."""

    def __init__(self, **_: Any) -> None:
        """The options are read from the config, where their interpolations are still unresolved."""

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.loader: Any = hydra_context.config_loader
        self.master = config

    def sweep(self, arguments: list[str]) -> Any:
        from hqnn.sweep.composing.composition import Composer
        from hqnn.sweep.composing.hydra_setup import Callbacks
        from hqnn.sweep.driver import Sweep

        composer = Composer(arguments, self.loader, self.master.hydra.job.config_name)
        return Sweep(composer, self.master, Callbacks(self.master)).run(arguments)
