"""Plans a noisy circuit as real arithmetic on the Pauli expectations of its density matrix.

A state holds ⟨P⟩ for every Pauli string P of the living qubits. Each has two index bits: one set for Z, the
other for X, both for Y. A qubit takes them at its first joint and gives them back after its last, except
that it keeps its Z bit while an output waits for other qubits. Each step lists the other living bits in a
mask. All later operations preserve the trace, so an output can be read as soon as its qubits are done.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from hqnn.engine.circuit import Wires
from hqnn.engine.density.network import Joint, Network, Stretch, Sweep

JOIN, STRETCH, LEAVE, JOINT, READ, FOLD, LOAD, END = range(8)

_STEP_WORK, _ROTATION_WORK = 30, 50  # what takes as long as that many entries of a state
MOST_BITS = 24  # of a state that can be run
_NARROW_BITS = 10  # light cones cannot beat a sweep that is no wider


class Reading(NamedTuple):
    """The parity of some qubits, or their distribution, as outputs from `column` on."""

    qubits: Wires
    column: int
    is_marginal: bool


class Loaded(NamedTuple):
    """Qubits that start in a given state. Its entries are the parameters' columns from `column` on.

    Their index holds all X bits above all Z bits, each with the first qubit most significant.
    """

    qubits: Wires = ()
    column: int = 0


class Step(NamedTuple):
    """By `kind`:

    JOIN, STRETCH, LEAVE: the stretch `what`, from |0⟩, in full, or for ⟨Z⟩ alone. `bits` are its Z and X.
    JOINT: the joint `what`, on the Z and X `bits` of its first qubit and then of its second.
    READ: output `what` is the entry `bits[0]`, and the next ones add each subset of the other `bits`.
    FOLD: two Z bits that are only ever read together become the first of them.
    LOAD: the entries up to `mask` are the columns from `what` on.
    END: the state is done with, and the next step finds only ⟨I⟩ = 1.
    """

    kind: int
    mask: int = 0
    bits: tuple[int, ...] = ()
    what: Stretch | Joint | int = 0

    @property
    def work(self) -> int:
        if isinstance(self.what, Joint):
            return _STEP_WORK + (self.what.terms * 2 // 3 << self.mask.bit_count())
        rotations = len(self.what.angles) if isinstance(self.what, Stretch) else 0
        return _STEP_WORK + _ROTATION_WORK * rotations + (1 << self.mask.bit_count() + len(self.bits))


class DensityPlan(NamedTuple):
    steps: list[Step]
    readings: list[Reading]
    bits: int  # of the largest state
    width: int  # the most qubits that are alive at once
    work: int  # state entries touched in one pass


def readings_of(parities: Sequence[Wires], marginals: Sequence[Wires]) -> list[Reading]:
    sizes = [1] * len(parities) + [2 ** len(qubits) for qubits in marginals]
    places = zip([*parities, *marginals], accumulate(sizes, initial=0), strict=False)
    return [Reading(*place, index >= len(parities)) for index, place in enumerate(places)]


def count_outputs(readings: Sequence[Reading]) -> int:
    return sum(2 ** len(each.qubits) if each.is_marginal else 1 for each in readings)


def plan_density(network: Network, readings: list[Reading], loaded: Loaded | None = None) -> DensityPlan:
    """One sweep for all outputs, or one for each light cone where that is cheaper."""
    together = _Layout(network, readings, loaded).plan
    if together.bits <= _NARROW_BITS or len(readings) == 1:
        return together
    by_first = defaultdict(list)
    for reading in readings:
        by_first[min(reading.qubits, default=0)].append(reading)
    groups = list(by_first.values()) if len(by_first) > 1 else [[reading] for reading in readings]
    plans, work = [], 0
    for group in groups:
        plans.append(plan_density(network, group, loaded))
        work += plans[-1].work
        if work >= together.work or plans[-1].bits > MOST_BITS:
            return together
    steps = [step for plan in plans for step in plan.steps]
    return DensityPlan(steps, readings, max(p.bits for p in plans), max(p.width for p in plans), work)


class _Layout:
    """Follows one sweep, and gives its qubits their bits."""

    def __init__(self, network: Network, readings: list[Reading], loaded: Loaded | None) -> None:
        self._steps: list[Step] = []
        self._alive = self._used = 0
        self._bits: dict[int, tuple[int, int]] = {}
        self._kept: dict[int, set[Reading]] = {}  # the Z bits of finished qubits, and what waits for each
        self._missing = {reading: len(set(reading.qubits)) for reading in readings}
        self._readers: dict[int, set[Reading]] = defaultdict(set)
        for reading in readings:
            for qubit in reading.qubits:
                self._readers[qubit].add(reading)
        sweep = Sweep(network, sorted(self._readers))
        if loaded:
            self._load(loaded, sweep)
        self._steps += [Step(READ, 0, (0,), reading.column) for reading in readings if not reading.qubits]
        apart = [qubit for qubit in sweep.alone if qubit not in self._bits]
        for qubit in sorted(self._bits.keys() & sweep.alone):
            self._leave(network.last_stretch(qubit))
            self._finish(qubit)
        self._follow(sweep)
        for qubit in apart:
            self._join(network.last_stretch(qubit))
            self._finish(qubit)
        steps = [*self._steps, Step(END)]
        work = sum(step.work for step in steps)
        width = max(sweep.width, -(-self._used.bit_length() // 2)) if loaded else sweep.width
        self.plan = DensityPlan(steps, readings, self._used.bit_length(), width, work)

    def _load(self, loaded: Loaded, sweep: Sweep) -> None:
        count = len(loaded.qubits)
        self._used = 4**count - 1
        self._steps.append(Step(LOAD, self._used, (), loaded.column))
        needed = {*sweep.alone, *(qubit for visit in sweep.visits for qubit in visit.joining)}
        for place, qubit in enumerate(reversed(loaded.qubits)):
            if qubit in needed:
                self._bits[qubit] = 1 << place, 1 << count + place
                self._alive += sum(self._bits[qubit])

    def _follow(self, sweep: Sweep) -> None:
        early = _early_stretches(sweep)
        done = {stretch for stretches in early.values() for stretch in stretches}
        for joint, _, leaving, _ in sweep.visits:
            for stretch in sorted(joint.before, key=lambda stretch: stretch.qubit not in self._bits):
                if stretch.qubit not in self._bits:
                    self._join(stretch)
                elif stretch not in done:
                    self._apply(stretch)
            bits = self._bits[joint.qubits[0]] + self._bits[joint.qubits[1]]
            self._steps.append(Step(JOINT, self._alive - sum(bits), bits, joint))
            for qubit in sorted(leaving, key=self._readers.__contains__):
                if qubit in self._readers:
                    self._leave(sweep.network.last_stretch(qubit))
                self._finish(qubit)
            for stretch in early[joint]:
                self._apply(stretch)

    def _join(self, stretch: Stretch) -> None:
        z = ~self._alive & (self._alive + 1)
        x = ~(self._alive | z) & ((self._alive | z) + 1)
        self._steps.append(Step(JOIN, self._alive, (z, x), stretch))
        self._bits[stretch.qubit] = z, x
        self._alive |= z | x
        self._used |= self._alive

    def _apply(self, stretch: Stretch) -> None:
        if not stretch.is_idle:
            bits = self._bits[stretch.qubit]
            self._steps.append(Step(STRETCH, self._alive - sum(bits), bits, stretch))

    def _leave(self, stretch: Stretch) -> None:
        bits = self._bits[stretch.qubit]
        is_read_later = any(self._missing[reading] > 1 for reading in self._readers[stretch.qubit])
        self._steps.append(
            Step(LEAVE, self._alive - sum(bits) if is_read_later else sum(self._kept), bits, stretch)
        )

    def _finish(self, qubit: int) -> None:
        """Read what waited for `qubit` alone, and free every bit that can be."""
        z, x = self._bits[qubit]
        self._alive -= x
        self._kept[z] = readers = set(self._readers.get(qubit, ()))
        complete = set()
        for reading in sorted(readers, key=lambda reading: reading.column):
            self._missing[reading] -= 1
            if not self._missing[reading]:
                complete.add(reading)
                if reading.is_marginal:
                    bits = (0, *(self._bits[each][0] for each in reading.qubits))
                else:
                    bits = (sum(bit for bit, waiting in self._kept.items() if reading in waiting),)
                self._steps.append(Step(READ, 0, bits, reading.column))
        by_waiting: dict[frozenset[Reading], int] = {}
        for bit in sorted(self._kept):
            self._kept[bit] -= complete
            waiting = frozenset(self._kept[bit])
            if waiting and (waiting not in by_waiting or any(reading.is_marginal for reading in waiting)):
                by_waiting[waiting] = bit
                continue
            del self._kept[bit]
            self._alive -= bit
            if waiting:
                self._steps.append(Step(FOLD, self._alive - by_waiting[waiting], (by_waiting[waiting], bit)))


def _early_stretches(sweep: Sweep) -> dict[Joint, list[Stretch]]:
    """For each joint, the stretches after it that find a smaller state there than before their own joint."""
    early: dict[Joint, list[Stretch]] = defaultdict(list)
    latest: dict[int, tuple[Joint, int]] = {}
    for joint, joining, leaving, width in sweep.visits:
        for stretch in joint.before:
            if stretch.qubit in latest and latest[stretch.qubit][1] < width - len(joining):
                early[latest[stretch.qubit][0]].append(stretch)
            latest[stretch.qubit] = joint, width - len(leaving)
    return early
