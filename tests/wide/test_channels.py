from dataclasses import replace

import numpy as np
import pytest
import torch

from hqnn.backends.interface import Shots
from hqnn.backends.mixed import MixedProgram
from hqnn.backends.registry import get_backend
from hqnn.engine.circuit import Circuit, Noise, Parameters
from hqnn.errors import UnsupportedCircuitError

from .references import assert_agrees, on_default_mixed, random_case

NATIVE = get_backend("native")


@pytest.mark.parametrize("seed", range(18))
def test_values_and_gradients_match_default_mixed(seed):
    case = random_case(seed, n_wires=2 + seed % 5, length=8 + 2 * seed)
    program, expected = NATIVE.prepare(case.circuit), on_default_mixed(case)
    assert_agrees(program.run(case.parameters, None, True), expected, case.parameters)
    single = program.run(Parameters(*(part.float() for part in case.parameters[:2])), None, False).values
    torch.testing.assert_close(single, expected.float(), atol=3e-6, rtol=0)


@pytest.mark.parametrize(
    ("build", "seed", "length", "prepared"),
    [
        (MixedProgram, 1, 30, (2, 0)),
        *((NATIVE.prepare, seed, 3 * seed, (3, 0, 4, 1, 2)[: 1 + seed % 5]) for seed in range(1, 10)),
    ],
)
def test_channels_after_amplitudes(build, seed, length, prepared):
    case = random_case(seed, length=length)
    raw = torch.randn(
        3, 2 ** len(prepared), dtype=torch.complex128, generator=torch.Generator().manual_seed(0)
    )
    with torch.enable_grad():
        state = raw.requires_grad_() / raw.norm(dim=1, keepdim=True)
    parameters = case.parameters._replace(amplitudes=state)
    case = case._replace(circuit=replace(case.circuit, prepared=prepared), parameters=parameters)
    program, expected = build(case.circuit), on_default_mixed(case)
    run = program.run(parameters, None, True)
    found = torch.autograd.grad(state, raw, run.pullback(expected).amplitudes, retain_graph=True)
    torch.testing.assert_close(found, torch.autograd.grad(expected, raw, expected, retain_graph=True))
    assert_agrees(run, expected, parameters)
    sampled = program.run(parameters, Shots(10**6, np.random.default_rng(0)), False).values
    torch.testing.assert_close(sampled, expected, atol=5e-3, rtol=0)


def test_a_row_does_not_depend_on_its_batch():
    _, circuit, parameters = random_case(2, batch=21)
    program = NATIVE.prepare(circuit.with_free_angles())
    angles = circuit.angles.evaluate(parameters).float()

    def results(rows):
        run = program.run(Parameters(torch.zeros(0), angles[rows].requires_grad_()), None, True)
        return torch.cat([run.values, run.pullback(run.values.cos()).batched], dim=1)

    assert torch.equal(results(slice(None))[11:14], results(slice(11, 14)))


def test_shots_scatter_as_the_variance_says():
    _, circuit, (shared, batched, _) = random_case(5, batch=1)
    program, parameters = NATIVE.prepare(circuit), Parameters(shared, batched.repeat(3000, 1))
    sampled = program.run(parameters, Shots(200, np.random.default_rng(0)), True)
    exact = program.run(parameters, None, False).values
    torch.testing.assert_close(sampled.values.mean(0), exact[0], atol=6e-3, rtol=0)
    weights = torch.linspace(-1, 1, circuit.n_outputs, dtype=torch.float64)
    predicted = sampled.variance(weights.expand(3000, -1)).mean() / 200
    assert float((sampled.values @ weights).var() / predicted) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("name", ["lima", "lightning", "default_qubit"])
def test_other_backends_refuse_channels_by_name(name):
    flip = Noise.from_kraus(0, (0,), [np.eye(2) * 0.6, np.eye(2)[::-1] * 0.8], "BitFlip")
    circuit, backend = Circuit(1, (), 0, 0, ((0,),), channels=(flip,)), get_backend(name)
    for way_in in (backend.prepare, lambda circuit: backend.estimate(circuit, False)):
        with pytest.raises(UnsupportedCircuitError, match=f"backend={name} cannot run .* BitFlip"):
            way_in(circuit)


def test_only_channels_change_the_repr():
    plain = Circuit(1, (), 0, 0, ((0,),))
    assert repr(plain) == (
        "Circuit(n_wires=1, gates=(), n_shared=0, n_batched=0, parities=((0,),), marginals=(), prepared=())"
    )
    assert repr(replace(plain, channels=(Noise.from_kraus(0, (0,), [np.eye(2)]),))) != repr(plain)


def test_kraus_operators_must_preserve_the_trace():
    with pytest.raises(ValueError, match="Leak do not preserve the trace"):
        Noise.from_kraus(0, (0,), [np.diag([1, 0.9])], "Leak")
