"""Sorts the values that rows acquire into a few bins, whose rates a monitor compares with those of new cases."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from suffice.arrays import Flags, Floats, Ints
from suffice.data.privacy import MIN_CELL_ROWS
from suffice.goals.row_outcomes import MARK_COUNT
from suffice.goals.trial import Trial


def mark_training_traces(
    trials: Sequence[Trial], values: Floats, place: Ints, levels: Ints
) -> tuple[list[Trial], Floats]:
    """Return the trials with `marks` in their training traces, and the cuts as column x mark, with NaN for none.

    A number is marked for each quartile that it is above, and a category if it is one of the three commonest.
    `place` is that of each row of `values`. The traces are of the same few of those rows.
    """
    traces = [trial.training for trial in trials if trial.training is not None]
    values = values[pd.Index(place).get_indexer(pd.Index(traces[0].place))]
    cuts = np.full((levels.size, MARK_COUNT), np.nan)
    for feature in np.unique(np.concatenate([trace.feature[trace.feature >= 0] for trace in traces])):
        feature_cuts = _cuts(values[:, feature], bool(levels[feature]))
        cuts[feature, : feature_cuts.size] = feature_cuts
    marked_trials = []
    for trial, trace in zip(trials, traces, strict=True):
        feature = np.maximum(trace.feature, 0)
        acquired = np.where(trace.feature >= 0, values[trace.row, feature], np.nan)
        marks = np.packbits(marked(acquired, cuts[feature], levels[feature]), axis=1)[:, 0]
        marked_trials.append(replace(trial, training=replace(trace, marks=marks)))
    return marked_trials, cuts


def marked(values: Floats, cuts: Floats, levels: Ints) -> Flags:
    """With one more axis, of marks."""
    return np.where(levels[..., None] > 0, values[..., None] == cuts, values[..., None] > cuts)


def _cuts(column: Floats, is_category: bool) -> Floats:
    distinct, count = np.unique(column[~np.isnan(column)], return_counts=True)
    if is_category:
        commonest = np.argsort(-count, kind="stable")[: min(MARK_COUNT, max(1, count.size - 1))]
        return distinct[commonest[count[commonest] >= MIN_CELL_ROWS]]
    below = np.cumsum(count)[:-1]
    places = np.flatnonzero((below >= MIN_CELL_ROWS) & (count.sum() - below >= MIN_CELL_ROWS))
    if places.size == 0:
        return np.empty(0)
    quartiles = count.sum() * np.arange(1, MARK_COUNT + 1) / (MARK_COUNT + 1)
    places = np.unique(places[np.abs(below[places, None] - quartiles).argmin(axis=0)])
    return np.array([round_between(distinct[place], distinct[place + 1]) for place in places])


def round_between(outside: float, inside: float) -> float:
    """The shortest number from `outside` up to, but not including, `inside`."""
    rounded = (float(f"{(outside + inside) / 2:.{digits}g}") for digits in range(1, 17))
    return next((own for own in rounded if 0 <= (own - outside) / (inside - outside) < 1), outside)
