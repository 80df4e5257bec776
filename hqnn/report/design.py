"""What a study varied, and which of its trials can fairly be compared."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from hqnn.report.blocks import is_missing
from hqnn.results import Study, TrialRecord, read_predictions, trial_dir
from hqnn.results.study import TASK_KEYS, varying_keys

# Columns beside the trials' own settings and metrics. No config key starts with an underscore.
TRIAL, SEEDS, REPEAT, CONFIG, TASK, CONTROL = "_trial", "_seeds", "_repeat", "_config", "_task", "_control"

# Indexed by sample id: 1.0 where a trial was right, else 0.0.
Outcomes: TypeAlias = pd.Series

_SEED_KEYS = ("seed", "data.seed")


@dataclass(frozen=True)
class Design:
    """The current, complete trials of a study.

    Trials pair up by their `SEEDS`: `seed` and `data.seed`. A *configuration* is all the other settings.
    A *repeat* is one independent piece of evidence: a data split, or a `seed` if there is only one split.
    A *task* is a data set with its classes: accuracies on different tasks do not compete.

    Attributes:
        frame: One row per trial. `CONTROL` names the kind of control, or is empty.
        factors: The keys that vary among the trials under study, without those that follow from others.
        repeat_keys: The seeds, and the keys that follow them.
    """

    study: Study
    frame: pd.DataFrame
    factors: list[str]
    repeat_keys: list[str]
    _outcomes: dict[tuple[str, str | None], dict[str, Outcomes]] = field(default_factory=dict)

    @cached_property
    def main(self) -> pd.DataFrame:
        """The trials under study: all but the controls."""
        return self.frame[self.frame[CONTROL] == ""]

    @cached_property
    def samplers(self) -> list[str]:
        """The samplers, other than a grid, that chose trials."""
        return sorted({launch.sampler for launch in self.study.launches} - {"grid"})

    @cached_property
    def gridded(self) -> pd.DataFrame:
        """The trials under study that no sampler chose: the only ones to average over."""
        if not self.samplers:
            return self.main
        asked = {i for launch in self.study.launches if launch.sampler == "grid" for i in launch.trial_ids}
        return self.main[[trial.trial_id in asked for trial in self.main[TRIAL]]]

    def by_circuit(self, rows: pd.DataFrame, keys: Sequence[str] = ()) -> dict[str, pd.DataFrame]:
        """`rows` by circuit if circuits were swept and are not among `keys`; else one nameless group."""
        if "circuit" not in self.factors or "circuit" in keys:
            return {"": rows}
        return {circuit: rows[rows["circuit"] == circuit] for circuit in levels(rows["circuit"])}

    def matched(self, rows: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
        """The rows whose other settings and seeds were run with every combination of `keys`.

        Averages of these differ by `keys` alone, even where cells failed or have yet to run.
        """
        rows = rows.dropna(subset=list(keys))
        others = [key for key in self.factors if key not in keys and rows[key].notna().all()]
        cell = pd.Series(rows.groupby(list(keys), sort=False).ngroup())
        present = cell.groupby(rows.groupby([*others, SEEDS], sort=False).ngroup()).transform("nunique")
        return rows[present == np.prod([rows[key].nunique() for key in keys])]

    def outcomes(self, trial: TrialRecord, split: str, backend: str | None = None) -> Outcomes:
        """Which samples of `val` or `test` a trial got right, on its own backend or an `eval_backend`."""
        if (key := (trial.trial_id, backend)) not in self._outcomes:
            stored = read_predictions(trial_dir(self.study.folder, trial.trial_id), backend)
            parts = {"val": stored.val, "test": stored.test}
            self._outcomes[key] = {n: pd.Series(p.correct, p.ids, dtype=float) for n, p in parts.items()}
        return self._outcomes[key][split]

    def describe(self, row: pd.Series) -> str:
        """A configuration as the overrides that select it within this study."""
        keys = self.factors or [key for key in ("model", "circuit", "qubits", "layers") if key in row]
        return " ".join(f"{key}={shlex.quote(str(row[key]))}" for key in keys if not is_missing(row[key]))


def read_design(study: Study) -> Design:
    # A specialist's accuracy is on a part of the task, and so another measure.
    whole = (trial for trial in study.current() if not trial.is_specialist)
    trials = _with_nulls(sorted(whole, key=lambda trial: trial.trial_id))
    repeat_keys = _repeat_keys(trials)
    quantum = {trial.trial_id for trial in trials if trial.has_circuit and not trial.is_control}
    controls = [trial.control_name if quantum and trial.trial_id not in quantum else "" for trial in trials]
    settings = pd.DataFrame([trial.params for trial in trials], dtype=object)
    metrics = pd.DataFrame([trial.metrics for trial in trials], dtype=float)
    frame = pd.concat([settings, metrics.where(np.isfinite(metrics))], axis=1)
    task_keys = [key for key in varying_keys(trials) if key in TASK_KEYS]
    independent = ["data.seed" if "data.seed" in varying_keys(trials) else "seed"]
    frame = frame.assign(
        **{
            TRIAL: pd.Series(trials, dtype=object),
            CONTROL: controls,
            SEEDS: [_label(trial, _SEED_KEYS) for trial in trials],
            REPEAT: [_label(trial, independent) for trial in trials],
            TASK: [_label(trial, task_keys) for trial in trials],
            CONFIG: pd.factorize(np.array([settings_label(trial, repeat_keys) for trial in trials]))[0],
        }
    )
    main = [trial for trial, control in zip(trials, controls, strict=True) if not control]
    swept = [key for launch in study.launches for key in launch.swept]
    varying = [key for key in varying_keys(main) if key not in repeat_keys]
    return Design(study, frame, _independent(frame[frame[CONTROL] == ""], varying, swept), repeat_keys)


def levels(values: Iterable[Any]) -> list[Any]:
    """The distinct values: numbers in order, then text, as in 100, 1024, exact."""
    distinct = {value for value in values if not is_missing(value)}
    return sorted(distinct, key=lambda value: (isinstance(value, str), value))


def settings_label(trial: TrialRecord, without: Iterable[str]) -> str:
    """Equal for trials whose settings agree but for the keys in `without`."""
    return _label(trial, sorted(trial.params.keys() - set(without)))


def _label(trial: TrialRecord, keys: Iterable[str]) -> str:
    return " ".join(f"{key}={trial.params[key]}" for key in keys if trial.params.get(key) is not None)


def _with_nulls(trials: list[TrialRecord]) -> list[TrialRecord]:
    """Make `null` a value where it was a choice, as in `data.pca=null,16`.

    Trials also lack the keys that do not apply to them, as `circuit.seed` does not to `circuit=basic`.
    There the section's option, or the kind of control, decides whether the key is there.
    """
    settings = pd.DataFrame([trial.params for trial in trials], dtype=object)
    for key in (key for key in settings if "." in key):
        section = key.partition(".")[0]
        rows = settings[settings[section].notna()] if section in settings else settings[:0]
        present = rows[key].notna()
        if present.nunique() < 2:
            continue
        options = [other for other in (section, "control") if other in rows]
        if present.groupby([rows[other] for other in options], dropna=False).nunique().max() > 1:
            unset = set(present.index[~present])
            trials = [
                replace(t, params=t.params | {key: "null"}) if i in unset else t for i, t in enumerate(trials)
            ]
    return trials


def _repeat_keys(trials: Sequence[TrialRecord]) -> list[str]:
    """The two seeds, and any other seed or bag number that only follows them."""
    keys = list(_SEED_KEYS)
    for key in varying_keys(trials):
        if key not in keys and key.endswith((".seed", ".bag")):
            pairs = {(_label(t, keys), t.params[key]) for t in trials if t.params.get(key) is not None}
            if len(pairs) == len({repeat for repeat, _ in pairs}):
                keys.append(key)
    return keys


def _independent(rows: pd.DataFrame, varying: list[str], swept: list[str]) -> list[str]:
    """Drop the keys that nobody swept and another decides, as `circuit` decides `circuit.topology`."""

    def decides(first: str, second: str) -> bool:
        is_continuous = any(isinstance(value, float) for value in rows[first].dropna())
        return not is_continuous and rows.groupby(first, sort=False)[second].nunique().max() <= 1

    kept = [key for key in dict.fromkeys(swept) if key in varying]
    for key in sorted(varying, key=lambda key: key.count(".")):
        if key not in kept and not any(decides(earlier, key) for earlier in kept):
            kept.append(key)
    return kept
