"""The scores of members that saw the very same validation and test samples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ensemble.binary import Targets, class_pairs
from hqnn.analysis import Design
from hqnn.analysis.selection import grouped
from hqnn.errors import UserError
from hqnn.results import Predictions, SplitPredictions
from hqnn.voting.members import LeftOut, Member

MIXED = "mixed"


@dataclass(frozen=True)
class MemberScores:
    """`samples` gives the classes, ids and labels.

    Class scores are stored as (members, classes, samples), which `ensemble` sums fastest. `val` and `test`
    give them as (members, samples, classes), and a regression's values as (members, samples).
    """

    members: list[Member]
    samples: Predictions
    stored_val: np.ndarray
    stored_test: np.ndarray

    @property
    def val(self) -> np.ndarray:
        return np.moveaxis(self.stored_val, -1, 1)

    @property
    def test(self) -> np.ndarray:
        return np.moveaxis(self.stored_test, -1, 1)

    @property
    def has_classes(self) -> bool:
        return bool(len(self.samples.classes))

    @property
    def targets(self) -> Targets:
        """The classes that each specialist tells apart."""
        classes = len(self.samples.classes)
        parts = {"one_vs_one": class_pairs(classes), "one_vs_all": tuple((i,) for i in range(classes))}
        return tuple(
            parts[m.record.question][int(m.params["model.part"] or 0)] if m.record.is_specialist else ()
            for m in self.members
        )

    def take(self, indexes: Sequence[int]) -> "MemberScores":
        """Some members, given in rising order. Neighbours share this one's memory."""
        is_run = bool(indexes) and indexes[-1] - indexes[0] + 1 == len(indexes)
        rows = slice(indexes[0], indexes[-1] + 1) if is_run else list(indexes)
        members = [self.members[index] for index in indexes]
        return MemberScores(members, self.samples, self.stored_val[rows], self.stored_test[rows])

    def asked(self, *questions: str) -> "MemberScores":
        """The members with one of these as their `model.task`."""
        return self.take(
            [at for at, member in enumerate(self.members) if member.record.question in questions]
        )

    def pools(self) -> Iterator[tuple[str, "MemberScores"]]:
        """The noisy devices together, then each device alone.

        Ideal simulators join the mixture only where no two noisy devices can make one.
        """
        by_device = grouped(range(len(self.members)), lambda index: self.members[index].device)
        noisy = [indexes for indexes in by_device.values() if self.members[indexes[0]].is_noisy]
        if len(by_device) > 1:
            mixed = noisy if len(noisy) > 1 else by_device.values()
            yield MIXED, self.take(sorted(index for indexes in mixed for index in indexes))
        for device, indexes in by_device.items():
            yield device, self.take(indexes)


def load_scores(design: Design, members: Sequence[Member], left_out: list[LeftOut]) -> Iterator[MemberScores]:
    """One for each set of samples found among `members`, read one at a time."""
    waiting = sorted(members, key=Member.order)
    while waiting:
        samples, others = None, []
        loaded: list[Member] = []
        for member in waiting:
            try:
                predictions = _checked(design.read(member.record, member.condition))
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
            yield MemberScores(loaded, samples, val[: len(loaded)], test[: len(loaded)])
        waiting = others


def same_samples(first: Predictions, second: Predictions) -> bool:
    return np.array_equal(first.classes, second.classes) and all(
        np.array_equal(one.ids, other.ids) and np.array_equal(one.labels, other.labels)
        for one, other in ((first.val, second.val), (first.test, second.test))
    )


def _room(members: int, split: SplitPredictions) -> np.ndarray:
    return np.empty(
        (members, *split.scores.shape[::-1]), np.float32 if split.scores.ndim == 2 else np.float64
    )


def _checked(predictions: Predictions) -> Predictions:
    classes = len(predictions.classes)
    for split in (predictions.val, predictions.test):
        if not split.labels.size or split.scores.shape != (len(split.labels), *[classes][: bool(classes)]):
            raise UserError("its scores are not one for each sample and class")
        if not np.isfinite(split.scores).all():
            raise UserError("its scores hold NaN or infinity")
    return predictions
