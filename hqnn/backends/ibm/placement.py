"""What snapshots and hardware have in common: whether a circuit fits, and how it is put on the device."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from hqnn.backends.ibm.calibration import Calibration
from hqnn.backends.ibm.chain import longest_chain, wires_in_line
from hqnn.backends.preparation import as_gates
from hqnn.config.backend import BackendConfig
from hqnn.engine.circuit import Circuit
from hqnn.errors import UnsupportedCircuitError

if TYPE_CHECKING:
    from hqnn.backends.ibm.transpiling import Transpiled


def check_fit(circuit: Circuit, calibration: Calibration, config: BackendConfig) -> None:
    usable, chosen = calibration.usable, config.physical_qubits
    if circuit.n_wires > len(usable):
        has = f"{calibration.n_qubits}"
        if len(usable) < calibration.n_qubits:
            has += f", of which {len(usable)} work and are connected"
        raise UnsupportedCircuitError(
            f"The circuit needs {circuit.n_wires} qubits, and backend={config.name} has {has}. "
            "`hqnn devices` lists the devices' sizes."
        )
    if chosen is None:
        return
    key = f"backend.physical_qubits={list(chosen)}"
    if len(chosen) != circuit.n_wires:
        raise UnsupportedCircuitError(f"{key}: must list one qubit for each of the {circuit.n_wires} wires")
    if max(chosen) >= calibration.n_qubits:
        raise UnsupportedCircuitError(f"{key}: {config.name} has qubits 0 to {calibration.n_qubits - 1}")
    if dead := [qubit for qubit in chosen if qubit not in usable]:
        raise UnsupportedCircuitError(
            f"{key}: on {config.name}, qubit {dead[0]} is out of order or has no working link to the others"
        )


@contextmanager
def width_advice(circuit: Circuit, calibration: Calibration, config: BackendConfig) -> Iterator[None]:
    """Adds to a refusal what the device, and not the circuit, may have added to its width."""
    try:
        yield
    except UnsupportedCircuitError as error:
        advice, chosen = [], config.physical_qubits
        if chosen and calibration.reachable(chosen[0], {*chosen}) != {*chosen}:
            advice.append("Routing between backend.physical_qubits brings in more: choose neighbours.")
        elif wires_in_line(circuit) and circuit.n_wires > (longest := longest_chain(calibration)):
            advice.append(
                f"On {config.name}, a line of more than {longest} qubits is routed, which widens it."
            )
        if config.crosstalk and calibration.static_zz:
            advice.append("It is narrower without backend.crosstalk.")
        raise UnsupportedCircuitError(" ".join([str(error), *advice])) from None


def place(circuit: Circuit, phases: bool, calibration: Calibration, config: BackendConfig) -> "Transpiled":
    """Transpiled once per process for all circuits that differ only in what feeds their angles."""
    return place_gates(as_gates(circuit, phases), calibration, config)


def place_gates(gates: Circuit, calibration: Calibration, config: BackendConfig) -> "Transpiled":
    from hqnn.backends.ibm.transpiling import transpile

    return transpile(gates, calibration, config.physical_qubits, config.optimization_level, config.seed)
