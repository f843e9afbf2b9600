"""What one operating point makes of each row of a trace. Like a trace, it is summarised and never saved."""

from typing import NamedTuple

import numpy as np

from suffice.arrays import Flags, Floats, Ints
from suffice.engine.decision_loss import least_risk
from suffice.engine.trace import Trace
from suffice.goals.operating_point import OperatingPoint

MARK_COUNT = 3  # the bits of `Trace.marks`


class RowOutcomes(NamedTuple):
    y_encoded: Ints
    group: Ints
    label: Ints
    full_label: Ints  # at the end of the row's path
    proba: Floats
    cost: Floats
    is_decided: Flags
    is_at_end: Flags  # of its path
    is_unconfirmed: Flags  # it ended where it had no choice but to go on
    is_deferred: Flags  # undecided, or answered by an imitated model
    acquired: Flags  # row x the frontier's `features`
    marks: Flags  # row x feature x mark; the last axis is empty if the trace has no marks

    @classmethod
    def from_trace(cls, trace: Trace, stops: Ints, point: OperatingPoint, features: Ints) -> RowOutcomes:
        ends = trace.first + trace.length - 1
        proba, risks = point.decision_loss.weigh(trace.answer[stops])
        label, risk = least_risk(risks)
        row = trace.row
        states = np.flatnonzero(np.isin(trace.feature, features) & (np.arange(row.size) < stops[row]))
        cells = row[states], np.searchsorted(features, trace.feature[states])
        acquired = np.zeros((stops.size, features.size), bool)
        acquired[cells] = True
        marks = np.zeros((*acquired.shape, MARK_COUNT if trace.marks.size else 0), bool)
        if trace.marks.size:
            marks[cells] = unpack_marks(trace.marks[states])
        return cls(
            trace.truth,
            trace.group,
            label,
            least_risk(point.decision_loss.weigh(trace.answer[ends])[1])[0],
            proba,
            trace.spent[stops],
            is_decided=risk <= point.most_risk,
            is_at_end=stops == ends,
            is_unconfirmed=np.isnan(trace.worth[stops]) & (stops == ends),
            is_deferred=risk > point.most_risk,
            acquired=acquired,
            marks=marks,
        )

    def take(self, rows: Ints) -> RowOutcomes:
        return RowOutcomes(*(array[rows] for array in self))


def unpack_marks(bits: Ints) -> Flags:
    return np.unpackbits(bits[:, None], axis=1, count=MARK_COUNT).astype(bool)
