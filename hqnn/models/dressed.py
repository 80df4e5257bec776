"""The dressed circuit of Mari et al. (arXiv:1912.08278): a linear layer on each side."""

import math

from torch import Tensor, nn

from hqnn.config import TrialConfig
from hqnn.models.classifier import Classes, Classifier, Shape
from hqnn.models.quantum import circuit_block


class DressedCircuit(Classifier):
    def __init__(self, config: TrialConfig, shape: Shape, classes: Classes) -> None:
        super().__init__(config, shape, classes)
        width = 2**config.qubits if config.encoding.name == "amplitude" else config.qubits
        self.stem = nn.Linear(math.prod(shape), min(width, max(math.prod(shape), config.qubits)))
        self.circuit = circuit_block(config, self.stem.out_features)
        self.head = nn.Linear(config.qubits, len(classes))

    def forward(self, features: Tensor) -> Tensor:
        return self.head(self.circuit(self.stem(features.flatten(1)).tanh()))
