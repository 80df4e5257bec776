"""How features enter a circuit. Each encoding takes any number of them, in chunks of one per qubit."""

import math
from collections.abc import Sequence

import pennylane as qml
import torch
from torch import Tensor

from hqnn.circuits.own import QiskitCircuit, load_own
from hqnn.config.circuit import EncodingConfig
from hqnn.engine.descent.amplitudes import BLANK
from hqnn.errors import UserError
from hqnn.wording import count

_ROTATIONS = {"x": qml.RX, "y": qml.RY, "z": qml.RZ}


class Encoding:
    def __init__(self, config: EncodingConfig, n_features: int, qubits: int, layers: int) -> None:
        self.config = config
        self.kind = "own" if config.function else config.name
        self._own = config.function and load_own("encoding.function", config.function, config.options, qubits)
        if isinstance(self._own, QiskitCircuit) and self._own.n_parameters != n_features:
            raise UserError(
                f"encoding.function={config.function} has {count(self._own.n_parameters, 'parameter')}, and "
                f"the circuit gets {n_features} features. It needs one for each; data.pca sets their number."
            )
        self.qubits = qubits
        self.chunks = [range(at, min(at + qubits, n_features)) for at in range(0, n_features, qubits)]
        self.per_layer = config.per_layer or math.ceil(len(self.chunks) / layers)
        if self.kind == "amplitude" and n_features > 2**qubits:
            raise UserError(
                f"qubits={qubits}: encoding=amplitude holds {2**qubits} features there, and the circuit gets "
                f"{n_features}. Use {(n_features - 1).bit_length()} qubits, or fewer features (data.pca)."
            )
        if self.kind == "reupload" and self.per_layer * layers < len(self.chunks):
            raise UserError(
                f"encoding.per_layer={self.per_layer}: {layers} layers of {qubits} qubits would read only "
                f"{self.per_layer * layers * qubits} of the {n_features} features"
            )

    def prepare(self, features: Tensor) -> Tensor:
        """The circuit's inputs for (batch, features)."""
        if self.kind != "amplitude":
            return features
        width = 2 ** max(1, (features.shape[-1] - 1).bit_length())
        padded = torch.nn.functional.pad(features, (0, width - features.shape[-1]))
        blank = padded.abs().amax(-1, keepdim=True) < BLANK
        padded = padded + blank * (torch.arange(width, device=features.device) == 0)
        return padded / padded.norm(dim=-1, keepdim=True)

    def before_layer(self, inputs: Tensor, index: int) -> None:
        """Queue the gates that come before the ansatz's layer `index`."""
        if self.kind == "reupload":
            turns = range(index * self.per_layer, (index + 1) * self.per_layer)
            self._rotate(inputs, [self.chunks[turn % len(self.chunks)] for turn in turns], index == 0)
        elif index > 0:
            return
        elif self.kind == "angle":
            self._rotate(inputs, self.chunks, True)
        elif self.kind == "iqp":
            for chunk in self.chunks:
                qml.IQPEmbedding(self.config.scale * inputs[..., chunk.start : chunk.stop], range(len(chunk)))
        elif self.kind == "amplitude":
            used = (inputs.shape[-1] - 1).bit_length()
            qml.AmplitudeEmbedding(inputs, range(self.qubits - used, self.qubits), normalize=True)
        elif isinstance(self._own, QiskitCircuit):
            self._own(self.config.scale * inputs)
        elif self._own:
            hint = f". It was given inputs of shape {tuple(inputs.shape)}; read feature i as inputs[..., i]"
            self._own(self.config.scale * inputs, self.qubits, hint)

    def _rotate(self, inputs: Tensor, chunks: Sequence[range], is_first: bool) -> None:
        if is_first and self.config.axis == "z":  # RZ leaves |0⟩ as it is
            for wire in range(len(chunks[0])):
                qml.Hadamard(wire)
        angles = self.config.scale * inputs
        # The axis moves on with each chunk, since rotations about one axis would only add up.
        for turn, chunk in enumerate(chunks, "xyz".index(self.config.axis)):
            for wire, feature in enumerate(chunk):
                _ROTATIONS["xyz"[turn % 3]](angles[..., feature], wire)
