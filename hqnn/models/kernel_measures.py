"""How well a kernel matrix suits its labels, and whether it still tells rows apart."""

import math

import torch
from torch import Tensor


def alignment(kernel: Tensor, targets: Tensor) -> float:
    """The cosine of the centred matrices of the kernel and of the `targets`, (rows, columns).

    After Cortes, Mohri and Rostamizadeh (arXiv:1203.0550).
    """
    means, targets = kernel.mean(0), targets - targets.mean(0)
    centred = (kernel - means).sub_(means[:, None] - means.mean())
    lengths = float(centred.norm() * (targets.T @ targets).norm())
    return float((targets * (centred @ targets)).sum()) / lengths if lengths > 1e-9 else 0.0


def off_diagonal(kernel: Tensor) -> tuple[float, float]:
    """The mean and the standard deviation of the values for two different rows."""
    rows = len(kernel)
    if rows < 2:
        return math.nan, math.nan
    variance, mean = torch.var_mean(kernel.flatten()[1:].view(rows - 1, rows + 1)[:, :-1], correction=0)
    return float(mean), math.sqrt(variance)


def shot_share(variance: float, of_one_shot: float, shots: int | str) -> float:
    """The share of the measured values' `variance` that their shots explain.

    `of_one_shot` is the variance that a single shot would give them.
    """
    if isinstance(shots, str):
        return 0.0
    if shots == 1:  # one shot cannot tell noise from signal
        return math.nan
    return min(max((of_one_shot - variance) / (shots - 1) / variance, 0.0), 1.0) if variance else 1.0
