"""The trial-folder format and its views. Importing this loads NumPy and nothing heavier."""

from hqnn.results.folders import (
    DamagedTrialError,
    amend_trial,
    clear_staging,
    find_trial,
    read_trained,
    read_trial,
    read_trials,
    trial_dir,
    write_trial,
    written_files,
)
from hqnn.results.manifest import Launch, read_launches, record_launch
from hqnn.results.predictions import Predictions, SplitPredictions, read_predictions
from hqnn.results.record import Param, TrialRecord, installed_versions
from hqnn.results.study import Study, read_study

__all__ = [
    "DamagedTrialError",
    "Launch",
    "Param",
    "Predictions",
    "SplitPredictions",
    "Study",
    "TrialRecord",
    "amend_trial",
    "clear_staging",
    "find_trial",
    "installed_versions",
    "read_launches",
    "read_predictions",
    "read_study",
    "read_trained",
    "read_trial",
    "read_trials",
    "record_launch",
    "trial_dir",
    "write_trial",
    "written_files",
]
