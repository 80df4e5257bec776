"""Trials of one circuit trace, plan and transpile it once for all."""

from cachetools import LRUCache

from hqnn.models.base import Model
from hqnn.models.layer import QuantumLayer
from hqnn.models.own import OwnModel
from hqnn.training.model_circuits import keyed_blocks

_layers: LRUCache[str, QuantumLayer] = LRUCache(8)  # a grid runs the trials of one circuit in a row


def share_traces(model: Model, code: str | None) -> None:
    """For a model that stays within a trial. `code` is the fingerprint of the user's.

    A user's circuit takes part only if its trace is plain: any other may remember the trials before.
    """
    setup = model.blueprint.circuit
    if setup.backend.is_hardware or type(model) is OwnModel:  # unlike an `OwnChain`, it may alter its layers
        return
    for gates, block in keyed_blocks(model, code):
        key = f"{gates}{setup.backend}{setup.shots}{setup.gradient}{model.device}"
        if key in _layers:
            block.layer.share_traces(_layers[key])
        elif not code or block.layer.wiring(block.example_inputs()):
            _layers[key] = block.layer
