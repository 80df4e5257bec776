"""An encoding with no ansatz after it, as kernels use it. `layers` is the number of times it is applied."""

from dataclasses import replace

from torch import Tensor

from hqnn.circuits.ansatz import Ansatz
from hqnn.circuits.encodings import Encoding
from hqnn.circuits.function import CircuitFunction
from hqnn.config.circuit import CircuitConfig
from hqnn.config.readout import read_words
from hqnn.config.schema import CircuitSetup
from hqnn.errors import UserError


def repeated(setup: CircuitSetup, repeats: int) -> CircuitSetup:
    """`setup` for a feature map, without the keys that one does not read."""
    return replace(setup, circuit=CircuitConfig(), layers=repeats, observable="z", gradient="auto")


class FeatureMap(CircuitFunction):
    """It reads Z on each wire, so that its circuit ends in the encoded state."""

    def __init__(self, config: CircuitSetup, n_features: int) -> None:
        self.__name__ = config.encoding.name
        self.config, self.n_features = config, n_features
        self.words = tuple(((wire, "z"),) for wire in range(config.qubits))
        self.encoding = Encoding(config.encoding, n_features, config.qubits, 1)
        self.ansatz = Ansatz((0,), lambda weights, index: None)
        if self.encoding.kind == "amplitude" and config.layers > 1:
            raise UserError(f"model.repeats={config.layers}: encoding=amplitude can be applied only once")

    def _layers(self, inputs: Tensor | None, weights: Tensor) -> None:
        assert inputs is not None
        for _ in range(self.config.layers):
            self.encoding.before_layer(inputs, 0)


class ProjectedMap(FeatureMap):
    """A wire of the readout is read in X, Y and Z, which give its reduced state."""

    def __init__(self, config: CircuitSetup, n_features: int) -> None:
        super().__init__(config, n_features)
        self.words = read_words(config.readout, config.qubits, range(config.qubits), "xyz")
