"""The variational quantum classifier, which is also every kind of ensemble member."""

import math

import torch
from torch import Tensor, nn

from ensemble.binary import class_bits, class_pairs
from hqnn.config.schema import CircuitSetup
from hqnn.config.vqc import VqcConfig
from hqnn.errors import UserError
from hqnn.models.base import Blueprint, pooling
from hqnn.models.objectives import Objective, Questions, Value
from hqnn.models.quantum import circuit_block
from hqnn.models.stages import Chain, Projected, Repeated, Scaled, Stage
from hqnn.wording import count

_VALUE_REACH = 3.0  # the standard deviations of the target that expectations of ±1 stand for


class Vqc(Chain):
    """Features, scaled, go through one circuit; its expectations, read out, are the outputs.

    Any `model.task` but `multiclass` asks yes-or-no `Questions` about the class.
    """

    readout: Tensor  # (readings, outputs), if there is no head

    def __init__(self, blueprint: Blueprint[VqcConfig]) -> None:
        keys, readings = blueprint.keys, len(blueprint.circuit.words)
        self.asks = keys.task != "multiclass"
        super().__init__(
            blueprint, Questions(_answers(keys, len(blueprint.task.classes))) if self.asks else None
        )
        self.pool, shape = pooling(blueprint)
        self.repeats = keys.repeats
        n_features = math.prod(shape) * keys.repeats
        self.scales = nn.Parameter(torch.ones(n_features)) if keys.input_scales else None
        self.circuit = circuit_block(blueprint.circuit, n_features)
        self.head = nn.Linear(readings, self.objective.n_outputs) if keys.head == "linear" else None
        self.register_buffer(
            "readout", None if self.head else _readout(blueprint.circuit, self.objective), persistent=False
        )

    def reduced(self, features: Tensor) -> Tensor:
        return self.pool(features).flatten(1)

    def chain(self) -> list[Stage]:
        stages: list[Stage] = [Repeated(self.repeats)] if self.repeats > 1 else []
        stages += [self.circuit] if self.scales is None else [Scaled(self.scales), self.circuit]
        if self.head is None:
            return [*stages, Projected(self.readout)]
        return [*stages, self.head, torch.tanh] if self.asks else [*stages, self.head]


def _answers(model: VqcConfig, classes: int) -> Tensor:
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


def _readout(setup: CircuitSetup, objective: Objective) -> Tensor:
    """A question is one qubit's expectation. A class sums an equal share of the qubits, or, with more
    classes than qubits, is scored by how well the qubits spell its number. A value is their mean."""
    n_outputs, qubits = objective.n_outputs, len(setup.words)
    if isinstance(objective, Value):
        matrix = torch.full((qubits, 1), _VALUE_REACH / qubits)
    elif isinstance(objective, Questions):
        matrix = torch.eye(n_outputs)
    elif n_outputs <= qubits:
        matrix = torch.eye(n_outputs).repeat_interleave(qubits // n_outputs, dim=0)
    else:
        matrix = torch.tensor(class_bits(n_outputs).T, dtype=torch.float32)
    if len(matrix) > qubits != setup.qubits:
        raise UserError(
            f"readout={setup.readout} gives {count(qubits, 'reading')} of circuit={setup.circuit.name}, and "
            f"with model.head=none these classes need {len(matrix)}. Read more, or set model.head=linear."
        )
    if len(matrix) > qubits:
        raise UserError(
            f"qubits={qubits}: with model.head=none these classes need {len(matrix)} qubits, one for each "
            "bit of the class number. Add qubits, or set model.head=linear."
        )
    return nn.functional.pad(matrix, (0, 0, 0, qubits - len(matrix)))
