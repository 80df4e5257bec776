"""Exact squared overlaps of a circuit's states: one state for each input, and one product of matrices."""

from functools import lru_cache
from itertools import pairwise

import torch
from scipy.cluster.hierarchy import DisjointSet
from torch import Tensor

from hqnn.backends.jets import JetProgram
from hqnn.backends.memory import usable_bytes
from hqnn.engine.circuit import Circuit, Parameters
from hqnn.engine.jets.circuit import StateCircuit
from hqnn.engine.threads import share_out
from hqnn.errors import UnsupportedCircuitError

States = list[Tensor]  # (inputs, amplitudes) for each of the circuit's `factors`

AMPLITUDE_BYTES = 16
SECONDS_PER_PRODUCT = 1.5e-10  # of two amplitudes
_SECONDS_PER_TURN = 3e-10  # of one amplitude by one gate
_FEWEST_WIRES = 3  # a product of matrices over fewer amplitudes costs about as much
_BLOCK_ROWS = 128


@lru_cache(maxsize=16)
def factors(circuit: Circuit) -> list[StateCircuit]:
    """Circuits on wires that no gate joins. The state is their tensor product."""
    joined = DisjointSet(
        sorted({*circuit.prepared, *(wire for gate in circuit.gates for wire in gate.wires)})
    )
    for wires in (circuit.prepared, *(gate.wires for gate in circuit.gates)):
        for pair in pairwise(wires):
            joined.merge(*pair)
    groups: list[set[int]] = [set()]
    for wires in sorted(joined.subsets(), key=len):
        if groups[-1] and len(groups[-1]) + len(wires) > _FEWEST_WIRES:
            groups.append(set())
        groups[-1] |= wires
    return [
        StateCircuit(
            circuit.n_wires,
            tuple(gate for gate in circuit.gates if gate.wires[0] in wires),
            circuit.n_shared,
            circuit.n_batched,
            marginals=(tuple(sorted(wires or {0})),),
            prepared=tuple(wire for wire in circuit.prepared if wire in wires),
            gives_state=True,
        )
        for wires in groups
    ]


def count_amplitudes(circuit: Circuit, inputs: int = 1) -> int:
    """Of one input. Refuses a circuit whose states do not fit for so many."""
    widths = [len(factor.measured) for factor in factors(circuit)]
    amplitudes = sum(2**width for width in widths)
    if (needed := inputs * amplitudes * AMPLITUDE_BYTES) > usable_bytes():
        raise UnsupportedCircuitError(
            f"A fidelity kernel holds a state of {max(widths)} entangled qubits for each row, which takes "
            f"{needed / 2**30:,.0f} GiB for {inputs:,}, and this machine can spare "
            f"{usable_bytes() / 2**30:.0f}. Use fewer qubits or rows, or model=projected_kernel."
        )
    return amplitudes


def seconds_per_state(circuit: Circuit) -> float:
    turns = [
        sum(gate.name != "CNOT" for gate in each.gates) << len(each.measured) for each in factors(circuit)
    ]
    return _SECONDS_PER_TURN * sum(turns)


_program = lru_cache(maxsize=64)(JetProgram)


def states(circuit: Circuit, parameters: Parameters) -> States:
    count_amplitudes(circuit, len(parameters.batched))
    found = []
    for factor in factors(circuit):
        own = parameters if factor.prepared else parameters._replace(amplitudes=None)
        values = _program(factor).run(own, None, False).values
        found.append(torch.view_as_complex(values.unflatten(1, (-1, 2))))
    return found


def squared_overlaps(rows: States, columns: States) -> Tensor:
    """(rows, columns). Of the same states twice, only one triangle is computed."""
    is_square, found = rows is columns, torch.ones(len(rows[0]), len(columns[0]), dtype=torch.float64)
    starts = list(range(0, len(found), _BLOCK_ROWS))
    starts = starts[::2] + starts[1::2]  # so that threads get long and short blocks alike

    def work(first: int, last: int) -> None:
        for start in starts[first:last]:
            stop = start + _BLOCK_ROWS
            block = found[start:stop, start * is_square :]
            for left, right in zip(rows, columns, strict=True):
                products = left[start:stop].conj().resolve_conj() @ right[start * is_square :].T
                block *= products.real.square().addcmul_(products.imag, products.imag)
            if is_square:
                found[stop:, start:stop] = block[:, _BLOCK_ROWS:].T

    seconds = found.numel() * sum(each.shape[1] for each in rows) * SECONDS_PER_PRODUCT
    share_out(work, len(starts), seconds, len(starts))
    return found
