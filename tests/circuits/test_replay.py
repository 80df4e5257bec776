"""The configured circuits are replayed, and a user's own is followed when what it reads changes."""

import copy
import pickle

import pytest
import torch

from hqnn.config import load_config
from hqnn.config.circuit import ENCODINGS, FAMILIES
from hqnn.config.user_code import load_function
from hqnn.models.quantum import CircuitBlock

OWN = """
import pennylane as qml

SETTINGS = {"scale": 1.0}

def arcs(inputs, wires):
    qml.AngleEmbedding(SETTINGS["scale"] * inputs, wires)

def turns(weights, wires, gate):
    for wire in wires:
        getattr(qml, gate)(weights[0, wire], wire)
"""


@pytest.mark.parametrize(
    "mapping",
    [
        *({"circuit": {"name": name}} for name in FAMILIES),
        *({"encoding": {"name": name}} for name in ENCODINGS if name != "in_circuit"),
        {"control": "unentangled"},
        {"control": "frozen", "shots": 10},
    ],
    ids=str,
)
def test_built_in_circuits_are_replayed(mapping):
    block = CircuitBlock(load_config({"qubits": 2, **mapping}), 4)
    block(torch.rand(3, 4))
    seconds = block.layer.setup_seconds
    block(torch.rand(3, 4))
    assert (block.layer.why_called, block.layer.setup_seconds) == (None, seconds)


def test_a_users_circuit_is_replayed_until_what_it_reads_changes(tmp_path):
    (path := tmp_path / "mine.py").write_text(OWN)
    circuit = {"function": f"{path}:turns", "options": {"gate": "RZ"}}
    config = load_config(
        {"qubits": 2, "circuit": circuit, "encoding": {"function": f"{path}:arcs", "scale": 1}}
    )
    block, inputs = CircuitBlock(config, 2), torch.rand(3, 2)
    for each in (block, copy.deepcopy(block), pickle.loads(pickle.dumps(block))):
        torch.testing.assert_close(each(inputs), inputs.cos())
        assert each.layer.why_called is None
    load_function("encoding.function", f"{path}:arcs").__globals__["SETTINGS"]["scale"] = 3.0
    torch.testing.assert_close(block(inputs), (3 * inputs).cos())
