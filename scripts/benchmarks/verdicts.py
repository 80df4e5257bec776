"""How often hqnn's intervals hold the truth, and its verdicts are right, in simulated studies.

    python scripts/benchmarks/verdicts.py [--studies 500] [--seed 1] [WORD ...]

Prints the tables of docs/verdicts.md, or only the rows whose names contain one of the words.
"""

import argparse
import zlib
from collections.abc import Callable

import numpy as np
from scipy.special import ndtri
from threadpoolctl import threadpool_limits
from verdicts_latent import Latent
from verdicts_learners import Learners
from verdicts_metrics import Scores
from verdicts_study import Outcome
from verdicts_sweeps import pruned, sampled

from hqnn.analysis.answer import CONSTANT
from hqnn.analysis.verdicts import shared_level

Simulation = Callable[[np.random.Generator], list[Outcome]]

DESIGNS: dict[str, Simulation] = {
    "one split, one seed": Latent(),
    "3 seeds": Latent(seeds=3),
    "5 seeds": Latent(seeds=5),
    "5 folds": Latent(folds=5),
    "5 splits": Latent(splits=5),
    "10 splits": Latent(splits=10),
    "100 test groups": Latent(test_groups=100),
    "time order": Latent(memory=10),
    "sampler, 3 seeds": Latent(seeds=3, sweep=sampled),
    "sampler, 3 splits": Latent(splits=3, sweep=sampled),
    "pruner, 3 seeds": Latent(seeds=3, sweep=pruned),
    "pruner, 3 splits": Latent(splits=3, sweep=pruned),
}
LEARNERS: dict[str, Simulation] = {
    "learners, one split": Learners(),
    "learners, 3 seeds": Learners(seeds=3),
    "learners, 5 folds": Learners(folds=5),
    "learners, 5 splits": Learners(splits=5),
    "learners, 10 splits": Learners(splits=10),
    "learners, 30 splits": Learners(splits=30),
    "random labels, one split": Learners(signal=0),
    "random labels, 5 splits": Learners(splits=5, signal=0),
    "random labels, 10 splits": Learners(splits=10, signal=0),
    "random labels, 30 splits": Learners(splits=30, signal=0),
}
AWKWARD: dict[str, Simulation] = {
    "balanced accuracy, 3% of 1,000": Scores("balanced_accuracy", 1000, 0.03),
    "F1, 3% of 1,000": Scores("f1", 1000, 0.03),
    "ROC AUC, 3% of 1,000": Scores("roc_auc", 1000, 0.03),
    "PR AUC, 3% of 1,000": Scores("pr_auc", 1000, 0.03),
    "log loss, 90 rows": Scores("log_loss", 90, 0.5),
    "RMSE, 90 rows": Scores("rmse", 90),
    "MAE, 90 rows": Scores("mae", 90),
    "R², 90 rows": Scores("r2", 90),
    "accuracy 99%, 100 rows": Latent(accuracy=0.99, test_rows=100),
    "8 test groups": Latent(test_groups=8),
    "time order, long memory": Latent(memory=50),
    "2 seeds": Latent(seeds=2),
    "2 splits": Latent(splits=2),
    "2 seeds, 3 points apart": Latent(seeds=2, seed_points=3),
    "3 seeds, 3 points apart": Latent(seeds=3, seed_points=3),
}
TABLES = (
    (DESIGNS, ("score", "leads", "false ahead", "power", "ideal power", "score width", "lead width")),
    (LEARNERS, ("score", "method's score", "leads", "false ahead", "score width", "lead width")),
    (AWKWARD, ("score", "leads", "false ahead", "power", "ideal power", "score width", "lead width")),
)


def simulate(name: str, studies: int, seed: int) -> dict[str, float]:
    """The row of that name. Widths are in the metric's units, and the rest are shares."""
    simulation = (DESIGNS | LEARNERS | AWKWARD)[name]
    rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
    with threadpool_limits(1):
        found = [[_numbers(outcome) for outcome in simulation(rng)] for _ in range(studies)]
    # Axes: study, level or trailing controls, control, number.
    scores, leads = (np.array([[each[part] for each in study] for study in found]) for part in (0, 1))
    return summary(scores[:, 0], leads)


def summary(scores: np.ndarray, leads: np.ndarray) -> dict[str, float]:
    """The last axis holds the truth, the estimate and its two bounds. The constant is the last control."""
    truth, _, low, high = scores.T
    true_lead, lead, lead_low, lead_high = np.moveaxis(leads, -1, 0)
    holds = (lead_low <= true_lead) & (true_lead <= lead_high)
    trailing = np.s_[:, -1, :-1]
    # What an interval would have to exceed if the lead's standard error were known.
    ideal = ndtri((1 + shared_level(lead.shape[-1])) / 2) * np.std((lead - true_lead)[trailing])
    return {
        "score": np.mean((low <= truth) & (truth <= high)),
        "method's score": np.mean((low <= truth.mean()) & (truth.mean() <= high)),
        "leads": holds.all(axis=-1).mean(),
        "false ahead": ((lead_low > 0) & (true_lead <= 0))[:, 0].any(axis=-1).mean(),
        "power": np.mean(lead_low[trailing] > 0),
        "ideal power": np.mean(lead[trailing] > ideal),
        "score width": np.mean(high - low),
        "lead width": np.mean((lead_high - lead_low)[trailing]),
    }


def _numbers(outcome: Outcome) -> tuple[list[float], list[list[float]]]:
    controls = sorted(outcome.answer.controls, key=lambda control: control.name == CONSTANT)
    leads = [[outcome.leads[control.name], *control.lead] for control in controls]
    return [outcome.truth, *outcome.answer.test.interval()], leads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--studies", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    for rows, columns in TABLES:
        if names := [name for name in rows if any(word in name for word in options.words or [""])]:
            print(f"\n| study | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
        for name in names:
            row = simulate(name, options.studies, options.seed)
            cells = [f"{row[key]:.3f}" if "width" in key else f"{row[key]:.1%}" for key in columns]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
