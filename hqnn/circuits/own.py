"""A user's own circuit or encoding."""

from typing import Any

import torch

from hqnn.config.user_code import blaming, load_function


class OwnFunction:
    """Loaded once, so that a model keeps its circuit when the file is edited, and the tracer can see it."""

    def __init__(self, key: str, reference: str, options: dict[str, Any]) -> None:
        self._key, self._reference, self._options = key, reference, options
        with torch.random.fork_rng(devices=[]):  # a file runs once per process, so it must not move weights
            self._function = load_function(key, reference)

    def __call__(self, values: torch.Tensor, qubits: int, hint: str) -> None:
        with blaming(self._key, self._reference, hint):
            self._function(values, list(range(qubits)), **self._options)
