"""A PennyLane QNode as a torch module."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterable, MutableMapping
from contextlib import suppress
from functools import partial, wraps
from types import SimpleNamespace
from typing import Any

import pennylane as qml
import torch
from pennylane.qnn import TorchLayer
from torch import Tensor

from hqnn.backends.gradients import DifferentiableCircuit, Request, resolve_gradient
from hqnn.backends.interface import Backend
from hqnn.backends.registry import get_backend
from hqnn.engine.circuit import Circuit
from hqnn.engine.jets.circuit import StateCircuit
from hqnn.errors import UnsupportedCircuitError, UserError
from hqnn.models.cache import LayerCache
from hqnn.models.fallback import is_recorded
from hqnn.models.portable import PortableQNode
from hqnn.models.weights import QNodeWeights
from hqnn.tracing.binding import Bound
from hqnn.tracing.tracer import Tracer
from hqnn.tracing.transforms import check_wrappers
from hqnn.tracing.wiring import Wiring

Initialiser = Callable[[Tensor], Tensor]

_STATELESS_DEVICES = ("default.tensor", "default.clifford")
_UNSAVED_BY_THE_FIRST_RELEASE = {
    "_own_weights": None,
    "_input_arg": "inputs",
    "_initialized": True,
    "_may_fall_back": False,
}


def _eager(method: Callable[[Any, Tensor], Any]) -> Callable[[Any, Tensor], Any]:
    """A graph break for `torch.compile`. Its own decorator would import the compiler for everyone."""

    @wraps(method)
    def call(self: Any, inputs: Tensor) -> Any:
        return (torch.compiler.disable(method) if torch.compiler.is_compiling() else method)(self, inputs)

    return call


class QuantumLayer(TorchLayer):
    """A drop-in for `qml.qnn.TorchLayer`, with the same arguments, output shapes and `state_dict` keys.

    Args:
        qnode: takes `inputs`, shaped (batch, features), and the weights. Its shots and wires are used; its
            device and `diff_method` give way to `backend` and `gradient`.
        weight_shapes: the shape of each weight argument.
        init_method: a `torch.nn.init` function, or one or a tensor per weight; by default uniform to 2π.
        backend: `native`, a PennyLane simulator, an IBM snapshot such as `lima`, or a `Backend`. By
            default it is `native`, and PennyLane itself runs what that cannot, with a warning.
        gradient: `auto`, `adjoint`, `matched`, `parameter_shift` or `spsa`.

    Attributes:
        executions: how many circuits a device would have run for the calls so far, shifted ones included.
    """

    def __init__(
        self,
        qnode: qml.QNode,
        weight_shapes: dict[str, Any],
        init_method: Initialiser | dict[str, Initialiser | Tensor] | None = None,
        *,
        backend: str | Backend | None = None,
        gradient: str = "auto",
    ) -> None:
        torch.nn.Module.__init__(self)
        self._input_arg: str = self.input_arg  # a later `set_input_argument` is for later layers
        _check_qnode(qnode, self._input_arg, weight_shapes)
        self.qnode = qnode
        self.executions = 0
        self._assigned_weights: dict[str, Tensor] = {}
        self._own_weights: MutableMapping[str, Tensor] | None = None
        self._requested_gradient = gradient
        self.set_backend(backend)
        if not self._may_fall_back:
            check_wrappers(qnode)
        for name, size in weight_shapes.items():
            shape = tuple(size) if isinstance(size, Iterable) else () if size == 1 else (size,)
            initial = init_method[name] if isinstance(init_method, dict) else init_method
            if hasattr(self, name):
                raise UserError(
                    f"A weight cannot be called {name!r}: the layer has an attribute of that name."
                )
            self.register_parameter(name, torch.nn.Parameter(_initial_weight(name, shape, initial)))
        self._weight_names = tuple(weight_shapes)
        self._initialized = True  # from here on, TorchLayer assigns the QNode's attributes on the QNode

    __repr__ = __str__ = torch.nn.Module.__repr__

    def __getattr__(self, name: str) -> Any:
        """The layer's weights, and else the QNode's attributes."""
        try:
            return torch.nn.Module.__getattr__(self, name)
        except AttributeError:
            if not (self._initialized and hasattr(self.qnode, name)):
                raise
        return self._function_of_inputs() if name == "func" else getattr(self.qnode, name)

    def _function_of_inputs(self) -> Callable[..., Any]:
        """`qml.draw` and `qml.specs` pass the weights only to a class that is called TorchLayer."""

        @wraps(self.qnode.func)
        def function(*given: Any, **named: Any) -> Any:
            if len(given) != 1 or named:
                return self.qnode.func(*given, **named)
            return self.qnode.func(**self._arguments(given[0]))

        return function

    @property
    def qnode_weights(self) -> MutableMapping[str, Tensor]:
        """What the QNode is given. Assign to an entry, or to the whole, to use other tensors."""
        given: Any = self._modules.get(
            "qnode_weights", self._own_weights
        )  # torch files a ParameterDict there
        return QNodeWeights(self, self._weight_names, self._assigned_weights) if given is None else given

    @qnode_weights.setter
    def qnode_weights(self, weights: MutableMapping[str, Tensor]) -> None:
        self._own_weights = weights

    @property
    def why_called(self) -> str | None:
        """Why the latest batch needed a call of the QNode's function, which is slower than a replay."""
        return self._cache.fallback.latest or self._cache.tracer.why_called

    @property
    def gradient(self) -> str:
        """The gradient method in use, with `auto` resolved."""
        return resolve_gradient(self._requested_gradient, self.backend, bool(self.qnode.shots))

    @property
    def setup_seconds(self) -> float:
        """Time spent tracing, planning and transpiling since the backend was set."""
        return self._cache.tracer.seconds + self._cache.seconds

    def set_backend(self, backend: str | Backend | None) -> None:
        """Run the same weights somewhere else from now on."""
        chosen = get_backend("native" if backend is None else backend)
        resolve_gradient(self._requested_gradient, chosen, bool(self.qnode.shots))
        self.backend = chosen
        self._may_fall_back = backend is None and self._requested_gradient == "auto"
        self._cache = self._new_cache()

    def circuits(self, inputs: Tensor) -> tuple[Circuit, ...]:
        """The gates that `inputs` would run on a device, one circuit per measurement setting."""
        circuits = self._bind(inputs).circuits
        # Trials are named by these, so they must not depend on the backend or on earlier calls.
        if self._cache.tracer.why_called or any(isinstance(each, StateCircuit) for each in circuits):
            return Tracer(self.qnode).bind(self._arguments(_as_rows(inputs))).circuits
        return circuits

    def wiring(self, inputs: Tensor) -> Wiring | None:
        """How any inputs of this shape feed the circuit, if that needs no torch and these are not extreme."""
        with suppress(UnsupportedCircuitError):  # a call then refuses it, or leaves it to PennyLane
            self._bind(inputs)
            return self._cache.tracer.wiring
        return None

    def share_traces(self, other: QuantumLayer) -> None:
        """From now on use the QNode, traces and programs of `other`, which must equal this layer's."""
        self.qnode, self._cache = other.qnode, other._cache

    def facts(self) -> dict[str, Any]:
        """What the backend reports of the circuits that ran last, and whether PennyLane ever ran them."""
        facts = {key: value for each in self._cache.latest for key, value in each.program.facts().items()}
        return facts | self._cache.fallback.facts

    @_eager
    def forward(self, inputs: Tensor) -> Tensor:
        """Map inputs of shape (…, features) to the QNode's measurements."""
        if type(self)._evaluate_qnode is not QuantumLayer._evaluate_qnode:
            return super().forward(inputs)
        if isinstance(measured := self._measure(inputs, flatten=True), str):
            stand_in = SimpleNamespace(_evaluate_qnode=super()._evaluate_qnode)
            return self._cache.fallback.run(partial(TorchLayer.forward, stand_in), inputs, measured)
        bound, values = measured
        outputs = bound.output_shape.arrange(values, inputs.shape[:-1])
        dtype = inputs.dtype if inputs.is_floating_point() else torch.float32
        return outputs if outputs.dtype == dtype else outputs.to(dtype)

    @_eager
    def _evaluate_qnode(self, inputs: Tensor) -> Any:
        """Subclasses of TorchLayer call it from a `forward` of their own, with inputs of any shape."""
        if isinstance(measured := self._measure(inputs, flatten=False), str):
            return self._cache.fallback.run(super()._evaluate_qnode, inputs, measured)
        bound, values = measured
        results = bound.output_shape.results.of(values)
        stand_in = SimpleNamespace(input_arg="x", qnode_weights={}, qnode=lambda x: results)
        return TorchLayer._evaluate_qnode(stand_in, inputs)

    def _measure(self, inputs: Tensor, flatten: bool) -> tuple[Bound, Tensor] | str:
        """The measurements' values side by side, or why PennyLane is to run the QNode."""
        bound, is_empty = None, not inputs.numel() and 0 in inputs.shape[:-1]
        if not (refusal := self._current_cache().fallback.known_refusal(inputs)):
            try:
                bound = self._bind(inputs.new_ones(1, inputs.shape[-1]) if is_empty else inputs, flatten)
                circuits = [] if is_empty else self._cache.prepared(bound.circuits, self.backend)
            except UnsupportedCircuitError as error:
                # The native backend refuses only what is too large, as it would be for most devices.
                if not self._may_fall_back or (bound and self.qnode.device.name not in _STATELESS_DEVICES):
                    raise
                refusal = str(error)
            else:
                return bound, self._run(bound, circuits)
        self._count(math.prod(inputs.shape[:-1]))
        return refusal

    def _run(self, bound: Bound, circuits: list[DifferentiableCircuit]) -> Tensor:
        shots, copies = self.qnode.shots, []
        for total in (None,) if shots.total_shots is None else shots:
            method = resolve_gradient(self._requested_gradient, self.backend, total is not None)
            request = Request(method, total, bound.blocks, self._count)
            parts = [run(bound.parameters, request) for run in circuits] or [_no_readings(bound)]
            copies.append(bound.measured(parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)))
        return copies[0] if len(copies) == 1 else torch.cat(copies, dim=1)

    def extra_repr(self) -> str:
        return f"backend={self.backend.name}, gradient={self.gradient}, shots={self.qnode.shots.total_shots}"

    def _bind(self, inputs: Tensor, flatten: bool = True) -> Bound:
        if is_recorded():
            raise UnsupportedCircuitError("torch.jit.trace and torch.export cannot record the engine.")
        return self._current_cache().tracer.bind(self._arguments(_as_rows(inputs, flatten)))

    def _arguments(self, inputs: Tensor) -> dict[str, Tensor]:
        weights: Any = self._parameters  # as they usually are, which is quicker than asking for each
        is_usual = not (self._assigned_weights or self._modules) and self._own_weights is None
        if not (is_usual and tuple(weights) == self._weight_names):
            weights = self.qnode_weights
        arguments = {self._input_arg: inputs}
        for name, weight in weights.items():
            arguments[name] = weight.to(inputs)
        return arguments

    def _new_cache(self) -> LayerCache:
        is_exact = self._requested_gradient in ("auto", "adjoint", "matched")
        return LayerCache(
            Tracer(self.qnode, is_exact and self.backend.name == "native", self.backend.is_simulator)
        )

    def _current_cache(self) -> LayerCache:
        if self._cache.tracer.qnode is not self.qnode:
            _check_qnode(self.qnode, self._input_arg, self.qnode_weights)
            self._cache = self._new_cache()
        return self._cache

    def _count(self, executions: int) -> None:
        self.__dict__["executions"] += executions  # Module.__setattr__ is slow enough to show at 4 qubits

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "qnode": PortableQNode(self.qnode), "_cache": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({**_UNSAVED_BY_THE_FIRST_RELEASE, "_assigned_weights": {}, **state})
        self._cache = self._new_cache()


