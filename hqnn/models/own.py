"""A user's torch module, trained like a built-in model."""

from copy import deepcopy
from functools import partial
from typing import Any

import cloudpickle
from torch import Tensor, nn

from hqnn.config import TrialConfig
from hqnn.config.models import OwnModelConfig
from hqnn.config.user_code import blaming, load_function
from hqnn.config.user_files import active
from hqnn.errors import UserError
from hqnn.models.classifier import Classes, Classifier, Shape


class OwnModel(Classifier):
    def __init__(self, config: TrialConfig, shape: Shape, classes: Classes) -> None:
        super().__init__(config, shape, classes)
        assert isinstance(config.model, OwnModelConfig)
        self.reference = config.model.function
        self.files = active.get()
        options = deepcopy(config.model.options)
        if config.model.quantum:
            from hqnn.models.quantum import circuit_block

            options["circuit"] = partial(circuit_block, config)
            options["qubits"] = config.qubits
        with blaming("model.function", self.reference):
            self.module = load_function("model.function", self.reference)(shape, len(classes), **options)
        if not isinstance(self.module, nn.Module):
            raise UserError(f"model.function={self.reference}: should return a torch.nn.Module")

    def forward(self, features: Tensor) -> Tensor:
        with blaming("model.function", self.reference, files=self.files):
            outputs = self.module(features)
        if outputs.shape != (len(features), len(self.classes)):
            raise UserError(
                f"model.function={self.reference}: outputs have shape {tuple(outputs.shape)}, and should "
                f"be one logit per class, {(len(features), len(self.classes))}"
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
