"""What data.py and commands.py share: generated files at two sizes, and a table of fresh processes' times."""

import gzip
import os
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from hqnn.config.data import DataConfig
from hqnn.data import built_in

COLUMNS = 20
Row = tuple[str, str, float, float]  # what, size, seconds, megabytes


class Size(NamedTuple):
    factor: int
    images: int
    photos: int
    rows: int

    @classmethod
    def times(cls, factor: int) -> "Size":
        return cls(factor, 6000 * factor, 100 * factor, 20_000 * factor)


def make_files(size: Size) -> None:
    """Writes all inputs into the current folder, at this size."""
    rng = np.random.default_rng(0)
    mnist = built_in.load(DataConfig("mnist"))
    chosen = rng.integers(0, len(mnist.labels), size.images)
    images, labels = mnist.samples[chosen, 0], mnist.labels[chosen].astype(np.uint8)
    np.save("few.npy", mnist.samples[::50])
    np.savez_compressed("images.npz", x=images, y=labels)
    for name, array in (("images", images), ("labels", labels)):
        header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
        Path(f"{name}.idx.gz").write_bytes(gzip.compress(header + array.tobytes(), 1))
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        Path(f"png/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"png/{label}/{index}.png")
    for index in range(size.photos):
        Path(f"jpeg/{index % 2}").mkdir(parents=True, exist_ok=True)
        coarse = Image.fromarray(rng.integers(0, 256, (60, 80, 3), np.uint8))
        coarse.resize((1600, 1200), Image.Resampling.BILINEAR).save(f"jpeg/{index % 2}/{index}.jpg")

    numbers = rng.normal(size=(size.rows, COLUMNS - 2)).round(4)
    lines = [",".join([*(f"x{index}" for index in range(COLUMNS - 2)), "site", "class"])]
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


def print_table(measure: Callable[[Path, Size], Iterator[Row]]) -> None:
    """`measure` runs twice, in a folder of generated files: at the usual size, and at ten times that."""
    results: dict[str, list[str]] = {}
    for factor in (1, 10):
        with tempfile.TemporaryDirectory() as name:
            # In a child, because a process's peak memory counts what its parent held when it started.
            run(Path(name), str(Path(__file__).resolve()), str(factor))
            for what, size, seconds, megabytes in measure(Path(name), Size.times(factor)):
                results.setdefault(what, []).append(f"{size} | {seconds:.2f} | {megabytes:,.0f}")
                print(what, results[what][-1], file=sys.stderr)
    print("| | Usual size | s | MB | Ten times | s | MB |\n|---|---|--:|--:|---|--:|--:|")
    for what, cells in results.items():
        print(f"| {what} | {' | '.join(cells)} |")


if __name__ == "__main__":
    make_files(Size.times(int(sys.argv[1])))
