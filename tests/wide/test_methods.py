"""Each method by itself, on circuits small enough for default.mixed."""

import numpy as np
import pytest
import torch
from scipy.stats import chisquare

from hqnn.backends import methods
from hqnn.backends.interface import Shots
from hqnn.backends.lowering import lowered
from hqnn.backends.mixed import MixedProgram
from hqnn.backends.readings import Readout
from hqnn.engine.circuit import Parameters
from hqnn.engine.contraction.chain import Chain
from hqnn.engine.contraction.plan import ContractionPlan
from hqnn.engine.contraction.simulator import ContractionSimulator
from hqnn.engine.density import batch, flat_plan
from hqnn.engine.density.network import Network
from hqnn.engine.density.plan import readings_of
from hqnn.engine.threads import set_threads

from .references import assert_agrees, layered_case, on_default_mixed, random_case, with_all_outcomes

SAMPLERS = ["mixed_state", "trajectories", "contraction"]


def contracting(circuit):
    program = MixedProgram(circuit)
    chain = Chain(Network(lowered(program.gates).operations), circuit.measured)
    plan = ContractionPlan(chain).read(readings_of(circuit.parities, circuit.marginals))
    program.methods.exact = methods.Exact("contraction", chain.width, ContractionSimulator(plan))
    return program


@pytest.fixture(autouse=True)
def plans_of_its_own():
    yield
    methods.methods_for.cache_clear()


@pytest.fixture
def sampling(monkeypatch):
    """A program that can draw by one method only."""

    def build(name, circuit, readout=(), mitigate=False):
        program = MixedProgram(circuit, lambda gates: lowered(gates, readout), mitigate)
        monkeypatch.setattr(methods, "_SMALL_BITS", 0)
        monkeypatch.setattr(methods, "_DRAWING_LEAD_BITS", -20)
        (own,) = (option for option in program.methods.sampled if option.name == name)
        program.methods.sampled = [own]
        return program

    return build


@pytest.mark.parametrize("seed", range(14))
def test_contraction_matches_default_mixed(seed):
    case = random_case(seed, n_wires=2 + seed % 5, length=8 + seed // 2)
    run = contracting(case.circuit).run(case.parameters, None, True)
    assert_agrees(run, on_default_mixed(case), case.parameters)


@pytest.mark.parametrize("saved_bytes", [0, 2**27])
@pytest.mark.parametrize("build", [MixedProgram, contracting])
def test_gradients_from_saved_states_and_from_recomputed_ones(monkeypatch, build, saved_bytes):
    monkeypatch.setattr(flat_plan, "tape_length", lambda steps, bits: 300)
    monkeypatch.setattr(batch, "_SAVED_BYTES", saved_bytes)
    case = layered_case("brick", 4, 2, noisy=True, batch=6)
    program = build(case.circuit)
    assert program.methods.exact.simulator.saved_vectors > 0
    assert_agrees(program.run(case.parameters, None, True), on_default_mixed(case), case.parameters)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("name", SAMPLERS)
def test_shots_follow_the_joint_distribution(sampling, name, seed):
    """Noise from faint to overwhelming, uneven readout error, and a wire that is not measured."""
    n_wires, total = 3 + seed % 3, 60_000
    case = random_case(
        seed, n_wires, 11 if name == "contraction" else 30, [0.03, 0.15, 0.9][seed % 3], batch=2
    )
    case = with_all_outcomes(case, range(seed % 2, n_wires))
    readout = tuple(Readout(0.02 * wire, 0.9) for wire in case.circuit.measured)
    confusion = np.eye(1)
    for bias, contrast in readout:
        zeros = (1 + bias + contrast * np.array([1, -1])) / 2
        confusion = np.kron(confusion, np.column_stack([zeros, 1 - zeros]))
    expected = on_default_mixed(case).numpy(force=True) @ confusion
    program = sampling(name, case.circuit, readout)
    found = program.run(case.parameters, Shots(total, np.random.default_rng(seed)), False).values.numpy()
    assert program.facts()["simulation"] == name
    assert chisquare(total * found, total * expected, axis=1).pvalue.min() > 1e-4


@pytest.mark.parametrize("mitigate", [False, True])
@pytest.mark.parametrize(("name", "total"), [("trajectories", 1), *((name, 50) for name in SAMPLERS)])
def test_shots_scatter_around_the_exact_outputs_as_the_variance_says(sampling, name, total, mitigate):
    _, circuit, (shared, batched, _) = random_case(5, 4, 12, batch=1)
    program = sampling(name, circuit, (Readout(0.1, 0.8),) * len(circuit.measured), mitigate)
    parameters = Parameters(shared, batched.repeat(3000, 1))
    sampled = program.run(parameters, Shots(total, np.random.default_rng(0)), True)
    errors = sampled.values - program.run(parameters, None, False).values
    assert (errors.mean(0).abs() <= 4 * errors.std(0) / 3000**0.5).all()
    weights = torch.linspace(-1, 1, circuit.n_outputs, dtype=torch.float64)
    predicted = sampled.variance(weights.expand(3000, -1)).mean() / total
    assert float((errors @ weights).var() / predicted) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("name", SAMPLERS[1:])
def test_shots_depend_on_the_seed_and_their_own_row_alone(sampling, name):
    _, circuit, (shared, batched, _) = layered_case("line", 6, 2, noisy=True, batch=3)
    program, spoilt = sampling(name, circuit), batched.clone()
    spoilt[1, 2] = torch.nan

    def outputs(rows, threads):
        set_threads(threads)
        try:
            return program.run(Parameters(shared, rows), Shots(3000, np.random.default_rng(0)), False).values
        finally:
            set_threads(None)

    first, second = outputs(batched, 1), outputs(spoilt, 2)
    assert torch.equal(first[::2], second[::2])
    assert second[1].isnan().all()


def test_a_state_that_is_worked_on_in_tiles():
    case = random_case(3, n_wires=7, length=70, batch=1)
    program = MixedProgram(case.circuit)
    assert flat_plan.TILES in program.methods.exact.simulator.flat_plan.steps[:, flat_plan.KIND]
    assert_agrees(program.run(case.parameters, None, True), on_default_mixed(case), case.parameters)
