"""Chooses the loader for a `data` config, and reads each source once per process."""

import os
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

from hqnn.config.data import (
    BENCHMARK_KEYS,
    BENCHMARK_SIZES,
    FILE_SOURCES,
    SYNTHETIC_KEYS,
    SYNTHETIC_SOURCES,
    TABLE_KEYS,
    DataConfig,
)
from hqnn.data.dataset import Dataset
from hqnn.errors import UserError
from hqnn.task import Regression

_READERS = {"csv": "tables", "npz": "arrays", "idx": "idx", "images": "folders"}
_SOURCE_KEYS = ("name", "path", *TABLE_KEYS, *SYNTHETIC_KEYS, *BENCHMARK_KEYS)


def load_dataset(config: DataConfig, task: str, stamp: int) -> Dataset:
    """`stamp` is the source's `source_stamp`."""
    keys = (*_SOURCE_KEYS, "classes") if config.name == "csv" else _SOURCE_KEYS  # they tell if NA is a class
    return _load_dataset(DataConfig(**{key: getattr(config, key) for key in keys}), task, stamp)


@lru_cache(maxsize=2)
def _load_dataset(config: DataConfig, task: str, stamp: int) -> Dataset:
    if config.name not in FILE_SOURCES:
        return _loader(config).load(config)
    try:
        if config.name == "csv":  # only text leaves open whether 1,5 is a name or a number
            return _loader(config).load(_path(config), config, numeric_label=task == Regression.name)
        return _loader(config).load(_path(config), config)
    except OSError as error:
        raise _unreadable(config, error) from error


def source_stamp(config: DataConfig) -> int:
    """Changes when one of the user's files does, so that a long-lived process never trains on stale data."""
    if config.name not in FILE_SOURCES:
        return 0
    path = _path(config)
    if not path.exists():
        raise UserError(f"data.path={config.path}: there is no file or folder {path}")
    try:
        files = _loader(config).list_files(path) if config.name in ("idx", "images") else [path]
        states = zip(files, map(os.stat, files), strict=True)
        # A copy can keep the size and the time of modification, but not the time of change.
        return hash(tuple((file, at.st_mtime_ns, at.st_ctime_ns, at.st_size) for file, at in states))
    except OSError as error:
        raise _unreadable(config, error) from error


def _loader(config: DataConfig) -> ModuleType:
    if config.name in BENCHMARK_SIZES:
        return import_module("hqnn.data.benchmarks")
    generated = "synthetic" if config.name in SYNTHETIC_SOURCES else "built_in"
    return import_module(f"hqnn.data.{_READERS.get(config.name, generated)}")


def _path(config: DataConfig) -> Path:
    return Path(config.path or "").expanduser().absolute()


def _unreadable(config: DataConfig, error: OSError) -> UserError:
    return UserError(f"data.path={config.path} cannot be read as data={config.name}: {error}")
