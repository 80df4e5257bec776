"""Text stays as typed. Hydra and YAML read 1.10, 007, 1e3 and true as values that are spelled otherwise."""

import re
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any, get_args, get_type_hints

import yaml
from omegaconf import OmegaConf

from hqnn.config import TrialConfig
from hqnn.config.models import OwnModelConfig
from hqnn.errors import UserError

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_TOKEN = re.compile(rf"{_QUOTED}|(?:\\.|\$\{{[^}}]*\}}|[^,\[\]()])+")
_ENTRY = re.compile(rf"([{{,]\s*(\w+)\s*:\s*)({_QUOTED}|\[[^\]]*\]|[^,{{}}]+)")
_CONVERTED = re.compile(r"[+-]?([\d_.]+(e[+-]?[\d_]+)?|inf)|nan|true|false|null", re.IGNORECASE)
_PLAIN_INTEGER = re.compile(r"0|-?[1-9]\d*")
_COMPUTED = re.compile(r"\b(range|interval|int|float|bool)\(")
_SWEEPER = re.compile(r"hydra\.sweeper\.(params|grids)\.\+*")


@cache
def _text_keys() -> dict[str, bool]:
    """The keys that take text or a list of texts, and whether null means "none" for each."""
    keys = {"experiment": True}
    for name, kind in _keys_of(TrialConfig):
        if is_dataclass(kind):
            keys[name] = True  # the name of an option
        elif _holds_text(kind):
            keys[name] = kind is not str
    return keys | {f"model.{name}": True for name, kind in _keys_of(OwnModelConfig) if kind is str}


def _keys_of(section: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    kinds = get_type_hints(section)
    for field in fields(section):
        yield prefix + field.name, kinds[field.name]
        if is_dataclass(kinds[field.name]):
            yield from _keys_of(kinds[field.name], f"{prefix}{field.name}.")


def _holds_text(kind: Any) -> bool:
    return kind is str or (kind != dict[str, Any] and any(map(_holds_text, get_args(kind))))


def quote_text(override: str) -> str:
    """The override, with quotes around the text that Hydra would convert."""
    key, equals, value = override.partition("=")
    name = key.lstrip("+~")
    if value.startswith("{"):
        return f"{key}={_ENTRY.sub(lambda entry: entry[1] + _quoted(f'{name}.{entry[2]}', entry[3]), value)}"
    return key + equals + _quoted(name, value)


def _quoted(key: str, value: str) -> str:
    if key not in _text_keys() or _COMPUTED.search(value):
        return value

    def quote(token: re.Match[str]) -> str:
        text = token[0].strip()
        is_listed = value.count("[", 0, token.start()) > value.count("]", 0, token.start())
        is_none = text.lower() == "null" and _text_keys()[key] and not is_listed
        is_respelled = _CONVERTED.fullmatch(text) and not _PLAIN_INTEGER.fullmatch(text)
        return f"'{text}'" if is_respelled and not is_none else token[0]

    return _TOKEN.sub(quote, value)


def refuse_respelled_yaml(folder: Path, name: str) -> None:
    """Check the config file `name`, if `folder` has it, and the files that it includes."""
    file = folder / f"{name.removesuffix('.yaml')}.yaml"
    if not file.is_file():
        return
    group = name.rpartition("/")[0]
    for path, node in _scalars(yaml.compose(file.read_bytes(), yaml.SafeLoader)):
        if path == "defaults":
            refuse_respelled_yaml(folder, str(Path(group, node.value)).lstrip("/"))
        keys = _text_keys().keys() & {_SWEEPER.sub("", path), f"{group}.{path}"}
        if not keys or node.style or not re.fullmatch(r"[\w.:+-]*\w\.?", node.value):
            continue
        value = OmegaConf.create(f"value: {node.value}").value
        is_none = value is None and _text_keys()[min(keys)]
        if not is_none and (isinstance(value, bool) or str(value) != node.value):
            raise UserError(
                f"{file}, line {node.start_mark.line + 1}: YAML reads {min(keys)}: {node.value} as {value}. "
                f'Write it in quotes, as "{node.value}".'
            )


def _scalars(node: yaml.Node | None, path: str = "") -> Iterator[tuple[str, yaml.ScalarNode]]:
    """Each value under its dotted key. The items of a list share the list's key."""
    if isinstance(node, yaml.ScalarNode):
        yield path, node
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _scalars(item, path)
    elif isinstance(node, yaml.MappingNode):
        for key, item in node.value:
            yield from _scalars(item, f"{path}.{key.value}".lstrip("."))
