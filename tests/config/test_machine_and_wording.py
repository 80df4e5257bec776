import pytest

from hqnn import machine
from hqnn.config import load_config
from hqnn.errors import UserError
from hqnn.results.mlflow.remote import RemoteStore
from hqnn.training import prepare_trial
from hqnn.wording import without_secrets


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgresql://ann:p@ss@db/x", "postgresql://ann:***@db/x"),
        ("postgresql://ann@db/x", "postgresql://ann@db/x"),
        ("mysql://db/x?password=secret&a=1", "mysql://db/x?password=***&a=1"),
        ("https://token@host/x", "https://***@host/x"),
        ("http://ann:secret@host:5000", "http://***@host:5000"),
        ("http://host:5000/x", "http://host:5000/x"),
    ],
)
def test_passwords_and_tokens_are_hidden(url, shown):
    assert without_secrets(url) == RemoteStore(url, "study").address == shown


def test_a_state_past_the_containers_memory_limit_is_refused(tmp_path, monkeypatch):
    config = load_config({"model": "dressed", "qubits": 23, "layers": 6, "data": "iris"})
    (limit := tmp_path / "memory.max").write_text(f"{2**30}\n")
    monkeypatch.setattr(machine, "_CONTAINER_LIMITS", (tmp_path / "absent", limit))
    machine.total_bytes.cache_clear()
    try:
        with pytest.raises(UserError, match="memory holds a state of 22"):
            prepare_trial(config)
    finally:
        machine.total_bytes.cache_clear()
