"""Remembers values, and tells quickly whether they are still the same."""

from collections.abc import Callable, Collection
from itertools import chain
from operator import call, is_
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hqnn.engine.derivatives import has_tangent

_COMPARED_BY_VALUE = (int, float, complex, str, tuple, torch.Size, torch.device)


class Snapshot:
    """The comparisons of references run without a Python frame each, since they precede every replay."""

    def __init__(self) -> None:
        self._readers: list[Callable[[], Any]] = []
        self._values: list[Any] = []
        self._collections: list[Collection[Any]] = []
        self._lengths: list[int] = []
        self._items: list[Any] = []
        self._tests: list[Callable[[], bool]] = []

    def value(self, read: Callable[[], Any]) -> Any:
        """Remember and return what `read` gives."""
        self._readers.append(read)
        self._values.append(read())
        return self._values[-1]

    def items(self, collection: Collection[Any]) -> list[Any]:
        """Remember and return what a container, or a live view of one, holds."""
        items = list(collection)
        self._collections.append(collection)
        self._lengths.append(len(items))
        self._items += items
        return items

    def content(self, describe: Callable[[], Any]) -> None:
        """Remember something that is compared by equality."""
        before = describe()
        self._tests.append(lambda: describe() == before)

    def array(self, array: np.ndarray) -> None:
        self.content(lambda: (array.shape, array.dtype, array.tobytes()))

    def tensor(self, tensor: Tensor) -> None:
        """By value: `.data` and NumPy views change a tensor and leave its version as it is."""
        copy = tensor.detach().clone()
        self.content(lambda: (tensor.dtype, tensor.device, tensor.requires_grad, has_tangent(tensor)))
        self._tests.append(lambda: torch.equal(tensor, copy))

    def holds(self) -> bool:
        return (
            (
                all(map(is_, map(call, self._readers), self._values))
                or all(map(_same, map(call, self._readers), self._values))
            )
            and list(map(len, self._collections)) == self._lengths
            and (
                all(map(is_, chain.from_iterable(self._collections), self._items))
                or all(map(_same, chain.from_iterable(self._collections), self._items))
            )
            and all(map(call, self._tests))
        )


def _same(now: Any, before: Any) -> bool:
    """A number that is assigned afresh for every batch need not have changed."""
    if now is before:
        return True
    if type(now) is not type(before) or type(now) not in _COMPARED_BY_VALUE:
        return False
    if isinstance(now, tuple):
        return len(now) == len(before) and all(map(_same, now, before))
    return repr(now) == repr(before)  # tells -0.0 from 0.0
