"""Quicker imports for hqnn's own processes. A user's Python is never treated this way."""

import gc
import sys
from importlib import import_module
from types import ModuleType
from typing import Any

# PennyLane spends half of its import on these, for features that trials do not use.
_DEFERRED = (
    *("matplotlib", "requests", "scipy.stats"),
    *(f"matplotlib.{part}" for part in ("colors", "font_manager", "patches", "patheffects", "pyplot")),
)


def preload_training(has_circuits: bool) -> None:
    """Import what running a model needs. Classical models are spared PennyLane and Numba."""
    gc.disable()  # imports make many objects and little garbage
    import_module("hqnn.training")
    if has_circuits:
        _import_pennylane()
        import_module("hqnn.training.survey")
        import_module("hqnn.backends.native").load_numba()
    gc.freeze()  # or the collector would walk them at exit, and copy their pages into each forked worker
    gc.enable()


def _import_pennylane() -> None:
    stand_ins = {name: _StandIn(name) for name in _DEFERRED if name not in sys.modules}
    sys.modules.update(stand_ins)
    try:
        import_module("pennylane")
    finally:
        for name in stand_ins:
            del sys.modules[name]


class _StandIn(ModuleType):
    """Hands out functions that import the real module when called. Once withdrawn, it forwards to it."""

    def __getattr__(self, name: str) -> Any:
        if sys.modules.get(self.__name__) is not self:
            return getattr(import_module(self.__name__), name)
        if name.startswith("__"):
            raise AttributeError(name)

        def deferred(*args: Any, **kwargs: Any) -> Any:
            return getattr(self, name)(*args, **kwargs)

        return sys.modules.get(f"{self.__name__}.{name}", deferred)
