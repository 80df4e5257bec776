import subprocess
import sys

import pytest

from hqnn.cli.devices import main
from hqnn.sweep.composing.composition import compose_config


def test_the_listing_needs_neither_torch_nor_qiskit():
    script = (
        "import sys, hqnn.cli.devices as d; d.main([]); assert not {'torch', 'qiskit'} & set(sys.modules)"
    )
    listing = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    rows = {row[0]: row[1:] for row in map(str.split, listing.splitlines()) if row}
    assert rows["lima"][:3] == ["5", "Falcon", "2021-03-15"]
    assert {"quito", "belem", "nairobi", "oslo", "torino"} <= set(rows)


def test_one_device_shows_both_readout_errors_and_its_links(capsys):
    assert main(["Lima"]) == 0
    rows = {row[0]: row[1:] for row in map(str.split, capsys.readouterr().out.splitlines()) if row}
    assert rows["0"][1:6] == ["1.18", "4.04", "60", "94", "1"]


@pytest.mark.parametrize(
    ("overrides", "name", "options"),
    [
        (["backend=lightning", "backend.noise=2"], "lightning", {}),
        (["backend=oslo", "backend.noise=2"], "oslo", {"noise": 2}),
        (
            ["backend=torino", "backend.physical_qubits=[3,2,1,0]"],
            "torino",
            {"physical_qubits": (3, 2, 1, 0)},
        ),
        (["backend=ibm", "backend.name=ibm_fez"], "ibm_fez", {"budget_seconds": 60}),
    ],
)
def test_the_backend_group(overrides, name, options):
    backend = compose_config(overrides).backend
    assert backend.name == name
    assert options.items() <= backend.options().items() if options else not backend.options()
