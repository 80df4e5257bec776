"""Steps that the engine takes in one compiled loop, for models that are a chain of stages."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from cachetools import LRUCache, cached

from hqnn.config.schema import TrainerConfig
from hqnn.engine.descent.network import Passes, Rows
from hqnn.models.stages import Chain
from hqnn.training.compiling import Compiler
from hqnn.training.evaluation import Judge
from hqnn.training.plateau import Plateau
from hqnn.training.runtime import Stream, seeded, stream_seed
from hqnn.training.steps import Epochs, Steps, Weights

_ORDER_BYTES = 2**24
_SECONDS_AT_ONCE = 5e-3  # enough to hide the Python between, and little to lose at the plateau


class CompiledSteps(Steps):
    """From now on the model's trainable weights are views of the network's."""

    def __init__(self, model: Chain, config: TrainerConfig, train: Judge, val: Judge) -> None:
        super().__init__(model, config, train, val)
        self._train, self._val = _rows(model, train), _rows(model, val)
        self._compiled = Compiler(model, config, self._train.features, self._val.features)
        self._network = self._compiled.network
        self.runs_ahead = not self._network.is_hosted
        self._done, self._snapshots = 0, self._network.weights[None]
        if self.runs_ahead:
            self._steps_at_once = max(1, int(_SECONDS_AT_ONCE / self._network.step_seconds))

    def descend(self, done: int, rates: Sequence[float]) -> Epochs:
        seed, count, epochs = self.model.seed, len(self.train.rows), range(done, done + len(rates))
        descend = partial(
            self._network.descend, self._train, np.array(rates), self._draws(Stream.SHOTS, epochs)
        )
        if self.runs_ahead:
            passes = descend(np.stack([_order(seed, epoch, count) for epoch in epochs]))
        else:
            with seeded(seed, Stream.EPOCH, done):
                passes = descend(torch.randperm(count).numpy()[None])
        self._done, self._snapshots = done, passes.snapshots
        self._compiled.count_executions(count * len(rates), learns=True)
        return _epochs(passes)

    def descend_drawn(self, done: int, rate: float, plateau: Plateau) -> Epochs:
        trained = super().descend_drawn(done, rate, plateau)
        self._done, self._snapshots = done, self._network.weights[None].copy()
        return trained

    def _take(self, batches: np.ndarray, rate: float, plateau: Plateau) -> np.ndarray:
        """To the network, each batch is an epoch."""
        network, steps = self._network, range(plateau.steps, plateau.steps + len(batches))
        passes = network.descend(
            self._train, np.full(len(batches), rate), self._draws(Stream.SHOTS, steps), batches
        )
        count = plateau.note(passes.losses)
        network.weights[:] = passes.snapshots[count - 1]
        self._compiled.count_executions(batches[:count].size, learns=True)
        return passes.losses[:count]

    def validate(self, epochs: Sequence[int]) -> Epochs:
        if not self.runs_ahead:
            return super().validate(epochs)
        draws = self._draws(Stream.VALIDATION_SHOTS, [self._done + epoch for epoch in epochs])
        self._compiled.count_executions(len(self.val.features) * len(epochs), learns=False)
        return _epochs(self._network.evaluate(self._val, self._snapshots[epochs], draws))

    def state(self) -> Weights:
        names = ("means", "squares", "steps")
        return {name: torch.from_numpy(getattr(self._network, name)) for name in names}

    def weights_after(self, epoch: int) -> Weights:
        return {"trainable": torch.from_numpy(self._snapshots[epoch].copy())}

    def go_back_to(self, weights: Weights) -> None:
        self._network.weights[:] = weights["trainable"].numpy()

    def warm_up(self) -> None:
        self._network.evaluate(self._val, self._snapshots[:0], None)
        if not self.runs_ahead:
            super().warm_up()

    def _draws(self, stream: Stream, epochs: Sequence[int]) -> Callable[[int], np.random.Generator] | None:
        if not self._compiled.draws_shots:
            return None
        seed = self.model.seed
        return lambda at: np.random.Generator(np.random.SFC64([seed, stream, epochs[at]]))


def _rows(model: Chain, judge: Judge) -> Rows:
    def judged(values: torch.Tensor) -> np.ndarray:
        array = values.numpy() if len(judge.rows) == len(values) else values.numpy()[judge.rows]
        return np.ascontiguousarray(array, np.float32)

    features = model.reduced(torch.as_tensor(judge.features)).flatten(1)
    return Rows(
        judged(features), judged(judge.targets), None if judge.weights is None else judged(judge.weights)
    )


def _epochs(passes: Passes) -> Epochs:
    return Epochs(torch.from_numpy(passes.outputs), passes.losses.tolist())


@cached(LRUCache(_ORDER_BYTES, getsizeof=lambda order: order.nbytes + 400))
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    """What `torch.randperm` gives at the start of an epoch's stream. Trials of one seed share it."""
    generator = torch.Generator().manual_seed(stream_seed(seed, Stream.EPOCH, epoch))
    return torch.randperm(count, generator=generator).numpy()
