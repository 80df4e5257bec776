"""The `Turn` step and its adjoint.

The phases and the first two gates are applied to four rows at a time, straight from the state. If there are
more gates, the rows go to a block in the cache, and back to the state after the last gate.
"""

from typing import Any

import numpy as np

from hqnn.engine.jit import inlined, routine
from hqnn.engine.kernels.layout import Machine
from hqnn.engine.kernels.phases import Phases, block_phases, phase_at, phased
from hqnn.engine.kernels.rotations import Four, both_sheared, both_slopes, rotate, rotate_back
from hqnn.engine.kernels.vectors import collect, load_row, store_row, times, xor_of
from hqnn.engine.lanes import Pointer, Vector, fma, load, prefetch, skip, splat, store

Row = tuple[Vector, Vector]

_PREFETCH_BITS = 12  # smaller states are in the second-level cache already


@inlined
def _first_two(machine: Machine, step: Any, sign: float) -> Four:
    """Their shears and sines; a missing second gate is the identity."""
    angles, factor = skip(machine.integers, step.turns), splat(machine.sines, sign)
    second, second_factor = (angles[1], factor) if step.n_turns > 1 else (angles[0], splat(factor, 0.0))
    return (
        factor * load(machine.shears, angles[0]),
        factor * load(machine.sines, angles[0]),
        second_factor * load(machine.shears, second),
        second_factor * load(machine.sines, second),
    )


@inlined
def _parts(state: Pointer, part: int, row: int, one: int, two: int) -> Four:
    """The real (0) or imaginary (1) parts of four rows."""
    at, one, two = 2 * row + part, 2 * one, 2 * two
    return load(state, at), load(state, at ^ one), load(state, at ^ two), load(state, at ^ one ^ two)


@inlined
def _prefetch_four(state: Pointer, row: int, one: int, two: int) -> None:
    for other in (row, row ^ one, row ^ two, row ^ one ^ two):
        prefetch(state, 2 * other)


@routine
def turn(machine: Machine, step: Any, state: Pointer) -> None:
    bits, block, in_place, has_phases = step.block_bits, machine.block, step.n_turns <= 2, step.n_terms > 0
    inner, outer = skip(machine.integers, step.inner), skip(machine.integers, step.outer)
    one, two, gates = inner[1], inner[2], _first_two(machine, step, 1.0)
    target, to_one, to_two = (state, one, two) if in_place else (block, 1, 2)
    blocks, base, is_large = 1 << (step.bits - bits), 0, step.bits >= _PREFETCH_BITS
    for index in range(blocks):
        following, phases = xor_of(outer, (index + 1) & (blocks - 1)), block_phases(machine, step, index)
        for at in range(0, 1 << bits, 4):
            row = base ^ inner[at]
            if is_large:
                _prefetch_four(state, following ^ inner[at], one, two)
            (a, b, c, d), (e, f, g, h) = _parts(state, 0, row, one, two), _parts(state, 1, row, one, two)
            if has_phases:
                (a, e), (b, f) = phased(phases, at, a, e), phased(phases, at + 1, b, f)
                (c, g), (d, h) = phased(phases, at + 2, c, g), phased(phases, at + 3, d, h)
            (a, b, c, d), (e, f, g, h) = both_sheared((a, b, c, d), gates), both_sheared((e, f, g, h), gates)
            to = row if in_place else at
            store_row(target, to, (a, e))
            store_row(target, to ^ to_one, (b, f))
            store_row(target, to ^ to_two, (c, g))
            store_row(target, to ^ to_one ^ to_two, (d, h))
        if not in_place:
            rotate(machine, step, np.int64(2))
            for at in range(1 << bits):
                store_row(state, base ^ inner[at], load_row(block, at))
        base = following


@inlined
def _put_back(
    machine: Machine,
    state: Pointer,
    has_phases: bool,
    phases: Phases,
    at: int,
    row: int,
    value: Row,
    adjoint: Row,
) -> None:
    if has_phases:
        (cos, sin), (a, b), (e, f) = phase_at(phases, at), value, adjoint
        store(machine.sums, at, fma(e, b, -(f * a)))  # Im(conj(adjoint)·state): its parities are the slopes
        value, adjoint = times(a, b, cos, sin), times(e, f, cos, sin)
    store_row(state, row, value)
    store_row(machine.adjoint, row, adjoint)


@routine
def turn_back(machine: Machine, step: Any, state: Pointer) -> None:
    bits, adjoint, in_place, has_phases = (
        step.block_bits,
        machine.adjoint,
        step.n_turns <= 2,
        step.n_terms > 0,
    )
    inner, outer = skip(machine.integers, step.inner), skip(machine.integers, step.outer)
    one, two, gates = inner[1], inner[2], _first_two(machine, step, -1.0)
    source, adjoint_source = (state, adjoint) if in_place else (machine.block, machine.adjoint_block)
    from_one, from_two = (one, two) if in_place else (1, 2)
    blocks, base, is_large = 1 << (step.bits - bits), 0, step.bits >= _PREFETCH_BITS
    slopes = (splat(state, 0.0), splat(state, 0.0))
    for index in range(blocks):
        if not in_place:
            for at in range(1 << bits):
                store_row(source, at, load_row(state, base ^ inner[at]))
                store_row(adjoint_source, at, load_row(adjoint, base ^ inner[at]))
            rotate_back(machine, step, np.int64(2))
        following, phases = xor_of(outer, (index + 1) & (blocks - 1)), block_phases(machine, step, index)
        first = second = splat(state, 0.0)
        for at in range(0, 1 << bits, 4):
            row = base ^ inner[at]
            if is_large:
                _prefetch_four(state, following ^ inner[at], one, two)
                _prefetch_four(adjoint, following ^ inner[at], one, two)
            at_source = row if in_place else at
            real = _parts(source, 0, at_source, from_one, from_two)
            real_adjoint = _parts(adjoint_source, 0, at_source, from_one, from_two)
            first, second = both_slopes(real, real_adjoint, first, second)
            a, e = both_sheared(real, gates), both_sheared(real_adjoint, gates)
            imag = _parts(source, 1, at_source, from_one, from_two)
            imag_adjoint = _parts(adjoint_source, 1, at_source, from_one, from_two)
            first, second = both_slopes(imag, imag_adjoint, first, second)
            b, f = both_sheared(imag, gates), both_sheared(imag_adjoint, gates)
            context = (machine, state, has_phases, phases)
            _put_back(*context, at, row, (a[0], b[0]), (e[0], f[0]))
            _put_back(*context, at + 1, row ^ one, (a[1], b[1]), (e[1], f[1]))
            _put_back(*context, at + 2, row ^ two, (a[2], b[2]), (e[2], f[2]))
            _put_back(*context, at + 3, row ^ one ^ two, (a[3], b[3]), (e[3], f[3]))
        slopes = (slopes[0] + first, slopes[1] + second)
        if step.has_phase_slopes:
            collect(
                machine.sums, bits, index, skip(machine.integers, step.terms), step.n_terms, machine.slopes
            )
        base = following
    for gate in range(min(step.n_turns, 2)):
        angle = machine.integers[step.turns + gate]
        store(machine.slopes, angle, load(machine.slopes, angle) + slopes[gate])
