"""Zero-noise extrapolation (Temme et al., arXiv:1612.02058), from runs with each gate applied several times.

The polynomial through those runs is read at zero. That is a fixed weighted sum, so gradients and variances
follow from the runs' own.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hqnn.backends.interface import Program, Run, Shots
from hqnn.engine.circuit import Parameters


def richardson_weights(folds: Sequence[int]) -> list[float]:
    return [math.prod(other / (other - fold) for other in folds if other != fold) for fold in folds]


def extrapolated(folds: Sequence[int], programs: Sequence[Program]) -> Program:
    """Each program applies every gate as many times as its fold says."""
    return programs[0] if len(folds) == 1 else _Extrapolated(folds, programs)


class _Extrapolated(Program):
    def __init__(self, folds: Sequence[int], programs: Sequence[Program]) -> None:
        self._programs, self._weights = programs, richardson_weights(folds)
        self.executions_per_input = len(programs)

    def run(self, parameters: Parameters, shots: Shots | None, differentiable: bool) -> Run:
        runs = [program.run(parameters, shots, differentiable) for program in self._programs]
        values, pullbacks, variances = zip(*runs, strict=True)

        def pullback(upstream: Tensor) -> Parameters:
            parts = zip(*(each(upstream) for each in pullbacks), strict=True)
            return Parameters(*(None if part[0] is None else self._combined(part) for part in parts))  # type: ignore[arg-type]

        def variance(upstream: Tensor) -> Tensor:
            return self._combined([each(upstream) for each in variances], power=2)

        return Run(self._combined(values), pullback, None if shots is None else variance)

    def _combined(self, parts: Sequence[Tensor], power: int = 1) -> Tensor:
        weighted = [weight**power * part for weight, part in zip(self._weights, parts, strict=True)]
        return torch.stack(weighted).sum(0)

    def facts(self) -> dict[str, Any]:
        """Of the most folded run, which is the hardest to simulate."""
        return self._programs[-1].facts()
