"""The dressed circuit of Mari et al. (arXiv:1912.08278): a linear layer on each side."""

import math

import torch
from torch import nn

from hqnn.errors import UserError
from hqnn.models.base import Blueprint
from hqnn.models.quantum import circuit_block
from hqnn.models.stages import Affine, Chain, Stage, flat

_UNSCALED_INPUTS = 64


class DressedCircuit(Chain):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        setup, shape = blueprint.circuit, self.shape
        width = setup.qubits
        if setup.encoding.name == "amplitude":
            width = min(2**setup.qubits, max(math.prod(shape), width))
            if setup.gradient in ("parameter_shift", "spsa") or setup.backend.is_hardware:
                raise UserError(
                    "model=dressed with encoding=amplitude needs the gradient of amplitudes, which shifting "
                    "angles cannot give. Use gradient=auto on a simulator, or encoding=angle."
                )
        self.stem = nn.Linear(math.prod(shape), width)
        # Adam moves every weight by about the learning rate, which over many inputs would saturate tanh.
        self.gain = min(1.0, math.sqrt(_UNSCALED_INPUTS / self.stem.in_features))
        self.circuit = circuit_block(setup, width)
        self.head = nn.Linear(len(setup.words), self.objective.n_outputs)

    def chain(self) -> list[Stage]:
        return [flat, self.stem, Affine(self.gain), torch.tanh, self.circuit, self.head]
