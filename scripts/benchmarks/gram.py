"""An ideal fidelity kernel's matrix, beside sQUlearn and qiskit-machine-learning, on one thread.

    python scripts/benchmarks/gram.py [--qubits 4 10 14] [--rows 1000] [--peers qulacs pennylane qiskit]

All get the IQP encoding, applied twice, in double precision. A time runs from the rows to the matrix, with
the building of the circuit, after a first call on other rows. The peers get a virtual environment of their
own, in --peer; `qulacs` and `pennylane` are the two executors on which sQUlearn keeps states.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from hqnn.models.kernels import fidelity_matrix

REPEATS = 2


def ours(rows: np.ndarray) -> tuple[float, np.ndarray]:
    """The warm-up has another depth, so that nothing of this circuit is known."""
    keys = {"encoding": {"name": "iqp", "scale": 1}, "qubits": rows.shape[1]}
    fidelity_matrix(rows[:2] / 2, **keys)
    began = time.perf_counter()
    matrix = fidelity_matrix(rows, repeats=REPEATS, **keys)
    return time.perf_counter() - began, matrix


def theirs(peer: str, rows: np.ndarray, venv: Path) -> tuple[float, np.ndarray]:
    if not venv.exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run(
            [venv / "bin/pip", "install", "--quiet", "squlearn", "qiskit-machine-learning"], check=True
        )
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "values.npy"), rows)
        command = [venv / "bin/python", Path(__file__).with_name("gram_peers.py"), peer, str(REPEATS), path]
        one_thread = dict.fromkeys(("OMP_NUM_THREADS", "QULACS_NUM_THREADS", "RAYON_NUM_THREADS"), "1")
        seconds = subprocess.check_output(command, env=os.environ | one_thread, text=True)
        return float(seconds), np.load(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--qubits", type=int, nargs="+", default=[4, 10, 14])
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--peers", nargs="*", default=["qulacs", "pennylane", "qiskit"])
    parser.add_argument("--peer", type=Path, default=Path.home() / ".cache/hqnn/kernel-peers")
    options = parser.parse_args()
    torch.set_num_threads(1)
    for qubits in options.qubits:
        rows = np.random.default_rng(qubits).random((options.rows, qubits))
        seconds, matrix = ours(rows)
        print(f"{qubits} qubits: hqnn {seconds:.3f} s", flush=True)
        for peer in options.peers:
            other, expected = theirs(peer, rows, options.peer.resolve())
            error = abs(matrix - expected).max()
            print(f"  {peer} {other:.2f} s ({other / seconds:.0f}x), differing by {error:.0e}", flush=True)


if __name__ == "__main__":
    main()
