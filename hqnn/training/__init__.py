"""One trial: a config goes in, a trial folder comes out."""

from hqnn.config.user_files import ChangedError
from hqnn.training.building import new_model
from hqnn.training.evaluation import predict_scores
from hqnn.training.fitting import fit
from hqnn.training.preparation import PreparedTrial, missing_evaluations, prepare_trial
from hqnn.training.runtime import DivergedError
from hqnn.training.stored import load_model
from hqnn.training.trial import complete_trial

__all__ = [
    "ChangedError",
    "DivergedError",
    "PreparedTrial",
    "complete_trial",
    "fit",
    "load_model",
    "missing_evaluations",
    "new_model",
    "predict_scores",
    "prepare_trial",
]
