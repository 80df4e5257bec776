"""The scores of members that saw the very same validation and test samples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ensemble.binary import Targets, class_pairs
from hqnn.errors import UserError
from hqnn.results import Predictions, SplitPredictions, read_predictions
from hqnn.voting.members import LeftOut, Member

MIXED = "mixed"


@dataclass(frozen=True)
class Panel:
    """`samples` gives the classes, ids and labels.

    The scores are stored as (members, classes, samples), which `ensemble` sums fastest.
    """

    members: list[Member]
    samples: Predictions
    val_by_class: np.ndarray
    test_by_class: np.ndarray

    @property
    def val(self) -> np.ndarray:
        return self.val_by_class.transpose(0, 2, 1)

    @property
    def test(self) -> np.ndarray:
        return self.test_by_class.transpose(0, 2, 1)

    @property
    def targets(self) -> Targets:
        """The classes that each specialist tells apart."""
        classes = len(self.samples.classes)
        parts = {"one_vs_one": class_pairs(classes), "one_vs_all": tuple((i,) for i in range(classes))}
        return tuple(
            parts[m.record.task][int(m.params["model.part"] or 0)] if m.record.is_specialist else ()
            for m in self.members
        )

    def take(self, indexes: Sequence[int]) -> "Panel":
        """Some members, given in rising order. Neighbours share this panel's memory."""
        is_run = bool(indexes) and indexes[-1] - indexes[0] + 1 == len(indexes)
        rows = slice(indexes[0], indexes[-1] + 1) if is_run else list(indexes)
        members = [self.members[index] for index in indexes]
        return Panel(members, self.samples, self.val_by_class[rows], self.test_by_class[rows])

    def with_tasks(self, *tasks: str) -> "Panel":
        return self.take([index for index, member in enumerate(self.members) if member.record.task in tasks])

    def pools(self) -> Iterator[tuple[str, "Panel"]]:
        """The noisy devices together, then each device alone.

        Ideal simulators join the mixture only where no two noisy devices can make one.
        """
        by_device: dict[str, list[int]] = {}
        for index, member in enumerate(self.members):
            by_device.setdefault(member.device, []).append(index)
        noisy = [indexes for indexes in by_device.values() if self.members[indexes[0]].is_noisy]
        if len(by_device) > 1:
            mixed = noisy if len(noisy) > 1 else by_device.values()
            yield MIXED, self.take(sorted(index for indexes in mixed for index in indexes))
        for device, indexes in by_device.items():
            yield device, self.take(indexes)


def load_panels(members: Sequence[Member], left_out: list[LeftOut]) -> Iterator[Panel]:
    """One panel for each set of samples found among `members`, read one at a time."""
    waiting = sorted(members, key=Member.order)
    while waiting:
        samples, others = None, []
        loaded: list[Member] = []
        for member in waiting:
            try:
                predictions = _read(member)
            except UserError as error:
                left_out.append(member.left_out(str(error)))
                continue
            if samples is None:
                samples = predictions
                val, test = (_room(len(waiting), split) for split in (samples.val, samples.test))
            if not same_samples(predictions, samples):
                others.append(member)
                continue
            val[len(loaded)], test[len(loaded)] = predictions.val.scores.T, predictions.test.scores.T
            loaded.append(member)
        if samples is not None:
            yield Panel(loaded, samples, val[: len(loaded)], test[: len(loaded)])
        waiting = others


def same_samples(first: Predictions, second: Predictions) -> bool:
    return np.array_equal(first.classes, second.classes) and all(
        np.array_equal(one.ids, other.ids) and np.array_equal(one.labels, other.labels)
        for one, other in ((first.val, second.val), (first.test, second.test))
    )


def _room(members: int, split: SplitPredictions) -> np.ndarray:
    return np.empty((members, *split.scores.shape[::-1]), dtype=np.float32)


def _read(member: Member) -> Predictions:
    predictions = read_predictions(member.folder, member.evaluated_on)
    for split in (predictions.val, predictions.test):
        if not split.labels.size or split.scores.shape != (len(split.labels), len(predictions.classes)):
            raise UserError("its scores are not one for each sample and class")
        if not np.isfinite(split.scores).all():
            raise UserError("its scores hold NaN or infinity")
    return predictions
