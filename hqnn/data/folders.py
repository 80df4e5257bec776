"""Images in one folder per class, optionally under train/, val/ and test/."""

import logging
import os
import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np

from hqnn.config.data import DataConfig
from hqnn.data.dataset import Dataset, join_parts, listing, part_named, text_labels
from hqnn.errors import UserError

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
MAX_FILES = 1_000_000
_LEFT_BY_DESKTOPS = ("thumbs.db", "desktop.ini", "__macosx")

logger = logging.getLogger(__name__)


def load(path: Path, config: DataConfig) -> Dataset:
    folders = [folder for folder in path.iterdir() if folder.is_dir() and _visible(folder.name)]
    is_split = any(part_named(folder.name) == "train" for folder in folders) and any(
        part_named(folder.name) and any(child.is_dir() for child in folder.iterdir()) for folder in folders
    )
    found: dict[str, list[tuple[str, str]]] = {}
    start = len(str(path)) + 1
    for file in list_images(path):
        names = file[start:].split(os.sep)  # noqa: PTH206 (a Path for each file would triple the time)
        part = part_named(names.pop(0)) if is_split else "train"
        if part is None or len(names) < 2:
            layout = (
                "train/CLASS/, val/CLASS/ or test/CLASS/" if is_split else "a folder named after its class"
            )
            raise UserError(f"{file} has no class: every image under {path} belongs in {layout}.")
        found.setdefault(part, []).append((file, unicodedata.normalize("NFC", names[0])))
    if "train" not in found:
        raise UserError(f"{path} has no images in its training folder.")
    parts = {
        part: (np.array([file for file, _ in items]), np.array([label for _, label in items]))
        for part, items in found.items()
    }
    dataset = join_parts(parts, path)
    return replace(dataset, labels=text_labels(dataset.labels))


def list_images(path: Path) -> list[str]:
    files = list_files(path)
    images = [file for file in files if file.lower().endswith(IMAGE_SUFFIXES)]
    if not images:
        raise UserError(f"{path} holds no images ({', '.join(IMAGE_SUFFIXES)}).")
    if others := [file for file in files if not file.lower().endswith(IMAGE_SUFFIXES)]:
        logger.warning("Left out, as not images: %s", listing(others, 3))
    return images


def list_files(path: Path) -> list[str]:
    """All files under `path`, in an order that does not depend on the file system."""
    files: list[str] = []

    def visit(folder: str) -> None:
        with os.scandir(folder) as entries:
            visible = sorted(
                (entry for entry in entries if _visible(entry.name)), key=lambda entry: entry.name
            )
        for entry in visible:
            if entry.is_dir():
                visit(entry.path)
            else:
                files.append(entry.path)
        if len(files) > MAX_FILES:
            raise UserError(f"{path} holds more than {MAX_FILES:,} files, which is the limit.")

    visit(str(path))
    return files


def _visible(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _LEFT_BY_DESKTOPS
