"""A world for every metric: one trained model and eight controls, whose errors are partly shared."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import expit
from verdicts_study import CONTROLS, Outcome, Trials, make_splits, two_columns

from hqnn.analysis.answer import CONSTANT
from hqnn.task import METRICS, constant_scores

_TRUTH_ROWS = 2_000_000
_WORSE = 1.5  # times our own noise, in a control that trails


@dataclass(frozen=True)
class Scores:
    """`positives` is the second class's share. A regression's errors have heavy tails."""

    metric: str
    test_rows: int
    positives: float | None = None

    def __call__(self, rng: np.random.Generator) -> list[Outcome]:
        """Against controls that are all level, and against controls that all trail."""
        metric, outcomes = METRICS[self.metric], []
        constant, truths = self._truths
        for noise in (1.0, _WORSE):
            labels, *scores = self._draw(rng, 5 * self.test_rows, [1.0, *[noise] * len(CONTROLS)])
            (split,) = make_splits(labels if self.positives else np.zeros(len(labels), int))
            trials = Trials(metric)
            for model, own in zip(("vqc", *CONTROLS), scores, strict=True):
                predict = partial(split.predictions, labels, own)
                validation = metric.measure(labels[split.rows["val"]], own[split.rows["val"]]).value
                trials.add(trials.params(model, {}, split, 0), split, validation, predict, constant=constant)
            theirs = dict.fromkeys(CONTROLS, truths[noise]) | {CONSTANT: truths[CONSTANT]}
            outcomes.append(trials.outcome(truths[1.0], theirs))
        return outcomes

    @cached_property
    def _truths(self) -> tuple[np.ndarray, dict[float | str, float]]:
        metric = METRICS[self.metric]
        labels, ours, worse = self._draw(np.random.default_rng(0), _TRUTH_ROWS, [1.0, _WORSE])
        constant = constant_scores(metric, labels, 2)
        scores = {1.0: ours, _WORSE: worse, CONSTANT: np.broadcast_to(constant, ours.shape)}
        return constant, {name: metric.measure(labels, own).value for name, own in scores.items()}

    def _draw(self, rng: np.random.Generator, rows: int, noises: list[float]) -> Iterator[np.ndarray]:
        """The labels, and then the scores of a model for each of `noises`."""
        if self.positives is None:
            known = rng.standard_normal(rows)
            yield known + 0.5 * rng.standard_t(5, rows)
            yield from (known + 0.25 * noise * rng.standard_t(5, rows) for noise in noises)
            return
        labels = (rng.random(rows) < self.positives).astype(int)
        evidence = 2 * labels - 1 + math.sqrt(0.75) * rng.standard_normal(rows)
        yield labels
        # Log odds as a model with balanced class weights gives them, or for F1 as one without.
        prior = math.log(self.positives / (1 - self.positives)) if self.metric == "f1" else 0.0
        for noise in noises:
            yield two_columns(expit(2 * (evidence + 0.5 * noise * rng.standard_normal(rows)) + prior))
