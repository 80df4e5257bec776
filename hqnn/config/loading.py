"""From plain mappings to a checked config, with one message for what is wrong."""

import dataclasses
from collections.abc import Mapping
from functools import cache
from pkgutil import resolve_name
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from hqnn.config.circuit import checked_name
from hqnn.config.models import MODELS, ModelConfig, OwnEstimatorConfig, OwnHybridConfig, OwnModelConfig
from hqnn.config.schema import TrialConfig
from hqnn.errors import UserError
from hqnn.wording import did_you_mean

T = TypeVar("T")

_adapter: Any = cache(TypeAdapter)
_NAMED_SECTIONS = ("model", "circuit", "encoding", "backend", "data")


def load_config(mapping: Mapping[str, Any]) -> TrialConfig:
    """Check `mapping` and fill in defaults. A section may be given by its name alone: `{"model": "mlp"}`."""
    values = dict(mapping)
    for key in _NAMED_SECTIONS:
        if isinstance(values.get(key), str):
            values[key] = {"name": values[key]}
    if isinstance(values.get("model"), Mapping):
        values["model"] = _load_model(dict(values["model"]))
    return load_section(TrialConfig, values)


def _load_model(values: dict[str, Any]) -> ModelConfig:
    name, function = str(values.get("name", "quanv")), values.get("function")
    checked = checked_name("model", name, str(function) if function else None, MODELS)
    if not function:
        return load_section(resolve_name(MODELS[name]), values, "model")
    # `model.function=...` is typed on top of a built-in model's keys.
    replaced = dataclasses.fields(resolve_name(MODELS[name])) if name in MODELS else ()
    values = {key: values[key] for key in values.keys() - {field.name for field in replaced}}
    is_hybrid, is_fitted = values.pop("hybrid", False), values.pop("fitted", False)
    if is_hybrid and is_fitted:
        raise UserError("model.fitted=true is for a scikit-learn estimator, which cannot be model.hybrid too")
    section = OwnHybridConfig if is_hybrid else OwnEstimatorConfig if is_fitted else OwnModelConfig
    return load_section(section, values | {"name": checked}, "model")


def load_section(section: type[T], values: dict[str, Any], *prefix: str) -> T:
    """`values` as that dataclass. Messages name its keys under `prefix`."""
    try:
        return _adapter(section).validate_python(values)
    except ValidationError as failure:
        raise UserError(_describe(failure.errors()[0], section, prefix)) from None


def _describe(error: Any, section: Any, prefix: tuple[str, ...]) -> str:
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, UserError):
        return str(cause)
    # pydantic's location goes on past the key, into list positions and union members.
    path = list(prefix)
    for part in error["loc"]:
        if not dataclasses.is_dataclass(section):
            break
        path.append(str(part))
        keys = {field.name: field for field in dataclasses.fields(section)}
        if part not in keys:
            close = did_you_mean(str(part), keys)
            return f"Unknown key {'.'.join(path)}.{close} The keys here are {', '.join(keys)}."
        section = keys[part].default_factory
    rule = str(cause or error["msg"]).removeprefix("Input ")
    if error["type"] == "dataclass_type" and dataclasses.is_dataclass(section):
        rule = f"should be a section with the keys {', '.join(f.name for f in dataclasses.fields(section))}"
    return f"{'.'.join(path)}={error['input']}: {rule}"
