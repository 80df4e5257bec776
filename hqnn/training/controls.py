"""The trials that `controls=true` adds beside a quantum one."""

from dataclasses import replace

from hqnn.config.canonical import canonical_config
from hqnn.config.models import CnnConfig, LinearConfig, MlpConfig, ModelConfig, SvmConfig
from hqnn.config.schema import Control, TrialConfig
from hqnn.data import load_splits

_ABLATIONS: tuple[Control, ...] = ("frozen", "unentangled", "classical")


def control_configs(config: TrialConfig) -> list[TrialConfig]:
    """The controls of `config`, on its split and seed. Cells that share a control give equal configs."""
    if config.control != "none":
        return []
    base = replace(config, controls=False, diagnostics=False)
    models: list[ModelConfig] = [LinearConfig(), MlpConfig(), SvmConfig()]
    if load_splits(config.data).train.features.ndim == 4:
        models.append(CnnConfig())
    ablations = [replace(base, control=control) for control in _ABLATIONS if config.model.quantum]
    baselines = [replace(base, model=model, control="tuned") for model in models]
    return [canonical_config(control) for control in ablations + baselines]
