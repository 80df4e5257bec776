"""Time and peak memory of each command and Python entry point, at a usual size and at ten times that.

python scripts/benchmarks/commands.py

Every measurement is a fresh process on generated files. A command's time is that of the whole process. A
Python call's is that of the call alone, once a first one has paid for the imports.
"""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import psutil
from two_sizes import Row, Size, print_table, run

_ONE_EPOCH = "trainer=paper trainer.epochs=1 trainer.batch_size=64"
_TABLE = "model=vqc data=csv data.path=table.csv data.label=class"
_CALL = """
import time
import numpy as np, pandas as pd, hqnn
frame, images = pd.read_csv("table.csv"), np.load("images.npz")["x"]
X, y = frame.filter(like="x").to_numpy(), frame["class"]
for turn in range(2):
    {before}
    start = time.perf_counter()
    {call}
print(time.perf_counter() - start)
"""


def time_commands(folder: Path, size: Size) -> Iterator[Row]:
    def hqnn(what: str, amount: str, command: str) -> Row:
        return what, amount, *run(folder, "-m", "hqnn", *command.split())[1:]

    def call(what: str, amount: str, call: str, before: str = "pass") -> Row:
        output, _, megabytes = run(folder, "-c", _CALL.format(before=before, call=call))
        return what, amount, float(output.split()[-1]), megabytes

    def only_trial(study: str) -> Path:
        return next((folder / "outputs" / study / "trials").iterdir()).relative_to(folder)

    images, rows, trials = f"{size.images:,} images", f"{size.rows:,} rows", f"{9 * size.factor} trials"
    layers = 3 * size.factor
    grid = f"trainer=paper circuit=basic,strong,random seed=range({3 * size.factor})"
    for compiling in ("inspect", "shots=7 trainer.epochs=1 study=warm"):
        hqnn("", "", compiling)
    yield hqnn("`hqnn`, one epoch of `vqc`", rows, f"study=table {_TABLE} {_ONE_EPOCH}")
    idx = f"study=idx data=idx data.path=images.idx.gz {_ONE_EPOCH}"
    yield hqnn("`hqnn`, one epoch of `quanv`", images, idx)
    cells = f"-m experiment=paper_grid seed=range({size.factor}) --dry-run"
    yield hqnn("`hqnn -m --dry-run`", f"{270 * size.factor:,} trials", cells)
    yield hqnn("`hqnn -m`", trials, f"-m study=grid {grid}")
    yield hqnn("`hqnn -m` again", trials, f"-m study=grid {grid}")
    yield hqnn("`hqnn inspect`", f"{layers} layers", f"inspect layers={layers}")
    yield hqnn("`hqnn devices`", *(("one", "devices torino") if size.factor == 1 else ("all", "devices")))
    yield hqnn("`hqnn vote`", trials, "vote outputs/grid")
    yield hqnn("`hqnn report`", trials, "report outputs/grid")
    yield "`hqnn ui`, until it serves", trials, *time_ui(folder)
    table, idx_trial = only_trial("table"), only_trial("idx")
    yield hqnn("`hqnn predict`, table", rows, f"predict {table} table.csv -o out.csv")
    yield hqnn("`hqnn predict`, PNG folder", images, f"predict {idx_trial} png -o out.csv")
    yield hqnn(
        "`hqnn predict`, ensemble", f"{trials} × 100 images", "predict outputs/grid few.npy -o out.csv"
    )

    yield call("`run_trial`", rows, f"hqnn.run_trial(*f'study=trial{{turn}} {_TABLE} {_ONE_EPOCH}'.split())")
    yield call("`run_sweep`", trials, f"hqnn.run_sweep(*f'study=sweep{{turn}} {grid}'.split())")
    for name in ("load_study", "vote_study", "write_report"):
        yield call(f"`{name}`", trials, f"hqnn.{name}('outputs/grid')")
    yield call("`predict`, DataFrame", rows, f"hqnn.predict('{table}', frame)")
    yield call("`predict`, array", images, f"hqnn.predict('{idx_trial}', images)")
    hqnn("", "", f"study=deep layers={layers} trainer=paper trainer.epochs=1")
    yield call("`load_model`", f"{layers} layers", f"hqnn.load_model('{only_trial('deep')}')")
    classifier = "hqnn.HybridClassifier(epochs=1, batch_size=64)"
    yield call("`HybridClassifier.fit`, one epoch", rows, f"{classifier}.fit(X, y)")
    fitted = f"fitted = {classifier}.fit(X[:99], y[:99])"
    yield call("`HybridClassifier.predict`", rows, "fitted.predict(X)", fitted)


def time_ui(folder: Path) -> tuple[float, float]:
    start = time.perf_counter()
    command = [sys.executable, "-m", "hqnn", "ui", "--mlflow-port", "0", "--optuna-port", "0"]
    with psutil.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        next(line for line in server.stdout if line.startswith("Ctrl-C"))
        seconds = time.perf_counter() - start
        memory = sum(process.memory_info().rss for process in (server, *server.children(recursive=True)))
        server.terminate()
    return seconds, memory / 1e6


if __name__ == "__main__":
    print_table(time_commands)
