"""Loaders, splits, and preprocessing fitted on the training split."""

from hqnn.data.loading import Split, Splits, load_splits
from hqnn.data.preprocessing import Preprocessor

__all__ = ["Preprocessor", "Split", "Splits", "load_splits"]
