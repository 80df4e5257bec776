"""Content hashes of what a config only names."""

from typing import Any

import numpy as np

from hqnn.config.models import OwnModelConfig
from hqnn.config.user_code import source_of
from hqnn.digest import digest
from hqnn.errors import UserError
from hqnn.models.classifier import Classifier


def code_fingerprint(model: Classifier) -> str | None:
    """Changes when a user's circuit, encoding or model does. None for built-in ones.

    Circuits count by their gates and the angles that fixed values lead to, so that editing a comment or
    another function of the same file retrains nothing. A model counts by its file's code.
    """
    config = model.config
    content: list[Any] = []
    if isinstance(config.model, OwnModelConfig):
        content.append(source_of("model.function", config.model.function))
    if config.has_circuit and (config.circuit.function or config.encoding.function):
        from hqnn.models.quantum import blocks_of

        first, second = (
            [_gates(block.function.example().operations) for block in blocks_of(model)] for _ in range(2)
        )
        if first != second:
            raise UserError(
                f"{config.circuit.function or config.encoding.function} gives other gates each time it is "
                "called. Seed its random numbers, for example from circuit.options."
            )
        content += first
    return digest(content) if content else None


def _gates(gates: list[Any]) -> list[Any]:
    return [(gate.name, repr(gate.wires), _rounded(gate.data), _settings(gate)) for gate in gates]


def _rounded(values: tuple[Any, ...]) -> list[Any]:
    return [(np.round(np.asarray(value), 7) + 0.0).tolist() for value in values]


def _settings(gate: Any) -> dict[str, str]:
    """A gate's options, such as a template's rotation axis. Others are seen in the traced circuit."""
    options = gate.hyperparameters.items()
    return {name: repr(value) for name, value in options if isinstance(value, str | int | float | type)}
