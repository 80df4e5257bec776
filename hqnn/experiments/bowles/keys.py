"""For `derive`: the keys of each quantum model that follow from the number of features."""

import math
from collections.abc import Callable
from typing import Any

from hqnn.errors import UserError

Keys = dict[str, Any]


def _of_features(function: Callable[[Keys, int], Keys]) -> Callable[[Keys, tuple[int, ...]], Keys]:
    def derive(keys: Keys, shape: tuple[int, ...]) -> Keys:
        if len(shape) > 1 or shape[0] < 2:
            raise UserError(
                f"experiment=bowles needs a table of two or more features, and a sample's shape is {shape}. "
                "For images, set data.pca."
            )
        return function(keys, shape[0])

    return derive


def _bits(count: int) -> int:
    return (count - 1).bit_length()


@_of_features
def qubit_per_feature(keys: Keys, features: int) -> Keys:
    return {"qubits": features}


@_of_features
def circuit_centric(keys: Keys, features: int) -> Keys:
    return {"qubits": keys["model"]["options"]["copies"] * _bits(features)}


@_of_features
def data_reuploading(keys: Keys, features: int) -> Keys:
    qubits = math.ceil(features / 3)
    named = {"single": [0], "half": [*range(max(1, qubits // 2))], "full": [*range(qubits)]}
    readout = named.get(str(keys["readout"]), keys["readout"])
    return {"qubits": qubits, "readout": readout, "circuit.shape": [keys["layers"] + 1, qubits, 2, 3]}


@_of_features
def separable_variational(keys: Keys, features: int) -> Keys:
    return {"qubits": features, "circuit.shape": [keys["layers"] + 1, features, 3]}


@_of_features
def tree_tensor(keys: Keys, features: int) -> Keys:
    qubits = 2 ** _bits(_bits(features))
    return {"qubits": qubits, "circuit.shape": [2 * qubits - 1]}


@_of_features
def projected_kernel(keys: Keys, features: int) -> Keys:
    """Their gamma is over the number of features, and ours over that of the readings."""
    qubits, model = features + 1, keys["model"]
    factor = model.pop("gamma_factor")
    gamma = model["gamma"] or float(f"{factor * 3 * qubits / features:.12g}")
    return {"qubits": qubits, "model.gamma": gamma, "encoding.options.seed": keys["seed"]}


@_of_features
def kitchen_sinks(keys: Keys, features: int) -> Keys:
    return {"qubits": {"full": features, "half": math.ceil(features / 2)}.get(keys["qubits"], keys["qubits"])}
