"""Refusing a state that cannot fit before anything is allocated, with what would narrow it."""

from hqnn.engine.lanes import CACHE_LINE
from hqnn.errors import UnsupportedCircuitError
from hqnn.machine import total_bytes

NARROWING = (
    "To narrow it, use fewer layers or gates between neighbours only: circuit.topology=line keeps layers + 1 "
    "qubits alive, however many there are in all."
)


def usable_bytes() -> int:
    return total_bytes() * 3 // 4


def most_statevector_qubits() -> int:
    """A state of eight inputs, its adjoint and its phases."""
    return (usable_bytes() // (3 * CACHE_LINE)).bit_length() - 1


def require_memory(needed: int, qubits: int) -> None:
    """For a state of all `qubits` at once."""
    if needed > (usable := usable_bytes()):
        most = qubits - (needed // usable).bit_length()
        raise UnsupportedCircuitError(
            f"This needs one state of {qubits} entangled qubits, and the {usable / 2**30:.1f} GiB that this "
            f"machine can spare hold {most}. backend=native gives expectations and shots of wider circuits, "
            "as long as few of their qubits are alive at once (circuit.topology=line)."
        )
