"""The typed config of a trial. Imports neither Hydra, torch nor PennyLane."""

from hqnn.config.canonical import canonical_config, flat_params
from hqnn.config.loading import load_config
from hqnn.config.schema import TrialConfig

__all__ = ["TrialConfig", "canonical_config", "flat_params", "load_config"]
