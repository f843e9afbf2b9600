"""The counts from which a report describes one operating point's held-out rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from suffice.arrays import Floats, Ints
from suffice.data.privacy import MIN_CELL_ROWS
from suffice.goals.row_outcomes import RowOutcomes
from suffice.runtime.stored import stored
from suffice.runtime.validation import Sizes, demand, demand_within

_MAX_BINS = 100
_MAX_SUBGROUP_CLASSES = 32


@stored("OutcomeCounts", "confusion bin_proba bin_counts cost_values cost_counts usage_counts", since=3)
@dataclass(frozen=True, eq=False)
class OutcomeCounts:
    """Each table is counted on its own, so that no row can be followed from one to another."""

    confusion: Ints  # (undecided, decided) x true class x label
    # The probability is that of the second of two classes, or else that of the label. The event is that it is true.
    bin_proba: Floats  # rising; the mean of each bin
    bin_counts: Ints  # bin x (without the event, with it)
    cost_values: Floats  # rising; the mean of each bin
    cost_counts: Ints
    usage_counts: Ints  # true class x the frontier's `features`

    @classmethod
    def from_outcomes(cls, outcomes: RowOutcomes) -> OutcomeCounts:
        row_count, class_count = outcomes.proba.shape
        described = np.ones(row_count, np.int64) if class_count == 2 else outcomes.label
        proba = outcomes.proba[np.arange(row_count), described]
        proba_bin, cost_bin = _assign_bins(proba), _assign_bins(outcomes.cost.round(9))
        bin_counts = np.zeros((proba_bin.max() + 1, 2), np.uint16)
        np.add.at(bin_counts, (proba_bin, 1 * (outcomes.y_encoded == described)), 1)
        class_counts = np.bincount(outcomes.y_encoded, minlength=class_count)
        usage_counts = np.rint(np.outer(class_counts, outcomes.acquired.mean(axis=0)))
        for class_index in np.flatnonzero(class_counts >= MIN_CELL_ROWS):
            usage_counts[class_index] = outcomes.acquired[outcomes.y_encoded == class_index].sum(axis=0)
        return cls(
            _count_confusion(outcomes),
            np.bincount(proba_bin, proba) / np.bincount(proba_bin),
            bin_counts,
            np.bincount(cost_bin, outcomes.cost) / np.bincount(cost_bin),
            np.bincount(cost_bin).astype(np.uint16),
            usage_counts.astype(np.uint16),
        )

    def validate(self, sizes: Sizes) -> None:
        sizes.of(self, confusion="u2 2 classes classes", bin_proba="f8 bins", bin_counts="u2 bins 2")
        sizes.of(self, cost_values="f8 costs", cost_counts="u2 costs", usage_counts="u2 classes features")
        event_count = self.confusion[:, 1].sum() if sizes["classes"] == 2 else self.confusion.sum(axis=0).trace()
        demand(0 < self.confusion.sum() == self.bin_counts.sum() == self.cost_counts.sum(), "count of held-out rows")
        demand(self.bin_counts[:, 1].sum() == event_count and (self.cost_values >= 0).all(), "outcome counts")
        demand_within(self.bin_proba, 0, 1 + 1e-6, "probabilities")


@stored("SubgroupCounts", "column values confusion mean_cost", since=3)
@dataclass(frozen=True, eq=False)
class SubgroupCounts:
    column: str
    values: tuple[str, ...]
    confusion: Ints  # value x `OutcomeCounts.confusion`
    mean_cost: Floats

    def validate(self, sizes: Sizes) -> None:
        sizes.of(self, confusion=f"u2 {len(self.values)} 2 classes classes", mean_cost=f"f8 {len(self.values)}")
        demand(self.values and self.confusion.any(axis=(1, 2, 3)).all(), "subgroup counts")


def count_subgroups(outcomes: RowOutcomes, subgroups: pd.DataFrame) -> tuple[SubgroupCounts, ...]:
    """`subgroups` has the readable values of some columns, with a row for each of `outcomes`."""
    counted = []
    for column, cells in subgroups.items() if outcomes.proba.shape[1] <= _MAX_SUBGROUP_CLASSES else ():
        row_counts = cells.value_counts().sort_index()
        values = tuple(map(str, row_counts.index[row_counts >= MIN_CELL_ROWS]))
        # The rest follow by subtraction from the counts of all rows.
        if len(values) > 1 and not 0 < len(cells) - row_counts[list(values)].sum() < MIN_CELL_ROWS:
            parts = [outcomes.take(np.flatnonzero(cells == value)) for value in values]
            confusion, mean_cost = zip(*((_count_confusion(part), part.cost.mean()) for part in parts), strict=True)
            counted.append(SubgroupCounts(str(column), values, np.array(confusion), np.array(mean_cost)))
    return tuple(counted)


def _count_confusion(outcomes: RowOutcomes) -> Ints:
    class_count = outcomes.proba.shape[1]
    confusion = np.zeros((2, class_count, class_count), np.uint16)
    np.add.at(confusion, (1 * outcomes.is_decided, outcomes.y_encoded, outcomes.label), 1)
    return confusion


def _assign_bins(values: Floats) -> Ints:
    """Return each value's bin. Equal values share one, and each has at least `MIN_CELL_ROWS` rows."""
    _, distinct_index, counts = np.unique(values, return_inverse=True, return_counts=True)
    min_size = MIN_CELL_ROWS if counts.size <= _MAX_BINS else max(MIN_CELL_ROWS, values.size // _MAX_BINS)
    cumulative = np.append(0, counts.cumsum())
    starts = [0]
    while (end := np.searchsorted(cumulative, cumulative[starts[-1]] + min_size)) < counts.size:
        if values.size - cumulative[end] < min_size:
            break
        starts.append(int(end))
    return np.searchsorted(starts, distinct_index, "right") - 1
