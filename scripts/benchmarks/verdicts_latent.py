"""A world of classifiers whose true accuracies are known exactly.

A model is right on a row where a standard normal latent lies below its threshold, so its true accuracy is the
normal distribution function of that threshold. The latent adds up the row's difficulty, which all models
share, and parts that belong to the kind of model, to the configuration and to the one trained model.
"""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache
from statistics import fmean

import numpy as np
from scipy import optimize, signal, stats
from scipy.special import ndtr, ndtri
from verdicts_study import CONTROLS, Outcome, Params, Split, Trials, make_splits, trial_id, two_columns

from hqnn.analysis.answer import CONSTANT
from hqnn.results import Predictions, TrialRecord
from hqnn.task import METRICS

LEAD, DISAGREEMENT, USUAL_ACCURACY = 0.05, 0.15, 0.85
POINT = 0.01 / stats.norm.pdf(ndtri(USUAL_ACCURACY))  # what moves that accuracy by one point
EPOCHS = 8
_KEY_EFFECT = 1.4 * POINT  # of each of two keys, so configurations scatter by 2 points
_TRAINING_SET_EFFECT = 0.7 * POINT
_NEIGHBOURS_SHARE = 0.2  # of every part of the latent, within a group or a stretch of time


@cache
def shared_part() -> float:
    """The latent's share at which models of 85% and 80% disagree on 15% of the rows."""
    both = USUAL_ACCURACY - (DISAGREEMENT + LEAD) / 2
    corner = ndtri([USUAL_ACCURACY, USUAL_ACCURACY - LEAD])
    return optimize.brentq(
        lambda r: stats.multivariate_normal.cdf(corner, cov=[[1, r], [r, 1]]) - both, 0, 0.99
    )


def whole_grid(world: "World") -> None:
    for layers in (1, 2, 3):
        for rate in (0.01, 0.1):
            for split in world.splits:
                for seed in range(world.plan.seeds):
                    world.train({"layers": layers, "trainer.lr": rate}, split, seed)


@dataclass(frozen=True)
class Latent:
    """A design. `memory` is the number of rows in time over which a correlation falls to 1/e."""

    seeds: int = 1
    folds: int | None = None
    splits: int = 1
    test_rows: int = 1000
    test_groups: int | None = None
    memory: int | None = None
    seed_points: float = 1.0
    accuracy: float = 0.825  # of an average candidate; the chosen one has about 85%
    sweep: Callable[["World"], None] = whole_grid

    def __call__(self, rng: np.random.Generator) -> list[Outcome]:
        """One sweep, against controls that are all level, and against controls that all trail."""
        world = World(self, rng)
        self.sweep(world)
        return [world.against_controls(lead) for lead in (0.0, LEAD)]


