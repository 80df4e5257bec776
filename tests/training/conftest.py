import pytest

from hqnn.config import load_config


@pytest.fixture
def tiny():
    """Configs on 4×4 images: 12 to train on, 8 to validate and 10 to test."""

    def make(**mapping):
        data = {"name": "bars_and_stripes", "samples": 60, "train": 12, "val": 8, "test": 10}
        trainer = {"epochs": 3, "batch_size": 4} | mapping.pop("trainer", {})
        return load_config(
            {"layers": 1, "data": data | mapping.pop("data", {}), "trainer": trainer} | mapping
        )

    return make
