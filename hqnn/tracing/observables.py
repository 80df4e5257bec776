"""An observable as a sum of terms, each of which one basis can read."""

from collections.abc import Hashable
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
from pennylane.measurements import MeasurementProcess
from pennylane.operation import Operator
from pennylane.ops import SProd, Sum
from pennylane.pauli import PauliSentence, PauliWord
from pennylane.wires import Wires
from torch import Tensor

from hqnn.engine.circuit import Gate
from hqnn.engine.derivatives import is_differentiated
from hqnn.errors import UnsupportedCircuitError
from hqnn.tracing.decomposition import may_vary
from hqnn.tracing.gates import GateList

_MOST_TURNED_WIRES = 5  # a change of basis takes 4^wires gates


class Basis(NamedTuple):
    """A Pauli letter for each wire, or the `turns` that take some of them to the Z basis together."""

    letters: dict[Hashable, Any]
    turns: tuple[Gate, ...] = ()


class Term(NamedTuple):
    """The parity of the basis's wires, or with `values` a number for each of their outcomes."""

    basis: Basis
    coefficient: float | Tensor
    values: np.ndarray | None = None


def mean_terms(measurement: MeasurementProcess) -> list[Term]:
    """The expectation of what is measured."""
    if measurement.obs is None:
        return [Term(basis_of(measurement), 1.0, _real(measurement.eigvals()))]
    return _terms(measurement.obs)


def moment_terms(measurement: MeasurementProcess, has_shots: bool) -> tuple[list[Term], list[Term]]:
    """The expectations of what is measured and of its square. With shots, both come from the same ones."""
    words = None if measurement.obs is None else measurement.obs.pauli_rep
    if words is not None and (_share_a_basis(words) or not has_shots):
        return _words(words), _words(words @ words)
    if measurement.obs is not None and any(map(is_differentiated, measurement.obs.data)):
        raise UnsupportedCircuitError(
            f"The variance of {measurement.obs.name} needs its eigenvalues' gradient."
        )
    basis, values = basis_of(measurement), _real(measurement.eigvals())
    return [Term(basis, 1.0, values)], [Term(basis, 1.0, values**2)]


def entry_terms(wires: Wires) -> list[list[Term]]:
    """The real part of each entry of the wires' density matrix, from the Pauli words that are real."""
    words = [PauliWord(dict(zip(wires, each, strict=True))) for each in product("IZXY", repeat=len(wires))]
    weights = np.array([word.to_mat(wires).real.ravel() for word in words]) / 2 ** len(wires)
    return [[Term(Basis(dict(words[i])), entry[i]) for i in entry.nonzero()[0]] for entry in weights.T]


def basis_of(measurement: MeasurementProcess | Operator) -> Basis:
    """The one in which PennyLane reads it."""
    observable = measurement if isinstance(measurement, Operator) else measurement.obs
    letters: dict[Hashable, Any] = dict.fromkeys(measurement.wires, "Z")
    if observable is None:
        return Basis(letters)
    factors = observable.operands if isinstance(observable, qml.ops.Prod) else [observable]
    if all(isinstance(each, qml.X | qml.Y | qml.Z) for each in factors) and len(factors) == len(letters):
        return Basis({each.wires[0]: each.name[-1] for each in factors})
    if any(map(is_differentiated, observable.data)):
        raise UnsupportedCircuitError(f"The observable {observable.name} has a matrix that needs a gradient.")
    if not observable.has_diagonalizing_gates:
        raise UnsupportedCircuitError(f"The observable {observable.name} has no gates that diagonalise it.")
    with qml.QueuingManager.stop_recording():
        operations = observable.diagonalizing_gates()
    if any(len(each.wires) > _MOST_TURNED_WIRES for each in operations):
        raise UnsupportedCircuitError(
            f"The observable {observable.name} is a matrix on more than {_MOST_TURNED_WIRES} wires."
        )
    turns = GateList(operations)
    if turns.tensors:
        raise UnsupportedCircuitError(f"The basis of the observable {observable.name} depends on tensors.")
    return Basis(letters | dict.fromkeys(turns.wires, tuple(turns.gates)), tuple(turns.gates))


def is_matrix(observable: Operator) -> bool:
    """Whether the state gives it more quickly than a change of basis would."""
    if isinstance(observable, Sum | SProd | qml.ops.Prod):
        parts = [observable.base] if isinstance(observable, SProd) else observable.operands
        return any(map(is_matrix, parts))
    if isinstance(observable, qml.Hermitian) or type(observable).__name__ == "StateVectorProjector":
        return not _is_diagonal(observable) and (len(observable.wires) > 2 or may_vary(observable.data[0]))
    return False


def _terms(observable: Operator) -> list[Term]:
    if observable.pauli_rep is not None and not isinstance(observable, qml.Projector):
        return _words(observable.pauli_rep)
    if isinstance(observable, Sum | SProd):
        if isinstance(observable, qml.ops.LinearCombination):
            parts = zip(*observable.terms(), strict=True)
        elif isinstance(observable, SProd):
            parts = zip([observable.scalar], [observable.base], strict=True)
        else:
            parts = zip([1.0] * len(observable), observable.operands, strict=True)
        return [
            term._replace(coefficient=_coefficient(factor) * term.coefficient)
            for factor, part in parts
            for term in _terms(part)
        ]
    if _is_diagonal(observable):
        return [Term(Basis(dict.fromkeys(observable.wires, "Z")), 1.0, _real(np.diag(observable.data[0])))]
    return [Term(basis_of(observable), 1.0, _real(observable.eigvals()))]


def _words(sentence: PauliSentence) -> list[Term]:
    terms = [Term(Basis(dict(word)), _coefficient(weight)) for word, weight in sentence.items()]
    return [term for term in terms if isinstance(term.coefficient, Tensor) or term.coefficient] or terms


def _coefficient(weight: Any) -> float | Tensor:
    if not isinstance(weight, Tensor) and np.ndim(weight):
        weight = qml.math.asarray(weight, like="torch")
    if isinstance(weight, Tensor):
        return weight.real if weight.is_complex() else weight
    return complex(weight).real


def _real(values: Any) -> np.ndarray:
    return np.asarray(values).real.astype(float)


def _is_diagonal(observable: Operator) -> bool:
    if not isinstance(observable, qml.Hermitian) or may_vary(observable.data[0]):
        return False
    matrix = np.asarray(observable.data[0])
    return np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal())


def _share_a_basis(words: PauliSentence) -> bool:
    return len({pair for word in words for pair in word.items()}) == len({w for word in words for w in word})
