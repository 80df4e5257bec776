"""The native backend off the CPU: the same plans on the tensor executor."""

from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from hqnn.backends.distribution import DistributionProgram
from hqnn.engine.circuit import Circuit, Parameters
from hqnn.engine.planning import plan_statevector
from hqnn.engine.tensors import TensorExecutor

_GRAPH_ENTRIES = 2**27  # 1 GiB of complex64
_GPU_SHARE = 32  # bytes of a GPU's memory per amplitude that autograd may hold


class TensorProgram(DistributionProgram):
    def __init__(self, circuit: Circuit, device: torch.device) -> None:
        self._exact = TensorExecutor(plan_statevector(circuit))
        is_cuda = device.type == "cuda"
        entries = (
            torch.cuda.get_device_properties(device).total_memory // _GPU_SHARE if is_cuda else _GRAPH_ENTRIES
        )
        super().__init__(circuit, entries // max(self._exact.graph_entries(), 8 << min(circuit.n_wires, 24)))

    @cached_property
    def _joint(self) -> TensorExecutor:
        return TensorExecutor(
            plan_statevector(replace(self.circuit, parities=(), marginals=(self.circuit.measured,)))
        )

    def probabilities(self, parameters: Parameters) -> Tensor:
        return self._joint.outputs(parameters)

    def outputs(self, parameters: Parameters) -> Tensor:
        return self._exact.outputs(parameters)
