"""A device's calibration, read from IBM's published properties. Imports nothing heavy."""

import json
import math
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from hqnn.config.backend import IDEAL_BACKENDS, RATES_BACKEND
from hqnn.digest import digest
from hqnn.errors import UserError
from hqnn.wording import did_you_mean

TWO_QUBIT_GATES = ("cx", "cz", "ecr")
DEFAULT_REPETITION_DELAY = 250e-6
_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}


class Qubit(NamedTuple):
    t1: float  # seconds, like all times here
    t2: float
    reads_one_for_zero: float
    reads_zero_for_one: float
    readout_time: float

    @property
    def readout_error(self) -> float:
        return (self.reads_one_for_zero + self.reads_zero_for_one) / 2


class GateQuality(NamedTuple):
    error: float
    duration: float


@dataclass(frozen=True, eq=False)
class Calibration:
    """The working qubits and gates of one device. Dead ones are left out."""

    name: str
    date: str
    family: str
    n_qubits: int
    dt: float
    repetition_delay: float
    qubits: dict[int, Qubit]
    gates: dict[tuple[str, tuple[int, ...]], GateQuality]
    static_zz: dict[tuple[int, int], float]  # Hz by which either qubit's frequency rises if the other is 1

    @classmethod
    def of(cls, name: str, configuration: dict[str, Any], properties: dict[str, Any]) -> "Calibration":
        """From the two documents that IBM serves for a device, in the service's own units."""
        qubits = {
            index: qubit
            for index, entries in enumerate(properties["qubits"])
            if (qubit := _working_qubit(_values(entries)))
        }
        # Qiskit cannot route over a mix of directed two-qubit gates, so keep to the device's most common.
        entangler = max(TWO_QUBIT_GATES, key=[gate["gate"] for gate in properties["gates"]].count)
        gates = {
            (gate["gate"], tuple(gate["qubits"])): quality
            for gate in properties["gates"]
            if gate["gate"] in ("sx", "x", entangler)
            and (quality := _working_gate(_values(gate["parameters"]), len(gate["qubits"])))
        }
        qubits = {q: qubit for q, qubit in qubits.items() if ("sx", (q,)) in gates and ("x", (q,)) in gates}
        return cls(
            name=name,
            date=str(properties["last_update_date"])[:10],
            family=(configuration.get("processor_type") or {}).get("family", ""),
            n_qubits=len(properties["qubits"]),
            dt=configuration["dt"] * 1e-9,
            repetition_delay=configuration.get("default_rep_delay", DEFAULT_REPETITION_DELAY * 1e6) * 1e-6,
            qubits=qubits,
            gates={key: quality for key, quality in gates.items() if all(q in qubits for q in key[1])},
            static_zz=_static_zz(configuration, properties),
        )

    @cached_property
    def fingerprint(self) -> str:
        return digest([self.dt, sorted(self.qubits.items()), sorted(self.gates.items())])

    @cached_property
    def neighbours(self) -> dict[int, set[int]]:
        neighbours: dict[int, set[int]] = {qubit: set() for qubit in self.qubits}
        for _, qubits in self.gates:
            neighbours[qubits[0]].update(qubits[1:])
            neighbours[qubits[-1]].update(qubits[:-1])
        return neighbours

    def reachable(self, start: int, within: set[int]) -> set[int]:
        """The qubits of `within` that working gates connect to `start`."""
        found, frontier = set(), {start}
        while frontier:
            found |= frontier
            frontier = {other for qubit in frontier for other in self.neighbours[qubit] & within} - found
        return found

    @cached_property
    def usable(self) -> set[int]:
        """The largest connected set of working qubits."""
        left, largest = set(self.qubits), set[int]()
        while left:
            group = self.reachable(min(left), left)
            left -= group
            largest = max(largest, group, key=len)
        return largest


def _values(entries: list[dict[str, Any]]) -> dict[str, float]:
    return {entry["name"]: entry["value"] * _SECONDS.get(entry["unit"], 1.0) for entry in entries}


def _static_zz(configuration: dict[str, Any], properties: dict[str, Any]) -> dict[tuple[int, int], float]:
    """IBM names a link by its two numbers run together, the lower first, so the coupling map decides.

    Its values are in GHz, and are minus the shift that the couplings and frequencies beside them give.
    """
    values = {entry["name"]: entry["value"] for entry in properties.get("general") or ()}
    links = sorted({(min(link), max(link)) for link in configuration.get("coupling_map") or ()})
    return {(low, high): -1e9 * zz for low, high in links if (zz := values.get(f"zz_{low}{high}"))}


def _working_qubit(values: dict[str, float]) -> Qubit | None:
    names = ("T1", "T2", "prob_meas1_prep0", "prob_meas0_prep1", "readout_length")
    qubit = Qubit(*(values.get(name, math.nan) for name in names))
    works = values.get("operational", 1) and qubit.t1 > 0 and qubit.t2 > 0 and qubit.readout_error < 0.5
    # T1 and T2 are measured at different times, and can break the physical bound between them.
    return qubit._replace(t2=min(qubit.t2, 2 * qubit.t1)) if works and qubit.readout_time >= 0 else None


def _working_gate(values: dict[str, float], n_qubits: int) -> GateQuality | None:
    error = values.get("gate_error", 1.0)
    fully_depolarising = 1 - 2.0**-n_qubits
    works = values.get("operational", 1) and error < fully_depolarising
    return GateQuality(error, values["gate_length"]) if works else None


@cache
def snapshot_folders() -> dict[str, Path]:
    """The snapshots of qiskit-ibm-runtime. Reading its files saves importing it, which takes seconds."""
    package = find_spec("qiskit_ibm_runtime")
    assert package is not None
    folders = Path(str(package.origin)).parent.glob("fake_provider/backends/*/conf_*.json")
    return {path.parent.name: path.parent for path in sorted(folders)}


@cache
def _document(name: str, prefix: str) -> dict[str, Any]:
    return json.loads(next(snapshot_folders()[name].glob(f"{prefix}_*.json")).read_bytes())


def _has_current_gates(name: str) -> bool:
    return "sx" in _document(name, "conf")["basis_gates"]


def snapshot_names() -> list[str]:
    return list(filter(_has_current_gates, snapshot_folders()))


@cache
def load_snapshot(name: str) -> Calibration:
    if name not in snapshot_folders():
        others = [*IDEAL_BACKENDS, RATES_BACKEND]
        raise UserError(
            f"backend={name}: must be {', '.join(others)}, ibm, or a snapshot that `hqnn devices` "
            f"lists, such as lima or torino.{did_you_mean(name, [*others, *snapshot_folders()])}"
        )
    if not _has_current_gates(name):
        raise UserError(
            f"backend={name}: this snapshot predates IBM's rz and sx gates; `hqnn devices` lists those "
            "that can be simulated"
        )
    return Calibration.of(name, _document(name, "conf"), _document(name, "props"))
