"""Expressibility and entangling capability, as Sim, Johnson and Aspuru-Guzik define them (arXiv:1905.10876).

The circuits here take one angle per batched column, as `Circuit.with_free_angles` makes them.
"""

import math
from dataclasses import replace

import numpy as np

from hqnn.engine.circuit import Angle, Circuit, Gate

BINS = 75


def expressibility(fidelities: np.ndarray, qubits: int) -> float:
    """The KL divergence of the fidelities' histogram from Haar-random states'. 0 is the most expressive."""
    found = np.histogram(fidelities.clip(0, 1), BINS, (0, 1))[0] / len(fidelities)
    # Haar's P(F > f) is (1 - f)^(2^n - 1), which underflows from 8 qubits on unless kept as a logarithm.
    log_tail = np.append((2.0**qubits - 1) * np.log1p(-np.arange(BINS) / BINS), -np.inf)
    log_haar = log_tail[:-1] + np.log(-np.expm1(np.diff(log_tail)))
    seen = found > 0
    return max(0.0, float(found[seen] @ (np.log(found[seen]) - log_haar[seen])))


def meyer_wallach(bloch_vectors: np.ndarray) -> float:
    """The mean Q = 2 (1 - mean purity of one qubit), from (3, states, qubits). GHZ states have 1."""
    return round(float(1 - np.square(bloch_vectors).sum(0).mean()), 12) + 0.0


def overlap_circuit(circuit: Circuit) -> Circuit:
    """U(φ)† U(θ), with θ and φ side by side in the columns. Its first output is their states' fidelity."""

    def undone(gate: Gate) -> Gate:
        terms = tuple((column + circuit.n_batched, factor) for column, factor in gate.angle.batched)
        return gate._replace(angle=gate.angle._replace(batched=terms).times(-1))

    gates = circuit.gates + tuple(undone(gate) for gate in reversed(circuit.gates))
    everything = (tuple(range(circuit.n_wires)),)
    return replace(circuit, gates=gates, n_batched=2 * circuit.n_batched, parities=(), marginals=everything)


def bloch_circuits(circuit: Circuit) -> list[Circuit]:
    """Three circuits that give every qubit's ⟨X⟩, ⟨Y⟩ and ⟨Z⟩."""
    wires = range(circuit.n_wires)
    to_x = tuple(Gate("RY", (wire,), Angle(-math.pi / 2)) for wire in wires)
    to_y = tuple(Gate("RX", (wire,), Angle(math.pi / 2)) for wire in wires)
    each = replace(circuit, parities=tuple((wire,) for wire in wires), marginals=())
    return [replace(each, gates=circuit.gates + turn) for turn in (to_x, to_y, ())]
