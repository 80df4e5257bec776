"""A user's torch module, trained like a built-in model."""

from copy import deepcopy
from functools import partial
from typing import Any

import cloudpickle
from torch import Tensor, nn

from hqnn.config.models import OwnModelConfig
from hqnn.config.user_code import blaming, load_function
from hqnn.config.user_files import active
from hqnn.errors import UserError
from hqnn.models.base import Blueprint, Model


class OwnModel(Model):
    def __init__(self, blueprint: Blueprint[OwnModelConfig]) -> None:
        super().__init__(blueprint)
        self.reference = blueprint.keys.function
        self.files = active.get()
        options = deepcopy(blueprint.keys.options)
        if blueprint.keys.quantum:
            from hqnn.models.quantum import circuit_block

            options["circuit"] = partial(circuit_block, blueprint.circuit)
            options["qubits"] = blueprint.circuit.qubits
        with blaming("model.function", self.reference):
            build = load_function("model.function", self.reference)
            self.module = build(self.shape, self.objective.n_outputs, **options)
        if not isinstance(self.module, nn.Module):
            raise UserError(f"model.function={self.reference}: should return a torch.nn.Module")

    def forward(self, features: Tensor) -> Tensor:
        with blaming("model.function", self.reference, files=self.files):
            outputs = self.module(features)
        if not self.classes and outputs.shape == (len(features),):
            return outputs[:, None]
        if outputs.shape != (wanted := (len(features), self.objective.n_outputs)):
            raise UserError(
                f"model.function={self.reference}: outputs have shape {tuple(outputs.shape)}, and should "
                f"be one {'logit per class' if self.classes else 'value per sample'}, {wanted}"
            )
        return outputs

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_modules": _Portable(self._modules)}


class _Portable:
    """Copies and unpickles as its content. Plain pickle cannot name the classes of a finished run."""

    def __init__(self, content: Any) -> None:
        self._content = content

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return deepcopy(self._content, memo)

    def __reduce__(self) -> tuple[Any, ...]:
        return cloudpickle.loads, (cloudpickle.dumps(self._content),)