class World:
    def __init__(self, plan: Latent, rng: np.random.Generator) -> None:
        self.plan, self.rng, self.size = plan, rng, 5 * plan.test_rows
        self.trials, self._columns = Trials(METRICS["accuracy"]), {}
        if plan.test_groups:
            sizes = rng.lognormal(0, 0.5, 5 * plan.test_groups)
            self._columns["groups"] = rng.choice(len(sizes), self.size, p=sizes / sizes.sum())
        if plan.memory:
            self._columns["times"] = np.arange(self.size)
        self.splits = make_splits(np.zeros(self.size, int), plan.splits, plan.folds, **self._columns)
        self._effect = cache(lambda *_: rng.normal())
        self._field = cache(lambda *_: self._over_rows())
        self._truths: dict[str, float] = {}
        self._labels = np.zeros(self.size, int)

    def train(
        self, settings: Params, split: Split, seed: int, stop: Callable[[int, float], bool] | None = None
    ) -> TrialRecord:
        """A candidate. `stop` sees the validation accuracy of each epoch, and may prune it."""
        name, params = tuple(settings.items()), self.trials.params("vqc", settings, split, seed)
        level = ndtri(self.plan.accuracy) + _KEY_EFFECT * sum(self._effect(item) for item in name)
        luck = self._luck("vqc", split)
        # What a split repeats is averaged away. What it does not repeat belongs to the chosen model.
        repeated = {"seed": self.plan.seeds > 1 or self.plan.folds, "rows": self.plan.folds}
        level += sum(size * draw for kind, (size, draw) in luck.items() if not repeated[kind])
        self._truths[trial_id(params)] = float(ndtr(level))
        slack = _threshold(level, [luck[kind] for kind in luck if repeated[kind]]) - self._latent("vqc", name)
        for epoch in range(1, EPOCHS) if stop else ():
            untrained = 10 * POINT * math.exp(0.5 * self._effect("pace", name) - epoch / 2)
            if stop(epoch, float((slack[split.rows["val"]] > untrained).mean())):
                return self._add(params, split, slack > untrained, "pruned")
        if stop:
            stop(EPOCHS, float((slack[split.rows["val"]] > 0).mean()))
        return self._add(params, split, slack > 0)

    def against_controls(self, lead: float) -> Outcome:
        """Adds controls that truly trail the choice by `lead`. The constant is one of them."""
        choices = self.trials.problem().choices
        truth = fmean(self._truths[choice.complete[0].record.trial_id] for choice in choices.values())
        level = ndtri(truth - lead)
        self._labels = (self._latent(CONSTANT, None) > level).astype(int)
        varies = {"seed": self.plan.seeds * len(self.splits) > 1, "rows": len(self.splits) > 1}
        for split in self.splits:
            chosen = choices[split.fingerprints["test"]].complete[0].params
            settings = {key: chosen[key] for key in ("layers", "trainer.lr")}
            for model in CONTROLS:
                for seed in range(self.plan.seeds):
                    luck = [each for kind, each in self._luck(model, split).items() if varies[kind]]
                    right = self._latent(model, None) < _threshold(level, luck)
                    self._add(self.trials.params(model, settings, split, seed), split, right)
        return self.trials.outcome(truth, dict.fromkeys([*CONTROLS, CONSTANT], truth - lead))

    def _add(self, params: Params, split: Split, right: np.ndarray, state: str = "complete") -> TrialRecord:
        def predict() -> Predictions:
            return split.predictions(self._labels, two_columns(self._labels == right))

        return self.trials.add(params, split, float(right[split.rows["val"]].mean()), predict, state)

    def _luck(self, model: str, split: Split) -> dict[str, tuple[float, float]]:
        """The size and the draw of a trial's own luck, and of its training rows' for this kind of model."""
        return {
            "seed": (self.plan.seed_points * POINT, self.rng.normal()),
            "rows": (_TRAINING_SET_EFFECT, self._effect(model, split.fingerprints["data"])),
        }

    def _latent(self, model: str, configuration: Hashable) -> np.ndarray:
        """Of what models do not share, half lasts from one training to the next."""
        lasting = (self._field(model) + self._field(model, configuration)) / 2
        own = lasting + math.sqrt(0.5) * self._over_rows()
        return math.sqrt(shared_part()) * self._field() + math.sqrt(1 - shared_part()) * own

    def _over_rows(self) -> np.ndarray:
        alone = self.rng.standard_normal(self.size)
        if (groups := self._columns.get("groups")) is not None:
            common = self.rng.standard_normal(groups.max() + 1)[groups]
        elif self.plan.memory:
            kept = math.exp(-1 / self.plan.memory)
            common = signal.lfilter([math.sqrt(1 - kept**2)], [1, -kept], self.rng.standard_normal(self.size))
        else:
            return alone
        return math.sqrt(_NEIGHBOURS_SHARE) * common + math.sqrt(1 - _NEIGHBOURS_SHARE) * alone


def _threshold(level: float, luck: list[tuple[float, float]]) -> float:
    """Widened so that the accuracy, averaged over all such luck, is exactly that of `level`."""
    return level * math.hypot(1, *(size for size, _ in luck)) + sum(size * draw for size, draw in luck)
