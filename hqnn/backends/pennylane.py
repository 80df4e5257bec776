"""PennyLane's own simulators as backends."""

from dataclasses import dataclass
from itertools import compress, product
from typing import Any

import pennylane as qml
import scipy.linalg
import torch
from torch import Tensor

from hqnn.backends.distribution import DistributionProgram
from hqnn.backends.interface import Backend, Cost, Program
from hqnn.backends.memory import require_memory
from hqnn.engine.circuit import Circuit, Parameters, Wires
from hqnn.errors import UserError

_GRAPH_BYTES = 2**30


@dataclass
class PennyLaneBackend(Backend):
    name: str
    device: str

    def __post_init__(self) -> None:
        if self.device == "lightning.gpu":
            try:
                qml.device(self.device, wires=1)
            except (qml.exceptions.DeviceError, ImportError, ValueError, RuntimeError) as error:
                raise UserError(
                    f"backend={self.name} needs an NVIDIA GPU and the `gpu` extra (pip install '.[gpu]'); "
                    f"backend=native and backend=lightning run on the CPU. PennyLane said: {error}"
                ) from None

    def estimate(self, circuit: Circuit, shots: bool) -> Cost:
        per_gate = 1e-4 * self.device.startswith("lightning") + 1e-8 * 2**circuit.n_wires
        row_bytes = _row_bytes(circuit, self.device)
        return Cost(per_gate * len(circuit.gates), row_bytes + min(_GRAPH_BYTES, 4096 * row_bytes))

    def prepare(self, circuit: Circuit) -> Program:
        return _PennyLaneProgram(circuit, qml.device(self.device, wires=circuit.n_wires))


class _PennyLaneProgram(DistributionProgram):
    def __init__(self, circuit: Circuit, device: qml.devices.Device) -> None:
        self.device = device
        self.is_lightning = device.name.startswith("lightning")
        super().__init__(circuit, _GRAPH_BYTES // _row_bytes(circuit, device.name))

    def probabilities(self, parameters: Parameters) -> Tensor:
        return self._execute(parameters, [qml.probs(self.circuit.measured)], "backprop")

    def outputs(self, parameters: Parameters) -> Tensor:
        wants_gradient = any(part is not None and part.requires_grad for part in parameters)
        if not (self.is_lightning and torch.is_grad_enabled() and wants_gradient):
            return super().outputs(parameters)
        # Lightning's adjoint method differentiates expectations only, so a marginal is put together
        # from the parities of all subsets of its wires.
        words = [*self.circuit.parities, *(s for wires in self.circuit.marginals for s in _subsets(wires))]
        observables = [qml.prod(*map(qml.Z, wires)) if wires else qml.I(0) for wires in words]
        values = self._execute(parameters, [qml.expval(observable) for observable in observables], "adjoint")
        sizes = [2 ** len(wires) for wires in self.circuit.marginals]
        parities, *rest = values.split([len(self.circuit.parities), *sizes], dim=1)
        marginals = [
            part @ part.new_tensor(scipy.linalg.hadamard(part.shape[1])) / part.shape[1] for part in rest
        ]
        return torch.cat([parities, *marginals], dim=1)

    def _execute(self, parameters: Parameters, measurements: list[Any], method: str) -> Tensor:
        circuit, (shared, batched, amplitudes) = self.circuit, parameters
        operations = []
        if amplitudes is not None:
            if self.is_lightning and amplitudes.requires_grad and method == "adjoint":
                raise UserError(f"{self.device.name} cannot differentiate amplitudes; backend=native can.")
            state = amplitudes.to(torch.complex128)
            operations.append(
                qml.StatePrep(state if amplitudes.requires_grad else state.detach(), circuit.prepared)
            )
        for name, wires, angle in circuit.gates:
            value = angle.constant + sum(
                coefficient * source[..., column].double()
                for source, terms in ((shared, angle.shared), (batched, angle.batched))
                for column, coefficient in terms
            )
            operations.append(getattr(qml, name)(*([value] if len(wires) == 1 else []), wires=wires))
        tape = qml.tape.QuantumScript(operations, measurements)
        adjoint = method == "adjoint"
        diff_method = method if adjoint or not self.is_lightning else None
        (result,) = qml.execute([tape], self.device, diff_method, interface="torch", device_vjp=adjoint)
        parts = [torch.as_tensor(part) for part in (result if len(measurements) > 1 else [result])]
        values = torch.cat([part.reshape(tape.batch_size or 1, -1) for part in parts], dim=1)
        return values.to(batched).expand(len(batched), -1)


def _row_bytes(circuit: Circuit, device: str) -> int:
    """Backpropagation keeps a state for every gate; the adjoint method keeps a few in all."""
    needed = 16 * 2**circuit.n_wires * (4 if device.startswith("lightning") else 2 * len(circuit.gates) + 4)
    require_memory(needed, circuit.n_wires)
    return needed


def _subsets(wires: Wires) -> list[Wires]:
    return [tuple(compress(wires, chosen)) for chosen in product((0, 1), repeat=len(wires))]
