"""The six models that learn by gradient: what surrounds each one's circuit, and its loss.

The first class stands for their label −1, and the second for +1.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from hqnn.errors import UserError
from hqnn.models.objectives import Logits, Objective, Quadratic
from hqnn.models.sequences import Fixed, Scale

Circuit = Callable[[int], Any]
Built = tuple[nn.Module, Objective]
Shape = tuple[int, ...]

_LABELS = np.array([[-1.0], [1.0]])
_SEPARABLE_SHARPNESS = 6.0


def circuit_centric(shape: Shape, n_outputs: int, circuit: Circuit, qubits: int, copies: int) -> Built:
    _require_two_classes(n_outputs)
    state = Fixed(partial(_copied_amplitudes, size=2 ** (qubits // copies), copies=copies))
    return nn.Sequential(state, circuit(2**qubits), _bias(0.01)), Quadratic(_LABELS, _LABELS.T, squares=0.5)


def tree_tensor(shape: Shape, n_outputs: int, circuit: Circuit, qubits: int) -> Built:
    _require_two_classes(n_outputs)
    state = Fixed(partial(_copied_amplitudes, size=2**qubits, copies=1))
    model = nn.Sequential(state, circuit(2**qubits), _bias(0.1 * torch.randn(()).item()))
    return model, Quadratic(_LABELS, _LABELS.T)


def iqp_variational(shape: Shape, n_outputs: int, circuit: Circuit, qubits: int) -> Built:
    """(1 − y f) / 2 is linear in the error f − y."""
    _require_two_classes(n_outputs)
    return circuit(*shape), Quadratic(_LABELS, _LABELS.T, squares=0.0, slopes=-_LABELS / 2)


def data_reuploading(shape: Shape, n_outputs: int, circuit: Circuit, qubits: int) -> Built:
    """The outputs are each read qubit's scaled chances of 1 and of 0, and last the mean ⟨Z⟩, which decides.

    No loss falls on that one, so its factor stays 1.
    """
    _require_two_classes(n_outputs)
    block = circuit(3 * qubits)
    for weights in block.parameters():
        nn.init.uniform_(weights)
    read = _n_readings(block, 3 * qubits)
    is_chance = np.arange(2 * read + 1) < 2 * read
    chances = _fixed(np.vstack([np.kron(_LABELS / 2, np.eye(read)), np.full(read, 1 / read)]), is_chance / 2)
    padding = Fixed(partial(nn.functional.pad, pad=(0, 3 * qubits - shape[0])))
    aims = np.pad(np.eye(2).repeat(read, 1), ((0, 0), (0, 1)))
    objective = Quadratic(aims, np.outer(~is_chance, _LABELS), squares=is_chance / 2)
    return nn.Sequential(padding, block, chances, Scale(len(is_chance))), objective


def dressed_circuit(shape: Shape, n_outputs: int, circuit: Circuit, qubits: int) -> Built:
    _require_two_classes(n_outputs)
    before, after = nn.Linear(shape[0], qubits, bias=False), nn.Linear(qubits, 2, bias=False)
    for layer in (before, after):
        nn.init.normal_(layer.weight, std=1 / qubits)
    return nn.Sequential(before, nn.Tanh(), circuit(qubits), after), Logits(2)


def separable_variational(shape: Shape, n_outputs: int, circuit: Circuit, qubits: int) -> Built:
    """The sigmoid of a logit is the softmax of 0 and that logit."""
    _require_two_classes(n_outputs)
    logits = _fixed(np.outer([0, 1], np.full(qubits, _SEPARABLE_SHARPNESS / qubits)), [0, 0])
    return nn.Sequential(circuit(*shape), logits), Logits(2)


def _require_two_classes(n_outputs: int) -> None:
    if n_outputs != 2:
        found = (
            f"the data has {n_outputs}. Choose two with data.classes"
            if n_outputs > 2
            else "task=regression has none"
        )
        raise UserError(f"experiment=bowles needs two classes, and {found}.")


def _n_readings(block: Any, n_features: int) -> int:
    """Under `control=classical` the block is a classical layer."""
    return getattr(block, "n_outputs", None) or block(torch.zeros(1, n_features)).shape[1]


def _copied_amplitudes(features: Tensor, size: int, copies: int) -> Tensor:
    state = copy = nn.functional.normalize(
        nn.functional.pad(features, (0, size - features.shape[1]), value=1 / size)
    )
    for _ in range(copies - 1):
        state = (state[:, :, None] * copy[:, None, :]).flatten(1)
    return state


def _fixed(matrix: ArrayLike, bias: ArrayLike) -> nn.Linear:
    weight = torch.tensor(np.asarray(matrix, np.float32))
    layer = nn.Linear(weight.shape[1], len(weight)).requires_grad_(False)
    layer.load_state_dict({"weight": weight, "bias": torch.tensor(np.asarray(bias, np.float32))})
    return layer


def _bias(start: float) -> nn.Linear:
    layer = _fixed([[1.0]], [start])
    layer.bias.requires_grad_()
    return layer
