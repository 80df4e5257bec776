"""Noticing that a QNode drew random numbers, which a replay would not draw again."""

import sys
from types import FrameType
from typing import Any, Self

import numpy as np
import torch

from hqnn.tracing.known import SEEDED_TEMPLATES

_TEMPLATE_FILES = frozenset(
    template.compute_decomposition.__code__.co_filename for template in SEEDED_TEMPLATES
)


class Draws:
    """Watches one call. `may_reach_template` says that it can get at a template which takes a seed.

    Attributes:
        used_generator: Whether it drew from a library's global generator.
        ran_template: Whether it may have run such a template, whose draws leave no mark there.
    """

    def __init__(self, may_reach_template: bool) -> None:
        # A user's profiler stays in place, and the template then counts as run.
        self._listens = may_reach_template and sys.getprofile() is None
        self.used_generator, self.ran_template = False, may_reach_template and not self._listens

    def __enter__(self) -> Self:
        self._before = _generators()
        if self._listens:
            sys.setprofile(self._hear)
        return self

    def __exit__(self, *_: object) -> None:
        if self._listens:
            sys.setprofile(None)
        self.used_generator = _generators() != self._before

    def _hear(self, frame: FrameType, *_: Any) -> None:
        if frame.f_code.co_filename in _TEMPLATE_FILES:
            self.ran_template = True
            sys.setprofile(None)


def _generators() -> tuple[Any, ...]:
    _, keys, *rest = np.random.get_state()  # noqa: NPY002
    cuda = torch.cuda.get_rng_state().numpy().tobytes() if torch.cuda.is_initialized() else None
    return np.asarray(keys).tobytes(), rest, torch.get_rng_state().numpy().tobytes(), cuda
