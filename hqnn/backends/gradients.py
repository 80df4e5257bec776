"""Runs a circuit on a backend as one differentiable torch operation, by the chosen gradient method."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hqnn.backends.higher import Differentiator, as_point, gradient_at, outputs_at, split_point
from hqnn.backends.interface import Backend, Program, Run, Shots
from hqnn.backends.jets import JetProgram, suits_jets
from hqnn.backends.registry import PENNYLANE_DEVICES
from hqnn.backends.tangents import Shifts
from hqnn.engine.circuit import Circuit, Parameters, squared_norms
from hqnn.engine.derivatives import all_values, any_tangent, is_transformed, is_vectorised
from hqnn.engine.jets.circuit import StateCircuit
from hqnn.engine.sampling import noise_terms
from hqnn.engine.sampling.kernels import add_slope_noise
from hqnn.errors import UnsupportedCircuitError, UserError

GRADIENT_METHODS = ("auto", "adjoint", "matched", "parameter_shift", "spsa")
SPSA_STEP = 0.1  # radians; a smaller step has less bias and more shot noise
_SHIFTED_ANGLES_AT_ONCE = 2**24
_NORM_TOLERANCE = 1e-3
_NO_VALUES = torch.empty(0)
_WANTS_GRADIENT = attrgetter("requires_grad")


def resolve_gradient(method: str, backend: Backend, has_shots: bool) -> str:
    """The method that `auto` stands for; a method that cannot work here is refused, never swapped."""
    if method not in GRADIENT_METHODS:
        raise UserError(f"gradient={method!r} is not known; use one of {', '.join(GRADIENT_METHODS)}.")
    if not backend.is_simulator:
        if not has_shots:
            raise UserError(f"backend={backend.name} cannot run shots=exact; give a number of shots.")
        if method in ("adjoint", "matched"):
            raise UserError(f"gradient={method} needs a simulator; on hardware use parameter_shift or spsa.")
    if method == "auto":
        return "parameter_shift" if not backend.is_simulator else "matched" if has_shots else "adjoint"
    return method


Blocks = tuple[
    tuple[int, bool], ...
]  # runs of (columns, whether they want a gradient), the shared ones first


class Request(NamedTuple):
    method: str
    shots: int | None
    blocks: Blocks
    count_executions: Callable[[int], None]


class DifferentiableCircuit:
    """With `unplanned`, the jet kernel runs it: ready sooner, but slower, and only without shots or noise."""

    def __init__(self, circuit: Circuit, backend: Backend, unplanned: bool = False) -> None:
        self.circuit = circuit
        self.backend = backend
        self.program = (
            JetProgram(circuit)
            if unplanned or isinstance(circuit, StateCircuit)
            else backend.prepare(circuit)
        )
        self._trainable: dict[Blocks, np.ndarray] = {}
        self._noise_terms: dict[Blocks, tuple[np.ndarray, np.ndarray]] = {}

    def trainable(self, blocks: Blocks) -> np.ndarray:
        """The indexes of the angles that need a gradient."""
        if blocks not in self._trainable:
            widths, wanted = zip(*blocks, (0, False), strict=True)
            self._trainable[blocks] = self.circuit.angles.depending_on(np.repeat(wanted, widths))
        return self._trainable[blocks]

    def noise_terms(self, blocks: Blocks) -> tuple[np.ndarray, np.ndarray]:
        if blocks not in self._noise_terms:
            self._noise_terms[blocks] = noise_terms(self.circuit.angles, self.trainable(blocks))
        return self._noise_terms[blocks]

    @property
    def shiftable(self) -> Program:
        return self._free.program

    @cached_property
    def _free(self) -> DifferentiableCircuit:
        return DifferentiableCircuit(self.circuit.with_free_angles(), self.backend)

    @cached_property
    def _jets(self) -> JetProgram | None:
        if isinstance(self.program, JetProgram):
            return self.program
        is_pure = self.backend.name == "native" and not self.circuit.channels
        return JetProgram(self.circuit) if is_pure and suits_jets(self.circuit) else None

    def __call__(self, parameters: Parameters, request: Request) -> Tensor:
        device = "cpu" if parameters.batched.is_cpu else parameters.batched.device.type
        if torch.is_autocast_enabled(device):  # it would round a state to three digits
            with torch.autocast(device, enabled=False):
                return self(parameters, request)
        if request.shots is not None and parameters.amplitudes is not None:
            _require_unit_norm(parameters.amplitudes)
        request.count_executions(parameters.batched.shape[0] * self.program.executions_per_input)
        if any_tangent(parameters):
            # A tensor that `vmap` has wrapped does not tell whether it wants a gradient.
            request = request._replace(blocks=((self.circuit.n_shared + self.circuit.n_batched, True),))
            return outputs_at(as_point(parameters), self.differentiator(request))
        return self._run(parameters, request)

    def _run(self, parameters: Parameters, request: Request) -> Tensor:
        parts = parameters[:2] if parameters.amplitudes is None else parameters
        if torch.is_grad_enabled() and any(map(_WANTS_GRADIENT, parts)):
            return _Differentiate.apply((self, request), *parts)
        with torch.no_grad():
            return self.program.run(parameters, _seeded(request.shots), False).values

    def differentiator(self, request: Request) -> Differentiator:
        """For derivatives of any order. Past the gradient they are exact, unless shifts are asked for."""
        by_pullback = request.method in ("adjoint", "matched")
        jets = self._jets if by_pullback else None
        if jets and request.shots is None:
            return jets
        wanted = np.isin(np.arange(len(self.circuit.angles.constant)), self.trainable(request.blocks))
        request = request._replace(blocks=tuple((1, each) for each in wanted.tolist()))
        first = partial(self._free._run, request=request)
        if request.method == "spsa":
            reason = "gradient=spsa estimates gradients alone; use adjoint, matched or parameter_shift."
            return Shifts(self.circuit, first, reason)
        if not by_pullback:
            return Shifts(self.circuit, first, partial(self._free, request=request), has_pullback=False)
        refusal = (
            f"backend={self.backend.name} has no exact second derivatives; use gradient=parameter_shift."
            if self.backend.name not in ("native", *PENNYLANE_DEVICES)
            else None
        )
        exact = request._replace(shots=None, count_executions=lambda _: None)
        return Shifts(self.circuit, first, partial(self._free._run, request=exact), jets, refusal)


class _Differentiate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, job: tuple[DifferentiableCircuit, Request], *parts: Tensor) -> Tensor:
        owner, request = job
        # Copies, since a buffer may be refilled or a weight changed before the backward pass.
        parameters, shots = Parameters(*map(_copy, parts)), _seeded(request.shots)
        by_pullback = request.method in ("adjoint", "matched")
        if not by_pullback and parameters.amplitudes is not None and parameters.amplitudes.requires_grad:
            raise UnsupportedCircuitError(
                f"gradient={request.method} shifts gate angles, so it cannot differentiate the amplitudes of "
                "AmplitudeEmbedding or StatePrep; use gradient=adjoint or gradient=matched."
            )
        run = owner.program.run(parameters, shots, by_pullback)
        # Not the values: they will refer to `ctx`, and that cycle would keep the saved states alive.
        ctx.state = owner, request, parameters, shots, Run(_NO_VALUES, run.pullback, run.variance)
        ctx.save_for_backward(*parts)  # read only for a second derivative
        return run.values

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        owner, request, parameters, shots, run = ctx.state
        if torch.is_grad_enabled() or is_vectorised(upstream) or any_tangent((upstream,)):
            return None, *_differentiable_gradients(ctx, upstream)[: len(ctx.needs_input_grad) - 1]
        angles, trainable = owner.circuit.angles, owner.trainable(request.blocks)
        shifts = min(len(trainable), 1) if request.method == "spsa" else len(trainable)
        request.count_executions(2 * shifts * upstream.shape[0] * owner.program.executions_per_input)
        if request.method in ("adjoint", "matched"):
            gradients = run.pullback(upstream)
            if request.method == "matched" and shots is not None:
                gradients = _with_shot_noise(
                    gradients, parameters, owner, request.blocks, run, upstream, shots
                )
        else:
            estimate = _parameter_shift if request.method == "parameter_shift" else _spsa
            slopes = upstream.new_zeros(len(upstream), len(angles.constant))
            if len(trainable):
                slopes[:, trainable] = estimate(_Shifter(owner, parameters, trainable, upstream, shots))
            gradients = angles.pull_back(slopes)
        needed = ctx.needs_input_grad
        return None, *[gradients[index] if needed[index + 1] else None for index in range(len(needed) - 1)]


def _differentiable_gradients(ctx: Any, upstream: Tensor) -> list[Tensor | None]:
    owner, request, parameters, *_ = ctx.state
    point = as_point(parameters).detach()
    if torch.is_grad_enabled():
        values, point = point, as_point(Parameters(*ctx.saved_tensors))
        if not is_transformed():
            point.data = values  # as they were in the forward pass
    gradient = gradient_at(point, upstream, owner.differentiator(request))
    shared, batched, amplitudes = split_point(gradient, owner.circuit.n_shared, owner.circuit.n_batched)
    return [shared.sum(0) if ctx.needs_input_grad[1] else None, batched, amplitudes]


def _copy(part: Tensor) -> Tensor:
    return part.clone().requires_grad_() if part.requires_grad else part.clone()


def _require_unit_norm(amplitudes: Tensor) -> None:
    norms = all_values(squared_norms(amplitudes.detach()).sqrt())
    if len(wrong := norms[(norms - 1).abs() > _NORM_TOLERANCE]):
        raise UnsupportedCircuitError(
            f"Shots cannot be drawn from a state of norm {wrong[0]:.4g}; prepare it with normalize=True."
        )


def _seeded(shots: int | None) -> Shots | None:
    """Shots whose randomness follows `torch.manual_seed`."""
    if shots is None:
        return None
    return Shots(shots, np.random.Generator(np.random.SFC64(int(torch.randint(2**63 - 1, (), device="cpu")))))


def _with_shot_noise(
    gradients: Parameters,
    parameters: Parameters,
    owner: DifferentiableCircuit,
    blocks: Blocks,
    run: Run,
    upstream: Tensor,
    shots: Shots,
) -> Parameters:
    """Add to each gate's gradient the noise of parameter-shift, (Var₊ + Var₋) / (4·shots) per input."""
    assert run.variance is not None
    variance = run.variance(upstream).numpy(force=True).astype(np.float64) / (2 * shots.total)
    per_input = parameters.batched.requires_grad
    if not per_input:
        variance = variance.sum(keepdims=True)  # only the sum over inputs is seen, so one draw serves
    normals = shots.rng.standard_normal((len(variance), len(owner.trainable(blocks))))
    shared = np.zeros(parameters.shared.shape)
    batched = np.zeros(parameters.batched.shape if per_input else (0, 0))
    add_slope_noise(batched, variance, normals, *owner.noise_terms(blocks), shared)

    def with_noise(gradient: Tensor, noise: np.ndarray, part: Tensor) -> Tensor:
        return gradient + torch.from_numpy(noise).to(part) if part.requires_grad else gradient

    return gradients._replace(
        shared=with_noise(gradients.shared, shared, parameters.shared),
        batched=with_noise(gradients.batched, batched, parameters.batched),
    )


