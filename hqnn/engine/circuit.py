"""The form in which every backend receives a circuit: five kinds of gate, noise, and a measurement."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hqnn.engine.paulis import transfer_matrix

Wires = tuple[int, ...]
Terms = tuple[tuple[int, float], ...]

_TRACE_TOLERANCE = 1e-5  # Kraus operators may come in single precision


class Angle(NamedTuple):
    """`constant` plus a weighted sum of parameters, each term a (column, coefficient) pair."""

    constant: float = 0.0
    shared: Terms = ()
    batched: Terms = ()

    @property
    def is_constant(self) -> bool:
        return not (self.shared or self.batched)

    def plus(self, other: Angle) -> Angle:
        return Angle(self.constant + other.constant, self.shared + other.shared, self.batched + other.batched)

    def times(self, factor: float) -> Angle:
        return Angle(
            self.constant * factor,
            tuple((column, value * factor) for column, value in self.shared),
            tuple((column, value * factor) for column, value in self.batched),
        )


class Gate(NamedTuple):
    """A rotation exp(-i·angle·σ/2) of one wire, or CNOT or CZ on (control, target)."""

    name: Literal["RX", "RY", "RZ", "CNOT", "CZ"]
    wires: Wires
    angle: Angle = Angle()


class Noise(NamedTuple):
    """A constant channel on one or two wires, which acts after the first `position` gates."""

    position: int
    wires: Wires
    transfer: tuple[float, ...]  # `matrix`, row by row
    name: str = "noise"

    @classmethod
    def from_kraus(
        cls, position: int, wires: Wires, kraus: Iterable[np.ndarray], name: str = "noise"
    ) -> Noise:
        """The first wire is the most significant in the Kraus operators."""
        matrix = transfer_matrix(*kraus)
        unit = np.eye(len(matrix))[0]
        if not np.allclose(matrix[0], unit, rtol=0, atol=_TRACE_TOLERANCE):
            raise ValueError(f"The Kraus operators of {name} do not preserve the trace.")
        matrix[0] = unit
        return cls(position, tuple(wires), tuple(matrix.ravel().tolist()), name)

    @property
    def matrix(self) -> np.ndarray:
        """The Pauli transfer matrix."""
        return np.reshape(self.transfer, (4 ** len(self.wires),) * 2)


class Parameters(NamedTuple):
    """The numbers that one batch feeds to a circuit, or their gradients."""

    shared: Tensor  # (n_shared,), the same for every input
    batched: Tensor  # (batch, n_batched)
    amplitudes: Tensor | None = None  # (batch, 2**len(prepared)), complex, first wire most significant

    def rows(self, index: slice | Tensor) -> Parameters:
        """Some of the inputs. Which parts want a gradient is kept even while autograd is off."""
        shared, *per_input = (part for part in self if part is not None)
        return Parameters(
            shared, *(part.detach()[index].requires_grad_(part.requires_grad) for part in per_input)
        )


def squared_norms(amplitudes: Tensor) -> Tensor:
    """Of each input's state, as (batch, 1). Every exact output is proportional to it."""
    return (amplitudes.conj() * amplitudes).real.sum(1, keepdim=True)


