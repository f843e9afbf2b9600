"""Synthetic rows for a teacher to score, so that its student sees far more cases than the table has."""

import numpy as np
import pandas as pd
from numpy import float32

from suffice.arrays import Flags, Floats

_BLOCK = 500  # rows among which neighbours are sought
_NEIGHBOURS = 20
_SWAPPED = 0.5
_JITTER = 0.45  # as a share of the way to the neighbour
_MANY_VALUES = 15


def synthetic_rows(scaled: Floats, categorical: Flags, points: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Real rows with some cells from a near neighbour, and some noise (after MUNGE: Bucila and others, 2006).

    Neighbours are near among the `points`, one for each row. A row keeps its own gaps, and gets no others.
    """
    rows = rng.permutation(len(scaled))[:count]
    points = points.astype(float32)
    neighbours = min(_NEIGHBOURS, rows.size - 1)
    near = []
    for block in np.array_split(rows, -(-rows.size // _BLOCK)):
        own = points[block]
        distance = np.einsum("rf,rf->r", own, own) - 2 * own @ own.T
        np.fill_diagonal(distance, np.inf)
        near.append(block[np.argpartition(distance, neighbours - 1)[:, :neighbours]])
    turn = np.arange(count) % rows.size
    base = scaled[rows[turn]]
    other = scaled[np.concatenate(near)[turn, rng.integers(neighbours, size=count)]]
    apart = np.nan_to_num(other - base)
    continuous = ~categorical & [np.unique(column[:1000]).size > _MANY_VALUES for column in scaled.T]
    noise = rng.standard_normal(base.shape, float32) * (continuous * float32(_JITTER))
    return np.where((rng.random(base.shape, float32) < _SWAPPED) & (apart != 0), other, base) + noise * apart


def synthetic_values(
    values: Floats, categorical: Flags, scores: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """As `synthetic_rows`, in the table's own units, for a user's model. Ranges and whole numbers are kept."""
    low, high = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
    ranks = np.nan_to_num(pd.DataFrame(values).rank(pct=True).to_numpy() - 0.5)
    relevance = np.sqrt(np.abs((scores - scores.mean(axis=0)).T @ ranks).sum(axis=0))
    made = synthetic_rows(values, categorical, ranks * relevance / (relevance.max() + 1e-30), count, rng)
    is_whole = (np.nan_to_num(values) % 1 == 0).all(axis=0)
    return np.where(is_whole, made.round(), made).clip(low, high)
