"""One tape for the several that a transform gave, as a noise model with readout errors does."""

from collections.abc import Callable, Sequence
from itertools import combinations, takewhile
from typing import Any

import torch
from pennylane.tape import QuantumScript


def joined_tape(tapes: Sequence[QuantumScript], finish: Callable[..., Any]) -> QuantumScript | None:
    """None unless `finish` only puts results in order, and the tapes end on wires of their own."""
    orders = [_order(tapes, finish, probe) for probe in (object, lambda: torch.full((2,), 0.5))]
    if orders[0] is None or orders[0] != orders[1] or len({tape.shots for tape in tapes}) != 1:
        return None
    columns = zip(*(tape.operations for tape in tapes), strict=False)
    common = [first for first, *_ in takewhile(lambda column: len({*map(id, column)}) == 1, columns)]
    endings = [tape.operations[len(common) :] for tape in tapes]
    touched = [{wire for operation in ending for wire in operation.wires} for ending in endings]
    read = [{wire for each in tape.measurements for wire in each.wires or tape.wires} for tape in tapes]
    for one, other in combinations(range(len(tapes)), 2):
        if touched[one] & (touched[other] | read[other]) or touched[other] & read[one]:
            return None
    measurements = [each for tape in tapes for each in tape.measurements]
    return tapes[0].copy(
        operations=common + [operation for ending in endings for operation in ending],
        measurements=[measurements[index] for index in orders[0]],
    )


def _order(
    tapes: Sequence[QuantumScript], finish: Callable[..., Any], probe: Callable[[], Any]
) -> list[int] | None:
    """Tried on something that nothing can be computed with, and on what looks like a result."""
    probes = [tuple(probe() for _ in tape.measurements) for tape in tapes]
    flat = [each for some in probes for each in some]
    places = {id(each): index for index, each in enumerate(flat)}
    try:
        (found,) = finish(tuple(some[0] if len(some) == 1 else some for some in probes))
        order = [places[id(each)] for each in (found if isinstance(found, tuple | list) else [found])]
    except Exception:  # it computed with the results
        return None
    return order if all(each.eq(0.5).all() for each in flat if isinstance(each, torch.Tensor)) else None
