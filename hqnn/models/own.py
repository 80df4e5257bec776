"""A user's torch module, trained like a built-in model."""

from copy import deepcopy
from operator import is_
from typing import Any

import cloudpickle
import torch
from torch import Tensor, nn

from hqnn.config.models import OwnModelConfig
from hqnn.config.schema import CircuitSetup
from hqnn.config.user_code import blaming, load_function
from hqnn.config.user_files import active
from hqnn.errors import UserError
from hqnn.models.base import Blueprint, Model
from hqnn.models.objectives import Logits, Objective, Quadratic, Value, usual_objective
from hqnn.models.sequences import split_sequence
from hqnn.models.stages import Chain, Stage


def build_own(blueprint: Blueprint[OwnModelConfig]) -> "OwnModel":
    """The user's function returns a module, alone or with its `Objective`."""
    reference, options = blueprint.keys.function, deepcopy(blueprint.keys.options)
    objective, circuits = usual_objective(blueprint.task), _Circuits(blueprint.circuit)
    if blueprint.keys.quantum:
        options |= {"circuit": circuits, "qubits": blueprint.circuit.qubits}
    with blaming("model.function", reference):
        module = load_function("model.function", reference)(blueprint.shape, objective.n_outputs, **options)
        if isinstance(module, tuple) and len(module) == 2 and isinstance(module[1], Objective):
            module, objective = module
        if not isinstance(module, nn.Module):
            raise UserError(
                f"model.function={reference}: should return a torch.nn.Module, alone or with an Objective. "
                "A scikit-learn estimator needs model.fitted=true."
            )
        model = OwnChain(blueprint, module, objective)
        is_known = type(objective) in (Logits, Value, Quadratic) and circuits.are_as_made()
        return model if is_known and model.is_plain() else OwnModel(blueprint, module, objective)


class _Circuits:
    """Makes blocks of the configured circuit, and tells whether the user has altered one since."""

    def __init__(self, setup: CircuitSetup) -> None:
        self._setup = setup
        self._made: dict[nn.Module, list[Any]] = {}

    def __call__(self, n_features: int, inputs_per_sample: int = 1) -> nn.Module:
        from hqnn.models.quantum import blocks_of, circuit_block

        made = circuit_block(self._setup, n_features, inputs_per_sample)
        self._made |= {block: _parts(block) for block in blocks_of(made)}
        return made

    def are_as_made(self) -> bool:
        pairs = ((then, _parts(block)) for block, then in self._made.items())
        return all(len(then) == len(now) and all(map(is_, then, now)) for then, now in pairs)


def _parts(block: Any) -> list[Any]:
    from hqnn.tracing.transforms import deciding_parts

    layer = block.layer
    return [block.function, layer, layer.backend, *layer.qnode_weights.values(), *deciding_parts(layer.qnode)]


class OwnModel(Model):
    def __init__(self, blueprint: Blueprint[OwnModelConfig], module: nn.Module, objective: Objective) -> None:
        super().__init__(blueprint, objective)
        self.reference, self.files, self.module = blueprint.keys.function, active.get(), module

    def forward(self, features: Tensor) -> Tensor:
        with blaming("model.function", self.reference, files=self.files):
            outputs = self.module(features)
        if self.objective.n_outputs == 1 and outputs.shape == (len(features),):
            return outputs[:, None]
        if outputs.shape != (wanted := (len(features), self.objective.n_outputs)):
            usual = {Logits: "one logit per class", Value: "one value per sample"}
            raise UserError(
                f"model.function={self.reference}: outputs have shape {tuple(outputs.shape)}, and should "
                f"be {usual.get(type(self.objective), 'those of its objective')}, {wanted}"
            )
        return outputs

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_modules": _Portable(self._modules)}


class OwnChain(OwnModel, Chain):
    """One whose module is a plain sequence, which training can compile."""

    def is_plain(self) -> bool:
        sequence = split_sequence(self.module)
        return sequence.fits(self.reduced(torch.ones(2, *self.shape)), self.objective.n_outputs)

    def reduced(self, features: Tensor) -> Tensor:
        with blaming("model.function", self.reference, files=self.files):
            return split_sequence(self.module).start(features)

    def chain(self) -> list[Stage]:
        return [*split_sequence(self.module).stages]


class _Portable:
    """Copies and unpickles as its content. Plain pickle cannot name the classes of a finished run."""

    def __init__(self, content: Any) -> None:
        self._content = content

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return deepcopy(self._content, memo)

    def __reduce__(self) -> tuple[Any, ...]:
        return cloudpickle.loads, (cloudpickle.dumps(self._content),)
