"""Static ZZ: while two linked qubits are both 1, their phase runs on at the link's calibrated frequency.

Each qubit's own frequency is calibrated with its neighbours in |0⟩, so a neighbour that has had no gate has
no effect. A gate counts as happening at its middle. The phase gathered until then comes first, then the
relaxation of the wait, then the gate.
"""

import math
from collections import defaultdict

import rustworkx

from hqnn.backends.ibm.transpiling import Step, Transpiled

_Link = tuple[int, int]


def with_crosstalk(transpiled: Transpiled, multiplier: float) -> list[Step]:
    """The timeline with steps named `zz`, whose parameter is the phase of |11⟩.

    Those between two gates of a qubit commute. They are put in order along the circuit's links, since any
    other order would keep more qubits alive at once.
    """
    clocks, order = _LinkClocks(transpiled, multiplier), rustworkx.PyDiGraph()
    waiting: dict[int, list[Step]] = defaultdict(list)
    last_gate: dict[int, int] = {}
    since_gate: dict[int, list[int]] = defaultdict(list)
    for step in transpiled.timeline:
        if step.name in ("rz", "delay"):
            waiting[step.qubits[0]].append(step)
            continue
        for link, phase in clocks.phases_before(step).items():
            node = order.add_node([Step("zz", link, [phase], step.start, step.start)])
            for qubit in link:
                order.add_edge(last_gate[qubit], node, None)
                since_gate[qubit].append(node)
        node = order.add_node([*(each for qubit in step.qubits for each in waiting.pop(qubit, ())), step])
        for qubit in step.qubits:
            order.add_edges_from_no_data([(earlier, node) for earlier in since_gate[qubit]])
            last_gate[qubit], since_gate[qubit] = node, [node]
    rank = _along_links(transpiled)
    nodes = rustworkx.lexicographical_topological_sort(
        order,
        key=lambda steps: f"{sum(rank[qubit] for qubit in steps[-1].qubits) / len(steps[-1].qubits):08.1f}",
    )
    return [step for steps in (*nodes, *waiting.values()) for step in steps]


class _LinkClocks:
    def __init__(self, transpiled: Transpiled, multiplier: float) -> None:
        calibration = transpiled.calibration
        self._speeds: dict[int, dict[_Link, float]] = defaultdict(dict)  # radians per tick
        for link, hertz in calibration.static_zz.items():
            for qubit in link:
                self._speeds[qubit][link] = -2 * math.pi * hertz * multiplier * calibration.dt
        self._since: dict[_Link, float] = {}
        self._used: set[int] = set()

    def phases_before(self, gate: Step) -> dict[_Link, float]:
        phases = {}
        speeds = {link: speed for qubit in gate.qubits for link, speed in self._speeds[qubit].items()}
        for link, speed in speeds.items():
            is_own = {*link} == {*gate.qubits}  # its gate is calibrated with the link's ZZ in it
            if gate.name == "cz" and not is_own and self._used.issuperset(link):
                continue  # they commute, so the phase can go on gathering
            until, since = (gate.start, gate.end) if is_own else (gate.middle, gate.middle)
            if self._used.issuperset(link) and until > self._since[link]:
                phases[link] = speed * (until - self._since[link])
            self._since[link] = since
        self._used.update(gate.qubits)
        return phases


def _along_links(transpiled: Transpiled) -> dict[int, int]:
    """Each qubit's place in a walk over the links that have gates, from the end that starts first."""
    links = rustworkx.PyGraph(multigraph=False)
    links.add_nodes_from(range(transpiled.calibration.n_qubits))
    pairs = [(step.qubits[0], step.qubits[1]) for step in transpiled.timeline if len(step.qubits) == 2]
    links.add_edges_from_no_data(pairs)
    coupled = sorted((qubit for pair in pairs for qubit in pair), key=links.degree)
    walk: dict[int, None] = {}
    for start in (*coupled, *transpiled.qubits):
        if start not in walk:
            walk |= dict.fromkeys([start, *(qubit for _, qubit in rustworkx.dfs_edges(links, start))])
    return {qubit: place for place, qubit in enumerate(walk)}
