"""The trials that `controls=true` adds beside a candidate."""

from dataclasses import replace

from hqnn.config.canonical import canonical_config
from hqnn.config.models import BoostingConfig, CnnConfig, ForestConfig, LinearConfig, MlpConfig, SvmConfig
from hqnn.config.schema import TrialConfig
from hqnn.data import load_splits


def control_configs(config: TrialConfig, rivals: int = 1) -> list[TrialConfig]:
    """The controls of `config`, on its split and seed. Cells that share a control give equal configs.

    Each classical model tries as many settings as there are `rivals`, the configurations that compete.
    """
    if config.control != "none":
        return []
    base = replace(config, controls=False, diagnostics=False)
    models = [LinearConfig(), MlpConfig(), SvmConfig(), ForestConfig(), BoostingConfig()]
    if load_splits(config.data, config.task).train.features.ndim == 4:
        models.append(CnnConfig())
    ablations = [replace(base, control=control) for control in config.model.ablations if config.model.quantum]
    tuning = min(config.tuning, rivals * config.n_settings)
    baselines = [replace(base, model=model, control="tuned", tuning=tuning) for model in models]
    return [canonical_config(control) for control in ablations + baselines]