class _Shifter(NamedTuple):
    owner: DifferentiableCircuit
    parameters: Parameters
    trainable: np.ndarray
    upstream: Tensor
    shots: Shots | None

    def differences(self, steps: Tensor) -> Tensor:
        """Upstream-weighted f(angles + step) − f(angles − step) for `steps` of (batch, steps, trainable)."""
        angles = self.owner.circuit.angles.evaluate(self.parameters)
        batch, count, _ = steps.shape
        amplitudes = self.parameters.amplitudes
        row_size = max(
            angles.shape[1], self.upstream.shape[1], 0 if amplitudes is None else amplitudes.shape[1]
        )
        at_once = max(_SHIFTED_ANGLES_AT_ONCE // (2 * row_size), 1)
        parts = []
        for pairs in torch.arange(batch * count, device=angles.device).split(at_once):
            rows, step = pairs // count, steps[pairs // count, pairs % count]
            shifted = angles[rows].repeat(2, 1)
            shifted[:, self.trainable] += torch.cat([step, -step])
            states = None if amplitudes is None else amplitudes[rows].repeat(2, 1)
            run = self.owner.shiftable.run(
                Parameters(angles.new_zeros(0), shifted, states), self.shots, False
            )
            plus, minus = run.values.chunk(2)
            parts.append(((plus - minus) * self.upstream[rows]).sum(1))
        return torch.cat(parts).view(batch, count)


def _parameter_shift(shifter: _Shifter) -> Tensor:
    steps = torch.diag(shifter.upstream.new_full((len(shifter.trainable),), torch.pi / 2))
    return shifter.differences(steps.expand(len(shifter.upstream), -1, -1)) / 2


def _spsa(shifter: _Shifter) -> Tensor:
    """Each input moves all trainable angles at once, in a random direction of its own."""
    shape = (len(shifter.upstream), len(shifter.trainable))
    signs = (2 * torch.randint(2, shape, device="cpu") - 1).to(shifter.upstream)
    return shifter.differences(SPSA_STEP * signs[:, None]) * signs / (2 * SPSA_STEP)
