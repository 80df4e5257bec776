"""A PennyLane QNode as a torch module."""

from __future__ import annotations

import copy
import inspect
import math
from collections.abc import Callable, Iterable, MutableMapping
from functools import partial
from time import perf_counter
from typing import Any

import cloudpickle
import pennylane as qml
import torch
from cachetools import LRUCache
from torch import Tensor

from hqnn.backends.gradients import DifferentiableCircuit, Request, resolve_gradient
from hqnn.backends.interface import Backend
from hqnn.backends.registry import get_backend
from hqnn.engine.circuit import Circuit
from hqnn.errors import UnsupportedCircuitError, UserError
from hqnn.models.weights import QNodeWeights
from hqnn.tracing.binding import Bound
from hqnn.tracing.tracer import Tracer
from hqnn.tracing.transforms import check_wrappers
from hqnn.tracing.wiring import Wiring

Initialiser = Callable[[Tensor], Tensor]

_MOST_PROGRAMS = 64


class QuantumLayer(torch.nn.Module):
    """A drop-in for `qml.qnn.TorchLayer`, with the same arguments, output shapes and `state_dict` keys.

    Args:
        qnode: takes `inputs`, shaped (batch, features), and the weights. Its shots and wires are used; its
            device and `diff_method` give way to `backend` and `gradient`.
        weight_shapes: the shape of each weight argument.
        init_method: a `torch.nn.init` function, or one or a tensor per weight; by default uniform to 2π.
        backend: `native`, a PennyLane simulator, an IBM snapshot such as `lima`, or a `Backend`.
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
        backend: str | Backend = "native",
        gradient: str = "auto",
    ) -> None:
        super().__init__()
        _check_qnode(qnode, weight_shapes)
        self.qnode = qnode
        self.executions = 0
        self._assigned_weights: dict[str, Tensor] = {}
        self._own_weights: MutableMapping[str, Tensor] | None = None
        self._requested_gradient = gradient
        self.set_backend(backend)
        for name, size in weight_shapes.items():
            shape = tuple(size) if isinstance(size, Iterable) else () if size == 1 else (size,)
            initial = init_method[name] if isinstance(init_method, dict) else init_method
            if hasattr(self, name):
                raise UserError(
                    f"A weight cannot be called {name!r}: the layer has an attribute of that name."
                )
            self.register_parameter(name, torch.nn.Parameter(_initial_weight(name, shape, initial)))
        self._weight_names = tuple(weight_shapes)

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
        return self._cache.tracer.why_called

    @property
    def gradient(self) -> str:
        """The gradient method in use, with `auto` resolved."""
        return resolve_gradient(self._requested_gradient, self.backend, bool(self.qnode.shots))

    @property
    def setup_seconds(self) -> float:
        """Time spent tracing, planning and transpiling since the backend was set."""
        return self._cache.tracer.seconds + self._cache.seconds

    def set_backend(self, backend: str | Backend) -> None:
        """Run the same weights somewhere else from now on."""
        backend = get_backend(backend)
        resolve_gradient(self._requested_gradient, backend, bool(self.qnode.shots))
        self.backend = backend
        self._cache = _Cache(self.qnode)

    def circuits(self, inputs: Tensor) -> tuple[Circuit, ...]:
        """The gates that `inputs` would run, one circuit per measurement setting."""
        return self._bind(inputs).circuits

    def wiring(self, inputs: Tensor) -> Wiring | None:
        """How any inputs of this shape feed the circuit, if that needs no torch and these are not extreme."""
        self._bind(inputs)
        return self._cache.tracer.wiring

    def share_traces(self, other: QuantumLayer) -> None:
        """From now on use the QNode, traces and programs of `other`, which must equal this layer's."""
        self.qnode, self._cache = other.qnode, other._cache

    def facts(self) -> dict[str, Any]:
        """What the backend reports of the circuits that ran last."""
        return {key: value for each in self._cache.latest for key, value in each.program.facts().items()}

    def forward(self, inputs: Tensor) -> Tensor:
        """Map inputs of shape (…, features) to the QNode's measurements."""
        if torch.jit.is_tracing():
            raise UnsupportedCircuitError("torch.jit.trace would take the layer's outputs for constants.")
        batch_shape = inputs.shape[:-1]
        is_empty = 0 in batch_shape
        bound = self._bind(inputs.new_ones(1, inputs.shape[-1]) if is_empty else inputs)
        if is_empty:
            width = sum(circuit.n_outputs for circuit in bound.circuits)
            outputs = bound.parameters.shared.sum().expand(0, width)  # so that backward gives zeros
        else:
            request = Request(self.gradient, self.qnode.shots.total_shots, bound.blocks, self._count)
            parts = [
                run(bound.parameters, request) for run in self._cache.prepared(bound.circuits, self.backend)
            ]
            outputs = parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)
        outputs = bound.outputs(outputs, batch_shape)
        dtype = inputs.dtype if inputs.is_floating_point() else torch.float32
        return outputs if outputs.dtype == dtype else outputs.to(dtype)

    def extra_repr(self) -> str:
        return f"backend={self.backend.name}, gradient={self.gradient}, shots={self.qnode.shots.total_shots}"

    def _bind(self, inputs: Tensor) -> Bound:
        if self._cache.tracer.qnode is not self.qnode:
            _check_qnode(self.qnode, self.qnode_weights)
            self._cache = _Cache(self.qnode)
        if inputs.dtype not in (torch.float32, torch.float64):
            if inputs.is_complex():
                raise UnsupportedCircuitError(f"Inputs must be real, not {inputs.dtype}.")
            is_exact = inputs.is_floating_point() or torch.equal(inputs.float().to(inputs.dtype), inputs)
            inputs = inputs.float() if is_exact else inputs.double()  # float32 rounds a timestamp by minutes
        arguments = {"inputs": inputs.flatten(0, -2) if inputs.ndim > 2 else inputs}
        weights = self.qnode_weights
        for name in weights:
            arguments[name] = weights[name].to(inputs)
        return self._cache.tracer.bind(arguments)

    def _count(self, executions: int) -> None:
        self.__dict__["executions"] += executions  # Module.__setattr__ is slow enough to show at 4 qubits

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "qnode": _PortableQNode(self.qnode), "_cache": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        unassigned: dict[str, Any] = {"_assigned_weights": {}, "_own_weights": None}  # 0.1.0 saved neither
        super().__setstate__({**unassigned, **state, "_cache": _Cache(state["qnode"])})


