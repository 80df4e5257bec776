"""Ensembles of a study's trials, voted from stored predictions. Loads neither torch nor PennyLane."""

from hqnn.voting.options import VoteOptions
from hqnn.voting.saved import SavedEnsemble, load_ensemble
from hqnn.voting.vote import VoteResult, vote_study

__all__ = ["SavedEnsemble", "VoteOptions", "VoteResult", "load_ensemble", "vote_study"]
