"""What makes a trial repeatable: its random streams, its threads and its device."""

import random
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

import numpy as np
import torch
from torch import nn

from hqnn.config import TrialConfig
from hqnn.config.user_code import import_function, references
from hqnn.config.user_files import UserFiles, active
from hqnn.engine.threads import set_threads
from hqnn.errors import UserError


class DivergedError(UserError):
    """The loss or the outputs stopped being finite. `rows` are the samples with such outputs, if known."""

    rows: Sequence[int] = ()


class Stream(IntEnum):
    WEIGHTS = 0
    EPOCH = 1
    EVALUATION = 2
    DIAGNOSTICS = 3
    WARM_UP = 4
    IMPORT = 5
    PROBE = 6
    SHOTS = 7
    VALIDATION_SHOTS = 8


def stream_seed(seed: int, stream: Stream, *position: int) -> int:
    return int(np.random.SeedSequence(seed, spawn_key=(stream, *position)).generate_state(1)[0])


@contextmanager
def seeded(seed: int, stream: Stream, *position: int, device: str = "cpu") -> Iterator[None]:
    """Give the global generators of torch, NumPy and Python a stream of their own, and the caller's back.

    Every phase of a trial has one, so none depends on what ran before it, or in which process.
    """
    value = stream_seed(seed, stream, *position)
    generators = [torch.default_generator]
    if device != "cpu":
        torch.cuda.init()
        generators += torch.cuda.default_generators
    states = [generator.get_state() for generator in generators]
    numpy_state, python_state = np.random.get_state(legacy=False), random.getstate()  # noqa: NPY002
    try:
        for generator in generators:
            generator.manual_seed(value)
        # All three are Mersenne twisters, which one seed would make draw the same bits.
        np.random.seed(value ^ 1)  # noqa: NPY002
        random.seed(value ^ 2)
        yield
    finally:
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)


@contextmanager
def own_code(config: TrialConfig, expected: dict[str, str] | None = None) -> Iterator[UserFiles]:
    """Run the user's files of `config` afresh for the models built inside. Nested, it joins the outer run.

    Reading a file that is no longer as `expected` raises `ChangedError`.
    """
    files = active.get() or UserFiles(expected)
    if active.get() or not references(config):
        yield files
        return
    with files.running():
        with seeded(0, Stream.IMPORT):  # a constant drawn on import is the same for every seed
            for key, reference in references(config).items():
                import_function(key, reference)
        yield files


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
