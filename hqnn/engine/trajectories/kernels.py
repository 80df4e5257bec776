"""Replays a `FlatPlan` with one shot on each lane.

A block is one pass over the state, with the product of its channels' first operators. Each shot knows its
next event as a level that the channels' summed hazard, -log(floor), will cross. Only a block in which that
happens looks at the state, and gives that shot's lane another matrix.
"""

import numpy as np

from hqnn.engine.jit import inlined, kernel, routine
from hqnn.engine.lanes import Pointer, advance, aligned, data, skip, splat, store
from hqnn.engine.trajectories import passes
from hqnn.engine.trajectories.plan import (
    FIRST_BIT,
    FIRST_FATE,
    JOINING,
    KIND,
    KRAUS,
    MASK,
    PAIR,
    SECOND_BIT,
    SECOND_FATE,
    START,
    STAYS,
    STOP,
)
from hqnn.engine.trajectories.unravelling import choose, floor_of, multiply, set_identity, unravel, weight_of

Array = np.ndarray
LANES = 8  # so that a vector of shots gives each wire one byte
SPARE_VECTORS = 66  # a matrix, a density matrix, and room to align them
_LOWEST_FLOOR = 1e-18
_STRIDE = np.uint64(0x9E3779B97F4A7C15)


@inlined
def _scrambled(value: np.uint64) -> np.uint64:
    """SplitMix64's output function (Steele, Lea and Flood, 2014)."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@inlined
def _uniform(stream: Pointer) -> float:
    stream[0] += _STRIDE
    return np.int64(_scrambled(stream[0]) >> np.uint64(11)) * 2.0**-53


@inlined
def _wait(stream: Pointer) -> float:
    return -np.log(1 - _uniform(stream))


@routine
def _after_events(
    block: Pointer, tables: tuple, level: float, stream: Pointer, density: Pointer, out: Pointer
) -> float:
    """One shot's matrix for a block, scaled to give norm 1. Returns the level of its next event."""
    channels, kraus, floors, hazards = tables
    set_identity(out)
    for index in range(block[START], block[STOP]):
        channel = skip(channels, 8 * index)
        if level < hazards[index + 1]:
            share = floors[index] + (1 - floors[index]) * _uniform(stream)
            choose(channel, kraus, out, density, share, skip(out, 16))
            level = hazards[index + 1] + _wait(stream)
        else:
            multiply(skip(kraus, 16 * channel[KRAUS]), out, out)
    scale = 1 / np.sqrt(weight_of(out, density))
    for entry in range(16):
        out[entry] *= scale
    return level


@routine
def _measure(state: Pointer, mask: int, bit: int, stream: Pointer, halves: Pointer) -> int:
    """Collapse and drop a qubit. Returns a bit for each lane."""
    passes.weigh(state, mask, bit, halves)
    found = 0
    for lane in range(LANES):
        clear, filled = halves[lane], halves[LANES + lane]
        is_filled = _uniform(stream) * (np.float64(clear) + filled) >= clear
        scale = np.float32(1) / np.sqrt(filled if is_filled else clear)
        halves[lane], halves[LANES + lane] = scale * (not is_filled), scale * is_filled
        found |= is_filled << lane
    passes.collapse(state, mask, bit, halves)
    return found


@inlined
def _as_read(found: int, ones: Pointer, stream: Pointer) -> int:
    read = 0
    for lane in range(LANES):
        read |= (_uniform(stream) < ones[found >> lane & 1]) << lane
    return read


