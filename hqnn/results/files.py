"""Writing files so that a crash leaves the old content or the new, and reading our JSON back."""

import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hqnn.errors import UserError
from hqnn.results.record import FORMAT_VERSION

UNIQUE_NAME = "[0-9a-f]" * 32  # matches uuid4().hex
_PARTIAL = re.compile(rf"\.(.+)\.{UNIQUE_NAME}")
_encode = json.JSONEncoder(default=lambda value: value.tolist()).encode


class StorageError(UserError):
    """Results could not be written: a full disk, or a folder that may not be written to."""


class NewerFormatError(UserError):
    """A later hqnn wrote this file. It is not damaged, and must not be overwritten."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write `path` into one clear message."""
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"Cannot write {path}: {error.strerror or error}. Finished trials are safe; "
            "run the same command again once that is fixed."
        ) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a path to write to, which takes the place of `path` in one step if all goes well."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def remove_file(path: Path) -> None:
    """Remove a file that `replacing` wrote, with what a killed writer of it left."""
    with suppress(FileNotFoundError):
        for name in os.listdir(path.parent):  # noqa: PTH208  (glob would compile a pattern for each trial)
            if path.name in (name, (partial := _PARTIAL.fullmatch(name)) and partial[1]):
                path.with_name(name).unlink(missing_ok=True)


def replace_file(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def to_json(content: dict[str, Any]) -> str:
    """A versioned JSON document. NumPy scalars and arrays become plain numbers and lists."""
    entries = {"format_version": FORMAT_VERSION, **content}.items()
    return "{\n" + ",\n".join(f" {_encode(key)}: {_in_lines(value)}" for key, value in entries) + "\n}"


def _in_lines(value: Any) -> str:
    """One line for each item. json's own indenting takes its slow encoder, longer than some trials train."""
    if isinstance(value, dict) and value:
        return "{\n  " + ",\n  ".join(_encode({key: item})[1:-1] for key, item in value.items()) + "\n }"
    if isinstance(value, list) and value:
        return "[\n  " + ",\n  ".join(map(_encode, value)) + "\n ]"
    return _encode(value)


def read_json(path: Path) -> dict[str, Any]:
    """The content that `to_json` was given."""
    content = json.loads(path.read_bytes())
    version = content["format_version"]
    if version > FORMAT_VERSION:
        raise NewerFormatError(
            f"{path} has format {version}; this hqnn reads {FORMAT_VERSION}. Upgrade hqnn."
        )
    del content["format_version"]
    return content
