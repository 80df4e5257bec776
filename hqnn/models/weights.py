"""The weights that a layer hands to its QNode."""

from collections.abc import Iterator, MutableMapping
from typing import Any

from torch import Tensor, nn

from hqnn.errors import UserError


class QNodeWeights(MutableMapping[str, Tensor]):
    """A layer's parameters by name. As in TorchLayer, an assigned tensor is used in a parameter's place,
    and `parameters()` and `state_dict()` stay as they are."""

    def __init__(self, layer: nn.Module, names: tuple[str, ...], assigned: dict[str, Tensor]) -> None:
        self._layer, self._names, self._assigned = layer, names, assigned

    def __getitem__(self, name: str) -> Tensor:
        if name in self._names and name not in self._assigned:
            return getattr(self._layer, name)
        return self._assigned[name]

    def __setitem__(self, name: str, value: Tensor) -> None:
        self._assigned[name] = value
        if name in self._names and value is getattr(self._layer, name):
            del self._assigned[name]

    def __delitem__(self, name: str) -> None:
        if name in self._names:
            raise UserError(
                f"The weight {name!r} is in weight_shapes, so it cannot be deleted; assign to it."
            )
        del self._assigned[name]

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys((*self._names, *self._assigned)) if self._assigned else self._names)

    def __len__(self) -> int:
        return len({*self._names, *self._assigned})

    def __repr__(self) -> str:
        return repr(self.copy())

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.copy(),)

    def copy(self) -> dict[str, Tensor]:
        return dict(self)
