"""Leaving to PennyLane itself what the engine cannot run."""

import warnings
from collections.abc import Callable
from typing import Any

import pennylane as qml
import torch
from torch import Tensor

from hqnn.engine.derivatives import is_transformed
from hqnn.errors import UnsupportedCircuitError


class FallbackWarning(UserWarning):
    """PennyLane runs a layer's circuit, at PennyLane's speed."""


class Fallback:
    """Remembers which calls of one QNode were refused, so that the engine does not try them again.

    Attributes:
        facts: what a trial records, once PennyLane has run anything.
        latest: why it ran the latest batch, if it did.
    """

    def __init__(self, qnode: qml.QNode) -> None:
        self.facts: dict[str, Any] = {}
        self.latest: str | None = None
        self._qnode = qnode
        self._refusals: dict[Any, str] = {}

    def known_refusal(self, inputs: Tensor) -> str | None:
        self.latest = None
        return self._refusals.get(_kind_of_call(inputs)) if self._refusals else None

    def run(self, forward: Callable[[Tensor], Tensor], inputs: Tensor, refusal: str) -> Tensor:
        kind = _kind_of_call(inputs)
        try:
            outputs = forward(inputs)
        except Exception as error:
            if kind in self._refusals:
                raise
            raise UnsupportedCircuitError(f"{refusal} PennyLane cannot run it either: {error}") from error
        self._refusals[kind] = self.latest = refusal
        if not self.facts:
            device = self._qnode.device.name
            self.facts = {"fallback": device, "fallback_reason": refusal}
            message = (
                f"QuantumLayer leaves this QNode to PennyLane's {device}, since its engine refused: {refusal}"
            )
            warnings.warn(message, FallbackWarning, stacklevel=2)
        return outputs


def is_recorded() -> bool:
    """Whether torch is noting its operations to run them without Python."""
    return torch.jit.is_tracing() or torch.compiler.is_exporting()


def _kind_of_call(inputs: Tensor) -> tuple[Any, ...]:
    if is_recorded():
        return ()
    return inputs.shape, inputs.dtype, inputs.requires_grad, torch.is_grad_enabled(), is_transformed()
