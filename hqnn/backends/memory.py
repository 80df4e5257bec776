"""Refusing a state that cannot fit before anything is allocated."""

from hqnn.errors import UnsupportedCircuitError
from hqnn.machine import total_bytes


def require_memory(needed: int, qubits: int) -> None:
    usable = total_bytes() * 3 // 4
    if needed > usable:
        most = qubits - (needed // usable).bit_length()
        raise UnsupportedCircuitError(
            f"A state of {qubits} entangled qubits needs {needed / 2**30:,.1f} GiB of memory and this "
            f"machine can spare {usable / 2**30:.1f} GiB. Use at most {most} qubits."
        )
