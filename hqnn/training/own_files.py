"""A trial's own code: stored with its study, and found again where the user has chosen to run it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from hqnn.config import TrialConfig, load_config
from hqnn.config.circuit import CircuitConfig, EncodingConfig, is_qasm
from hqnn.config.portable import named_file, portable_file, portable_folder, portable_keys
from hqnn.config.user_files import UserFiles, file_digest
from hqnn.config.user_sources import library_folder
from hqnn.errors import UserError
from hqnn.results import TrialRecord
from hqnn.results.carried import carried_folder, carry, full_hash, inside, read_carried, write_missing
from hqnn.results.trust import UntrustedCodeError, calls, is_own_without_note, recall, remember

MOST_DATA_BYTES = 10**7


def keep_code(config: TrialConfig, read: UserFiles, study_dir: Path) -> dict[str, Any]:
    """Store the user's files that a trial has read, and note them as the user's. Returns its facts."""
    if not (named := _functions(config)):
        return {}
    entries = [Path(file) for file in map(named_file, named.values()) if file]
    files = {portable_file(file): read.sources[str(file)][1] for file in entries}
    roots = {file.parent for file in entries}
    for path, (module, source) in ((Path(path), each) for path, each in read.sources.items()):
        if path not in entries and not library_folder(path.parent):
            root = path.parents[module.count(".") + (path.stem == "__init__")] if module else path.parent
            files[(portable_folder(root) / path.relative_to(root)).as_posix()] = source
            roots.add(root)
    for path in (Path(path).resolve() for path in read.contents.keys() - read.sources.keys()):
        if name := _data_name(path, [Path.cwd(), *sorted(roots)]):
            files[name] = path.read_bytes()

    code = {"files": carry(study_dir, files), "roots": sorted(portable_folder(r).as_posix() for r in roots)}
    remember([calls(portable_keys(asdict(config))), code], {"functions": named, "files": read.contents})
    late = {os.path.relpath(path): content for path, content in read.unexpected().items()}
    return {"code": code} | ({"files_read": late} if late else {})


def _data_name(path: Path, roots: list[Path]) -> str | None:
    """None for a file that stays behind. Hidden ones and those outside the project may hold secrets."""
    root = next((root for root in roots if root in path.parents), None)
    if not root or not path.is_file() or path.stat().st_size > MOST_DATA_BYTES or library_folder(path.parent):
        return None
    parts = path.relative_to(root).parts
    return (
        None if any(part[0] == "." for part in parts) else portable_folder(root).joinpath(*parts).as_posix()
    )


class Located(NamedTuple):
    """A stored config whose functions can be imported here, from `roots` first."""

    config: TrialConfig
    roots: tuple[str, ...] = ()

    @contextmanager
    def importable(self) -> Iterator[None]:
        sys.path[:0] = self.roots
        try:
            yield
        finally:
            for root in self.roots:
                sys.path.remove(root)


def locate(folder: Path, record: TrialRecord, trust_code: bool) -> Located:
    """The one way from a stored config to one that may be built. It runs nothing of the user's."""
    config = load_config(record.config)
    if not config.has_circuit:  # it runs neither
        encoding = EncodingConfig() if config.encoding.function else config.encoding
        config = replace(config, circuit=CircuitConfig(), encoding=encoding)
    if not (named := _functions(config)):
        return Located(config)
    folder = folder.resolve()
    study_dir, code = folder.parent.parent, record.facts.get("code")
    runs = {key: each for key, each in named.items() if key == "model.function" or not is_qasm(each)}
    shown = ", ".join(f"{key}={reference!r}" for key, reference in runs.items())
    if code is None:
        if runs and not (trust_code or is_own_without_note(folder, record, list(named.values()))):
            raise UntrustedCodeError.of(folder, shown)
        return Located(config)

    note = recall([calls(asdict(config)), code])
    if runs and note is None and not trust_code:
        raise UntrustedCodeError.of(
            folder, shown, carried_folder(study_dir, code["files"]) if code["files"] else None
        )
    # The originals come first, since files that were not carried may lie beside them.
    if note and all(Path(p).is_file() and file_digest(Path(p)) == then for p, then in note["files"].items()):
        return Located(_with_functions(config, note["functions"]))

    # Beside the study's copy may lie files that are not listed, which an import would find.
    private = Path(_scratch().name, full_hash(code)).resolve()
    write_missing(private, read_carried(study_dir, code["files"]))
    for key, reference in named.items():
        if file := named_file(reference):
            if file not in code["files"]:
                raise UserError(f"{folder} names {file!r}, which its study does not carry.")
            named[key] = f"{private}{os.sep}{reference}"
    roots = tuple(str(inside(private, root)) for root in code["roots"]) if runs else ()
    return Located(_with_functions(config, named), roots)


def _functions(config: TrialConfig) -> dict[str, str]:
    """All that it names, by key. A library's function is code too: with its options, it can do anything."""
    return {f"{section}.function": reference for section, (reference, _) in calls(asdict(config)).items()}


def _with_functions(config: TrialConfig, named: dict[str, str]) -> TrialConfig:
    sections = {key.partition(".")[0]: reference for key, reference in named.items()}
    return replace(
        config, **{name: replace(getattr(config, name), function=f) for name, f in sections.items()}
    )


_scratch = cache(lambda: TemporaryDirectory(prefix="hqnn-"))
