"""When training ends, which epoch's weights are kept, and each epoch's learning rate."""

import math
from dataclasses import dataclass
from functools import cached_property

from hqnn.config.schema import TrainerConfig
from hqnn.training.plateau import Plateau

# Patience in epochs is this over the root of the steps in one: more data waits fewer epochs, but more steps.
_PATIENCE = 100
_PATIENCE_RANGE = (5, 60)
_LEAST_GAIN = 1e-3  # of a loss that starts near 1: cross-entropy, or the error of a standardised target
_SLOWING = 3.0
_USUAL_WINDOWS = 5  # until a plateau


@dataclass
class Stopping:
    """Follows from the validation losses alone, so a resumed trial gets it back by replaying them.

    With `trainer.epochs` or a `plateau`, the last epoch is the one to keep, and else that of the lowest loss.
    Half the patience without a real gain slows the rate, and the whole of it ends training.
    """

    config: TrainerConfig
    steps_per_epoch: int
    done: int = 0
    kept: int = 0
    _lowest: float = math.inf
    _to_beat: float = math.inf
    _judged: int = 0
    _gained: int = 0
    _slowings: int = 0
    _slowed: int = 0

    @cached_property
    def plateau(self) -> Plateau | None:
        """Under `trainer.plateau`, it ends training instead. A checkpoint must save it."""
        return Plateau(self.config.window) if self.config.window else None

    @property
    def patience(self) -> int:
        shortest, longest = _PATIENCE_RANGE
        fitting = round(_PATIENCE / math.sqrt(self.steps_per_epoch))
        return self.config.patience or min(longest, max(shortest, fitting))

    @property
    def expected_epochs(self) -> int:
        """A guess, for estimates of time."""
        return self.config.epochs or min(
            self.config.max_epochs, _USUAL_WINDOWS if self.plateau else 3 * self.patience
        )

    @property
    def has_converged(self) -> bool:
        if self.plateau:
            return self.plateau.is_level
        return self.config.epochs is None and self._judged - self._gained >= self.patience

    @property
    def is_over(self) -> bool:
        return self.has_converged or self.done == self.config.most_epochs

    def validates(self, epoch: int) -> bool:
        """Counted from 1."""
        return epoch % self.config.eval_every == 0 or epoch == self.config.most_epochs

    def next_rates(self, most: int) -> list[float]:
        """Of the coming epochs, as far as no validation loss can change them or end training."""
        known = self.config.most_epochs - self.done
        if self.config.needs_validation:
            half = math.ceil(self.patience / 2)
            turn = self._gained + (half if self._slowed <= self._gained else self.patience)
            known = min(known, 1 + half, max(1, turn - self.done))
        epochs, rate = (
            range(self.done, self.done + min(most, known)),
            self.config.lr / _SLOWING**self._slowings,
        )
        if self.config.schedule == "constant":
            return [rate] * len(epochs)
        return [rate * (1 + math.cos(math.pi * epoch / self.config.most_epochs)) / 2 for epoch in epochs]

    def note(self, val_loss: float | None) -> None:
        """Count an epoch, with its loss if it was validated."""
        self.done += 1
        if not self.config.needs_validation:
            self.kept = self.done
        elif val_loss is not None:
            self._judged = self.done
            if val_loss < self._lowest:
                self.kept, self._lowest = self.done, val_loss
            if val_loss < self._to_beat:
                self._gained, self._to_beat = self.done, val_loss - _LEAST_GAIN
            elif self._slowed <= self._gained and 2 * (self.done - self._gained) >= self.patience:
                self._slowed, self._slowings = self.done, self._slowings + 1
