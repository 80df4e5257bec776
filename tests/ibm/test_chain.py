from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from hqnn.backends.ibm.calibration import GateQuality, load_snapshot
from hqnn.backends.ibm.chain import chain_layout, longest_chain, wires_in_line
from hqnn.backends.ibm.placement import place
from hqnn.config.backend import BackendConfig
from hqnn.engine.circuit import Circuit, Gate


def joining(n_wires, pairs):
    return Circuit(n_wires, tuple(Gate("CZ", pair) for pair in pairs), 0, 0, ((0,),))


def all_chains(device):
    pending = [(qubit,) for qubit in device.usable]
    while pending:
        yield (chain := pending.pop())
        pending += [(*chain, other) for other in device.neighbours[chain[-1]] if other not in chain]


@pytest.mark.parametrize("name", ["yorktown", "guadalupe", "melbourne", "auckland"])
def test_no_chain_has_less_error_than_the_chosen_one(name):
    """The qubits are made alike, so that the links alone decide."""
    real, rng = load_snapshot(name), np.random.default_rng(0)
    errors = {frozenset(where): rng.uniform(0, 0.1) * (len(where) - 1) for _, where in real.gates}
    gates = {key: GateQuality(errors[frozenset(key[1])], 1e-7) for key in real.gates}
    device = replace(real, gates=gates, qubits=dict.fromkeys(real.qubits, real.qubits[0]))

    def fidelity(chain):
        return np.prod([1 - errors[frozenset(link)] for link in pairwise(chain)])

    best = {len(chain): fidelity(chain) for chain in sorted(all_chains(device), key=fidelity)}
    assert longest_chain(device) == max(best)
    for length in range(2, max(best) + 1):
        chain = chain_layout(joining(length, pairwise(range(length))), device)
        assert len(set(chain)) == length and fidelity(chain) == pytest.approx(best[length])
    assert chain_layout(joining(length + 1, pairwise(range(length + 1))), device) is None


@pytest.mark.parametrize("flaw", [{"t1": 1e-7, "t2": 1e-7}, {"reads_zero_for_one": 0.9}])
def test_a_bad_qubit_is_avoided(flaw):
    fez, circuit = load_snapshot("fez"), joining(30, pairwise(range(30)))
    bad = chain_layout(circuit, fez)[15]
    worse = replace(fez, qubits=fez.qubits | {bad: fez.qubits[bad]._replace(**flaw)})
    assert bad not in chain_layout(circuit, worse)


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        ([(3, 0), (2, 4), (0, 2), (0, 3)], [3, 0, 2, 4, 1]),
        ([(0, 1), (0, 2), (0, 3)], None),
        ([(0, 1), (1, 2), (2, 0)], None),
        ([], None),
    ],
)
def test_wires_are_put_in_line_where_they_can_be(pairs, expected):
    assert wires_in_line(joining(5, pairs)) == expected


@pytest.mark.parametrize(("name", "n_wires"), [("fez", 100), ("sherbrooke", 100), ("miami", 40)])
def test_a_long_line_needs_no_routing_in_any_order_of_wires(line, name, n_wires):
    order, device = np.random.default_rng(0).permutation(n_wires).tolist(), load_snapshot(name)
    facts = place(line(order)[0], False, device, BackendConfig(name)).facts
    qubits = facts["physical_qubits"]
    assert facts["two_qubit_gates"] == 2 * (n_wires - 1) and len(qubits) == n_wires
    assert all(qubits[second] in device.neighbours[qubits[first]] for first, second in pairwise(order))
