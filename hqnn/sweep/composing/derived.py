"""`derive=FILE.py:NAME`: a user's function sets the keys that depend on the data, such as `qubits`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from hqnn.config.data import ALL_FOLDS, DataConfig
from hqnn.config.loading import load_config, load_section
from hqnn.config.schema import TrialConfig
from hqnn.config.user_code import blaming, import_function, load_function
from hqnn.config.user_files import UserFiles
from hqnn.errors import UserError


class Deriver:
    """Reads each function once for a command."""

    def __init__(self) -> None:
        self._functions: dict[str, Any] = {}

    def keys(self, reference: str, mapping: dict[str, Any]) -> Mapping[str, Any]:
        """What `function(mapping, one sample's shape)` returns: values by their dotted keys."""
        if reference not in self._functions:
            with UserFiles().running():
                import_function("derive", reference)
            self._functions[reference] = load_function("derive", reference)
        task = load_config({"task": mapping.get("task", TrialConfig.task)}).task
        shape = _shape(load_section(DataConfig, mapping.get("data", {}), "data"), task)
        with blaming("derive", reference):
            derived = self._functions[reference](mapping, shape)
        if not isinstance(derived, Mapping) or not all(isinstance(key, str) for key in derived):
            raise UserError(f"derive={reference}: should return a dict such as {{'qubits': 4}}")
        return derived


def _shape(data: DataConfig, task: str) -> tuple[int, ...]:
    """Over all folds, which must get the same keys although one may lack a rare category."""
    from hqnn.data import load_splits

    whole = replace(data, fold=ALL_FOLDS if data.folds else None, bag=None)
    return load_splits(whole, task).train.features.shape[1:]
