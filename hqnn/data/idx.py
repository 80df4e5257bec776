"""The IDX files that MNIST and its relatives come in, gzipped or not."""

import gzip
import math
import re
import struct
import zlib
from pathlib import Path

import numpy as np

from hqnn.config.data import DataConfig
from hqnn.data.arrays import as_labels, as_samples
from hqnn.data.dataset import Dataset, check_size, join_parts, listing, part_named
from hqnn.errors import UserError

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def load(path: Path, config: DataConfig) -> Dataset:
    parts = {
        part: (read_samples(images), as_labels(_read(labels), labels))
        for part, (images, labels) in _pairs(path).items()
    }
    return join_parts(parts, path)


def list_files(path: Path) -> list[Path]:
    return [file for pair in _pairs(path).values() for file in pair]


def read_samples(path: Path) -> np.ndarray:
    return as_samples(_read(path), str(path))


def is_idx(path: Path) -> bool:
    return bool(re.search(r"idx\d|ubyte|\.idx(\.gz)?$", path.name.lower()))


def _pairs(path: Path) -> dict[str, tuple[Path, Path]]:
    """The image file and label file of each part. One file, or one pair in a folder, is split by us."""
    folder = path if path.is_dir() else path.parent
    # Sorted backwards, so that a file wins over its gzipped copy.
    visible = (file for file in sorted(folder.iterdir(), reverse=True) if not file.name.startswith("."))
    files = {_words(file): file for file in visible if file.is_file() and is_idx(file)}
    images = {words: file for words, file in files.items() if "images" in words}
    if path != folder:
        images = {_words(path): path}
    pairs: dict[str, tuple[Path, Path]] = {}
    for words, file in images.items():
        labels = files.get(tuple("labels" if word == "images" else word for word in words))
        if labels is None or "images" not in words:
            raise UserError(f"{file} has no labels beside it. Name a pair x-images.idx and x-labels.idx.")
        part = next(filter(None, map(part_named, words)), "train") if len(images) > 1 else "train"
        if pairs.setdefault(part, (file, labels))[0] != file:
            raise UserError(
                f"{folder} holds both {pairs[part][0].name} and {file.name}. Name one as data.path."
            )
    if "train" not in pairs:
        raise UserError(
            f"{folder} has no training images, such as train-images-idx3-ubyte.gz. "
            f"It holds {listing(file.name for file in folder.iterdir()) or 'nothing'}."
        )
    return pairs


def _words(file: Path) -> tuple[str, ...]:
    words = re.split(r"[-_.]", file.name.lower())
    return tuple(word for word in words if not re.fullmatch(r"idx\d?|ubyte|gz", word))


def _read(path: Path) -> np.ndarray:
    # Browsers unpack a download and leave its name, so the suffix does not tell.
    with path.open("rb") as raw, gzip.open(raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw as file:
        try:
            zero, code, rank = struct.unpack(">HBB", file.read(4))
            if zero or code not in _TYPES:
                raise UserError(f"{path} is not an IDX file.")
            shape, dtype = struct.unpack(f">{rank}I", file.read(4 * rank)), np.dtype(_TYPES[code])
            check_size(math.prod(shape), str(path))
            expected = math.prod(shape) * dtype.itemsize
            content = file.read(expected + 1)
        except (EOFError, struct.error, zlib.error, gzip.BadGzipFile) as error:
            raise UserError(f"{path} is cut short or damaged: {error}") from error
    if len(content) != expected:
        raise UserError(f"{path} is cut short or damaged: its length does not fit its shape {shape}.")
    return np.frombuffer(content, dtype).reshape(shape)
