"""What makes a trial repeatable: its random streams, its threads and its device."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

import numpy as np
import torch
from torch import nn

from hqnn.engine.threads import set_threads
from hqnn.errors import UserError


class DivergedError(UserError):
    """The loss or the outputs stopped being finite."""


class Stream(IntEnum):
    WEIGHTS = 0
    EPOCH = 1
    EVALUATION = 2
    DIAGNOSTICS = 3
    WARM_UP = 4


@contextmanager
def seeded(seed: int, stream: Stream, *position: int, device: str = "cpu") -> Iterator[None]:
    """Give torch's global generators a stream of their own, and the caller's back afterwards.

    Every phase of a trial has one, so none depends on what ran before it, or in which process.
    """
    value = int(np.random.SeedSequence(seed, spawn_key=(stream, *position)).generate_state(1)[0])
    generators = [torch.default_generator]
    if device != "cpu":
        torch.cuda.init()
        generators += torch.cuda.default_generators
    states = [generator.get_state() for generator in generators]
    try:
        for generator in generators:
            generator.manual_seed(value)
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)


@contextmanager
def repeatable_threads(threads: int | None) -> Iterator[None]:
    """Give the circuit kernels `threads` and torch one, since torch's sums depend on its thread count."""
    before = torch.get_num_threads()
    set_threads(threads or before)
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
        set_threads(None)


def quantum_layers(model: nn.Module) -> list[Any]:
    """The model's `QuantumLayer`s. A classical model is spared the import of PennyLane."""
    layer = sys.modules.get("hqnn.models.layer")
    return [module for module in model.modules() if layer and isinstance(module, layer.QuantumLayer)]


def executions(model: nn.Module) -> int:
    return sum(layer.executions for layer in quantum_layers(model))


def check_device(device: str) -> None:
    if device == "cpu":
        return
    found = torch.cuda.device_count()
    if (torch.device(device).index or 0) >= found:
        cause = (
            f"torch finds {found} CUDA devices" if torch.version.cuda else "this torch was built without CUDA"
        )
        raise UserError(f"device={device}: {cause}. Use device=cpu.")
