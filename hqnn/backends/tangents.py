"""Forward-mode derivatives of a circuit's outputs, from one pullback for each output."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import make_dual, unpack_dual

from hqnn.backends.interface import Program
from hqnn.engine.circuit import AngleMap, Parameters
from hqnn.engine.derivatives import has_tangent
from hqnn.errors import UnsupportedCircuitError


def refuse_second_derivative(how: str) -> None:
    raise UnsupportedCircuitError(f"QuantumLayer gives first derivatives only: {how} is refused.")


def with_tangents(
    run: Callable[[Parameters], Tensor], duals: Parameters, angles: AngleMap, free: Program
) -> Tensor:
    """`run`'s outputs as a dual tensor. `free` runs the circuit with one column for each of `angles`."""
    pairs = [unpack_dual(part) for part in duals if part is not None]
    primals = [primal for primal, _ in pairs]
    tangents = [torch.zeros_like(primal) if tangent is None else tangent for primal, tangent in pairs]
    values = run(Parameters(*primals))

    def refuse_while_dual(_: Tensor) -> None:
        if any(map(has_tangent, duals)):
            refuse_second_derivative("the tangent of a gradient")

    if values.requires_grad:
        values.register_hook(refuse_while_dual)
    moves_state = has_tangent(duals.amplitudes)
    return make_dual(values, _Tangent.apply(angles, free, moves_state, *primals, *tangents))


class _Tangent(torch.autograd.Function):
    """A function of its own, so that a gradient of the tangent is an error rather than zero."""

    @staticmethod
    def forward(_: Any, angles: AngleMap, free: Program, moves_state: bool, *parts: Tensor) -> Tensor:
        at, along = Parameters(*parts[: len(parts) // 2]), Parameters(*parts[len(parts) // 2 :])
        turns = angles._replace(constant=0 * angles.constant).evaluate(along)
        state = None if at.amplitudes is None else at.amplitudes.detach().requires_grad_(moves_state)
        run = free.run(
            Parameters(turns.new_zeros(0), angles.evaluate(at).requires_grad_(), state), None, True
        )
        assert run.pullback is not None
        tangent = torch.empty_like(run.values)
        for column in range(tangent.shape[1]):
            upstream = torch.zeros_like(tangent)
            upstream[:, column] = 1
            slopes = run.pullback(upstream)
            tangent[:, column] = (slopes.batched * turns).sum(1) if turns.numel() else 0
            if moves_state and slopes.amplitudes is not None and along.amplitudes is not None:
                tangent[:, column] += (slopes.amplitudes.conj() * along.amplitudes).real.sum(1)
        return tangent

    @staticmethod
    def backward(*_: Any) -> None:
        refuse_second_derivative("the gradient of a tangent")
