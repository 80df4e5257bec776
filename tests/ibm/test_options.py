"""The options of noisy backends: their values, their labels, and trials stored before they existed."""

import pytest

from hqnn.config import flat_params, load_config
from hqnn.config.backend import BackendConfig
from hqnn.errors import UserError
from hqnn.results import TrialRecord


def configured(name, **options):
    return load_config({"backend": {"name": name, **options}})


@pytest.mark.parametrize(
    ("name", "options", "label"),
    [
        ("lima", {"zne": [5, 1, 3], "crosstalk": 1}, "lima_zne_crosstalk"),
        ("lima", {"zne": [1, 3], "crosstalk": 2.5, "depolarizing": 0.1}, "lima_zne1-3_crosstalk2.5"),
        ("lima", {"noise": 4, "mitigate_readout": True, "day": 3}, "lima_x4_mitigate_readout"),
        ("oslo", {"physical_qubits": [0, 1], "seed": 2}, "oslo_physical_qubits0-1_seed2"),
        ("noisy", {"readout": 1e-5, "mitigate_readout": True}, "noisy_readout1e-05_mitigate_readout"),
        ("noisy", {"overrotation": 0.05, "day": 2, "noise": 2}, "noisy_overrotation0.05_day2"),
        ("ibm_fez", {"zne": True, "overrotation": 0.1}, "ibm_fez_zne"),
        ("native", {"zne": True, "damping": 0.1}, "native"),
    ],
)
def test_a_label_and_a_record_each_give_the_options_back(name, options, label):
    config = configured(name, **options)
    assert config.backend.label == label
    record = TrialRecord("id", "complete", {}, flat_params(config))
    for found in (BackendConfig().named(label), record.backend):
        assert (found.name, found.deciding_options()) == (name, config.backend.deciding_options())


def test_the_label_of_a_long_layout_can_name_a_file():
    labels = {BackendConfig("fez", physical_qubits=(*range(149), last)).label for last in (150, 151)}
    assert len(labels) == 2 and max(map(len, labels)) < 100


def test_a_label_overrides_the_shared_options():
    backend = {"name": "lima", "overrotation": 0.1, "day": 7}
    config = load_config(
        {"backend": backend, "eval_backend": ["quito", "lima_day2", "Lima_overrotation0_zne"]}
    )
    assert list(config.conditions) == ["quito_overrotation0.1_day7", "lima_overrotation0.1_day2", "lima_zne"]


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("native_x4", "backend=native does not read backend.noise"),
        ("lima_day", "gives no value for backend.day"),
        ("lima_day1.5", "gives no value for backend.day"),
        ("lima_mitigate_readout2", "gives no value"),
        ("noisy_damping2", "backend.damping=2.0: must be from 0 to 1"),
    ],
)
def test_bad_labels_are_named(label, message):
    with pytest.raises(UserError, match=message):
        BackendConfig().named(label)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("zne", value) for value in (3, [1], [1, 2], [1, 3, 3], [1, 101], [-1, 1], "maybe", [])),
        *(("depolarizing", value) for value in (-0.1, 5, True, float("nan"))),
        ("crosstalk", -1),
        ("crosstalk", "some"),
        ("overrotation", 2),
        ("day", 1.5),
        ("day", -1),
    ],
)
def test_bad_values_are_named(key, value):
    with pytest.raises(UserError, match=f"^backend.{key}="):
        configured("noisy", **{key: value})


def test_a_trial_from_before_an_option_had_its_default():
    today = flat_params(configured("lima", noise=2))
    later = ("zne", "crosstalk", "overrotation", "day")
    stored = {key: value for key, value in today.items() if key.removeprefix("backend.") not in later}
    record = TrialRecord("id", "complete", {}, stored)
    assert stored != today == record.training_params()
    assert record.backend.label == "lima_x2"
