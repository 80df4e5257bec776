"""Time and peak memory of each loader, at its usual size and at ten times that.

python scripts/benchmarks/data.py

Every measurement is a fresh process on generated files. It runs from the config to the three preprocessed
splits, the loader's own imports included.
"""

import json
from collections.abc import Iterator
from pathlib import Path

from two_sizes import COLUMNS, Row, Size, print_table, run

_LOAD = """
import json, sys, time
from hqnn.config.data import DataConfig
from hqnn.data import load_splits
start = time.perf_counter()
load_splits(DataConfig(**json.loads(sys.argv[1])))
print(time.perf_counter() - start)
"""


def time_loaders(folder: Path, size: Size) -> Iterator[Row]:
    def load(what: str, amount: str, **settings: object) -> Row:
        output, _, megabytes = run(folder, "-c", _LOAD, json.dumps(settings))
        return what, amount, float(output.split()[-1]), megabytes

    images, rows, split = f"{size.images:,} images", f"{size.rows:,} × {COLUMNS}", 100 * size.factor
    yield load("`mnist`", f"{3 * split:,} images", train=split, val=split, test=split)
    yield load("`moons`", f"{10 * split:,} rows", name="moons", samples=10 * split)
    yield load("`csv`", rows, name="csv", path="table.csv", label="class")
    yield load("`csv`, decimal commas", rows, name="csv", path="comma.csv", label="class")
    yield load("`npz`", images, name="npz", path="images.npz")
    yield load("`idx`, gzipped", images, name="idx", path="images.idx.gz")
    yield load("`idx`, `data.pca=16`", images, name="idx", path="images.idx.gz", pca=16)
    yield load("`images`, PNG", images, name="images", path="png")
    yield load("`images`, 2-megapixel JPEG", f"{size.photos:,} images", name="images", path="jpeg")


if __name__ == "__main__":
    print_table(time_loaders)
