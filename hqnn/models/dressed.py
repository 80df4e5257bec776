"""The dressed circuit of Mari et al. (arXiv:1912.08278): a linear layer on each side."""

import math

from torch import Tensor, nn

from hqnn.config import TrialConfig
from hqnn.errors import UserError
from hqnn.models.classifier import Classes, Classifier, Shape
from hqnn.models.quantum import circuit_block

_UNSCALED_INPUTS = 64


class DressedCircuit(Classifier):
    def __init__(self, config: TrialConfig, shape: Shape, classes: Classes) -> None:
        super().__init__(config, shape, classes)
        width = config.qubits
        if config.encoding.name == "amplitude":
            width = min(2**config.qubits, max(math.prod(shape), width))
            if config.gradient in ("parameter_shift", "spsa") or config.backend.is_hardware:
                raise UserError(
                    "model=dressed with encoding=amplitude needs the gradient of amplitudes, which shifting "
                    "angles cannot give. Use gradient=auto on a simulator, or encoding=angle."
                )
        self.stem = nn.Linear(math.prod(shape), width)
        # Adam moves every weight by about the learning rate, which over many inputs would saturate tanh.
        self.gain = min(1.0, math.sqrt(_UNSCALED_INPUTS / self.stem.in_features))
        self.circuit = circuit_block(config, width)
        self.head = nn.Linear(config.qubits, len(classes))

    def forward(self, features: Tensor) -> Tensor:
        return self.head(self.circuit((self.gain * self.stem(features.flatten(1))).tanh()))
