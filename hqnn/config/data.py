"""The `data` section: where samples come from, how they are split and how they are preprocessed."""

from dataclasses import dataclass, field
from typing import Any

from hqnn.errors import UserError

FILE_SOURCES = ("csv", "npz", "idx", "images")
SYNTHETIC_SOURCES = ("moons", "circles", "blobs", "xor", "bars_and_stripes")
BUILT_IN_SOURCES = ("mnist", "mnist_full", "fashion_mnist", "iris", "wine", "breast_cancer", "digits")
SOURCES = (*BUILT_IN_SOURCES, *SYNTHETIC_SOURCES, *FILE_SOURCES)
SCALINGS = ("auto", "none", "minmax", "standard", "shared")


@dataclass
class DataConfig:
    """Every key is described in conf/data/_keys.yaml."""

    name: str = "mnist"
    classes: list[Any] | None = None
    train: int | float | None = None
    val: int | float | None = None
    test: int | float | None = None
    seed: int = 0
    bag: int | None = None
    bag_fraction: float = 1.0
    bag_replace: bool = True

    size: int | None = None
    color: bool | None = None
    deskew: bool = False
    pca: int | None = None
    scaling: str = "auto"

    path: str | None = None
    label: str | None = None
    ignore: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    decimal: str | None = None
    samples: int = 1000
    noise: float = 0.1

    def validate(self) -> None:
        """Checks what can be checked without opening the data."""
        self._require("name", self.name in SOURCES, f"one of {', '.join(SOURCES)}")
        self._require("scaling", self.scaling in SCALINGS, f"one of {', '.join(SCALINGS)}")
        self._require("decimal", self.decimal in (None, "point", "comma"), "point, comma or null")
        if self.name in FILE_SOURCES:
            self._require("path", bool(self.path), f"the file or folder that data={self.name} is to read")
        elif self.path is not None:
            raise UserError(
                f"data.path={self.path} has no effect with data={self.name}. "
                f"To read your own data, choose data={', '.join(FILE_SOURCES)}."
            )
        for key in ("train", "val", "test"):
            size = getattr(self, key)
            allowed = size is None or (size >= 1 if isinstance(size, int) else 0 < size < 1)
            self._require(key, allowed, "a number of samples, a fraction between 0 and 1, or null")
        for key, least in (("seed", 0), ("bag", 0), ("size", 1), ("pca", 1), ("samples", 10), ("noise", 0)):
            value = getattr(self, key)
            self._require(key, value is None or value >= least, f"at least {least}")
        self._require("bag_fraction", 0 < self.bag_fraction <= 1, "above 0 and at most 1")
        if self.bag is not None and not self.bag_replace:
            self._require("bag_fraction", self.bag_fraction < 1, "below 1 with data.bag_replace=false")
        if self.classes is not None:
            distinct = len({str(name) for name in self.classes})
            self._require("classes", distinct == len(self.classes) >= 2, "two or more distinct classes")

    def _require(self, key: str, holds: bool, allowed: str) -> None:
        if not holds:
            value = getattr(self, key)
            raise UserError(f"data.{key}={'null' if value is None else value}: it must be {allowed}.")
