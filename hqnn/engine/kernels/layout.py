"""A plan as the flat arrays that the kernels read, so that a new circuit compiles nothing."""

from typing import NamedTuple

import numpy as np

from hqnn.engine.circuit import AngleMap
from hqnn.engine.lanes import Pointer
from hqnn.engine.planning import Plan
from hqnn.engine.planning.schedule import block_bits
from hqnn.engine.planning.steps import BLOCK_BITS, Attach, Marginal, Parities, Start, Turn

START, ATTACH, TURN, MARGINAL, PARITIES = range(5)
AXIS_X, AXIS_Y, AXIS_Z = range(3)
BLOCK_ROWS = 2 ** (BLOCK_BITS + 1)
SMALLEST_TABLE = 8  # one vector of float32
_MOST_TABLE_ENTRIES = 2**25
_CYCLES_PER_RUN = 100_000  # the least work that a thread takes on

# `state` counts vectors; `terms`, `turns`, `outer` and `inner` are places in `Layout.integers`.
STEP = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("kind", "bits", "block_bits", "state"),
            *("terms", "n_terms"),  # (mask, angle), (axis, angle) or (mask, output column) pairs
            *("turns", "n_turns"),  # the angles of the RY gates
            *("outer", "inner"),  # position j of block b is row xor_of(outer, b) ^ inner[j]
            "table",  # where the phases shared by all inputs are kept, or -1
            *("column", "n_columns"),
        )
    ]
)


class Layout(NamedTuple):
    steps: np.ndarray
    integers: np.ndarray
    angle_terms: np.ndarray  # each angle's first term; then every term's column
    angle_values: np.ndarray  # each angle's constant; then every term's coefficient
    sizes: np.ndarray  # see the names below


# Angles that are the same for all inputs come first. States are counted in vectors.
N_ANGLES, N_COMMON_ANGLES, MOST_TERMS, N_OUTPUTS, ALL_STATES, LARGEST_STATE, TABLES, VECTORS_PER_RUN = range(
    8
)


class Machine(NamedTuple):
    """One thread's view of the plan and its scratch memory."""

    integers: Pointer
    tables: Pointer
    half_angles: Pointer
    cosines: Pointer
    sines: Pointer
    shears: Pointer
    slopes: Pointer
    outputs: Pointer  # or their upstream gradients
    block: Pointer
    adjoint_block: Pointer
    sums: Pointer
    adjoint: Pointer


def lay_out(plan: Plan) -> Layout:
    angles = plan.angles()
    number = {angle: index for index, angle in enumerate(angles)}
    integers: list[int] = []

    def put(values: list[int]) -> int:
        integers.extend(values)
        return len(integers) - len(values)

    def put_terms(pairs: list[tuple[int, int]]) -> dict[str, int]:
        return {"terms": put([value for pair in pairs for value in pair]), "n_terms": len(pairs)}

    def put_map(images: list[int], bits: int) -> dict[str, int]:
        inner = [0]
        for image in images[:bits]:
            inner += [row ^ image for row in inner]
        return {"inner": put(inner), "outer": put(images[bits:])}

    records, states, tables = [], 0, 0
    for step in plan.steps:
        fields = {"bits": step.bits, "block_bits": block_bits(step.bits), "state": states, "table": -1}
        match step:
            case Start():
                fields["kind"] = START
            case Attach(gates=gates):
                pairs = [("XYZ".index(gate.name[1]), number[gate.angle]) for gate in gates]
                fields |= {"kind": ATTACH, **put_terms(pairs)}
            case Turn(bits, basis, phases, turns):
                fields |= {"kind": TURN, "turns": put([number[a] for a in turns]), "n_turns": len(turns)}
                fields |= put_terms([(mask, number[angle]) for mask, angle in phases])
                fields |= put_map(list(basis), block_bits(bits))
                entries = 2 * max(2**bits, SMALLEST_TABLE)
                if (
                    phases
                    and not any(a.batched for _, a in phases)
                    and tables + entries <= _MOST_TABLE_ENTRIES
                ):
                    fields["table"], tables = tables, tables + entries
            case Marginal(bits, masks, column):
                fields |= {"kind": MARGINAL, "column": column, "n_columns": 2 ** len(masks)}
                fields |= put_map(list(step.images), block_bits(bits))
            case Parities(bits, readings):
                fields |= {"kind": PARITIES, **put_terms(list(readings))}
                states += 2 << bits
        records.append(tuple(fields.get(name, 0) for name in STEP.names or ()))

    circuit = plan.circuit
    terms = AngleMap.of(angles, circuit.n_shared, circuit.n_batched)
    common = sum(not angle.batched for angle in angles)
    steps, run = np.array(records, STEP), 1 + _CYCLES_PER_RUN // plan.cycles
    most_terms = steps["n_terms"].max()
    return Layout(
        steps,
        np.array(integers, np.int64),
        np.concatenate(
            [len(angles) + 1 + np.searchsorted(terms.angle, np.arange(len(angles) + 1)), terms.column]
        ),
        np.concatenate([terms.constant, [0.0], terms.coefficient]),
        np.array([len(angles), common, most_terms, circuit.n_outputs, states, 2 << plan.bits, tables, run]),
    )
