"""A user's own circuit or encoding."""

from typing import Any

from torch import Tensor

from hqnn.config.user_code import blaming, load_function


class OwnFunction:
    """It holds the function itself, so that the tracer can see all that the function reads."""

    def __init__(self, key: str, reference: str, options: dict[str, Any]) -> None:
        self._key, self._reference, self._options = key, reference, options
        self._function = load_function(key, reference)

    def __call__(self, values: Tensor, qubits: int, hint: str) -> None:
        with blaming(self._key, self._reference, hint):
            self._function(values, list(range(qubits)), **self._options)
