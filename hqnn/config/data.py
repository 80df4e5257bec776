"""The `data` section: where samples come from, how they are split and how they are preprocessed."""

from dataclasses import dataclass
from typing import Annotated, Final, Literal

from pydantic import BeforeValidator, Field

from hqnn.config.fields import AnyCase, Count, Names, NonNegative, Section, Seed, allowing
from hqnn.errors import UserError
from hqnn.wording import show

BUILT_IN_SOURCES = (
    *("mnist", "mnist_full", "fashion_mnist", "iris", "wine", "breast_cancer", "digits"),
    *("diabetes", "auto_mpg"),
)
SYNTHETIC_SOURCES = ("moons", "circles", "blobs", "xor", "bars_and_stripes", "sine")
SYNTHETIC_KEYS = ("samples", "noise")
# The series of Bowles, Ahmed and Schuld, each with the key that picks one of its sets.
BENCHMARK_SIZES = {
    **dict.fromkeys(("linearly_separable", "hidden_manifold", "two_curves"), "features"),
    **dict.fromkeys(("hidden_manifold_diff", "two_curves_diff", "hyperplanes_diff"), "difficulty"),
}
BENCHMARK_KEYS = ("features", "difficulty")
ALL_FOLDS: Final = "all"
TABLE_KEYS = ("header", "label", "ignore", "categorical", "decimal", "group", "time")
FILE_SOURCES = ("csv", "npz", "idx", "images")
SOURCES = (*BUILT_IN_SOURCES, *SYNTHETIC_SOURCES, *BENCHMARK_SIZES, *FILE_SOURCES)

Size = Annotated[
    Annotated[int, Field(strict=True, ge=1)]
    | Annotated[Count, Field(ge=2)]  # 1e3 is a count, but 1.0 reads as "all"
    | Annotated[float, Field(gt=0, lt=1)]
    | None,
    allowing("a number of samples, a fraction between 0 and 1, or null"),
]
Classes = Annotated[
    tuple[Annotated[int, Field(strict=True)] | str, ...] | None,
    allowing("a list such as [1,9] or [cat,dog], or null for all classes"),
]


@dataclass(frozen=True)
class DataConfig(Section):
    """Every key is described in conf/data/_keys.yaml."""

    name: str = "mnist"
    classes: Classes = None
    train: Size = None
    val: Size = None
    test: Size = None
    seed: Seed = 0
    folds: Annotated[Count, Field(ge=2, le=100)] | None = None
    fold: Annotated[Seed | Literal["all"] | None, allowing("a fold's number from 0, all, or null")] = None
    shuffle_folds: bool = True
    group: str | None = None
    time: str | None = None
    bag: Seed | None = None
    bag_fraction: Annotated[float, Field(gt=0, le=1)] = 1.0
    bag_replace: bool = True

    size: Annotated[Count, Field(le=1024)] | None = None
    color: bool | None = None
    deskew: bool = False
    pca: Count | None = None
    scaling: Annotated[Literal["auto", "none", "minmax", "signed", "standard", "shared"], AnyCase] = "auto"

    path: Annotated[str, BeforeValidator(str)] | None = None
    header: bool = True
    label: str | None = None
    ignore: Names = ()
    categorical: Names = ()
    decimal: Annotated[Literal["point", "comma"], AnyCase] | None = None
    samples: Annotated[Count, Field(ge=10, le=10**7)] = 1000
    noise: NonNegative = 0.1
    features: Annotated[Count, Field(ge=2, le=100)] | None = None
    difficulty: Annotated[Count, Field(ge=2, le=100)] | None = None

    def __post_init__(self) -> None:
        if self.name not in SOURCES:
            raise UserError(f"data={self.name}: should be one of {', '.join(SOURCES)}")
        if self.name in FILE_SOURCES and not self.path:
            raise UserError(f"data={self.name} needs data.path, the file or folder to read")
        self._refuse_unused(("path",), FILE_SOURCES)
        self._refuse_unused(TABLE_KEYS, ("csv",))
        self._refuse_unused(SYNTHETIC_KEYS, SYNTHETIC_SOURCES)
        for key in BENCHMARK_KEYS:
            self._refuse_unused((key,), tuple(name for name, size in BENCHMARK_SIZES.items() if size == key))
        if (size := BENCHMARK_SIZES.get(self.name)) and getattr(self, size) is None:
            raise UserError(f"data={self.name} needs data.{size}, from 2 to 100")
        if not self.shuffle_folds and (self.group or self.time):
            raise UserError(
                "data.shuffle_folds=false cuts rows in their order, and data.group and time do not"
            )
        if self.fold is not None and (0 if self.fold == ALL_FOLDS else int(self.fold)) >= (self.folds or 0):
            allowed = f"should be from 0 to {self.folds - 1}" if self.folds else "needs data.folds"
            raise UserError(f"data.fold={self.fold}: {allowed}")
        if self.bag is not None and not self.bag_replace and self.bag_fraction == 1:
            raise UserError("data.bag_replace=false needs a data.bag_fraction below 1, or all bags are alike")
        if self.classes is not None and not 2 <= len(set(map(str, self.classes))) == len(self.classes):
            raise UserError(f"data.classes={list(self.classes)}: should be two or more distinct classes")

    @property
    def named_columns(self) -> list[str]:
        return [*filter(None, (self.label, self.group, self.time)), *self.ignore, *self.categorical]

    def _refuse_unused(self, keys: tuple[str, ...], sources: tuple[str, ...]) -> None:
        for key in keys:
            if self.name not in sources and (value := getattr(self, key)) != getattr(DataConfig, key):
                raise UserError(
                    f"data.{key}={show(value)} is for data={', '.join(sources)}, not data={self.name}"
                )
