"""The `circuit` and `encoding` sections."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from hqnn.config.fields import AnyCase, Count, Number, Section, Seed, allowing
from hqnn.errors import UserError

Entangler = Literal["auto", "cnot", "cz", "cy", "iswap", "none"]
Topology = Literal["auto", "ring", "shifted", "line", "brick", "star", "full", "tree"]
Pauli = Annotated[Literal["x", "y", "z"], AnyCase]
Extent = Annotated[Count | Literal["layers", "qubits"], allowing("a positive integer, layers or qubits")]


class Family(NamedTuple):
    """A built-in ansatz, with what `auto` means for it."""

    builder: str
    entangler: Entangler = "cnot"
    topology: Topology = "auto"
    seeded: bool = False
    pools: bool = False


FAMILIES = {
    "strong": Family("hqnn.circuits.families:strong", topology="shifted"),
    "basic": Family("hqnn.circuits.families:basic", topology="ring"),
    "random": Family("hqnn.circuits.families:random", seeded=True),
    "hardware_efficient": Family("hqnn.circuits.families:hardware_efficient", topology="line"),
    "two_design": Family("hqnn.circuits.families:two_design", entangler="cz", topology="brick"),
    "tree": Family("hqnn.circuits.families:tree", topology="tree"),
    "qcnn": Family("hqnn.circuits.qcnn:qcnn", topology="brick", pools=True),
    "variant": Family("hqnn.circuits.variants:variant", seeded=True),
}

# The keys that each built-in encoding reads.
ENCODINGS = {
    "angle": ("axis", "scale"),
    "reupload": ("axis", "scale", "per_layer"),
    "iqp": ("scale",),
    "amplitude": (),
    "in_circuit": ("scale",),
}


def is_qasm(reference: str) -> bool:
    return reference.lower().endswith((".qasm", ".qasm3"))


def checked_name(section: str, name: str, function: str | None, known: dict[str, Any]) -> str:
    """The name for results. A user's function never goes by the name of a built-in that it replaces."""
    if function is None and name not in known:
        raise UserError(
            f"{section}={name}: should be one of {', '.join(known)}, or give {section}.function=FILE.py:NAME"
        )
    if function is None or name not in known:
        return name
    own = Path(function).stem if is_qasm(function) else function.rpartition(":")[2]
    return f"own_{own}" if own in known else own


@dataclass(frozen=True)
class CircuitConfig(Section):
    name: str = "strong"
    seed: Seed = 42
    entangler: Annotated[Entangler, AnyCase] = "auto"
    topology: Annotated[Topology, AnyCase] = "auto"
    init: Literal["uniform", "normal", "small", "zeros"] = "uniform"
    survivors: Count = 1  # the wires that pooling leaves
    # A user's own circuit: function(weights, wires, **options), with weights of this shape, or Qiskit's.
    function: str | None = None
    shape: tuple[Extent, ...] = ("layers", "qubits")
    options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", checked_name("circuit", self.name, self.function, FAMILIES))

    @property
    def pools(self) -> bool:
        return self.function is None and FAMILIES[self.name].pools


def pooling_levels(circuit: CircuitConfig, qubits: int) -> list[tuple[int, ...]]:
    """All wires, then those that each pooling leaves. It drops every second one, while there are too many."""
    levels = [tuple(range(qubits))]
    if circuit.pools and qubits <= circuit.survivors:
        raise UserError(
            f"qubits={qubits}: circuit={circuit.name} needs more than circuit.survivors={circuit.survivors}"
        )
    while circuit.pools and (surplus := len(levels[-1]) - circuit.survivors):
        dropped = levels[-1][1::2][:surplus]
        levels.append(tuple(wire for wire in levels[-1] if wire not in dropped))
    return levels


@dataclass(frozen=True)
class EncodingConfig(Section):
    name: str = "angle"
    axis: Pauli = "y"
    scale: Number = 2.0
    per_layer: Count | None = None
    # A user's own encoding: function(inputs, wires, **options), or Qiskit's.
    function: str | None = None
    options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", checked_name("encoding", self.name, self.function, ENCODINGS))