class _Cache:
    def __init__(self, qnode: qml.QNode) -> None:
        self.tracer = Tracer(qnode)
        self.seconds = 0.0
        self.latest: list[DifferentiableCircuit] = []
        self._latest_circuits: tuple[Circuit, ...] = ()
        self._prepared: LRUCache[tuple[Circuit, ...], list[DifferentiableCircuit]] = LRUCache(_MOST_PROGRAMS)

    def prepared(self, circuits: tuple[Circuit, ...], backend: Backend) -> list[DifferentiableCircuit]:
        if circuits is not self._latest_circuits:  # spares hashing every gate on every call
            start = perf_counter()
            found = self._prepared.get(circuits) or [
                DifferentiableCircuit(each, backend) for each in circuits
            ]
            self._prepared[circuits], self.latest, self._latest_circuits = found, found, circuits
            self.seconds += perf_counter() - start
        return self.latest


class _PortableQNode:
    """Copies and unpickles as the QNode itself. Plain pickle cannot name a decorated or local function."""

    _being_pickled: set[int] = set()  # noqa: RUF012

    def __init__(self, qnode: qml.QNode) -> None:
        self._key = id(qnode)
        self._qnode = copy.copy(qnode)
        self._qnode._tape = self._qnode._qfunc_output = None  # they hold tensors of the last call's graph

    def __deepcopy__(self, memo: dict[int, Any]) -> qml.QNode:
        return copy.deepcopy(self._qnode, memo)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._key in self._being_pickled:  # the function refers back to the model that holds this layer
            return copy.copy, (self._qnode,)
        self._being_pickled.add(self._key)
        try:
            return cloudpickle.loads, (cloudpickle.dumps(self._qnode),)
        finally:
            self._being_pickled.remove(self._key)


def _check_qnode(qnode: qml.QNode, weights: Iterable[str]) -> None:
    if not isinstance(qnode, qml.QNode):
        raise UserError(f"QuantumLayer takes a qml.QNode, not {type(qnode).__name__}.")
    try:
        inspect.signature(qnode.func).bind(inputs=None, **dict.fromkeys(weights))
    except TypeError as error:
        raise UserError(
            f"The QNode must take `inputs` and exactly the weights in weight_shapes: {error}."
        ) from None
    check_wrappers(qnode)


def _initial_weight(name: str, shape: tuple[int, ...], initial: Initialiser | Tensor | None) -> Tensor:
    if isinstance(initial, Tensor):
        if initial.shape != shape:
            raise UserError(
                f"The initial {name} has shape {tuple(initial.shape)}, but weight_shapes gives {shape}."
            )
        return initial
    initialise = initial or partial(torch.nn.init.uniform_, b=2 * math.pi)
    return initialise(torch.empty(shape or (1,))).reshape(shape)
