"""Angles that are too large for the engine's own arithmetic, and values that are not finite.

The engine adds and scales angles in the working precision, in an order of its own. That is harmless while
every term is small. Beyond that, each angle is computed by torch just as the function computes it, and its
whole turns are taken off before the engine sees it.
"""

import cmath
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hqnn.engine.circuit import Angle, Parameters
from hqnn.engine.derivatives import all_values, is_transformed

# Rounding an angle of this size changes an output by about 1e-5, or 1e-11.
LARGEST_ANGLE = {torch.float32: 2.0**7, torch.float64: 2.0**17}


class Gain(NamedTuple):
    """No angle's terms add up to more than constant + shared·max|shared| + batched·max|batched|."""

    constant: float = 0.0
    shared: float = 1.0
    batched: float = 1.0

    @classmethod
    def of(cls, angles: Sequence[Angle], constant: float) -> "Gain":
        sums = [[sum(abs(value) for _, value in terms) for terms in angle[1:]] for angle in angles]
        return cls(constant, *np.max([[0.0, 0.0], *sums], axis=0).tolist())

    def allows(self, parameters: Parameters) -> bool:
        """Whether the parameters are finite, and the angles small."""
        shared, batched, amplitudes = parameters
        bound = self.constant + self.shared * _largest(shared) + self.batched * _largest(batched)
        is_finite = amplitudes is None or cmath.isfinite(all_values(amplitudes).detach().sum().item())
        return is_finite and bound <= LARGEST_ANGLE[shared.dtype]


def _largest(values: Tensor) -> float:
    """NaN if there is one. On a small batch, `max` in torch or NumPy takes three times as long."""
    if is_transformed():
        return all_values(values).abs().max().item() if values.numel() else 0.0
    sizes = abs(values.numpy(force=True))
    return sizes.item(sizes.argmax()) if sizes.size else 0.0


def without_whole_turns(angles: Tensor) -> Tensor:
    """The same rotations, within ±2π and with a derivative of one. Infinities become NaN."""
    angles = angles if angles.dtype == torch.float64 else angles.float()
    fixed = angles.detach()
    reduced = 2 * torch.atan2((fixed / 2).sin(), (fixed / 2).cos())
    return torch.where(fixed.abs() <= math.tau, fixed, reduced) + (angles - fixed)


def made_finite(parameters: Parameters, angles: Sequence[Angle]) -> tuple[Parameters, Tensor | None]:
    """Parameters that any backend can run, and a factor for the outputs: NaN in rows that were not finite.

    As in PennyLane, one such angle spoils all outputs of its row, also those outside its light cone.
    """
    shared, batched, amplitudes = parameters
    used_shared = sorted({column for angle in angles for column, _ in angle.shared})
    used_batched = sorted({column for angle in angles for column, _ in angle.batched})
    is_sound = batched[:, used_batched].isfinite().all(1) & shared[used_shared].isfinite().all()
    if amplitudes is not None:
        is_sound = is_sound & (has_state := amplitudes.isfinite().all(1))
        ground = torch.arange(amplitudes.shape[1], device=amplitudes.device) == 0
        amplitudes = torch.where(has_state[:, None], amplitudes, ground)
    factor = None if all_values(is_sound).all() else torch.where(is_sound, 1.0, math.nan).to(batched)[:, None]
    return Parameters(shared.nan_to_num(), batched.nan_to_num(), amplitudes), factor
