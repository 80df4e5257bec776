"""Amplitude encoding as a fixed structure of gates whose angles carry the amplitudes.

Each wire in turn is rotated by an angle that depends on the wires before it (Möttönen et al.,
quant-ph/0407010). Real amplitudes need no phases, and so half the gates.
"""

from functools import cache

import numpy as np
import torch
from scipy.linalg import hadamard
from torch import Tensor

from hqnn.engine.circuit import Angle, Circuit, Gate, Parameters, Wires


def as_gates(circuit: Circuit, phases: bool) -> Circuit:
    """`circuit` from |0…0⟩, with one free angle per gate: its own first, then `preparation_angles`."""
    free = circuit.with_free_angles()
    gates: list[Gate] = []
    column = free.n_batched
    for level, target in enumerate(circuit.prepared):
        for step in _multiplexer(level, phases):
            if isinstance(step, int):
                gates.append(Gate("CNOT", (circuit.prepared[step], target)))
            else:
                gates.append(Gate("RY" if step == "y" else "RZ", (target,), Angle(batched=((column, 1.0),))))
                column += 1
    measured: tuple[Wires, ...] = (circuit.measured,)
    return Circuit(circuit.n_wires, (*gates, *free.gates), 0, column, marginals=measured)


def _multiplexer(n_controls: int, phases: bool) -> list[int | str]:
    """Rotation axes, and between them the controls of CNOTs, in Gray-code order."""
    steps: list[int | str] = []
    for axis in "yz" if phases else "y":
        for index in range(1, 2**n_controls + 1):
            steps.append(axis)
            if n_controls:
                steps.append(max(n_controls - (index & -index).bit_length(), 0))
    return steps


def needs_phases(parameters: Parameters) -> bool:
    amplitudes = parameters.amplitudes
    return amplitudes is not None and amplitudes.is_complex() and bool(amplitudes.imag.any())


def preparation_angles(amplitudes: Tensor, phases: bool) -> Tensor:
    """The angles, (batch, gates), that prepare `amplitudes`, (batch, 2**wires); differentiable."""
    length, phase = (amplitudes.abs(), amplitudes.angle()) if phases else (amplitudes.real, None)
    levels: list[Tensor] = []
    while length.shape[1] > 1:
        mixing = length.new_tensor(_gray_transform(length.shape[1] // 2))
        if phase is not None:
            levels.append((phase[:, 1::2] - phase[:, ::2]) @ mixing)
            phase = (phase[:, 1::2] + phase[:, ::2]) / 2
        levels.append(2 * torch.atan2(length[:, 1::2], length[:, ::2]) @ mixing)
        length = torch.linalg.vector_norm(length.unflatten(1, (-1, 2)), dim=2)
    return torch.cat(levels[::-1], dim=1)


@cache
def _gray_transform(size: int) -> np.ndarray:
    """From one angle per state of the controls to the angles between the CNOTs."""
    index = np.arange(size)
    return hadamard(size)[:, index ^ (index >> 1)] / size
