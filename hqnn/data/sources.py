"""Chooses the loader for a `data` config, and reads each source once per process."""

import json
import os
from functools import lru_cache
from importlib import import_module
from pathlib import Path

from hqnn.config.data import FILE_SOURCES, SYNTHETIC_SOURCES, DataConfig
from hqnn.data.dataset import Dataset
from hqnn.errors import UserError

_READER_MODULES = {"csv": "tables", "npz": "arrays", "idx": "idx", "images": "folders"}


def load_dataset(config: DataConfig, stamp: str) -> Dataset:
    """`stamp` is the source's `source_stamp`."""
    keys = ("name", "path", "label", "ignore", "categorical", "decimal", "samples", "noise")
    return _load_dataset(json.dumps({key: getattr(config, key) for key in keys}), stamp)


@lru_cache(maxsize=2)
def _load_dataset(settings: str, stamp: str) -> Dataset:
    config = DataConfig(**json.loads(settings))
    if config.name not in FILE_SOURCES:
        module = "synthetic" if config.name in SYNTHETIC_SOURCES else "built_in"
        return import_module(f"hqnn.data.{module}").load(config)
    try:
        return import_module(f"hqnn.data.{_READER_MODULES[config.name]}").load(_path(config), config)
    except OSError as error:
        raise UserError(f"data.path={config.path} cannot be read as data={config.name}: {error}") from error


def source_stamp(config: DataConfig) -> str:
    """Changes when one of the user's files does, so that a long-lived process never trains on stale data."""
    if config.name not in FILE_SOURCES:
        return ""
    path = _path(config)
    if not path.exists():
        raise UserError(f"data.path={config.path}: there is no such file or folder ({path}).")
    files = [str(path)]
    if config.name in ("idx", "images"):
        files = import_module(f"hqnn.data.{_READER_MODULES[config.name]}").list_files(path)
    states = zip(files, map(os.stat, files), strict=True)
    return str(hash(tuple((file, state.st_mtime_ns, state.st_size) for file, state in states)))


def _path(config: DataConfig) -> Path:
    return Path(config.path or "").expanduser().absolute()
