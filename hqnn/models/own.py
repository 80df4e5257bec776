"""A user's torch module, trained like a built-in model."""

from functools import partial

from torch import Tensor, nn

from hqnn.config import TrialConfig
from hqnn.config.models import OwnModelConfig
from hqnn.config.user_code import blaming, load_function
from hqnn.errors import UserError
from hqnn.models.classifier import Classes, Classifier, Shape


class OwnModel(Classifier):
    def __init__(self, config: TrialConfig, shape: Shape, classes: Classes) -> None:
        super().__init__(config, shape, classes)
        assert isinstance(config.model, OwnModelConfig)
        self.reference = config.model.function
        options = dict(config.model.options)
        if config.model.quantum:
            from hqnn.models.quantum import circuit_block

            options["circuit"] = partial(circuit_block, config)
            options["qubits"] = config.qubits
        with blaming("model.function", self.reference):
            self.module = load_function("model.function", self.reference)(shape, len(classes), **options)
        if not isinstance(self.module, nn.Module):
            raise UserError(f"model.function={self.reference}: should return a torch.nn.Module")

    def forward(self, features: Tensor) -> Tensor:
        with blaming("model.function", self.reference):
            outputs = self.module(features)
        if outputs.shape != (len(features), len(self.classes)):
            raise UserError(
                f"model.function={self.reference}: outputs have shape {tuple(outputs.shape)}, and should "
                f"be one logit per class, {(len(features), len(self.classes))}"
            )
        return outputs
