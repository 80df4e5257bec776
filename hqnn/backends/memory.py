"""Refusing a state that cannot fit before anything is allocated."""

from functools import cache

import psutil

from hqnn.errors import UnsupportedCircuitError


@cache
def usable_bytes() -> int:
    return psutil.virtual_memory().total * 3 // 4


def require_memory(needed: int, qubits: int) -> None:
    if needed > usable_bytes():
        most = qubits - (needed // usable_bytes()).bit_length()
        raise UnsupportedCircuitError(
            f"A state of {qubits} entangled qubits needs {needed >> 30:,} GiB of memory and this machine can "
            f"spare {usable_bytes() >> 30} GiB. Use at most {most} qubits."
        )