@dataclass(frozen=True, repr=False)
class Circuit:
    """Gates on wires 0..n_wires-1, then one measurement in the computational basis.

    The `prepared` wires start in `Parameters.amplitudes` and the others in |0⟩. The outputs are
    ⟨Z⊗…⊗Z⟩ for each of `parities`, then the distribution of each of `marginals` with its first wire
    most significant.
    """

    n_wires: int
    gates: tuple[Gate, ...]
    n_shared: int
    n_batched: int
    parities: tuple[Wires, ...] = ()
    marginals: tuple[Wires, ...] = ()
    prepared: Wires = ()
    # If not, the gradient of the imaginary parts goes unused.
    has_complex_state: bool = field(default=False, repr=False)
    channels: tuple[Noise, ...] = field(default=(), repr=False)  # in the order in which they act

    def __repr__(self) -> str:
        """Stored jobs are named by it, so that of a circuit without channels must stay as it is."""
        names = [each.name for each in fields(self) if each.repr] + ["channels"] * bool(self.channels)
        return f"Circuit({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"

    def operations(self) -> list[Gate | Noise]:
        """The gates with the channels among them."""
        merged: list[Gate | Noise] = []
        done = 0
        for noise in sorted(self.channels, key=lambda noise: noise.position):
            merged += [*self.gates[done : noise.position], noise]
            done = noise.position
        return [*merged, *self.gates[done:]]

    @cached_property
    def measured(self) -> Wires:
        """The wires that are read. Outcomes are numbered with the first of them most significant."""
        return tuple(sorted({wire for wires in self.parities + self.marginals for wire in wires}))

    @cached_property
    def n_outputs(self) -> int:
        return len(self.parities) + sum(2 ** len(wires) for wires in self.marginals)

    @cached_property
    def angles(self) -> AngleMap:
        """The angles of the gates that depend on parameters, in gate order."""
        angles = [gate.angle for gate in self.gates if not gate.angle.is_constant]
        return AngleMap.of(angles, self.n_shared, self.n_batched)

    def with_free_angles(self) -> Circuit:
        """The same circuit, taking each of `angles` from a batched column of its own."""
        columns = iter(range(len(self.gates)))
        gates = tuple(
            gate if gate.angle.is_constant else gate._replace(angle=Angle(batched=((next(columns), 1.0),)))
            for gate in self.gates
        )
        return replace(self, gates=gates, n_shared=0, n_batched=next(columns, len(gates)))


class AngleMap(NamedTuple):
    """Angles as arrays: one entry of `angle`, `column` and `coefficient` per term.

    Columns count the shared parameters first, then the batched ones.
    """

    constant: np.ndarray
    angle: np.ndarray
    column: np.ndarray
    coefficient: np.ndarray
    n_shared: int
    n_batched: int

    @classmethod
    def of(cls, angles: list[Angle], n_shared: int, n_batched: int) -> AngleMap:
        terms = [
            (index, first + column, coefficient)
            for index, angle in enumerate(angles)
            for first, part in ((0, angle.shared), (n_shared, angle.batched))
            for column, coefficient in part
        ]
        index, column, coefficient = np.array(terms, dtype=np.float64).reshape(-1, 3).T.copy()
        constant = np.array([angle.constant for angle in angles], dtype=np.float64)
        return cls(
            constant, index.astype(np.int64), column.astype(np.int64), coefficient, n_shared, n_batched
        )

    def evaluate(self, parameters: Parameters) -> Tensor:
        """Every angle for every input, as (batch, angles); differentiable."""
        shared, batched, _ = parameters
        angles = shared.new_tensor(self.constant)
        is_shared = self.column < self.n_shared
        for values, terms, first in ((shared, is_shared, 0), (batched, ~is_shared, self.n_shared)):
            added = values[..., self.column[terms] - first] * values.new_tensor(self.coefficient[terms])
            index = values.new_tensor(self.angle[terms], dtype=torch.int64)
            angles = angles.expand(*values.shape[:-1], -1).index_add(-1, index, added)
        return angles

    def pull_back(self, slopes: Tensor) -> Parameters:
        """The parameters' gradients, from each input's gradient for every angle, (batch, angles)."""
        terms = slopes[:, self.angle] * slopes.new_tensor(self.coefficient)
        columns = slopes.new_zeros(len(slopes), self.n_shared + self.n_batched)
        columns.index_add_(1, slopes.new_tensor(self.column, dtype=torch.int64), terms)
        return Parameters(columns[:, : self.n_shared].sum(0), columns[:, self.n_shared :])

    def depending_on(self, columns: np.ndarray) -> np.ndarray:
        """The indexes of the angles that depend on any column marked in `columns`."""
        return np.bincount(self.angle[columns[self.column]]).nonzero()[0]
