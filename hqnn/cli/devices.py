"""`hqnn devices`: the IBM calibration snapshots and their error rates."""

import argparse
from statistics import median

from rich import box
from rich.console import Console
from rich.table import Table

from hqnn.backends.ibm.calibration import Calibration, load_snapshot, snapshot_names
from hqnn.backends.ibm.chain import longest_chain

_INVENTED = ("fractional", "nighthawk")  # test fixtures of the runtime, not calibrations of a device


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="hqnn devices", description="List the devices for backend=NAME.")
    parser.add_argument("name", nargs="?", help="show each qubit and link of this device")
    name = parser.parse_args(argv).name
    table = _overview() if name is None else _qubits(load_snapshot(name.lower().removeprefix("ibm_")))
    Console().print(table)
    return 0


def _overview() -> Table:
    table = _table(
        "backend", "qubits", "family", "date", "1q %", "2q %", "read %", "T1 µs", "T2 µs", "ZZ kHz"
    )
    table.caption = "Median errors, coherence times and static ZZ of the working qubits and links."
    for device in sorted(map(load_snapshot, snapshot_names()), key=lambda device: device.n_qubits):
        if device.name in _INVENTED:
            continue
        qubits = [device.qubits[index] for index in device.usable]
        links = {where: gate.error for (_, where), gate in device.gates.items() if len(where) == 2}
        shifts = [abs(device.static_zz.get((min(where), max(where)), 0)) for where in links]
        table.add_row(
            device.name,
            f"{len(qubits)}" if len(qubits) == device.n_qubits else f"{len(qubits)}/{device.n_qubits}",
            device.family,
            device.date,
            f"{100 * median(device.gates['sx', (index,)].error for index in device.usable):.3f}",
            f"{100 * median(links.values()):.2f}" if links else "",
            f"{100 * median(qubit.readout_error for qubit in qubits):.2f}",
            f"{1e6 * median(qubit.t1 for qubit in qubits):.0f}",
            f"{1e6 * median(qubit.t2 for qubit in qubits):.0f}",
            f"{1e-3 * median(shifts):.0f}" if shifts else "",
        )
    return table


def _qubits(device: Calibration) -> Table:
    table = _table("qubit", "1q %", "0→1 %", "1→0 %", "T1 µs", "T2 µs", "links (2q %)")
    table.caption = (
        f"{device.name}, calibrated {device.date}. 0→1 and 1→0 are readout errors. "
        f"A line of up to {longest_chain(device)} qubits runs without routing."
    )
    links = {frozenset(where): gate.error for (_, where), gate in device.gates.items()}
    for index in range(device.n_qubits):
        if (qubit := device.qubits.get(index)) is None:
            table.add_row(f"{index}", *[""] * 5, "out of order")
            continue
        neighbours = sorted(device.neighbours[index])
        table.add_row(
            f"{index}",
            f"{100 * device.gates['sx', (index,)].error:.3f}",
            f"{100 * qubit.reads_one_for_zero:.2f}",
            f"{100 * qubit.reads_zero_for_one:.2f}",
            f"{1e6 * qubit.t1:.0f}",
            f"{1e6 * qubit.t2:.0f}",
            ", ".join(f"{other} ({100 * links[frozenset((index, other))]:.2f})" for other in neighbours),
        )
    return table


def _table(*headers: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, padding=0)
    for header in headers:
        is_text = header in ("backend", "family", "date", "links (2q %)")
        table.add_column(header, justify="left" if is_text else "right")
    return table
