"""Which MLflow experiment a study's runs go to."""

from collections.abc import Iterable
from itertools import chain, count
from typing import NamedTuple

STUDY_TAG = "hqnn.study"

# Tells the UI that the experiment holds training runs, not language-model traces.
NEW_EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}


class Experiment(NamedTuple):
    """`id` is None for one that is yet to be made. `study` is the value of its `STUDY_TAG`."""

    id: str | None
    name: str
    deleted: bool = False
    study: str | None = None


def choose_experiment(study: str, experiments: Iterable[Experiment]) -> Experiment:
    """The one tagged with the study, whatever it is called by now; or else the one of the study's name.

    A name is passed over if it is another study's, or that of someone else's experiment in the bin.
    """
    by_name = {experiment.name: experiment for experiment in experiments}
    if tagged := [experiment for experiment in by_name.values() if experiment.study == study]:
        return min(tagged, key=lambda found: (found.deleted, found.name != study, found.name))
    names = chain([study], (f"{study} ({number})" for number in count(2)))
    candidates = (by_name.get(name, Experiment(None, name)) for name in names)
    return next(found for found in candidates if found.study is None and not found.deleted)
