"""The form in which the engines for mixed states take a circuit, and a `Circuit` in that form."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import pi

import numpy as np

from hqnn.backends.readings import Readout
from hqnn.engine.circuit import Circuit, Noise, Terms
from hqnn.engine.density.operations import Channel, DensityOperation, PairChannel, ZRotation
from hqnn.engine.paulis import rotation_matrix, transfer_matrix

_COUPLINGS = {
    "CNOT": transfer_matrix(np.eye(4)[[0, 1, 3, 2]]),
    "CZ": transfer_matrix(np.diag([1, 1, 1, -1])),
}
_ONTO_Z = {"RX": rotation_matrix("RY", -pi / 2).round(), "RY": rotation_matrix("RX", pi / 2).round()}


@dataclass(frozen=True, eq=False)
class NoisyCircuit:
    """What becomes of a circuit from `as_gates`. Its plans are kept by its identity."""

    operations: Sequence[DensityOperation]  # without readout error
    angles: Sequence[Terms]  # for each `ZRotation`, its weighted sum of the circuit's batched columns
    read_from: tuple[int, ...]  # the qubit behind each measured wire
    readout: tuple[Readout, ...] = ()  # of each of those, unless all are read correctly


@lru_cache(maxsize=256)
def lowered(gates: Circuit, readout: tuple[Readout, ...] = ()) -> NoisyCircuit:
    """A circuit from `as_gates`, with no noise but its own channels and `readout`."""
    operations: list[DensityOperation] = []
    angles: list[Terms] = []
    for step in gates.operations():
        first, last = step.wires[0], step.wires[-1]
        if len(step.wires) == 2:
            matrix = step.matrix if isinstance(step, Noise) else _COUPLINGS[step.name]
            operations.append(PairChannel((first, last), matrix))
        elif isinstance(step, Noise):
            operations.append(Channel(first, step.matrix))
        elif step.angle.is_constant:
            operations.append(Channel(first, rotation_matrix(step.name, step.angle.constant)))
        else:
            turn, onto_z = ZRotation(first, len(angles)), _ONTO_Z.get(step.name)
            operations += (
                [turn] if onto_z is None else [Channel(first, onto_z), turn, Channel(first, onto_z.T)]
            )
            angles.append(step.angle.batched)
    return NoisyCircuit(operations, angles, gates.measured, readout)
