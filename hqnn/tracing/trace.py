"""One recorded call, made ready to be bound to other arguments."""

from typing import Any

from torch import Tensor

from hqnn.engine.circuit import AngleMap, Circuit
from hqnn.tracing.binding import Binder, Bound, side_by_side
from hqnn.tracing.columns import Columns
from hqnn.tracing.extremes import Gain
from hqnn.tracing.lowering import Lowered
from hqnn.tracing.mixing import WeightedSums
from hqnn.tracing.recording import Recording, ValueId
from hqnn.tracing.wiring import wiring_of


class Trace:
    """With `for_extremes`, all arithmetic on angles stays in torch; otherwise the engine does what it can."""

    def __init__(self, lowered: Lowered, recording: Recording, for_extremes: bool) -> None:
        def source(tensor: Tensor) -> ValueId:
            return recording.value_of(tensor) or recording.add_constant(tensor)

        columns = Columns(recording, lowered.gates.tensors, lowered.batch, with_arithmetic=not for_extremes)
        self._binder = Binder(lowered, columns.angles, columns.n_shared, columns.n_batched)
        self._gain = None if for_extremes else Gain.of(columns.angles, columns.largest_constant)
        self._shared, self._batched, self._batch = columns.shared, columns.batched, lowered.batch
        state = lowered.gates.amplitudes
        self._amplitudes = None if state is None else source(state)
        self._matrices = list(map(source, lowered.readout.matrices))
        self._coefficients = _Coefficients(recording, lowered.readout.coefficients)
        blocks = self._shared + self._batched + self._coefficients.blocks
        sources = [view.source for block in blocks for view in block.views]
        self.replay = recording.replay_for([*sources, *self._matrices, *filter(None, [self._amplitudes])])
        self._observes = bool(lowered.readout.coefficients or self._matrices)
        circuit, *others = self._binder.circuits
        is_plain = not (for_extremes or others or self.replay.calls or lowered.readout.mixing)
        is_plain &= type(circuit) is Circuit and isinstance(lowered.output_shape, tuple)
        self.wiring = wiring_of(circuit, columns) if is_plain and not circuit.channels else None

    def bind(self, values: dict[Any, Tensor], inputs: Tensor) -> Bound | None:
        """`values` come from `replay`. None if they are extreme and this trace is not for those."""
        shared = [block.values(values, self._batch) for block in self._shared]
        batched = [block.values(values, self._batch) for block in self._batched]
        amplitudes = None if self._amplitudes is None else values[self._amplitudes]
        bound: Bound | None
        if self._gain is None:
            bound = self._binder.extreme(shared, batched, amplitudes, inputs)
        else:
            bound = self._binder.ordinary(shared, batched, amplitudes, inputs, self._gain)
        if not (bound and self._observes):
            return bound
        return bound.observing(self._coefficients(values, inputs), [values[each] for each in self._matrices])


class _Coefficients:
    """Those of the observables. Like angles, they are sums of tensors' elements."""

    def __init__(self, recording: Recording, tensors: list[Tensor]) -> None:
        columns = Columns(recording, tensors, 1, with_arithmetic=True)
        self.blocks, self._count = columns.shared + columns.batched, len(tensors)
        terms = AngleMap.of(columns.angles, columns.n_shared, columns.n_batched)
        self._sums = WeightedSums(terms.column, terms.angle, terms.coefficient, terms.constant)

    def __call__(self, values: dict[Any, Tensor], like: Tensor) -> Tensor | None:
        if not self._count:
            return None
        parts = [block.values(values, 1) for block in self.blocks]
        return self._sums(side_by_side([part if part.ndim == 1 else part[0] for part in parts], like))
