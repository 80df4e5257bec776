"""Each trial's place in its study: its problem, configuration, split, repeat and role."""

import math
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum

from hqnn.analysis.estimates import Repeat
from hqnn.analysis.selection import grouped
from hqnn.config.keys import PROBLEM_KEYS, REPEAT_KEYS, SOURCE_KEYS, SPLIT_KEYS
from hqnn.digest import digest
from hqnn.results import Param, TrialRecord
from hqnn.results.study import varying_keys
from hqnn.task import METRICS, Metric
from hqnn.task.metrics import with_positive

# What the traced gates settle, so that two spellings of one circuit are one configuration.
_LAYOUT_KEYS = {"circuit", "circuit.seed", "circuit.entangler", "circuit.topology", "observable"} | {
    "readout",
    "encoding",
    "encoding.axis",
    "encoding.per_layer",
}
_CODE = ("own_files", "libraries", "hqnn", "calibration")


class Role(Enum):
    CANDIDATE = "candidate"
    ABLATION = "ablation"
    CLASSICAL = "classical control"
    MEMBER = "ensemble member"  # it answers one binary question, so its scores are another measure
    REFIT = "refit"  # trained on all folds, so it has no validation and competes with nothing


@dataclass(frozen=True, eq=False)
class Result:
    """A trial in its place. `params` are the record's, less the options that only an evaluation read."""

    record: TrialRecord
    params: Mapping[str, Param]
    problem: str
    metric: Metric
    configuration: str
    split: str
    repeat: Repeat
    role: Role

    @property
    def is_complete(self) -> bool:
        return self.record.state == "complete"

    @property
    def validation(self) -> float:
        return self.value(self.metric.column("val"))

    @property
    def cost(self) -> float:
        return self.record.metrics.get("circuit_executions", 0.0)

    def value(self, column: str) -> float:
        return math.nan if self.record.state == "failed" else self.record.metrics.get(column, math.nan)


def repeat_keys(trials: Sequence[TrialRecord], averaged: Collection[str]) -> list[str]:
    """The keys whose values are averaged: those that always are, those asked for, and seeds that follow."""
    keys = list(dict.fromkeys([*REPEAT_KEYS, *averaged]))
    for key in varying_keys(trials):
        if key not in keys and key.endswith(".seed"):
            pairs = {(_values(t.params, keys), t.params[key]) for t in trials if key in t.params}
            if len(pairs) == len({repeat for repeat, _ in pairs}):
                keys.append(key)
    return keys


def place(
    trials: Sequence[TrialRecord],
    repeats: Sequence[str],
    usual_metric: Callable[[Sequence[TrialRecord]], Metric],
) -> list[Result]:
    """`usual_metric` is asked about the trials of one source that name no metric."""
    results = []
    for source, same_data in _by_source(trials).items():
        unnamed = [trial for trial in same_data if "metric" not in trial.params]
        usual = usual_metric(unnamed).name if unnamed else None
        splits = {_split_settings(t): t.fingerprints["test"] for t in same_data if "test" in t.fingerprints}
        for name, own in grouped(same_data, lambda t, usual=usual: t.params.get("metric", usual)).items():  # type: ignore[misc]
            metric = with_positive(METRICS[str(name)], min(trial.facts.get("positive", 1) for trial in own))
            params = [trial.training_params() for trial in own]
            results += [
                Result(
                    trial,
                    its_params,
                    digest([source, name]),
                    metric,
                    configuration,
                    trial.fingerprints.get("test") or splits.get(key := _split_settings(trial), repr(key)),
                    tuple((key, its_params[key]) for key in repeats if its_params.get(key) is not None),
                    role,
                )
                for trial, its_params, configuration, role in zip(
                    own, params, _configurations(own, params, repeats), _roles(own), strict=True
                )
            ]
    return results


def settings(params: Mapping[str, Param], repeats: Collection[str]) -> dict[str, Param]:
    """The keys that make a configuration."""
    others = {*repeats, *PROBLEM_KEYS, *SPLIT_KEYS}
    return {key: value for key, value in params.items() if key not in others and value is not None}


def _by_source(trials: Sequence[TrialRecord]) -> dict[str, list[TrialRecord]]:
    """Data counts by its content. A trial that recorded none joins those that read it with the same keys."""
    known = {
        _values(t.params, SOURCE_KEYS): t.fingerprints["source"] for t in trials if "source" in t.fingerprints
    }

    def source(trial: TrialRecord) -> str:
        keys = _values(trial.params, SOURCE_KEYS)
        return trial.fingerprints.get("source") or known.get(keys, repr(keys))

    return grouped(trials, source)


def _split_settings(trial: TrialRecord) -> Hashable:
    return _values(trial.params, SPLIT_KEYS)


def _configurations(
    trials: Sequence[TrialRecord], params: Sequence[Mapping[str, Param]], repeats: Sequence[str]
) -> list[str]:
    def name(trial: TrialRecord, keys: Mapping[str, Param], without: Collection[str] = ()) -> str:
        own = [item for item in settings(keys, repeats).items() if item[0] not in without]
        return repr([sorted(own), "data.bag" in keys, [trial.fingerprints.get(kind) for kind in _CODE]])

    names = [name(*pair) for pair in zip(trials, params, strict=True)]
    gates: dict[str, Hashable] = {}
    for key, indexes in grouped(range(len(trials)), names.__getitem__).items():
        first = indexes[0]
        circuits = frozenset(trials[index].fingerprints.get("circuit") for index in indexes)
        gates[key] = key if None in circuits else (name(trials[first], params[first], _LAYOUT_KEYS), circuits)
    shared = {same: min(keys) for same, keys in grouped(gates, gates.__getitem__).items()}
    return [shared[gates[key]] for key in names]


def _roles(trials: Sequence[TrialRecord]) -> list[Role]:
    """Beside quantum models, classical ones are controls. With nothing else, controls are the candidates."""

    def standing(trial: TrialRecord) -> tuple[bool, bool]:
        return not trial.is_control, trial.has_circuit and not trial.is_control

    top = max(map(standing, trials))

    def role(trial: TrialRecord) -> Role:
        if trial.is_refit:
            return Role.REFIT
        if trial.is_specialist:
            return Role.MEMBER
        if standing(trial) == top:
            return Role.CANDIDATE
        return Role.ABLATION if trial.is_ablation else Role.CLASSICAL

    return [role(trial) for trial in trials]


def _values(params: Mapping[str, Param], keys: Sequence[str]) -> tuple[Param, ...]:
    return tuple(params.get(key) for key in keys)
