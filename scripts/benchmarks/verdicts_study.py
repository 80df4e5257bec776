"""A study in memory, with the keys and fingerprints of real trials, and its answer beside the truth."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hqnn.analysis import Answer, Design, Problem, answer
from hqnn.config.data import DataConfig
from hqnn.config.models import ABLATIONS
from hqnn.data.dataset import Dataset, content_digest
from hqnn.data.splitting import split_rows
from hqnn.results import Param, Predictions, SplitPredictions, Study, TrialRecord
from hqnn.results.manifest import Launch
from hqnn.task import Metric

CONTROLS = (*ABLATIONS, "linear", "mlp", "svm", "forest", "boosting")

Params = dict[str, Param]


class Split(NamedTuple):
    """`keys` are the `data.seed` and `data.fold` that give these rows."""

    keys: Params
    rows: dict[str, np.ndarray]
    groups: np.ndarray | None
    fingerprints: dict[str, str]

    def predictions(self, labels: np.ndarray, scores: np.ndarray) -> Predictions:
        """Of the labels and scores of all the data's rows, those that a trial stores."""
        val, test = (
            SplitPredictions(ids, labels[ids], scores[ids], None if self.groups is None else self.groups[ids])
            for ids in (self.rows["val"], self.rows["test"])
        )
        return Predictions(np.arange(scores.shape[1] if scores.ndim > 1 else 0), val, test)


@dataclass(frozen=True)
class Outcome:
    """An answer, the true score, and the true lead over each control."""

    answer: Answer
    truth: float
    leads: Mapping[str, float]


def make_splits(
    strata: np.ndarray, count: int = 1, folds: int | None = None, **columns: np.ndarray
) -> list[Split]:
    """The default 60/20/20 split for `count` values of `data.seed`. `columns` are `groups` or `times`."""
    dataset, splits = Dataset(np.empty((len(strata), 0)), strata, **columns), []
    for seed in range(count):
        for fold in range(folds) if folds else [None]:
            rows, groups = split_rows(strata, dataset, DataConfig(seed=seed, folds=folds, fold=fold))
            keys: Params = {"data.seed": seed} | ({"data.folds": folds, "data.fold": fold} if folds else {})
            prints = {"source": "all", "data": repr(keys), "test": content_digest(rows["test"])}
            splits.append(Split(keys, rows, groups, prints))
    return splits


def two_columns(positive: np.ndarray) -> np.ndarray:
    return np.stack([1.0 - positive, positive], axis=1)


class Trials:
    """The trials so far. Predictions are made only when the analysis reads them."""

    def __init__(self, metric: Metric, sampler: str = "grid") -> None:
        self.metric, self.sampler = metric, sampler
        self._records: dict[str, TrialRecord] = {}
        self._predict: dict[str, Callable[[], Predictions]] = {}

    def params(self, model: str, settings: Params, split: Split, seed: int) -> Params:
        """`model` is `vqc` or one of `CONTROLS`. An ablation keeps the `settings` that it has a use for."""
        shared = {"task": self.metric.task, "metric": self.metric.name, "data": "csv", "seed": seed}
        shared |= split.keys
        if model not in ("vqc", *ABLATIONS):
            return shared | {"model": model, "control": "tuned"}
        own = {"circuit": "strong", "backend": "native", **settings}
        if model == "classical":
            own = {key: value for key, value in own.items() if key.startswith("trainer.")}
        return shared | {"model": "vqc", "control": "none" if model == "vqc" else model} | own

    def add(
        self,
        params: Params,
        split: Split,
        validation: float,
        predict: Callable[[], Predictions],
        state: Any = "complete",
        constant: Any = (1.0, 0.0),
    ) -> TrialRecord:
        """Replaces an earlier trial with the same keys."""
        prints = split.fingerprints | {"hqnn": "code"}
        if "circuit" in params:
            prints["circuit"] = f"{params.get('layers')} {params['control'] == 'unentangled'}"
        metrics, name = {self.metric.column("val"): validation}, trial_id(params)
        self._predict[name] = predict
        self._records[name] = TrialRecord(
            name, state, {}, params, metrics, [], {"constant": constant}, prints
        )
        return self._records[name]

    def problem(self) -> Problem:
        launch = Launch([], sampler=self.sampler, trial_ids=list(self._records))
        study = Study(Path("simulated"), list(self._records.values()), [launch], [])
        (problem,) = Design(study, lambda trial, _: self._predict[trial.trial_id]()).problems
        return problem

    def outcome(self, truth: float, theirs: Mapping[str, float]) -> Outcome:
        """`theirs` are the controls' true scores, the constant's among them."""
        found = answer(self.problem())
        assert found and {control.name for control in found.controls} == set(theirs)
        leads = {name: self.metric.sign * (truth - score) for name, score in theirs.items()}
        return Outcome(found, truth, leads)


def trial_id(params: Params) -> str:
    return content_digest(sorted(params.items()))
