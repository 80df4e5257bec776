"""What a user's code remembers outside its weights, which decides whether its training can be resumed."""

import hashlib
import pickle
import sys
from types import CellType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from torch import Tensor, nn

from hqnn.config.user_files import UserFiles
from hqnn.models.base import Model
from hqnn.training.runtime import quantum_layers

_PLAIN = (bool, int, float, str, type(None))


class OwnState:
    """Made before the first epoch. Plain attributes, such as a count of steps, are saved with a checkpoint.

    All else must still be as it was then: other attributes, globals, closures and generators of numbers.
    """

    def __init__(self, model: Model, files: UserFiles) -> None:
        self._model, self._files = model, files
        self._start = self._rest()

    def is_restorable(self) -> bool:
        if self._start and self._rest() != self._start:
            self._start = None
        return self._start is not None

    def attributes(self) -> dict[str, dict[str, Any]]:
        return {
            name: {key: value for key, value in vars(module).items() if type(value) in _PLAIN}
            for name, module in self._parts().items()
        }

    def restore(self, attributes: dict[str, dict[str, Any]]) -> None:
        present = self.attributes()
        for name, module in self._parts().items():
            for key in present[name]:
                del vars(module)[key]
            vars(module).update(attributes[name])

    def _parts(self) -> dict[str, nn.Module]:
        layers = quantum_layers(self._model)
        return {name: module for name, module in self._model.named_modules() if module not in layers}

    def _rest(self) -> str | None:
        """None where it cannot be known."""
        model, own, content = self._model, self._files.own_modules(), hashlib.sha256()
        parts = [
            (type(module), {key: value for key, value in vars(module).items() if type(value) not in _PLAIN})
            for module in self._parts().values()
        ]
        circuits = [layer.qnode.func for layer in quantum_layers(model)]
        saved = [*model.modules(), *model.state_dict(keep_vars=True).values(), self._files]
        pickler = _Describer(SimpleNamespace(write=content.update), set(own), set(map(id, saved)))
        pickler.pending += [parts, circuits, [sys.modules[name] for name in own]]
        try:
            while pickler.pending:
                pickler.dump(pickler.pending.pop())
        except (pickle.PickleError, TypeError, AttributeError, ValueError, RuntimeError):
            return None
        return content.hexdigest()


class _Describer(pickle.Pickler):
    """Also opens what pickle would only name: the user's modules, classes and functions."""

    def __init__(self, file: Any, own: set[str], saved: set[int]) -> None:
        super().__init__(file)
        self.pending: list[Any] = []
        self._own, self._saved = own, saved
        self._seen: dict[int, Any] = {}

    def persistent_id(self, item: Any) -> str | None:
        if id(item) in self._saved:
            if isinstance(item, nn.Parameter):
                return f"{id(item)} {item.shape} {item.dtype} {item.requires_grad} {item.grad is None}"
            return f"{item.shape} {item.dtype}" if isinstance(item, Tensor) else str(id(item))
        if isinstance(item, Tensor):
            self.pending.append(item.detach().cpu().numpy())
            return "tensor"
        if hasattr(type(item), "cache_info"):
            return f"cache of {item.cache_info().currsize}"
        if isinstance(item, staticmethod | classmethod | property | CellType):
            names = ("__func__", "fget", "fset", "cell_contents")
            self.pending.append([getattr(item, name, None) for name in names])
            return "wrapper"
        if not isinstance(item, ModuleType | type | FunctionType):
            return None
        home = item.__name__ if isinstance(item, ModuleType) else item.__module__
        if id(item) not in self._seen:
            self._seen[id(item)] = item
            if home in self._own or home == "__main__":
                members = vars(item).items()
                self.pending.append(
                    {
                        k: v
                        for k, v in members
                        if not k.startswith(("__", "_abc_")) or isinstance(v, FunctionType)
                    }
                )
                self.pending.append(getattr(item, "__bases__", None))
            if isinstance(item, FunctionType) and (
                home in self._own or "<locals>" in item.__code__.co_qualname
            ):
                self.pending.append((item.__closure__, item.__defaults__, item.__kwdefaults__))
        return str(id(item))
