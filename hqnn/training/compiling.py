"""From a model's chain of stages to the engine's `Network`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from hqnn.backends.compiled import compiled_circuit, may_compile
from hqnn.config.schema import TrainerConfig
from hqnn.engine.descent import records
from hqnn.engine.descent.network import Network
from hqnn.models.sequences import Scale
from hqnn.models.stages import Affine, Chain, Projected, Repeated, Scaled, Stage, flat
from hqnn.training.costs import MOST_COMPILED_SECONDS
from hqnn.training.steps import trainable

if TYPE_CHECKING:
    from hqnn.models.quantum import CircuitBlock
    from hqnn.tracing.wiring import Wiring


class Compiler:
    """Each circuit that the kernel cannot run stays with its layer, as a hosted stage.

    `train` and `val` are the model's `reduced` features. The choice follows from them and the config alone.
    """

    def __init__(self, model: Chain, config: TrainerConfig, train: np.ndarray, val: np.ndarray) -> None:
        stages = model.chain()
        repeats = stages.pop(0).times if isinstance(stages[0], Repeated) else 1  # type: ignore[attr-defined]
        batch = min(config.batch_size, len(train))
        self._setup, self._batches = (
            model.blueprint.circuit,
            (batch, 0 if config.window else len(train) % batch, len(val)),
        )
        self._shots = None if self._setup.shots == "exact" else self._setup.shots
        self._largest = max(1.0, *(max(part.max(), -part.min()) for part in (train, val)))
        self._executions: list[
            tuple[Any, int, int]
        ] = []  # a layer, its inputs for a sample, trainable angles
        self.network = Network(
            train.shape[1] * repeats,
            batch,
            _gathered(trainable(model)),
            config.optimizer,
            config.weight_decay,
        )
        for stage in stages:
            self._add(stage)
        self.draws_shots = bool(self._executions) and bool(self._shots)

    def count_executions(self, samples: int, learns: bool) -> None:
        """Tell each layer what the kernel has run in its place."""
        for layer, inputs, angles in self._executions:
            layer.executions += samples * inputs * (1 + 2 * angles * learns)

    def _add(self, stage: Stage) -> None:
        network = self.network
        if isinstance(stage, nn.Sequential):
            for part in stage:
                self._add(part)
        elif isinstance(stage, nn.Linear):
            network.add_dense(_array(stage.weight), None if stage.bias is None else _array(stage.bias))
        elif isinstance(stage, Projected):
            network.add_dense(_array(stage.matrix.T.contiguous()), None)
        elif isinstance(stage, Scaled | Scale):
            network.add_elementwise(records.SCALE, _array(stage.weights))
        elif isinstance(stage, Affine):
            network.add_elementwise(records.AFFINE, factor=stage.factor, offset=stage.offset)
        elif isinstance(stage, nn.ReLU):
            network.add_elementwise(records.RELU)
        elif isinstance(stage, nn.Tanh) or stage is torch.tanh:
            network.add_elementwise(records.TANH)
            self._largest = 1.0
        elif not (isinstance(stage, nn.Flatten) or stage is flat):
            self._add_circuits(stage)
            self._largest = 1.0

    def _add_circuits(self, stage: Any) -> None:
        """`stage` is a circuit block, or a quanvolution."""
        blocks, reads, writes = stage.layout()
        wiring = self._wiring(blocks[0]) if self._setup.control != "classical" else None
        if wiring:
            circuit = compiled_circuit(
                wiring.circuit, self._setup.backend, self._shots, blocks[0].layer.gradient
            )
            if (
                circuit
                and circuit.seconds_per_input * len(reads) * self.network.batch <= MOST_COMPILED_SECONDS
            ):
                weights = [_array(block.layer.weights) for block in blocks]
                angles = self.network.add_circuits(circuit, wiring.factors, reads, writes, weights)
                self._executions += [(block.layer, len(reads), len(angles)) for block in blocks]
                return
        self.network.add_host(_Hosted(stage, self.network), writes.size, bool(trainable(stage)))

    def _wiring(self, block: "CircuitBlock") -> "Wiring | None":
        setup = self._setup
        if not may_compile(setup.backend, setup.qubits, self._shots, setup.gradient):
            return None
        if block.function.encoding.kind == "amplitude":
            return None if setup.circuit.function else block.amplitude_wiring()

        def at(samples: int, learns: bool) -> "Wiring | None":
            inputs = block.example_inputs(samples, self._largest)
            with torch.set_grad_enabled(learns):
                return block.layer.wiring(inputs.requires_grad_(learns and self.network.has_slopes))

        full, last, validated = self._batches
        wiring = at(full, True)
        if wiring and (setup.circuit.function or setup.encoding.function):  # it may look at the batch's size
            others = at(last or full, True), at(validated, False)
            return wiring if all(other and other.key() == wiring.key() for other in others) else None
        return wiring


class _Hosted:
    def __init__(self, module: Any, network: Network) -> None:
        self._module, self._parameters = module, trainable(module)
        self._slopes: list[Any] = [network.slopes_of(_array(each)) for each in self._parameters]

    def forward(self, values: np.ndarray, needs_slopes: bool) -> np.ndarray:
        self._inputs = torch.from_numpy(values.copy().reshape(-1, *self._module.shape))
        self._outputs = self._module(self._inputs.requires_grad_(needs_slopes))
        return _array(self._outputs).reshape(len(values), -1)

    def backward(self, upstream: np.ndarray) -> np.ndarray | None:
        inputs, outputs = self._inputs, self._outputs
        wanted = self._parameters + [inputs] * inputs.requires_grad
        if not outputs.requires_grad:  # a circuit that reads no weight
            return None
        weights = torch.from_numpy(upstream.copy().reshape(outputs.shape))
        found = torch.autograd.grad(outputs, wanted, weights, materialize_grads=True)
        for slopes, gradient in zip(self._slopes, found, strict=False):
            slopes[:] = gradient.numpy().ravel()
        return found[-1].numpy().reshape(len(upstream), -1) if inputs.requires_grad else None


def _gathered(parameters: Sequence[Tensor]) -> np.ndarray:
    """One array, of which the parameters become views."""
    weights, first = records.zeros(sum(parameter.numel() for parameter in parameters)), 0
    for parameter in parameters:
        view = weights[first : first + parameter.numel()].reshape(parameter.shape)
        view[...], first = _array(parameter), first + parameter.numel()
        parameter.data = torch.from_numpy(view)
    return weights


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().numpy()
