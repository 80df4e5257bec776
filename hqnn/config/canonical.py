"""One spelling for configs that train the same model, and its flat form for tables."""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

from hqnn.config.backend import BackendConfig
from hqnn.config.circuit import ENCODINGS, FAMILIES, CircuitConfig, EncodingConfig
from hqnn.config.models import OwnModelConfig
from hqnn.config.portable import named_file
from hqnn.config.readout import reads_bare_wires
from hqnn.config.schema import TrialConfig

_DEFAULT = TrialConfig()
_CIRCUIT_KEYS = ("circuit", "layers", "observable", "readout", "shots", "encoding", "backend", "gradient")
_NOT_PARAMS = ("eval_backend", "diagnostics", "controls", "study", "output_dir")


def canonical_config(config: TrialConfig) -> TrialConfig:
    """`config` with `auto` layouts spelled out, and with defaults for the keys that cannot matter."""
    changes: dict[str, Any] = {}
    if config.has_circuit:
        changes |= {"circuit": _circuit(config), "encoding": _encoding(config.encoding)}
        changes["eval_backend"] = tuple(dict.fromkeys(name.lower() for name in config.eval_backend))
        changes["diagnostics"] = config.diagnostics and config.model.descends
    else:
        changes |= {"eval_backend": (), "diagnostics": False, "encoding": _encoding(config.encoding)}
        changes["circuit"] = (
            CircuitConfig(config.circuit.name, survivors=config.circuit.survivors)
            if config.circuit.pools
            else _DEFAULT.circuit
        )
    if isinstance(config.model, OwnModelConfig):
        changes["model"] = replace(config.model, function=_absolute(config.model.function))
    changes["trainer"] = replace(
        config.trainer, **{key: getattr(_DEFAULT.trainer, key) for key in _unused_by_trainer(config)}
    )
    changes |= {key: getattr(_DEFAULT, key) for key in _unused(config) if "." not in key}
    return replace(config, **changes)


def flat_params(config: TrialConfig) -> dict[str, Any]:
    """Keys as users type them, such as `circuit` and `trainer.lr`, without those that cannot matter."""
    values = {key: value for key, value in vars(config).items() if key not in _NOT_PARAMS}
    values["backend"] = {"name": config.backend.name} | config.backend.deciding_options()
    unused = _unused(config)
    return {
        name.removesuffix(".name") if name.count(".") == 1 else name: item
        for key, value in values.items()
        for name, item in _flatten(key, value)
        if item is not None and not {key, name} & unused
    }


def backend_params(backend: BackendConfig) -> dict[str, Any]:
    """A backend's options as `flat_params` spells them."""
    return {key: value for key, value in _flatten("backend", backend.deciding_options()) if value is not None}


def _flatten(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) or is_dataclass(value):
        for part, item in (value if isinstance(value, dict) else vars(value)).items():
            yield from _flatten(f"{key}.{part}", item)
    elif isinstance(value, tuple | list):
        yield key, f"[{','.join(map(str, value))}]"
    else:
        yield key, value


def _unused(config: TrialConfig) -> set[str]:
    keys = {f"trainer.{key}" for key in _unused_by_trainer(config)} | (
        set() if config.is_tuned else {"tuning"}
    )
    if config.data.header:  # as in stored trials that have no such key
        keys.add("data.header")
    if config.data.shuffle_folds or not config.data.folds:
        keys.add("data.shuffle_folds")
    if config.control == "tuned":  # it serves every family
        keys.add("family")
    if not config.model.quantum:
        return keys | {"qubits", *_CIRCUIT_KEYS}
    keys |= {f"encoding.{key}" for key in _unused_by_encoding(config.encoding)}
    if not config.has_circuit:
        unread = {f"circuit.{key.name}" for key in fields(CircuitConfig)} - {
            "circuit.name",
            "circuit.survivors",
        }
        return keys | unread | {*_CIRCUIT_KEYS} - _setting_widths(config)
    if not reads_bare_wires(config.readout):
        keys.add("observable")
    return keys | {*config.model.unread} | {f"circuit.{key}" for key in _unused_by_circuit(config)}


def _setting_widths(config: TrialConfig) -> set[str]:
    """The keys that set the inputs and outputs of the circuit, which `control=classical` must keep."""
    keys = {"encoding"} if config.model.name == "dressed" and config.encoding.name == "amplitude" else set()
    if config.readout == "auto":
        return keys | ({"circuit"} if config.circuit.pools else set())
    return keys | (set() if config.readout == "all" else {"readout"})


def _unused_by_trainer(config: TrialConfig) -> set[str]:
    if not config.model.descends:
        return {field.name for field in fields(config.trainer)} - {"class_weight"}
    # A tuned network shares the stopping rule and the batches, and tries its own rates.
    keys = {"lr", "weight_decay", "optimizer", "schedule"} if config.is_tuned else set()
    if config.trainer.epochs is not None:
        return keys | {"max_epochs", "patience", "plateau"}
    return keys | {"patience"} if config.trainer.plateau else keys


def _unused_by_circuit(config: TrialConfig) -> set[str]:
    if config.circuit.function:
        return {"seed", "entangler", "topology", "survivors"}
    keys = {"shape", "options"} | (set() if config.circuit.pools else {"survivors"})
    if not FAMILIES[config.circuit.name].seeded:
        keys.add("seed")
    if config.control == "unentangled":
        keys.add("entangler")
    return keys


def _unused_by_encoding(encoding: EncodingConfig) -> set[str]:
    used = ("scale", "options") if encoding.function else ENCODINGS[encoding.name]
    return {"axis", "scale", "per_layer", "options"} - {*used}


def _circuit(config: TrialConfig) -> CircuitConfig:
    circuit = replace(
        config.circuit, **{key: getattr(_DEFAULT.circuit, key) for key in _unused_by_circuit(config)}
    )
    if circuit.function:
        return replace(circuit, function=_absolute(circuit.function))
    return with_family_defaults(circuit)


def with_family_defaults(circuit: CircuitConfig) -> CircuitConfig:
    family = FAMILIES[circuit.name]
    return replace(
        circuit,
        entangler=family.entangler if circuit.entangler == "auto" else circuit.entangler,
        topology=family.topology if circuit.topology == "auto" else circuit.topology,
    )


def _encoding(encoding: EncodingConfig) -> EncodingConfig:
    defaults = {key: getattr(_DEFAULT.encoding, key) for key in _unused_by_encoding(encoding)}
    return replace(encoding, function=encoding.function and _absolute(encoding.function), **defaults)


def _absolute(reference: str) -> str:
    """One spelling for each file, which holds in any working folder."""
    file = named_file(reference)
    return f"{Path(file).expanduser().resolve()}{reference.removeprefix(file)}" if file else reference
