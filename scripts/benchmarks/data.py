"""Time and peak memory of each loader and each command, at its usual size and at ten times that.

python scripts/benchmarks/data.py [--only loaders|commands] [--scale 1]

Every measurement is a fresh process on generated files. A loader's time runs from the config to the three
preprocessed splits, its own imports included. A command's time is that of the whole process.
"""

import argparse
import gzip
import json
import os
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from hqnn.config.data import DataConfig
from hqnn.data import built_in

_LOAD = """
import json, sys, time
from hqnn.config.data import DataConfig
from hqnn.data import load_splits
start = time.perf_counter()
load_splits(DataConfig(**json.loads(sys.argv[1])))
print(time.perf_counter() - start)
"""
_MAKE = "import sys; sys.path.insert(0, sys.argv[1]); import data; data.make_files(int(sys.argv[2]))"
_IMAGES, _PHOTOS, _ROWS, _COLUMNS = 6000, 100, 20_000, 20

Row = tuple[str, str, float, float]  # what, size, seconds, megabytes


def make_files(percent: int) -> None:
    """Writes all inputs into the current folder, at this share of their usual size."""
    rng = np.random.default_rng(0)
    mnist = built_in.load(DataConfig("mnist"))
    chosen = rng.integers(0, len(mnist.labels), _IMAGES * percent // 100)
    images, labels = mnist.samples[chosen, 0], mnist.labels[chosen].astype(np.uint8)
    np.savez_compressed("images.npz", x=images, y=labels)
    for name, array in (("images", images), ("labels", labels)):
        header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
        Path(f"{name}.idx.gz").write_bytes(gzip.compress(header + array.tobytes(), 1))
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        Path(f"png/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"png/{label}/{index}.png")
    for index in range(max(10, _PHOTOS * percent // 100)):
        Path(f"jpeg/{index % 2}").mkdir(parents=True, exist_ok=True)
        coarse = Image.fromarray(rng.integers(0, 256, (60, 80, 3), np.uint8))
        coarse.resize((1600, 1200), Image.Resampling.BILINEAR).save(f"jpeg/{index % 2}/{index}.jpg")

    numbers = rng.normal(size=(_ROWS * percent // 100, _COLUMNS - 2)).round(4)
    lines = [",".join([*(f"x{index}" for index in range(_COLUMNS - 2)), "site", "class"])]
    lines += [
        f"{','.join(map(str, row))},{'abc'[i % 3]},{row[0] > 0}" for i, row in enumerate(numbers.tolist())
    ]
    Path("table.csv").write_text("\n".join(lines))
    Path("comma.csv").write_text("\n".join(lines).replace(",", ";").replace(".", ","))


def run(folder: Path, *arguments: str) -> tuple[str, float, float]:
    """Python's output, its seconds, and the peak megabytes of its largest process."""
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
        output.seek(0)
        if status:
            raise SystemExit(f"{arguments} failed:\n{output.read()}")
        return output.read(), seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def time_loaders(folder: Path, factor: int, percent: int) -> Iterator[Row]:
    def load(what: str, size: str, **settings: object) -> Row:
        output, _, megabytes = run(folder, "-c", _LOAD, json.dumps(settings))
        return what, size, float(output.split()[-1]), megabytes

    images, rows = f"{_IMAGES * percent // 100:,} images", f"{_ROWS * percent // 100:,} × {_COLUMNS}"
    yield load("`mnist`", f"{300 * factor:,} images", train=100 * factor, val=100 * factor, test=100 * factor)
    yield load("`moons`", f"{1000 * factor:,} rows", name="moons", samples=1000 * factor)
    yield load("`csv`", rows, name="csv", path="table.csv", label="class")
    yield load("`csv`, decimal commas", rows, name="csv", path="comma.csv", label="class")
    yield load("`npz`", images, name="npz", path="images.npz")
    yield load("`idx`, gzipped", images, name="idx", path="images.idx.gz")
    yield load("`idx`, `data.pca=16`", images, name="idx", path="images.idx.gz", pca=16)
    yield load("`images`, PNG", images, name="images", path="png")
    yield load(
        "`images`, 2-megapixel JPEG", f"{_PHOTOS * percent // 100:,} images", name="images", path="jpeg"
    )


def time_commands(folder: Path, factor: int, percent: int) -> Iterator[Row]:
    def hqnn(what: str, size: str, command: str) -> Row:
        return what, size, *run(folder, "-m", "hqnn", *command.split())[1:]

    def only_trial(study: str) -> Path:
        return next((folder / "outputs" / study / "trials").iterdir()).relative_to(folder)

    images, rows, trials = (
        f"{_IMAGES * percent // 100:,} images",
        f"{_ROWS * percent // 100:,} rows",
        f"{9 * factor} trials",
    )
    one_epoch = "trainer.epochs=1 trainer.batch_size=64"
    table = "model=vqc data=csv data.path=table.csv data.label=class"
    yield hqnn("`hqnn inspect`", f"{3 * factor} layers", f"inspect layers={3 * factor}")
    yield hqnn("`hqnn`, one epoch of `vqc`", rows, f"study=table {table} {one_epoch}")
    yield hqnn(
        "`hqnn`, one epoch of `quanv`", images, f"study=idx data=idx data.path=images.idx.gz {one_epoch}"
    )
    sweep = f"-m study=grid circuit=basic,strong,random seed=range({3 * factor})"
    yield hqnn("`hqnn -m`", trials, sweep)
    yield hqnn("`hqnn -m` again", trials, sweep)
    yield hqnn("`hqnn vote`", trials, "vote outputs/grid")
    yield hqnn("`hqnn report`", trials, "report outputs/grid")
    yield hqnn("`hqnn predict`, table", rows, f"predict {only_trial('table')} table.csv -o out.csv")
    yield hqnn("`hqnn predict`, PNG folder", images, f"predict {only_trial('idx')} png -o out.csv")
    yield hqnn(
        "`hqnn predict`, ensemble", f"{trials} × 100 images", "predict outputs/grid few.npy -o out.csv"
    )


def main() -> None:
    groups = {"loaders": time_loaders, "commands": time_commands}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=list(groups))
    parser.add_argument("--scale", type=float, default=1, help="multiplies the sizes of the generated files")
    arguments = parser.parse_args()

    results: dict[str, list[str]] = {}
    for factor in (1, 10):
        percent = round(100 * arguments.scale * factor)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            # In a child, because a process's peak memory counts what its parent held when it started.
            run(folder, "-c", _MAKE, str(Path(__file__).resolve().parent), str(percent))
            np.save(folder / "few.npy", built_in.load(DataConfig("mnist")).samples[::50])
            for group in [arguments.only] if arguments.only else groups:
                for what, size, seconds, megabytes in groups[group](folder, factor, percent):
                    results.setdefault(what, []).append(f"{size} | {seconds:.2f} | {megabytes:,.0f}")
                    print(what, results[what][-1], file=sys.stderr)
    print("| | Usual size | s | MB | Ten times | s | MB |\n|---|---|--:|--:|---|--:|--:|")
    for what, cells in results.items():
        print(f"| {what} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
