import pytest

from hqnn.config import canonical_config
from hqnn.models.quantum import blocks_of
from hqnn.training import prepare_trial
from hqnn.training.building import untrained_model
from hqnn.training.controls import control_configs


def classical(config):
    return next(each for each in control_configs(config) if each.control == "classical")


@pytest.mark.parametrize("encoding", ["angle", "reupload", "iqp", "amplitude"])
@pytest.mark.parametrize("model", ["quanv", "vqc", "dressed"])
def test_the_classical_control_replaces_the_circuit_and_nothing_else(tiny, model, encoding):
    config = tiny(model=model, encoding=encoding)
    hybrid = untrained_model(canonical_config(config))
    control = untrained_model(prepare_trial(classical(config)).config)
    (block,) = blocks_of(hybrid)
    place = next(name for name, module in hybrid.named_modules() if module is block)

    def around(network):
        return {name: p.shape for name, p in network.named_parameters() if not name.startswith(place)}

    assert control.get_submodule(place)[0].weight.shape == (config.qubits, block.function.n_features)
    assert around(control) == around(hybrid)


def test_only_encodings_of_one_width_share_a_classical_control(tiny):
    angle, iqp, amplitude = (
        classical(tiny(model="dressed", encoding=e)) for e in ("angle", "iqp", "amplitude")
    )
    assert angle == iqp != amplitude
