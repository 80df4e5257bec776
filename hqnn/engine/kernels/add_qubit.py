"""The `AddQubit` step: the state doubles, as its product with one new qubit. Going back, it halves."""

from typing import Any

from hqnn.engine.jit import inlined, routine
from hqnn.engine.kernels.arithmetic import added_halves, as_factor, multiplied
from hqnn.engine.kernels.flat_plan import AXIS_X, AXIS_Y, Workspace
from hqnn.engine.lanes import (
    Pointer,
    Vector,
    advance,
    fma,
    load,
    load_pair,
    lower,
    skip,
    splat,
    splat_pair,
    store,
    swapped,
    upper,
)

QubitState = tuple[Vector, Vector, Vector, Vector]  # real and imaginary amplitude of |0⟩, then of |1⟩


@inlined
def _generated(axis: int, qubit: QubitState) -> QubitState:
    """-iσ applied to `qubit`."""
    a, b, c, d = qubit
    if axis == AXIS_X:
        return d, -c, b, -a
    if axis == AXIS_Y:
        return -c, -d, a, b
    return b, -a, -d, c


@inlined
def _rotated(axis: int, cos: Vector, sin: Vector, qubit: QubitState) -> QubitState:
    a, b, c, d = qubit
    e, f, g, h = _generated(axis, qubit)
    return fma(sin, e, cos * a), fma(sin, f, cos * b), fma(sin, g, cos * c), fma(sin, h, cos * d)


@inlined
def _qubit(workspace: Workspace, step: Any) -> QubitState:
    gates, zero = skip(workspace.integers, step.terms), splat(workspace.sines, 0.0)
    qubit = (splat(zero, 1.0), zero, zero, zero)
    for gate in range(step.n_terms):
        angle = gates[2 * gate + 1]
        qubit = _rotated(gates[2 * gate], load(workspace.cosines, angle), load(workspace.sines, angle), qubit)
    return qubit


@inlined
def _contracted(qubit: QubitState, pair: QubitState) -> tuple[Vector, Vector]:
    """⟨qubit|pair⟩."""
    a, b, c, d = qubit
    e, f, g, h = pair
    return fma(a, e, b * f) + fma(c, g, d * h), fma(a, f, c * h) - fma(b, e, d * g)


@routine
def add_qubit(workspace: Workspace, step: Any, state: Pointer) -> None:
    a, b, c, d = _qubit(workspace, step)
    added, zero, one = advance(state, 1 << step.bits), as_factor(a, b), as_factor(c, d)
    for row in range(1 << (step.bits - 1)):
        value = load_pair(state, 2 * row)
        store(state, 2 * row, multiplied(value, zero))
        store(added, 2 * (row ^ step.shuffle), multiplied(value, one))


@routine
def add_qubit_back(workspace: Workspace, step: Any, state: Pointer) -> None:
    qubit, adjoint, half = (
        _qubit(workspace, step),
        advance(workspace.adjoint, step.adjoint),
        1 << (step.bits - 1),
    )
    other, zero, one = half ^ step.shuffle, as_factor(qubit[0], -qubit[1]), as_factor(qubit[2], -qubit[3])
    a = b = c = d = splat_pair(state, 0.0)
    for row in range(half):
        value = multiplied(load_pair(state, 2 * row), zero) + multiplied(
            load_pair(state, 2 * (other ^ row)), one
        )
        store(state, 2 * row, value)
        e, f = load_pair(adjoint, 2 * row), load_pair(adjoint, 2 * (other ^ row))
        store(adjoint, 2 * row, multiplied(e, zero) + multiplied(f, one))
        a, b = fma(value, e, a), fma(value, swapped(e), b)
        c, d = fma(value, f, c), fma(value, swapped(f), d)
    gates = skip(workspace.integers, step.terms)
    qubit_adjoint = added_halves(a), lower(b) - upper(b), added_halves(c), lower(d) - upper(d)
    for gate in range(step.n_terms - 1, -1, -1):
        axis, angle = gates[2 * gate], gates[2 * gate + 1]
        slope, _ = _contracted(qubit_adjoint, _generated(axis, qubit))
        store(workspace.slopes, angle, load(workspace.slopes, angle) + slope)
        cos, sin = load(workspace.cosines, angle), -load(workspace.sines, angle)
        qubit, qubit_adjoint = _rotated(axis, cos, sin, qubit), _rotated(axis, cos, sin, qubit_adjoint)