@routine
def _shoot(
    blocks: Pointer, count: int, tables: tuple, quiet: tuple, memory: tuple, bits: Pointer, stride: int
) -> None:
    """One vector of shots. Each measured wire's byte goes to `bits`, `stride` apart."""
    hazards, (products, ones) = tables[3], quiet
    matrix, levels, stream, spare = memory
    densities, state = advance(matrix, 32), advance(matrix, 64)
    store(state, 0, splat(state, 1))
    store(state, 1, splat(state, 0))
    nearest = np.inf
    for lane in range(LANES):
        levels[lane] = _wait(stream)
        nearest = min(nearest, levels[lane])
    for index in range(count):
        block = skip(blocks, 8 * index)
        mask, high, low = block[MASK], block[FIRST_BIT], block[SECOND_BIT]
        if block[JOINING] & high:
            passes.join(state, mask | (low & ~block[JOINING]), high)
        if block[JOINING] & low:
            passes.join(state, mask | high, low)
        for entry in range(32):
            store(matrix, entry, splat(matrix, products[32 * index + entry]))
        if nearest < hazards[block[STOP]]:
            passes.pair_density(state, mask, high, low, densities)
            nearest = np.inf
            for lane in range(LANES):
                if levels[lane] < hazards[block[STOP]]:
                    for entry in range(16):
                        at = 2 * LANES * entry + lane
                        spare[entry] = complex(densities[at], densities[at + LANES])
                    levels[lane] = _after_events(block, tables, levels[lane], stream, spare, skip(spare, 16))
                    for entry in range(16):
                        at = 2 * LANES * entry + lane
                        matrix[at], matrix[at + LANES] = spare[16 + entry].real, spare[16 + entry].imag
                nearest = min(nearest, levels[lane])
        passes.apply(state, mask, high, low, matrix)
        mask |= high | low
        for bit, fate in ((high, block[FIRST_FATE]), (low, block[SECOND_FATE])):
            if fate != STAYS:
                mask -= bit
                found = _measure(state, mask, bit, stream, matrix)
                if fate >= 0:
                    bits[fate * stride] = _as_read(found, skip(ones, 2 * fate), stream)


def workspace(n_blocks: int, n_channels: int, n_measured: int) -> tuple[Array, ...]:
    return (
        np.empty(32 * n_blocks, np.float32),
        np.empty(n_channels),
        np.zeros(n_channels + 1),
        np.empty(2 * n_measured),
        np.empty(16),
        np.empty(1, np.uint64),
        np.empty(48, np.complex128),
    )


@kernel
def run_shots(
    scratch: Array,
    flat_plan: tuple,
    space: tuple,
    angle_terms: tuple,
    columns: Array,
    seeds: Array,
    bits: Array,
    start: int,
    stop: int,
) -> None:
    """Fill the vectors `start` to `stop` of `bits`, (inputs, wires, vectors), counted through all inputs.

    Each has a random stream of its own, so the result does not depend on how they are shared out.
    """
    blocks, channels, links, which, kraus = flat_plan
    products, floors, hazards, ones, reals, stream, spare = space
    tables = data(channels), data(kraus), data(floors), data(hazards)
    memory = aligned(scratch), data(reals), data(stream), data(spare)
    constants, firsts, sources, coefficients = angle_terms
    rotations = data(links), data(which), data(constants), data(firsts), data(sources), data(coefficients)
    _, wires, vectors = bits.shape
    for item in range(start, stop):
        row, vector = divmod(item, vectors)
        if vector == 0 or item == start:
            own = skip(data(columns), row * columns.shape[1])
            for index in range(len(channels)):
                channel = skip(tables[0], 8 * index)
                if channel[KIND] != PAIR:
                    unravel(channel, rotations, own, tables[1], data(ones), (memory[1], memory[3]))
                floors[index] = floor_of(skip(tables[1], 16 * channel[KRAUS]))
                hazards[index + 1] = hazards[index] - np.log(max(floors[index], _LOWEST_FLOOR))
            for block in range(len(blocks)):
                set_identity(memory[3])
                for index in range(blocks[block, START], blocks[block, STOP]):
                    multiply(skip(tables[1], 16 * channels[index, KRAUS]), memory[3], memory[3])
                for entry in range(16):
                    products[32 * block + 2 * entry] = spare[entry].real
                    products[32 * block + 2 * entry + 1] = spare[entry].imag
        stream[0] = _scrambled(seeds[row] + np.uint64(vector) * _STRIDE)
        first = skip(data(bits), row * wires * vectors + vector)
        _shoot(data(blocks), len(blocks), tables, (data(products), data(ones)), memory, first, vectors)
