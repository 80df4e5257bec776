"""Amplitude encoding as a fixed structure of gates whose angles carry the amplitudes.

Each wire in turn is rotated by an angle that depends on the wires before it (Möttönen et al.,
quant-ph/0407010). Real amplitudes need no phases, and so half the gates.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
import torch
from scipy.linalg import hadamard
from torch import Tensor

from hqnn.engine.circuit import Angle, Circuit, Gate, Parameters, Wires

_NUDGE = 1e-12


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
    channels = tuple(noise._replace(position=noise.position + len(gates)) for noise in circuit.channels)
    return Circuit(circuit.n_wires, (*gates, *free.gates), 0, column, marginals=measured, channels=channels)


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


def nudged_zeros(amplitudes: Tensor, phases: bool) -> Iterator[tuple[Tensor, Tensor, complex]]:
    """States just beside `amplitudes`, each with a mask of the entries that moved, and their direction.

    The angles that divide a block of zeros among its entries are arbitrary, so no gradient passes through
    them. Once a single entry of the block has left zero, that entry's slope is well defined. Blocks that are
    nearly zero count too, since their slopes are rounding errors divided by the block's length.
    """
    size = amplitudes.shape[1]
    faint = torch.finfo(amplitudes.dtype).eps ** 0.5 * amplitudes.norm(dim=1, keepdim=True)
    around = torch.zeros_like(amplitudes, dtype=torch.int64)  # the size of the largest such block, or 0
    for block in (2**bits for bits in range(not phases, size.bit_length())):
        is_faint = amplitudes.unflatten(1, (-1, block)).norm(dim=2) <= faint
        around[is_faint.repeat_interleave(block, dim=1)] = block
    places = torch.arange(size, device=around.device) % around.clamp(min=1)
    for place in range(int(around.max())):
        moved = (around > 0) & (places == place)
        for direction in (1, 1j) if phases else (1,):
            yield torch.where(around > 0, moved * (_NUDGE * direction), amplitudes), moved, direction


@cache
def _gray_transform(size: int) -> np.ndarray:
    """From one angle per state of the controls to the angles between the CNOTs."""
    index = np.arange(size)
    return hadamard(size)[:, index ^ (index >> 1)] / size
