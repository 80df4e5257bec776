"""Files in folders that users also write to: hqnn replaces or removes only what it wrote, as it wrote it.

A folder's receipt holds the hashes of our files. Where a name is taken by anything else, ours goes beside it.
"""

import hashlib
import itertools
import json
import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache
from os.path import lexists
from pathlib import Path
from typing import Any

from hqnn.results.files import replace_file, replacing, writing
from hqnn.results.record import FORMAT_VERSION

RECEIPT_FILE = ".written.json"
# Files from before receipts cannot be proved unedited, so a copy of each is kept here.
_EARLIER = ".earlier"

Recognises = Callable[[Path], bool]


def content_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def names_beside(path: Path) -> Iterator[Path]:
    """results.csv, results.hqnn.csv, results.hqnn2.csv and so on."""
    yield path
    for number in itertools.count(1):
        yield path.with_suffix(f".hqnn{number if number > 1 else ''}{path.suffix}")


@cache  # once: a sweep writes its table every second
def warn_name_taken(path: Path, instead: Path) -> None:
    logging.getLogger(__name__).warning(
        "%s is yours, or was edited, and stays as it is. hqnn's version is %s.", path, instead.name
    )


def write_own(path: Path, content: str | bytes, is_earlier: Recognises = lambda _: False) -> Path:
    """Write `path`, or a name beside it if that is the user's, and return what was written.

    `is_earlier` recognises a file that hqnn wrote without a receipt.
    """
    content = content.encode() if isinstance(content, str) else content
    with _receipt(path.parent) as receipt:
        last = receipt.get(path.name) or {"file": path.name, "hashes": _adopt(path, is_earlier)}
        hashes = [*last["hashes"], content_hash(content)]
        target = next(each for each in names_beside(path) if not lexists(each) or _is_ours(each, hashes))
        # Until the file is replaced, both versions are ours.
        receipt[path.name] = {"file": last["file"], "hashes": hashes}
        _save(path.parent, receipt)
        with replacing(target) as partial:
            partial.write_bytes(content)
        receipt[path.name] = {"file": target.name, "hashes": hashes[-1:]}
        _save(path.parent, receipt)
        if target.name != last["file"]:
            _remove(path.with_name(last["file"]), hashes)
    if target != path:
        warn_name_taken(path, target)
    return target


def own_path(path: Path) -> Path:
    """Where `write_own(path, ...)` last wrote: the file to read."""
    entry = _read_receipt(path.parent).get(path.name)
    return path.with_name(entry["file"]) if entry else path


def remove_own(folder: Path, keep: Collection[str], is_earlier: Recognises = lambda _: False) -> None:
    """Remove our unedited files from `folder`, but for those written under the names in `keep`."""
    with _receipt(folder) as receipt:
        for name in receipt.keys() - keep:
            _remove(folder / receipt[name]["file"], receipt[name]["hashes"])
        for path in list(folder.iterdir()):
            if path.name not in receipt:
                _remove(path, _adopt(path, is_earlier))
        _save(folder, {name: entry for name, entry in receipt.items() if name in keep})


def starts_with(start: str) -> Recognises:
    def recognises(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(len(start)) == start.encode()

    return recognises


def is_json_with(first_key: str) -> Recognises:
    """Recognises what `to_json` wrote, in any format so far."""
    starts = [f'{{\n "format_version": {n},\n "{first_key}":' for n in range(1, FORMAT_VERSION + 1)]
    return lambda path: any(starts_with(start)(path) for start in starts)


def _is_ours(path: Path, hashes: Collection[str]) -> bool:
    return path.is_file() and not path.is_symlink() and content_hash(path.read_bytes()) in hashes


def _remove(path: Path, hashes: Collection[str]) -> None:
    if _is_ours(path, hashes):
        path.unlink()


def _adopt(path: Path, is_earlier: Recognises) -> list[str]:
    """The hashes under which a file without a receipt counts as ours."""
    if not path.is_file() or path.is_symlink() or not is_earlier(path):
        return []
    content = path.read_bytes()
    copies = names_beside(path.parent / _EARLIER / path.name)
    with replacing(next(copy for copy in copies if not lexists(copy))) as partial:
        partial.write_bytes(content)
    return [content_hash(content)]


@contextmanager
def _receipt(folder: Path) -> Iterator[dict[str, Any]]:
    """Locked, since a sweep, a vote and a report may write one study at once."""
    from filelock import FileLock

    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".written.lock"):
            yield _read_receipt(folder)


def _read_receipt(folder: Path) -> dict[str, Any]:
    try:
        return json.loads((folder / RECEIPT_FILE).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}


def _save(folder: Path, receipt: dict[str, Any]) -> None:
    replace_file(folder / RECEIPT_FILE, json.dumps(receipt))
