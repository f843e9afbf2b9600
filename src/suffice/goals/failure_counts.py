"""Counts the failures of decision rules on the certification set, which is all that a promise needs of those rows."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from suffice.arrays import Flags, Floats, Ints
from suffice.engine.trace import Trace
from suffice.goals.bounds import Sample
from suffice.runtime.stored import stored
from suffice.runtime.validation import Sizes, demand

_MAX_FAILED_STEPS = 16  # the worst group's failed fraction is rounded up to a multiple of 1 / this


@stored(
    "CertificationSet",
    "unit_counts row_counts group_count",
    since=3,
    added="is_external class_moments has_unexplained_gaps",
)
@dataclass(frozen=True, eq=False)
class CertificationSet:
    """The arrays are by subset: first the random sample, then the rows of each class."""

    unit_counts: Ints  # of independent rows or groups
    row_counts: Ints
    group_count: int  # among all the rows
    is_external: bool = False  # the rows were given to `certify_plan`, not set aside from the training table
    # With groups, 2 x class: the sums of the fraction of each group's rows that are of the class, and of its square.
    class_moments: Floats = field(default_factory=lambda: np.empty(0))
    has_unexplained_gaps: bool = False  # some paths meet an empty cell whose meaning the user has not stated

    @classmethod
    def from_trace(cls, trace: Trace, is_external: bool = False) -> CertificationSet:
        subsets = _list_subsets(trace)
        unit_counts = [np.unique(trace.group[rows]).size for rows in subsets]
        row_counts = [rows.size for rows in subsets]
        units = cls(np.array(unit_counts), np.array(row_counts), np.unique(trace.group).size, is_external)
        units = replace(units, has_unexplained_gaps=bool(np.isnan(trace.reuse).any()))
        if not units.is_grouped:
            return units
        fractions = FailureCounter(trace).class_fractions
        return replace(units, class_moments=np.array([(by_unit.sum(), by_unit @ by_unit) for by_unit in fractions]).T)

    @property
    def is_grouped(self) -> bool:
        return bool(self.group_count < self.row_counts[1:].sum())

    def validate(self, sizes: Sizes) -> None:
        sizes.of(self, **dict.fromkeys(("unit_counts", "row_counts"), f"i8 {sizes['classes'] + 1}"))
        demand((self.unit_counts >= 0).all() and self.group_count > 0, "count of certification rows")
        demand(((self.unit_counts > 0) == (self.row_counts > 0)).all(), "count of certification rows")
        sizes.of(self, class_moments="f8 2 classes" if self.is_grouped else "f8 0")
        demand((self.class_moments >= 0).all(), "fractions of the classes")


@stored("FailureCounts", "sums group_moments design_effect", since=3)
@dataclass(frozen=True, eq=False)
class FailureCounts:
    """Sums over the certification units. Leading axes, if any, number the rules."""

    sums: Floats  # the decided, then each subset's failures: errors in the random sample, and misses in each class
    # Empty without groups. The sum of decided²; then by subset the sums of failed² and of failed x counted, and the
    # maximum of failed. All are fractions of a group's rows.
    group_moments: Floats
    design_effect: Floats  # by subset; empty if no row rests on another's values

    def take(self, index: Any) -> FailureCounts:
        return FailureCounts(self.sums[index], self.group_moments[index], self.design_effect[index])

    def get_error_sample(self, units: CertificationSet) -> Sample:
        is_grouped = units.unit_counts[0] < units.row_counts[0]
        moments = self._get_moments(0, self.group_moments.item(0)) if is_grouped else None
        return self._build_sample(units, 0, self.sums.item(1), self.sums.item(0), moments)

    def get_miss_sample(self, units: CertificationSet, class_index: int) -> Sample:
        """With groups, the rate is that of a random row from a new group, given that the row is of the class."""
        subset = 1 + class_index
        counted, moments = units.unit_counts.item(subset), None
        if units.is_grouped and counted:
            counted, counted_squares = units.class_moments[:, class_index]
            moments = self._get_moments(subset, counted_squares)
        return self._build_sample(units, subset, self.sums.item(1 + subset), counted, moments)

    def get_undecided_sample(self, units: CertificationSet) -> Sample:
        count, decided = units.unit_counts.item(0), self.sums.item(0)
        moments = None
        if count < units.row_counts[0]:
            moments = np.array([count - 2 * decided + self.group_moments.item(0), count - decided, count, 1])
        return self._build_sample(units, 0, count - decided, count, moments)

    def _get_moments(self, subset: int, counted_squares: float) -> Floats:
        failed_squares, products, max_failed = self.group_moments[1:].reshape(3, -1)[:, subset]
        return np.array([failed_squares, products, counted_squares, max_failed], float)

    def _build_sample(
        self, units: CertificationSet, subset: int, failed: float, counted: float, moments: Floats | None
    ) -> Sample:
        unit_count = units.unit_counts.item(subset)
        design_effect = self.design_effect.item(subset) if self.design_effect.size else 1.0
        return Sample(unit_count, float(failed), float(counted), design_effect, moments)

    def validate(self, sizes: Sizes, rule_axes: str, is_grouped: bool) -> None:
        subset_count = sizes["classes"] + 1
        sizes.of(self, sums=f"{'f4' if is_grouped else 'u2'} {rule_axes} {1 + subset_count}")
        sizes.of(self, group_moments=f"f4 {rule_axes} {(1 + 3 * subset_count) * is_grouped}")
        sizes.of(self, design_effect=f"f4 {rule_axes} {subset_count}?")
        demand((self.sums >= 0).all() and (self.group_moments >= 0).all(), "failure counts")
        demand((self.design_effect >= 1).all(), "design effect")


class FailureCounter:
    """Counts failures in one certification trace. What does not depend on the rule is computed once."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._is_grouped = np.unique(trace.group).size < trace.group.size
        self._subsets = [rows[np.argsort(trace.group[rows], stable=True)] for rows in _list_subsets(trace)]
        self._group_starts = [np.unique(trace.group[rows], return_index=True)[1] for rows in self._subsets]
        # A class's rows are a fraction of their whole group, so a group with more of them weighs more in its recall.
        group_index, sizes = np.unique(trace.group, return_inverse=True, return_counts=True)[1:]
        by_subset = list(zip(self._subsets, self._group_starts, strict=True))
        row_counts = [np.diff(starts, append=rows.size) for rows, starts in by_subset]
        self._group_sizes = [row_counts[0], *(sizes[group_index[rows[starts]]] for rows, starts in by_subset[1:])]
        self.class_fractions = list(map(np.divide, row_counts[1:], self._group_sizes[1:], strict=True))
        self._max_reuse, self.last_reliable_state = _find_reliance_on_filled_cells(trace)
        # By row: from this state on, it counts as a failure.
        is_unexplained = np.isnan(trace.reuse) if trace.reuse.size else False
        states = np.where(is_unexplained, np.arange(trace.worth.size), trace.worth.size)
        self._first_gap_state = np.minimum.reduceat(states, trace.first)

    def count_failures(self, stops: Ints, is_decided: Flags, is_right: Flags) -> FailureCounts:
        """`stops` is threshold x row, and the masks are variant x threshold x row."""
        meets_gap = stops >= self._first_gap_state
        is_decided = is_decided | meets_gap
        is_missed = ~(is_right & is_decided) | meets_gap
        masks = [is_decided, is_decided & is_missed, *[is_missed] * (len(self._subsets) - 1)]
        decided, *failed = map(self._average_by_unit, masks, [0, *range(len(self._subsets))], strict=True)
        sums = np.stack([by_unit.sum(axis=-1) for by_unit in (decided, *failed)], axis=-1)
        moments = design_effect = np.empty((*sums.shape[:-1], 0))
        if self._is_grouped:
            products = [decided**2, *(by_unit**2 for by_unit in failed)]
            products += map(np.multiply, failed, [decided, *self.class_fractions], strict=True)
            maxima = [np.ceil(by_unit.max(axis=-1, initial=0) * _MAX_FAILED_STEPS) for by_unit in failed]
            columns = [by_unit.sum(axis=-1) for by_unit in products] + [top / _MAX_FAILED_STEPS for top in maxima]
            moments = np.stack(columns, axis=-1)
        if self.trace.reuse.size:
            reuse = [self._max_reuse[stops[:, rows]].sum(axis=1) / max(1, rows.size) for rows in self._subsets]
            design_effect = np.tile(1 + np.column_stack(reuse), (len(sums), 1, 1))
        sums = sums.astype(np.float32 if self._is_grouped else np.uint16)
        return FailureCounts(sums, moments.astype(np.float32), design_effect.astype(np.float32))

    def _average_by_unit(self, mask: Flags, subset: int) -> Floats:
        rows, starts = self._subsets[subset], self._group_starts[subset]
        if not (self._is_grouped and rows.size):
            return mask[..., rows]
        return np.add.reduceat(mask[..., rows], starts, axis=-1, dtype=float) / self._group_sizes[subset]


def _list_subsets(trace: Trace) -> list[Ints]:
    is_drawn = ~trace.extra if trace.extra.size else np.ones(trace.truth.size, bool)
    by_class = (trace.truth == class_index for class_index in range(trace.belief.shape[1]))
    return [np.flatnonzero(mask) for mask in (is_drawn, *by_class)]


def _find_reliance_on_filled_cells(trace: Trace) -> tuple[Floats, Ints]:
    """Return by state how many other rows rest on its values, and by row the state before its first guessed value.

    A value is a guess if no similar row had one, so the row must be right both with it and without it.
    """
    last_state = trace.first + trace.length - 1
    if trace.reuse.size == 0:
        return trace.reuse, last_state
    is_guessed = np.isinf(trace.reuse)
    reuse = np.where(np.isfinite(trace.reuse), trace.reuse, 0).astype(float)
    offset = trace.row * (reuse.max() + 1)  # so that the running maximum starts again at each row
    before_guess = np.where(is_guessed, np.arange(reuse.size) - 1, last_state[trace.row])
    return np.maximum.accumulate(reuse + offset) - offset, np.minimum.reduceat(before_guess, trace.first)
