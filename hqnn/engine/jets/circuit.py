"""Circuits that need the state itself, which no device has."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hqnn.engine.circuit import Circuit

# A matrix on k wires is 2·4^k gates of this name in a row. Their angles are its entries, row by row, each as
# its real and its imaginary part.
ENTRY: Any = "Entry"


@dataclass(frozen=True)
class StateCircuit(Circuit):
    """May hold `ENTRY` gates. With `gives_state`, the outputs are the amplitudes of its one marginal's wires.

    Those come as real and imaginary parts alternately, and all other wires must end in |0⟩.
    """

    gives_state: bool = False

    @cached_property
    def n_outputs(self) -> int:
        outcomes = sum(2 ** len(wires) for wires in self.marginals)
        return len(self.parities) + outcomes * (2 if self.gives_state else 1)
