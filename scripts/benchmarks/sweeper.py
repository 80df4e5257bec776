"""What the sweeper itself costs: against stock Hydra, and on two workers against one.

    python scripts/benchmarks/sweeper.py [overhead] [workers]

Overhead is the wall time that one more trial adds, less its training. Ours includes building, evaluating
and storing a real model; the peer's trial does none of that. The peer pins Optuna 2, so it gets a virtual
environment of its own, in --peer.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from hqnn.results import read_study
from hqnn.sweep.composing.composition import CONF_DIR

TINY = ["model=linear", "data=moons", "data.samples=60", "trainer=paper", "trainer.epochs=1"]
FEW = 5  # the run whose time is taken off, with the start-up that it holds


class Run(NamedTuple):
    seconds: float
    training: float
    parent_mb: float
    worker_mb: float
    processor: float  # seconds of all its processes
    in_trials: float  # seconds of building, training and evaluating models


def watch(command: list[str]) -> Run:
    """Run a sweep in an empty folder, and note the peak memory of its processes."""
    environment = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
    environment.pop("MLFLOW_TRACKING_URI", None)
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        began, parent, worker, used = time.perf_counter(), 0, 0, {}
        process = psutil.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        while psutil.wait_procs([process], timeout=0.25)[1]:
            with suppress(psutil.Error):
                parent = max(parent, process.memory_info().rss)
                worker = max([worker, *(child.memory_info().rss for child in process.children(True))])
                used |= {each.pid: sum(each.cpu_times()[:2]) for each in (process, *process.children(True))}
        seconds = time.perf_counter() - began
        if process.returncode:
            log.seek(0)
            sys.exit(log.read())
        studies = Path(folder).glob("outputs/*/trials")
        trials = [trial for each in studies for trial in read_study(each.parent, compact=True).trials]
    training = sum(trial.metrics["train_seconds"] for trial in trials)
    in_trials = sum(trial.finished - trial.started for trial in trials)
    return Run(seconds, training, parent / 1e6, worker / 1e6, sum(used.values()), in_trials)


def ours(*overrides: str, workers: int = 1) -> Run:
    return watch([sys.executable, "-m", "hqnn", "-m", f"hydra.sweeper.n_jobs={workers}", *overrides])


def tiny(trials: int) -> Run:
    return ours(*TINY, f"seed=range({trials})")


def stock(trials: int, venv: Path) -> Run:
    if not (venv / "conf").exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        packages = ["hydra-core", "hydra-optuna-sweeper", "mlflow"]
        subprocess.run([venv / "bin/pip", "install", "--quiet", *packages], check=True)
    shutil.copytree(CONF_DIR, venv / "conf", ignore=shutil.ignore_patterns("hydra"), dirs_exist_ok=True)
    script = Path(__file__).resolve().with_name("sweeper_stock.py")
    sweeper = ["hydra/sweeper=optuna", "hydra/sweeper/sampler=grid", "hydra.sweeper.n_jobs=1"]
    sweep = [*sweeper, f"hydra.sweeper.n_trials={trials}", *TINY, f"seed=range(0,{trials})"]
    return watch([str(venv / "bin/python"), str(script), f"--config-path={venv / 'conf'}", "-m", *sweep])


def overhead_ms(few: Run, many: Run, trials: int) -> float:
    return 1000 * (many.seconds - many.training - few.seconds + few.training) / (trials - FEW)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["overhead", "workers"])
    parser.add_argument("--trials", type=int, default=270)
    parser.add_argument("--peer", type=Path, default=Path.home() / ".cache/hqnn/stock-sweeper")
    options = parser.parse_args()
    trials = options.trials

    if "overhead" in options.parts:
        tiny(FEW)  # fills the caches
        few, many = tiny(FEW), tiny(trials)
        venv = options.peer.resolve()
        stock(1, venv)
        mine, peer = (
            overhead_ms(few, many, trials),
            overhead_ms(stock(FEW, venv), stock(trials, venv), trials),
        )
        print(
            f"Overhead per trial, of {trials}: hqnn {mine:.1f} ms, stock {peer:.1f} ms ({peer / mine:.1f}x)"
        )
    if "workers" in options.parts:
        grid = (
            "trainer=paper",
            "circuit=basic,strong,random",
            "shots=1024",
            f"seed=range({max(1, trials // 10)})",
        )
        ours("shots=1024", "trainer.epochs=1")  # compiles the kernels
        one, two = ours(*grid), ours(*grid, workers=2)
        print(f"One worker {one.seconds:.1f} s, two {two.seconds:.1f} s: {one.seconds / two.seconds:.2f}x")


if __name__ == "__main__":
    main()
