"""A Hydra config loader of our own, and the callbacks that a config asks for."""

import logging
import warnings
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobRuntime, JobStatus
from hydra.errors import HydraException
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import DictConfig, OmegaConf

from hqnn.config import TrialConfig
from hqnn.errors import UserError
from hqnn.results import TrialRecord

_PACKAGE = Path(__file__).parents[2]
# A wheel has conf/ inside the package; a checkout has it alongside.
CONF_DIR = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
OWN_FOLDER = "command-line"

_config_dir: ContextVar[Path | None] = ContextVar("config_dir", default=None)


class _OwnFolder(SearchPathPlugin):
    """Adds `--config-dir` while `make_loader` runs, and does nothing in any other Hydra app."""

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if folder := _config_dir.get():
            search_path.prepend(OWN_FOLDER, f"file://{folder}", anchor=SearchPathQuery(provider="schema"))


@cache
def _register_plugin() -> None:
    Plugins.instance().register(_OwnFolder)


def make_loader(config_dir: Path | str | None = None) -> ConfigLoader:
    """Leaves Hydra's global state as it was, for a notebook or an app that uses Hydra itself."""
    folder = None if config_dir is None else Path(config_dir).expanduser().absolute()
    if folder and not folder.is_dir():
        raise UserError(f"--config-dir {config_dir} is not a folder.")
    _register_plugin()
    theirs, job_name = GlobalHydra.instance().hydra, JobRuntime().get("name")
    base = str(hydra.version.getbase()) if hydra.version.base_at_least("1.2") else "1.1"
    token = _config_dir.set(folder)
    GlobalHydra.instance().clear()
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            hydra.initialize_config_dir(str(CONF_DIR), "hqnn", base),
        ):
            return GlobalHydra.instance().config_loader()
    finally:
        _config_dir.reset(token)
        JobRuntime().set("name", job_name)
        GlobalHydra.instance().hydra = theirs


class Callbacks:
    """Those of `hydra.callbacks`. They run in the process of the command, and a trial is Hydra's job."""

    def __init__(self, master: DictConfig) -> None:
        self._master, self._jobs = master, 0
        self._running: dict[str, DictConfig] = {}
        try:
            self._callbacks = [hydra.utils.instantiate(each) for each in master.hydra.callbacks.values()]
        except HydraException as error:
            raise UserError(f"hydra.callbacks cannot be made: {' '.join(str(error).split())}") from error
        # Hydra would show what callbacks log. A program that has set up logging decides for itself.
        for logger in (logging.getLogger(type(each).__module__) for each in self._callbacks):
            if not logger.hasHandlers():
                logger.addHandler(logging.StreamHandler())
                logger.setLevel(logging.INFO)

    def notify(self, event: str, **arguments: Any) -> None:
        """As in Hydra, an ending goes round in reverse, and a callback's failure stops nothing."""
        for callback in self._callbacks[:: -1 if event.endswith("_end") else 1]:
            try:
                getattr(callback, event)(**arguments)
            except Exception as error:
                name = type(callback).__name__
                logging.getLogger(__name__).warning("The callback %s.%s raised %r.", name, event, error)

    def start_job(self, trial_id: str, config: TrialConfig, study_dir: Path) -> None:
        if not self._callbacks or trial_id in self._running:
            return
        job = OmegaConf.create(asdict(config) | {"hydra": OmegaConf.to_container(self._master.hydra)})
        job.hydra.job.update(id=trial_id, num=self._jobs)
        job.hydra.runtime.output_dir = str(study_dir.absolute() / "jobs" / trial_id)
        self._running[trial_id], self._jobs = job, self._jobs + 1
        self.notify("on_job_start", config=job, task_function=None)

    def end_job(self, record: TrialRecord, overrides: Sequence[str]) -> None:
        if (job := self._running.pop(record.trial_id, None)) is None:
            return
        has_failed = record.state == "failed"
        status = JobStatus.FAILED if has_failed else JobStatus.COMPLETED
        parts = [
            OmegaConf.masked_copy(job, keys)
            for keys in ([key for key in map(str, job) if key != "hydra"], ["hydra"])
        ]
        result = JobReturn(overrides, parts[0], parts[1], job.hydra.runtime.output_dir, "hqnn", status)
        result.return_value = RuntimeError(record.error) if has_failed else record
        self.notify("on_job_end", config=job, job_return=result)
