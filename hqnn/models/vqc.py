"""The variational quantum classifier, which is also every kind of ensemble member."""

import math

import torch
from torch import Tensor, nn

from ensemble.binary import class_bits, class_pairs
from hqnn.config import TrialConfig
from hqnn.config.vqc import VqcConfig
from hqnn.errors import UserError
from hqnn.models.classifier import Classes, Classifier, Shape
from hqnn.models.quantum import circuit_block

_POOLED_SIZE = 4


class Vqc(Classifier):
    """Features, scaled, go through one circuit; its expectations, read out, are the outputs.

    Under `task=multiclass` the outputs are one logit per class. The other tasks ask yes-or-no questions
    about the class: their outputs lie in [-1, 1] and are trained towards ±1 with squared loss, as in QUILT.
    """

    answers: Tensor | None  # (classes, questions): ±1, or 0 for a class that the member never sees
    readout: Tensor | None  # (qubits, outputs)

    def __init__(self, config: TrialConfig, shape: Shape, classes: Classes) -> None:
        super().__init__(config, shape, classes)
        model = config.model
        assert isinstance(model, VqcConfig)
        self.pool: nn.Module = nn.Identity()
        if len(shape) == 3 and config.data.size is None:
            shape = (shape[0], min(shape[1], _POOLED_SIZE), min(shape[2], _POOLED_SIZE))
            self.pool = nn.AdaptiveAvgPool2d((shape[1], shape[2]))
        self.repeats = model.repeats
        n_features = math.prod(shape) * model.repeats
        self.scales = nn.Parameter(torch.ones(n_features)) if model.input_scales else None
        self.circuit = circuit_block(config, n_features)

        self.register_buffer("answers", _answers(model, len(classes)), persistent=False)
        n_outputs = len(classes) if self.answers is None else self.answers.shape[1]
        self.head = nn.Linear(config.qubits, n_outputs) if model.head == "linear" else None
        readout = _readout(config.qubits, n_outputs, model) if self.head is None else None
        self.register_buffer("readout", readout, persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        inputs = self.pool(features).flatten(1).repeat(1, self.repeats)
        expectations = self.circuit(inputs if self.scales is None else inputs * self.scales)
        if self.head is None:
            return expectations @ self.readout
        return self.head(expectations) if self.answers is None else self.head(expectations).tanh()

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        if self.answers is None:
            return super().loss(outputs, labels)
        return nn.functional.mse_loss(outputs, self.answers[labels])

    def scores(self, outputs: Tensor) -> Tensor:
        if self.answers is None:
            return super().scores(outputs)
        # Readout mitigation can push an expectation past ±1, and ±1 itself could rule out every class.
        chances = ((1 + outputs[:, None] * self.answers) / 2).clamp(1e-6, 1).prod(2)
        sharing = (self.answers[:, None] == self.answers).all(2).sum(1)
        support = chances * self.answers.any(1) / sharing
        return support / support.sum(1, keepdim=True)

    def rows(self, labels: Tensor) -> Tensor:
        return super().rows(labels) if self.answers is None else self.answers.any(1).to(labels.device)[labels]

    def decisions(self, outputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        if self.answers is None or self.answers.shape[1] > 1:
            return super().decisions(outputs, labels)
        return (outputs[:, 0] > 0).long(), (self.answers[labels, 0] > 0).long()


def _answers(model: VqcConfig, classes: int) -> Tensor | None:
    if model.task == "multiclass":
        return None
    if model.task == "bits":
        return torch.tensor(class_bits(classes), dtype=torch.float32)
    parts = classes if model.task == "one_vs_all" else len(class_pairs(classes))
    if model.part >= parts:
        raise UserError(
            f"model.part={model.part}: {model.task} has parts 0 to {parts - 1} with {classes} classes"
        )
    marks = torch.eye(classes)
    if model.task == "one_vs_all":
        return 2 * marks[:, [model.part]] - 1
    first, second = class_pairs(classes)[model.part]
    return marks[:, [second]] - marks[:, [first]]


def _readout(qubits: int, n_outputs: int, model: VqcConfig) -> Tensor:
    """A question is one qubit's expectation. A class sums an equal share of the qubits, or, with more
    classes than qubits, is scored by how well the qubits spell its number."""
    if model.task != "multiclass":
        matrix = torch.eye(n_outputs)
    elif n_outputs <= qubits:
        matrix = torch.eye(n_outputs).repeat_interleave(qubits // n_outputs, dim=0)
    else:
        matrix = torch.tensor(class_bits(n_outputs).T, dtype=torch.float32)
    if len(matrix) > qubits:
        raise UserError(
            f"qubits={qubits}: with model.head=none these classes need {len(matrix)} qubits, one for each "
            "bit of the class number. Add qubits, or set model.head=linear."
        )
    return nn.functional.pad(matrix, (0, 0, 0, qubits - len(matrix)))
