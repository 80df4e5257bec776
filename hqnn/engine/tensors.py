"""Replays a plan as torch operations on any device. Autograd gives the gradients."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from hqnn.engine.circuit import Angle, AngleMap, Parameters
from hqnn.engine.planning import StatevectorPlan
from hqnn.engine.planning.bits import span
from hqnn.engine.planning.steps import AddQubit, Marginal, Parities, Rotate, Start

_MOST_INDEX_ENTRIES = 2**26  # row orders are kept between calls up to this many entries


class TensorExecutor:
    def __init__(self, plan: StatevectorPlan) -> None:
        self.plan = plan
        self._number = {angle: index for index, angle in enumerate(plan.angles())}
        self._angles = AngleMap.of(list(self._number), plan.circuit.n_shared, plan.circuit.n_batched)
        self._orders: dict[tuple[tuple[int, ...], torch.device], Tensor] = {}

    def graph_entries(self) -> int:
        """About how many amplitudes autograd holds for one input."""
        return sum(
            (4 + 2 * len(step.ry_angles) if isinstance(step, Rotate) else 3) << step.bits
            for step in self.plan.steps
        )

    def outputs(self, parameters: Parameters) -> Tensor:
        """The circuit's outputs, (batch, outputs)."""
        half = self._angles.evaluate(parameters) / 2
        batch, device = len(half), half.device
        readings: list[tuple[int, Tensor]] = []
        for step in self.plan.steps:
            match step:
                case Start(bits):
                    given = parameters.amplitudes
                    state = (
                        given
                        if bits and given is not None
                        else half.new_ones(batch, 1, dtype=half.dtype.to_complex())
                    )
                case AddQubit(_, gates):
                    qubit = state.new_tensor([1, 0]).expand(batch, 2)
                    for gate in gates:
                        angle = half[:, self._number[gate.angle], None]
                        qubit = angle.cos() * qubit + angle.sin() * (
                            qubit @ qubit.new_tensor(_GENERATORS[gate.name])
                        )
                    state = (qubit[:, :, None] * state[:, None, :]).flatten(1)
                case Rotate(bits, basis, phases, ry_angles):
                    order = self._order(basis, device)
                    state = state.index_select(1, order)
                    if phases:
                        masks, angles = zip(*phases, strict=True)
                        high, low = parity_signs(masks, bits, half)
                        phase = ((self._select(half, angles)[:, None, :] * high) @ low.T).flatten(1)
                        state = state * torch.complex(phase.cos(), -phase.sin())
                    state = torch.empty_like(state).index_copy_(
                        1, order, self._rotated(state, half, ry_angles)
                    )
                case Marginal(bits, masks, column):
                    outcomes = self._order(step.images, device)
                    marginal = half.new_zeros(batch, 2 ** len(masks)).index_add(1, outcomes, _squared(state))
                    readings.append((column, marginal))
                case Parities(bits, pairs) if pairs:
                    masks, columns = zip(*pairs, strict=True)
                    means = parity_means(_squared(state), *parity_signs(masks, bits, half))
                    readings += zip(columns, means.split(1, dim=1), strict=True)
        return torch.cat([values for _, values in sorted(readings, key=lambda reading: reading[0])], dim=1)

    def _select(self, half: Tensor, angles: tuple[Angle, ...]) -> Tensor:
        """One row serves angles that all inputs share."""
        rows = half if any(angle.batched for angle in angles) else half[:1]
        return rows[:, [self._number[angle] for angle in angles]]

    def _rotated(self, state: Tensor, half: Tensor, ry_angles: tuple[Angle, ...]) -> Tensor:
        """A few RY gates at a time, as one product with their Kronecker matrix."""
        for first in range(0, len(ry_angles), 4):
            angles = self._select(half, ry_angles[first : first + 4])
            cos, sin = angles.cos(), angles.sin()
            matrices = torch.stack([cos, -sin, sin, cos], dim=-1).unflatten(-1, (2, 2)).unbind(1)
            matrix = reduce(
                lambda low, high: torch.einsum("bij,bkl->bikjl", high, low).flatten(3).flatten(1, 2), matrices
            )
            parts = torch.view_as_real(state).reshape(len(matrix), -1, matrix.shape[1], 2 << first)
            rotated = torch.einsum("bij,bhjl->bhil", matrix, parts)
            state = torch.view_as_complex(rotated.reshape(len(state), -1, 2).contiguous())
        return state

    def _order(self, images: tuple[int, ...], device: torch.device) -> Tensor:
        """Entry j is the XOR of `images[i]` over the set bits i of j."""
        if (order := self._orders.get((images, device))) is None:
            with torch.inference_mode(False):  # a later call may need it for a gradient
                order = torch.as_tensor(span(images), device=device)
            if sum(map(len, self._orders.values())) < _MOST_INDEX_ENTRIES:
                self._orders[images, device] = order
        return order


# -iσ, transposed to act on rows.
_GENERATORS = {"RX": [[0, -1j], [-1j, 0]], "RY": [[0, 1], [-1, 0]], "RZ": [[-1j, 0], [0, 1j]]}


def parity_signs(masks: Sequence[int] | np.ndarray, bits: int, like: Tensor) -> tuple[Tensor, Tensor]:
    """±1 by parity under each mask, for the upper and the lower half of a row's bits; they multiply."""
    halves = np.arange(0, 2**bits, 2 ** (bits // 2)), np.arange(2 ** (bits // 2))
    high, low = (
        like.new_tensor(1.0 - 2.0 * (np.bitwise_count(half[:, None] & masks) & 1)) for half in halves
    )
    return high, low


def parity_means(probabilities: Tensor, high: Tensor, low: Tensor) -> Tensor:
    return ((probabilities.unflatten(1, (len(high), len(low))) @ low) * high).sum(1)


def _squared(state: Tensor) -> Tensor:
    return state.real.square() + state.imag.square()
