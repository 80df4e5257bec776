"""Whole trials on one thread, from config to folder, beside their estimates.

    python scripts/benchmarks/trials.py [OVERRIDES ...]

Each argument is one trial's overrides of trainer=paper, such as "qubits=9 shots=100". Imports and kernel
loading are left out.
"""

import argparse
import resource
import tempfile
import time

from hqnn.sweep.composing.composition import compose_config
from hqnn.training import complete_trial, prepare_trial

CASES = [
    "qubits=4",
    "qubits=4 shots=1024",
    "qubits=9 shots=1024",
    "circuit=random qubits=16 layers=3 observable=x shots=1024",
    "qubits=16 shots=1024",
    "model=dressed qubits=8",
    "data.classes=null data.train=4000 data.val=500 data.test=500 trainer.batch_size=50",
    "model=mlp control=tuned trainer=converge trainer.max_epochs=60 tuning=4",
    "model=cnn control=tuned trainer=converge trainer.max_epochs=60 tuning=4",
    "model=svm",
]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", default=CASES, metavar="OVERRIDES")
    cases = parser.parse_args().cases
    print("| Trial | Whole, s | Training, s | Estimate, s | Peak so far, MB | Test accuracy |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as study:
        for warming in (["shots=7", "trainer.epochs=1"], ["model=svm", "seed=99"]):
            complete_trial(compose_config(warming), study)
        for case in cases:
            config = compose_config(["trainer=paper", *case.split()])
            start = time.perf_counter()
            metrics = complete_trial(config, study, threads=1).metrics
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
            print(
                f"| `{case}` | {time.perf_counter() - start:.2f} | {metrics['train_seconds']:.2f} "
                f"| {prepare_trial(config).estimated_seconds:.2f} "
                f"| {peak} | {metrics['test_accuracy']:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
