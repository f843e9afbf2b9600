"""Sums the outcomes of traced rows, for many thresholds at once."""

from typing import NamedTuple

import numpy as np

from suffice.arrays import Floats, Ints
from suffice.runtime.compiled import kernel


class Outcome(NamedTuple):
    """What would come of stopping in each traced state."""

    proba: Floats
    label: Ints
    risk: Floats
    spent: Floats
    loss: Floats


class Tally(NamedTuple):
    """Weighted sums over the rows: for each threshold, and in the last three also for each class."""

    spent: Floats
    loss: Floats
    decided: Floats
    right: Floats  # and decided
    expected_right: Floats  # by the probabilities
    expected_cases: Floats


def tally(outcome: Outcome, stops: Ints, most_risk: Floats, truth: Ints, weight: Floats) -> Tally:
    """`stops` is thresholds x rows. At each threshold, a case with more than `most_risk` is undecided."""
    sums = Tally(*np.zeros((3, len(stops))), *np.zeros((3, len(stops), outcome.proba.shape[1])))
    _add_up(outcome, stops, most_risk, truth, weight, sums)
    return sums


@kernel
def _add_up(outcome: Outcome, stops: Ints, most_risk: Floats, truth: Ints, weight: Floats, sums: Tally) -> None:
    for index in range(stops.shape[0]):
        for row in range(truth.size):
            state = stops[index, row]
            own = weight[row]
            sums.spent[index] += own * outcome.spent[state]
            sums.loss[index] += own * outcome.loss[state]
            for label in range(outcome.proba.shape[1]):
                sums.expected_cases[index, label] += own * outcome.proba[state, label]
            if outcome.risk[state] <= most_risk[index]:
                label = outcome.label[state]
                sums.decided[index] += own
                sums.right[index, label] += own * (label == truth[row])
                sums.expected_right[index, label] += own * outcome.proba[state, label]
