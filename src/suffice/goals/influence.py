"""How much an operating point depends on each feature, which decides how far to trust a case that lacks one."""

import numpy as np

from suffice.arrays import Floats, Ints
from suffice.engine.trace import Trace


def compute_influence(trace: Trace, stops: Ints, prior: Floats, features: Ints, min_rows: int) -> Floats:
    """Return threshold x (reliance, doubt) x feature, with every class weighted alike. `stops` is threshold x row.

    The reliance is the feature's share of what moves the probabilities. The doubt is the mean at which the rows that
    acquired it stopped; under `min_rows` of them, it is that of all acquisitions.
    """
    states = np.flatnonzero(np.isin(trace.feature, features))
    row, feature = trace.row[states], np.searchsorted(features, trace.feature[states])
    weight = 1 / prior[trace.truth[row]]
    movement = weight * np.abs(trace.belief[states + 1] - trace.belief[states]).sum(axis=1)
    influence = np.empty((len(stops), 2, features.size))
    for index, row_stops in enumerate(stops):
        passed = np.flatnonzero(states < row_stops[row])
        likelihood = trace.belief[row_stops] / prior  # a class's rarity is no good news
        doubt = (1 - likelihood.max(axis=1) / likelihood.sum(axis=1))[row[passed]]
        terms = None, movement[passed], weight[passed] * doubt, weight[passed]
        count, moved, doubt_sum, weight_sum = (np.bincount(feature[passed], term, features.size) for term in terms)
        pooled_doubt = doubt_sum.sum() / (weight_sum.sum() + 1e-300)
        influence[index, 0] = moved / (moved.sum() or 1)
        influence[index, 1] = np.where(count >= min_rows, doubt_sum / (weight_sum + 1e-300), pooled_doubt)
    return influence
