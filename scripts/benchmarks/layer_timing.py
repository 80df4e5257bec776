"""What the layer benchmarks share: a training step, its time, and PennyLane's own layers as peers."""

import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pennylane as qml
import torch
from torch import Tensor

import hqnn

PENNYLANE_PEERS: dict[str, list[dict[str, Any]]] = {
    "lightning.qubit": [{"diff_method": "adjoint", "device_vjp": True}, {"diff_method": "adjoint"}],
    "default.qubit": [{"diff_method": "backprop"}],
    "lightning.gpu": [{"diff_method": "adjoint", "device_vjp": True}, {"diff_method": "adjoint"}],
}


def use_cores(count: int) -> None:
    """Hold every library to the same cores, whatever its own thread settings."""
    if hasattr(os, "sched_setaffinity"):
        for thread in os.listdir("/proc/self/task"):  # noqa: PTH208
            os.sched_setaffinity(int(thread), sorted(os.sched_getaffinity(int(thread)))[-count:])
    torch.set_num_threads(count)


def best_seconds(step: Callable[[], object], budget: float) -> float:
    """The quickest of the calls that fit in `budget` seconds; at least one. The caller warms up."""
    times: list[float] = []
    while sum(times) < budget:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return min(times)


def training_step(layer: torch.nn.Module, inputs: Tensor, upstream: Tensor) -> Callable[[], list[Tensor]]:
    """Forward and backward; gives the outputs and the weights' gradients."""
    weights = list(layer.parameters())

    def step() -> list[Tensor]:
        outputs = layer(inputs)
        gradients = torch.autograd.grad(outputs, weights, upstream, materialize_grads=True)
        if inputs.is_cuda:
            torch.cuda.synchronize()
        return [outputs.detach(), *gradients]

    return step


def check_agreement(name: str, ours: list[Tensor], theirs: list[Tensor]) -> None:
    for mine, other in zip(ours, theirs, strict=True):
        error = (mine.cpu() - other.cpu()).abs().max().item()
        if not error <= 2e-4 * max(1.0, other.abs().max().item()):
            raise SystemExit(f"{name} differs from hqnn by {error:.1e}")


def pennylane_seconds(
    device: str, layer: hqnn.QuantumLayer, inputs: Tensor, upstream: Tensor, budget: float
) -> float:
    """Seconds per input of `TorchLayer` on `device` at its best, with the weights of `layer`."""
    wires = layer.qnode.device.wires
    shapes = {name: weight.shape for name, weight in layer.named_parameters()}
    precision = {"c_dtype": np.complex64} if device.startswith("lightning") else {}
    expected, times = training_step(layer, inputs, upstream)(), []
    for options in PENNYLANE_PEERS[device]:
        qnode = qml.QNode(layer.qnode.func, qml.device(device, wires=wires, **precision), **options)
        peer = qml.qnn.TorchLayer(qnode, shapes)
        peer.load_state_dict(layer.state_dict())
        step = training_step(peer, inputs, upstream)
        check_agreement(device, expected, step())
        times.append(best_seconds(step, budget) / len(inputs))
    return min(times)
