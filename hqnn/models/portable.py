"""Copying and saving a layer's QNode."""

import copy
from typing import Any

import cloudpickle
import pennylane as qml


class PortableQNode:
    """Copies and unpickles as the QNode itself. Plain pickle cannot name a decorated or local function."""

    _being_pickled: set[int] = set()  # noqa: RUF012

    def __init__(self, qnode: qml.QNode) -> None:
        self._key = id(qnode)
        self._qnode = copy.copy(qnode)
        self._qnode._tape = self._qnode._qfunc_output = None  # they hold tensors of the last call's graph

    def __deepcopy__(self, memo: dict[int, Any]) -> qml.QNode:
        return copy.deepcopy(self._qnode, memo)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._key in self._being_pickled:  # the function refers back to the model that holds this layer
            return copy.copy, (self._qnode,)
        self._being_pickled.add(self._key)
        try:
            return cloudpickle.loads, (cloudpickle.dumps(self._qnode),)
        finally:
            self._being_pickled.remove(self._key)
