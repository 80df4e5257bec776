"""A model's exact, noise-free outputs on made-up inputs, by which a loaded model is recognised."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hqnn.config.backend import BackendConfig
from hqnn.config.models import OwnModelConfig
from hqnn.config.user_files import ChangedError
from hqnn.errors import UserError
from hqnn.machine import total_bytes
from hqnn.models.base import Model
from hqnn.training.runtime import Stream, quantum_layers, seeded

# Of the largest output: far above float32's differences between processors.
TOLERANCE = 1e-3
_SAMPLES = 3
# A circuit that trained elsewhere may be beyond the native simulator.
_MOST_SECONDS = 10.0


def probe_inputs(model: Model) -> Tensor:
    """In [0, 1], like scaled features. Stored outputs depend on them; NumPy keeps this stream fixed."""
    values = np.random.RandomState(0).random_sample((_SAMPLES, *model.shape))
    return torch.tensor(values, dtype=torch.float32, device=model.device)


def spends_device_time(model: Model) -> bool:
    return any(not layer.backend.is_simulator for layer in quantum_layers(model))


@torch.no_grad()
def probe_outputs(model: Model) -> list[float] | None:
    """Outputs and scores. None where they are random, too costly, or refused by a user's code."""
    passes, counts = [], {layer: layer.executions for layer in quantum_layers(model)}
    try:
        with _exact_circuits(model):
            if spends_device_time(model):
                return None
            for stream in range(2 if isinstance(model.blueprint.keys, OwnModelConfig) else 1):
                with seeded(stream, Stream.PROBE, device=model.device):
                    outputs = model.eval()(probe_inputs(model))
                values = torch.cat([outputs.flatten(), model.scores(outputs).flatten()])
                passes.append(values.nan_to_num(0, 0, 0).tolist())
    except ChangedError:
        raise
    except UserError:
        return None
    finally:
        for layer, count in counts.items():
            layer.executions = count
    return passes[0] if passes[0] == passes[-1] else None


def agree(found: Any, recorded: Any) -> bool:
    """Whether the outputs are those recorded, or cannot be had here."""
    if found is None:
        return True
    limit = TOLERANCE * max(np.abs(recorded).max(), 0.1)
    return np.shape(found) == np.shape(recorded) and np.allclose(found, recorded, rtol=0, atol=limit)


@contextmanager
def _exact_circuits(model: Model) -> Iterator[None]:
    config = model.blueprint.circuit
    if not model.blueprint.has_circuit or (config.backend.name == "native" and config.shots == "exact"):
        yield
        return
    from hqnn.models.quantum import blocks_of

    layers = {block: block.layer for block in blocks_of(model)}
    try:
        for block in layers:
            exact = replace(block.function.config, backend=BackendConfig(), shots="exact", gradient="auto")
            with seeded(0, Stream.PROBE):
                twin = type(block)(exact, block.function.n_features, block.inputs_per_sample)
            twin.to(model.device).load_state_dict(block.state_dict())
            if config.backend.name != "native":
                check_simulable(twin)
            block.layer = twin.layer
        yield
    finally:
        for block, layer in layers.items():
            block.layer = layer


def check_simulable(block: Any) -> None:
    """Refuse a circuit block that the native simulator cannot run on a few samples at little cost."""
    from hqnn.backends.registry import get_backend

    for circuit in block.layer.circuits(block.example_inputs(_SAMPLES)):
        seconds, size = get_backend("native").estimate(circuit, False)
        if seconds * _SAMPLES * block.inputs_per_sample > _MOST_SECONDS or size > total_bytes() / 4:
            raise UserError("The circuit is too large to simulate.")
