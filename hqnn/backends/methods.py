"""The methods by which a `NoisyCircuit` can run. All are exact, so the quickest that fits is taken."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np

from hqnn.backends.interface import Shots
from hqnn.backends.lowering import NoisyCircuit
from hqnn.backends.memory import NARROWING, usable_bytes
from hqnn.backends.readings import Bitstrings
from hqnn.engine.circuit import Wires
from hqnn.engine.contraction.chain import Chain
from hqnn.engine.contraction.plan import ContractionPlan
from hqnn.engine.contraction.simulator import ContractionSimulator
from hqnn.engine.density.batch import AngleTerms, Batch, LaneSimulator
from hqnn.engine.density.network import Network, Sweep
from hqnn.engine.density.operations import Channel
from hqnn.engine.density.plan import MOST_BITS, Reading, count_outputs, plan_density, readings_of
from hqnn.engine.density.simulator import DensitySimulator
from hqnn.engine.sampling import FEWEST_DRAWS, Draws, draw
from hqnn.engine.trajectories.plan import TrajectoryPlan
from hqnn.engine.trajectories.sampler import TrajectorySampler
from hqnn.errors import UnsupportedCircuitError

MOST_MIXED_QUBITS = MOST_BITS // 2
MOST_TRAJECTORY_QUBITS = 20
_MOST_CUT_BITS, _MOST_DRAWING_CUT_BITS = 18, 14  # of the largest environment
_MOST_CONTRACTED_OUTPUTS = 2**14
_DRAWING_LEAD_BITS = 1  # a cut must be this much smaller than a pure state to be worth planning
_SMALL_BITS = 8  # no other method beats a mixed state of this size, so none is planned
_OUTCOMES_AT_ONCE = 2**22
_SECONDS_PER_OUTCOME = 3e-9
_BYTES_TO_READ = 400  # eight shots, while they are turned into outputs
# Shots always fill the lanes, and a small batch does not. The choice must not depend on the batch, though.
_UNFILLED_LANES = 1.5


class Inputs(NamedTuple):
    """A batch whose input i is row `which[i]` of `batched`."""

    angles: AngleTerms
    shared: np.ndarray
    batched: np.ndarray
    which: np.ndarray


class Exact(NamedTuple):
    name: str
    width: int  # the qubits of its largest state, or of a mixed state as large
    simulator: LaneSimulator


class Sampled(NamedTuple):
    name: str
    width: int
    seconds_per_input: float
    seconds_per_shot: float
    bytes: int
    draw: Callable[[Inputs, Shots], Draws | Bitstrings]

    def seconds(self, shots: int) -> float:
        return self.seconds_per_input + shots * self.seconds_per_shot


class Methods:
    """For these outputs of its qubits. Exact ones `mitigate` the readout error by never making it."""

    def __init__(
        self, noisy: NoisyCircuit, mitigate: bool, parities: tuple[Wires, ...], marginals: tuple[Wires, ...]
    ) -> None:
        self._noisy, self._mitigate = noisy, mitigate
        self._readings = readings_of(parities, marginals)

    @cached_property
    def exact(self) -> Exact | None:
        options = _mixed_state(_network(self._noisy, not self._mitigate, True), self._readings)
        is_small = options and 2 * options[0].width <= _SMALL_BITS
        if not is_small and count_outputs(self._readings) <= _MOST_CONTRACTED_OUTPUTS:
            chain = Chain(_network(self._noisy, not self._mitigate), self._noisy.read_from)
            if chain.bits <= min([_MOST_CUT_BITS, *(2 * option.width for option in options)]):
                plan = ContractionPlan(chain).read(self._readings)
                options.append(Exact("contraction", chain.width, ContractionSimulator(plan)))
        fitting = (option for option in options if option.simulator.memory_bytes(False) <= usable_bytes())
        return min(fitting, key=lambda option: option.simulator.seconds, default=None)

    @cached_property
    def sampled(self) -> list[Sampled]:
        measured = self._noisy.read_from
        options = []
        if len(measured) <= MOST_TRAJECTORY_QUBITS:
            for name, width, joint in _mixed_state(
                _network(self._noisy, True, True), readings_of((), (measured,))
            ):
                seconds = _UNFILLED_LANES * joint.seconds + joint.n_outputs * _SECONDS_PER_OUTCOME
                size = joint.memory_bytes(False)
                options.append(Sampled(name, width, seconds, 0, size, partial(_from_distribution, joint)))
                if 2 * max(width, len(measured)) <= _SMALL_BITS:
                    return options
        if (plan := self._trajectories).width <= MOST_TRAJECTORY_QUBITS:
            sampler = TrajectorySampler(plan)
            seconds_each = sampler.seconds_per_input, sampler.seconds_per_shot
            shoot = partial(_shot_by_shot, sampler)
            options.append(Sampled("trajectories", plan.width, *seconds_each, sampler.bytes, shoot))
        if (chain := Chain(plan.sweep.network, measured)).bits <= min(
            _MOST_DRAWING_CUT_BITS, plan.width - _DRAWING_LEAD_BITS
        ):
            drawing = ContractionSimulator(ContractionPlan(chain).draw(measured))
            size, shoot = drawing.memory_bytes(False), partial(_shot_by_shot, drawing)
            options.append(Sampled("contraction", chain.width, 0, drawing.seconds, size, shoot))
        return [option for option in options if option.bytes <= usable_bytes()]

    @cached_property
    def _trajectories(self) -> TrajectoryPlan:
        return TrajectoryPlan(Sweep(_network(self._noisy, True), self._noisy.read_from))

    @property
    def width(self) -> int:
        """The most qubits that are alive at once."""
        return self._trajectories.width

    def require_any(self) -> None:
        if not (self.exact or self.sampled):
            raise self._refusal(
                f"noisy simulation can hold {MOST_MIXED_QUBITS}, or with shots {MOST_TRAJECTORY_QUBITS}. "
            )

    def for_shots(self, shots: int) -> Sampled:
        if not self.sampled:
            self.require_any()
            raise self._refusal(f"a noisy shot can hold {MOST_TRAJECTORY_QUBITS}. It runs with shots=exact. ")
        return min(self.sampled, key=lambda option: option.seconds(shots))

    def for_exact(self, is_for_gradient: bool = False) -> Exact:
        if self.exact:
            return self.exact
        self.require_any()
        limit = f"a mixed state can hold {MOST_MIXED_QUBITS}"
        if is_for_gradient:
            raise self._refusal(
                f"{limit}, which gradient=matched and gradient=adjoint need. It runs shot by shot: train "
                "without noise and name the device as eval_backend, or use gradient=spsa. "
            )
        raise self._refusal(f"{limit}. With a number of shots it runs shot by shot. ")

    def _refusal(self, limit: str) -> UnsupportedCircuitError:
        return UnsupportedCircuitError(
            f"The circuit keeps {self.width} entangled qubits alive at once, and {limit}{NARROWING}"
        )


methods_for = lru_cache(maxsize=256)(Methods)


@lru_cache(maxsize=256)
def _network(noisy: NoisyCircuit, misread: bool, absorbing: bool = False) -> Network:
    errors = zip(noisy.read_from, noisy.readout if misread else (), strict=False)
    return Network(
        [*noisy.operations, *(Channel(qubit, error.channel) for qubit, error in errors)], absorbing
    )


def _mixed_state(network: Network, readings: list[Reading]) -> list[Exact]:
    plan = plan_density(network, readings)
    fits = plan.bits <= MOST_BITS
    return [Exact("mixed_state", plan.width, DensitySimulator(plan))] if fits else []


def _from_distribution(joint: LaneSimulator, inputs: Inputs, shots: Shots) -> Draws:
    angles, shared, batched, which = inputs
    step = max(_OUTCOMES_AT_ONCE // joint.n_outputs, 8)
    batches = (Batch(joint, angles, shared, batched[at : at + step]) for at in range(0, len(batched), step))
    return draw((batch.forward(keep=False).clip(0) for batch in batches), which, joint.n_outputs, *shots)


def _shot_by_shot(
    sampler: TrajectorySampler | ContractionSimulator, inputs: Inputs, shots: Shots
) -> Bitstrings:
    angles, shared, batched, which = inputs
    vectors = -(-max(shots.total, FEWEST_DRAWS) // 8)
    if (needed := vectors * (len(which) * sampler.n_measured + _BYTES_TO_READ)) > usable_bytes():
        raise UnsupportedCircuitError(
            f"shots={shots.total}: this circuit runs shot by shot, and the bits of {len(which)} inputs need "
            f"{needed / 2**30:,.1f} GiB, more than this machine can spare. Use fewer shots."
        )
    columns = np.hstack([np.tile(shared, (len(which), 1)), batched[which]], dtype=np.float64)
    broken = ~np.isfinite(columns.sum(1))
    columns[broken] = 0
    seeds = shots.rng.integers(2**64, size=len(which), dtype=np.uint64)
    packed = sampler.sample(angles, columns, seeds, vectors)
    return Bitstrings(packed, shots.total, 8 * vectors - shots.total, broken)