def _as_rows(inputs: Tensor, flatten: bool = True) -> Tensor:
    """In the working precision, with one batch axis at most."""
    if inputs.dtype not in (torch.float32, torch.float64):
        if inputs.is_complex():
            raise UnsupportedCircuitError(f"Inputs must be real, not {inputs.dtype}.")
        is_exact = inputs.is_floating_point() or torch.equal(inputs.float().to(inputs.dtype), inputs)
        inputs = inputs.float() if is_exact else inputs.double()  # float32 rounds a timestamp by minutes
    return inputs.flatten(0, -2) if flatten and inputs.ndim > 2 else inputs


def _no_readings(bound: Bound) -> Tensor:
    """For an empty batch, such that backward gives zeros."""
    return bound.parameters.shared.sum().expand(0, sum(circuit.n_outputs for circuit in bound.circuits))


def _check_qnode(qnode: qml.QNode, inputs: str, weights: Iterable[str]) -> None:
    if not isinstance(qnode, qml.QNode):
        raise UserError(f"QuantumLayer takes a qml.QNode, not {type(qnode).__name__}.")
    try:
        inspect.signature(qnode.func).bind(**{inputs: None}, **dict.fromkeys(weights))
    except TypeError as error:
        raise UserError(
            f"The QNode must take `{inputs}` and exactly the weights in weight_shapes: {error}."
        ) from None


def _initial_weight(name: str, shape: tuple[int, ...], initial: Initialiser | Tensor | None) -> Tensor:
    if isinstance(initial, Tensor):
        if initial.shape != shape:
            raise UserError(
                f"The initial {name} has shape {tuple(initial.shape)}, but weight_shapes gives {shape}."
            )
        return initial
    initialise = initial or partial(torch.nn.init.uniform_, b=2 * math.pi)
    return initialise(torch.empty(shape or (1,))).reshape(shape)
