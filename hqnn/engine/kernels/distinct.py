"""Finding equal inputs, which need only one simulation. All arrays are C-contiguous."""

import numpy as np

from hqnn.engine.jit import kernel
from hqnn.engine.lanes import data


class Distinct:
    """The distinct `rows` of a batch, and `which` of them each input is. Without `merge`, all rows."""

    def __init__(self, batch: np.ndarray, merge: bool = True) -> None:
        self.rows, self.which = batch, np.arange(len(batch))
        if merge:
            firsts = np.empty_like(self.which)
            count = find_distinct(batch.view(np.uint32), firsts, self.which)
            if count < len(batch):
                self.rows = batch.take(firsts[:count], axis=0)

    def for_all(self, outputs: np.ndarray) -> np.ndarray:
        """From one row of outputs for each distinct input to one for each input."""
        return outputs if len(self.rows) == len(self.which) else outputs.take(self.which, axis=0)

    def summed(self, upstream: np.ndarray) -> np.ndarray:
        """The transpose of `for_all`."""
        if len(self.rows) == len(self.which):
            return upstream
        sums = np.zeros((len(self.rows), upstream.shape[1]), upstream.dtype)
        _add_rows(upstream, self.which, sums)
        return sums


@kernel
def find_distinct(words: np.ndarray, firsts: np.ndarray, which: np.ndarray) -> int:
    """Count the distinct rows of `words` (uint32); row i equals row `firsts[which[i]]`."""
    rows, columns = words.shape
    bits = 1
    while 1 << bits < 2 * rows:
        bits += 1
    slots, flat, count = np.zeros(1 << bits, np.int32), data(words), 0
    for row in range(rows):
        code = np.uint64(0)
        for column in range(columns):
            code = (code ^ (code >> np.uint64(29)) ^ np.uint64(flat[row * columns + column])) * np.uint64(
                0x9E3779B97F4A7C15
            )
        at = np.int64(code >> np.uint64(64 - bits))
        while slots[at]:
            other, column = firsts[slots[at] - 1], 0
            while column < columns and flat[other * columns + column] == flat[row * columns + column]:
                column += 1
            if column == columns:
                break
            at = (at + 1) & ((1 << bits) - 1)
        if not slots[at]:
            firsts[count] = row
            count += 1
            slots[at] = count
        which[row] = slots[at] - 1
    return count


@kernel
def _add_rows(rows: np.ndarray, which: np.ndarray, sums: np.ndarray) -> None:
    columns, given, added = rows.shape[1], data(rows), data(sums)
    for row in range(len(which)):
        for column in range(columns):
            added[which[row] * columns + column] += given[row * columns + column]
