"""Content hashes of the user's code that a config only names."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from hqnn.config import TrialConfig
from hqnn.config.user_code import references
from hqnn.config.user_files import ChangedError, UserFiles, file_digest
from hqnn.digest import digest
from hqnn.errors import UserError
from hqnn.models.base import Model
from hqnn.training.probes import probe_inputs, spends_device_time
from hqnn.training.runtime import Stream, seeded


class OwnCode(NamedTuple):
    """`source` is the digest of the user's code and data, and `files` has one for each path."""

    source: str
    files: dict[str, str]
    fingerprints: dict[str, str]


def identify_code(config: TrialConfig, model: Model, files: UserFiles) -> OwnCode:
    """What of the user's the untrained `model` can reach, built in the run of `files`. It uses the model up.

    A model counts by whole files. Circuits and encodings often share one, so a function that they never name
    does not count.
    """
    if not (named := references(config)):
        return OwnCode("", {}, {})
    with seeded(config.seed, Stream.PROBE):
        gates = example_gates(model)
        if "model.function" in named:
            _exercise(model)
    entries = tuple(Path(reference.rpartition(":")[2]).name for reference in named.values())
    reached = None if "model.function" in named else entries
    source = files.digest(reached)
    fingerprints = {
        "own_code": files.code_digest(reached),
        "own_files": digest([source, files.live]),
        "code": digest([source, files.live, entries, gates]),
    }
    if files.libraries:
        fingerprints["libraries"] = digest(files.libraries)
    return OwnCode(source, dict(files.contents), fingerprints)


def changed_files(digests: dict[str, str]) -> list[str]:
    """Those that are still there, with another content."""
    return [
        path for path, then in digests.items() if Path(path).is_file() and file_digest(Path(path)) != then
    ]


def example_gates(model: Model) -> list[Any]:
    """The gates of a user's circuit or encoding at fixed values."""
    config = model.blueprint.circuit
    if not (model.blueprint.has_circuit and (config.circuit.function or config.encoding.function)):
        return []
    from hqnn.models.quantum import blocks_of

    first, second = (
        [_gates(block.function.example().operations) for block in blocks_of(model)] for _ in range(2)
    )
    if first != second:
        raise UserError(
            f"{config.circuit.function or config.encoding.function} gives other gates each time it is "
            "called. Seed its random numbers, for example from circuit.options."
        )
    return first


@torch.no_grad()
def _exercise(model: Model) -> None:
    """Let the model read what it reads only when called. Zeros stand in for its circuits."""
    blocks = []
    if model.blueprint.has_circuit:
        from hqnn.models.quantum import blocks_of

        blocks = blocks_of(model)
    for block in blocks:
        vars(block)["forward"] = lambda rows, n=block.n_outputs: rows.new_zeros(*rows.shape[:-1], n)
    if model.blueprint.has_circuit or not spends_device_time(model):
        try:
            model.eval()(probe_inputs(model))
        except ChangedError:
            raise
        except UserError:  # it may take only real data, on which a mistake is reported
            return


def _gates(gates: list[Any]) -> list[Any]:
    return [(gate.name, repr(gate.wires), _rounded(gate.data), _settings(gate)) for gate in gates]


def _rounded(values: tuple[Any, ...]) -> list[Any]:
    return [(np.round(np.asarray(value), 7) + 0.0).tolist() for value in values]


def _settings(gate: Any) -> dict[str, str]:
    """A gate's options, such as a template's rotation axis. Others are seen in the traced circuit."""
    options = gate.hyperparameters.items()
    return {name: repr(value) for name, value in options if isinstance(value, str | int | float | type)}
