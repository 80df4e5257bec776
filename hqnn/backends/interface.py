"""What a backend provides. Gradient methods and execution counts are built on top of it, once."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from hqnn.engine.circuit import Circuit, Parameters
from hqnn.errors import UnsupportedCircuitError

FORWARD_SHARE = 1 / 3  # of a forward pass with its adjoint gradient


class Shots(NamedTuple):
    total: int
    rng: np.random.Generator


class Run(NamedTuple):
    """One batch's outputs. Both functions take the upstream gradient, (batch, outputs).

    `pullback` gives the exact gradients of the parameters that require one (the others may hold
    anything). `variance` gives, per input, the single-shot variance of the outputs weighted by the
    upstream gradient. A device that cannot know them leaves them out.
    """

    values: Tensor  # (batch, outputs), with the dtype and device of the parameters
    pullback: Callable[[Tensor], Parameters] | None = None
    variance: Callable[[Tensor], Tensor] | None = None


class Cost(NamedTuple):
    seconds_per_input: float  # forward and back, on one core
    bytes: int

    def then(self, other: "Cost") -> "Cost":
        return Cost(self.seconds_per_input + other.seconds_per_input, max(self.bytes, other.bytes))


class Program(ABC):
    """One circuit, made ready for one backend."""

    executions_per_input = 1

    @abstractmethod
    def run(self, parameters: Parameters, shots: Shots | None, differentiable: bool) -> Run:
        """Run a batch, exactly or with a draw of its own for each input.

        Called with autograd off. `pullback` and `variance` are used only when `differentiable`.
        """

    def facts(self) -> dict[str, Any]:
        """What a trial records about the circuit as it ran, such as its transpiled depth."""
        return {}


class Backend(ABC):
    """Holds options only, so that a layer can be copied and saved."""

    name: str
    is_simulator = True
    runs_channels = False

    def __init_subclass__(cls) -> None:
        """Guard every backend's two ways in, so that none can ignore a circuit's channels."""
        for name in {"prepare", "estimate"} & vars(cls).keys():
            setattr(cls, name, _refusing_channels(vars(cls)[name]))

    @abstractmethod
    def prepare(self, circuit: Circuit) -> Program:
        """Plan or transpile `circuit`; raise `UnsupportedCircuitError` if it cannot run here."""

    @abstractmethod
    def estimate(self, circuit: Circuit, shots: bool) -> Cost:
        """Roughly what training takes. Quick, and refuses too large a circuit as `prepare` would."""

    def estimate_outputs(self, circuit: Circuit, shots: int | None) -> Cost:
        """The same for evaluating, with no gradient."""
        seconds, size = self.estimate(circuit, shots is not None)
        return Cost(seconds * FORWARD_SHARE, size)

    def require_pullback(self, circuit: Circuit) -> None:  # noqa: B027
        """Refuse a circuit whose shots can be drawn here, but whose exact gradient is out of reach."""

    def identity(self) -> dict[str, Any]:
        """All that decides this backend's results beyond its options, such as the calibration."""
        return {}


def _refusing_channels(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def guarded(backend: Backend, circuit: Circuit, *arguments: Any, **keywords: Any) -> Any:
        if circuit.channels and not backend.runs_channels:
            raise UnsupportedCircuitError(
                f"backend={backend.name} cannot run the noise channel {circuit.channels[0].name}; "
                "backend=native can."
            )
        return method(backend, circuit, *arguments, **keywords)

    return guarded


def as_array(tensor: Tensor) -> np.ndarray:
    """As the kernels take it: on the CPU and C-contiguous."""
    return np.ascontiguousarray(tensor.numpy(force=True))
