"""How a study names the user's files: from the project's folder, which is the working folder of training."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hqnn.config.circuit import is_qasm
from hqnn.digest import digest

SECTIONS = ("model", "circuit", "encoding")
_ELSEWHERE = "elsewhere"
_NAMED_FILE = re.compile(r"""[^\s=,:'"\[\]{}()]+\.(py(?=:)|qasm3?\b)""", re.IGNORECASE)


def portable_folder(folder: Path) -> Path:
    """One outside the project gets a name that tells it from others, and does not tell where it is."""
    folder, project = folder.expanduser().resolve(), Path.cwd()
    if folder.is_relative_to(project):
        return folder.relative_to(project)
    return Path(_ELSEWHERE, digest(str(folder))[:6])


def portable_file(file: Path | str) -> str:
    path = Path(file).expanduser().resolve()
    return (portable_folder(path.parent) / path.name).as_posix()


def named_file(reference: str) -> str | None:
    """The file with which a reference starts, unless it names a module."""
    if is_qasm(reference):
        return reference
    file = reference.rpartition(":")[0]
    return file if file.endswith(".py") else None


def portable_reference(reference: str) -> str:
    file = named_file(reference)
    return portable_file(file) + reference.removeprefix(file) if file else reference


def within_project(text: str) -> str:
    """`text` without the project's folder at the start of its paths."""
    return re.sub(rf"""(?<![^\s=,'"\[{{(]){re.escape(f"{Path.cwd()}{os.sep}")}""", "", text)


def portable_text(text: str) -> str:
    """An override or a config file, with the user's files under their portable names."""

    def rename(found: re.Match[str]) -> str:
        return portable_file(found[0]) if os.path.isfile(os.path.expanduser(found[0])) else found[0]  # noqa: PTH111, PTH113

    return _NAMED_FILE.sub(rename, within_project(text))


def portable_keys(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A config, nested or flat, as it is stored. Data outside the project keeps its path."""

    def stored(key: str, value: Any) -> Any:
        if isinstance(value, Mapping) and key in (*SECTIONS, "data"):
            return portable_keys(value, f"{key}.")
        if value and key in ("model.function", "circuit.function", "encoding.function"):
            return portable_reference(value)
        if value and key == "output_dir":
            return portable_folder(Path(value)).as_posix()
        return within_project(value) if value and key == "data.path" else value

    return {key: stored(prefix + key, value) for key, value in values.items()}
