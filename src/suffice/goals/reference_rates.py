"""The rates that a monitor expects of one operating point."""

from dataclasses import dataclass

import numpy as np

from suffice.arrays import Flags, Floats
from suffice.data.privacy import MIN_CELL_ROWS
from suffice.goals.curves import independent_rows
from suffice.goals.row_outcomes import MARK_COUNT, RowOutcomes
from suffice.runtime.stored import stored
from suffice.runtime.validation import Sizes, demand

MEAN, VARIANCE, COUNT = range(3)


@stored("ReferenceRates", "values mismatch cost usage answers scores deferred", since=3)
@dataclass(frozen=True, eq=False)
class ReferenceRates:
    """The last axis of each is (MEAN, VARIANCE, COUNT of independent rows). With a count of 0, a rate is unknown."""

    values: Floats  # feature x mark, among the rows that acquire the feature
    mismatch: Floats  # of the early label and the full one
    cost: Floats
    usage: Floats  # by feature
    answers: Floats  # by class, among the rows that are not deferred
    scores: Floats  # the mean probabilities of those
    deferred: Floats

    @classmethod
    def from_outcomes(cls, outcomes: RowOutcomes, shift: Floats) -> ReferenceRates:
        weight = shift[outcomes.y_encoded]
        independence = independent_rows(outcomes.group) / weight.size

        def summarize(values: Floats, is_counted: Flags | bool = True) -> Floats:
            """`values` has the rows as its first axis."""
            row_weight = np.broadcast_to(is_counted, values.shape).T * weight
            total = row_weight.sum(axis=-1) + 1e-300
            mean = np.sum(row_weight * values.T, axis=-1) / total
            variance = np.sum(row_weight * values.T**2, axis=-1) / total - mean**2
            count = independence * total**2 / (np.sum(row_weight**2, axis=-1) + 1e-300)
            is_known = np.count_nonzero(row_weight, axis=-1) >= MIN_CELL_ROWS
            return (np.array([mean, np.maximum(variance, 0), count], np.float32) * is_known).T.copy()

        is_answered = ~outcomes.is_deferred[:, None]
        values = np.zeros((outcomes.acquired.shape[1], MARK_COUNT, 3), np.float32)
        if outcomes.marks.size:
            values = summarize(outcomes.marks, outcomes.acquired[:, :, None])
        return cls(
            values,
            summarize((outcomes.full_label != outcomes.label) & outcomes.is_decided),
            summarize(outcomes.cost),
            summarize(outcomes.acquired),
            summarize(outcomes.label[:, None] == np.arange(shift.size), is_answered),
            summarize(outcomes.proba, is_answered),
            summarize(outcomes.is_deferred),
        )

    def validate(self, sizes: Sizes) -> None:
        sizes.of(self, values=f"f4 features {MARK_COUNT} 3", usage="f4 features 3")
        sizes.of(self, mismatch="f4 3", cost="f4 3", deferred="f4 3", answers="f4 classes 3", scores="f4 classes 3")
        demand(all((array >= 0).all() for array in vars(self).values()), "reference rates")


def build_binary_rates(rate: Floats, count: Floats | float) -> Floats:
    """Return `rate` with a last axis as in `ReferenceRates`."""
    return np.stack(np.broadcast_arrays(rate, rate * (1 - rate), count), axis=-1)
