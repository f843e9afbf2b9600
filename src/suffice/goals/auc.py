"""The area under the ROC curve of traced rows, for many thresholds at once."""

import numpy as np

from suffice.arrays import Floats, Ints
from suffice.runtime.compiled import kernel

_LEAST_RANKS = 4096


def memberships(truth: Ints, weight: Floats, classes: int) -> Floats:
    """Row x class: a row's weight, under its own class."""
    return (truth[:, None] == np.arange(classes)) * weight[:, None]


def areas(proba: Floats, stops: Ints, membership: Floats, influence: Floats | None = None) -> Floats:
    """For each row of `stops`, the AUC; with more than two classes, the mean of each one's against the rest.

    `influence` is shaped like `stops`, and gets each row's part in the error of that AUC (DeLong and others, 1988).
    """
    mass = membership.sum(axis=0)
    judged = np.flatnonzero(mass)
    if judged.size < 2:
        return np.full(len(stops), np.nan)
    judged = judged[-1:] if mass.size == 2 else judged
    area = np.zeros(len(stops))
    parts = np.empty((0, 0)) if influence is None else influence
    reached = np.zeros(len(proba), bool)
    reached[stops] = True
    rank = np.zeros(len(proba), np.int64)
    everyone = membership.sum(axis=1)
    for label in judged:
        distinct, place = np.unique(proba[reached, label], return_inverse=True)
        # Exact for one threshold. For many, close scores share a rank, so that each takes time only by its rows.
        ranks = min(distinct.size, max(stops.shape[1], _LEAST_RANKS))
        rank[reached] = place * ranks // distinct.size
        inside, outside = membership[:, label], everyone - membership[:, label]
        shares = np.array([outside / outside.sum(), inside / inside.sum()])
        _add_areas(rank, stops, shares, 1 / judged.size, np.empty((2, ranks)), area, parts)
    return area


@kernel
def _add_areas(
    rank: Ints, stops: Ints, shares: Floats, scale: float, below: Floats, area: Floats, parts: Floats
) -> None:
    """`shares` holds each row's share of the cases outside the class, and of those inside it."""
    for index in range(stops.shape[0]):
        for side in range(2):
            for place in range(below.shape[1]):
                below[side, place] = 0
            for row in range(stops.shape[1]):
                below[side, rank[stops[index, row]]] += shares[side, row]
            passed = 0.0
            for place in range(below.shape[1]):
                passed += below[side, place]
                below[side, place] = passed - below[side, place] / 2  # a tie counts half
        own = 0.0
        for row in range(stops.shape[1]):
            own += shares[1, row] * below[0, rank[stops[index, row]]]
        area[index] += scale * own
        for row in range(parts.shape[1]):
            place = rank[stops[index, row]]
            part = shares[1, row] * (below[0, place] - own) + shares[0, row] * (1 - below[1, place] - own)
            parts[index, row] += scale * part
