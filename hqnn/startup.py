"""Quicker imports for hqnn's own processes. A user's Python is never treated this way."""

import gc
from importlib import import_module


def preload_training(has_circuits: bool) -> None:
    """Import what running a model needs. Classical models are spared PennyLane and Numba."""
    gc.disable()  # imports make many objects and little garbage
    import_module("hqnn.training")
    if has_circuits:
        import_module("pennylane")
        import_module("hqnn.training.model_circuits")
        import_module("hqnn.backends.native").load_numba()
    gc.freeze()  # or the collector would walk them at exit, and copy their pages into each forked worker
    gc.enable()
