"""Fills each empty cell with a value drawn from like rows, so that its presence says nothing.

This is chained predictive mean matching with local residuals (Schenker and Taylor, 1996). It is right where a gap
depends on the class and on the other recorded values, and not on the missing value itself.
"""

from dataclasses import replace

import numpy as np

from suffice.arrays import Flags, Floats, Ints
from suffice.data.columns import Columns
from suffice.engine.evidence.scaling import fit_scaling
from suffice.models.gaps import class_means
from suffice.training.dataset import Rows

_PASSES = 2
_CANDIDATES = 256  # columns that may serve as predictors
_PREDICTORS = 16
_FITTED_ROWS = 4000
_DONORS = 10  # on each side
_FEW_VALUES = 12
_BINS = 4


def imputed(rows: Rows, columns: Columns, rng: np.random.Generator) -> Rows:
    """A column with no value at all stays empty."""
    empty = np.isnan(rows.values)
    gappy = np.flatnonzero(empty.any(axis=0) & ~empty.all(axis=0))
    if gappy.size == 0:
        return rows
    values = rows.values.copy()
    scaled = np.asfortranarray(fit_scaling(values, rows.truth, columns.levels).scale_table(values).clip(-5, 5))
    scaled -= np.nansum(scaled, axis=0) / np.maximum((~empty).sum(axis=0), 1)
    scaled[empty] = 0
    between = np.bincount(rows.truth) @ class_means(scaled, rows.truth) ** 2
    candidates = np.argsort(-between, kind="stable")[:_CANDIDATES]
    for done in range(_PASSES):
        # At first a predictor's own gaps hold no draws yet, so the fullest columns go first.
        for feature in gappy[np.argsort(empty[:, gappy].sum(axis=0), kind="stable")]:
            if done and feature not in candidates:
                continue
            missing = empty[:, feature]
            others = candidates[candidates != feature]
            donor = _donors(scaled, feature, others, missing, rows.truth, bool(columns.levels[feature]), rng)
            values[missing, feature] = values[donor, feature]
            scaled[missing, feature] = scaled[donor, feature]
    for feature, formula in columns.derived.items():
        values[:, feature] = formula(values.T)
    return replace(rows, values=values)


def _donors(
    scaled: Floats, feature: int, others: Ints, missing: Flags, truth: Ints, is_category: bool, rng: np.random.Generator
) -> Ints:
    """For each empty cell, the row whose value it takes."""
    known, wanted = np.flatnonzero(~missing), np.flatnonzero(missing)
    target = scaled[:, feature]
    some = rng.permutation(known)[:_FITTED_ROWS]
    table = scaled[np.ix_(some, others)]
    table = table - table.mean(axis=0)
    likeness = np.abs((target[some] - target[some].mean()) @ table) / np.sqrt((table**2).sum(axis=0) + 1e-9)
    best = np.argsort(-likeness, kind="stable")[: min(_PREDICTORS, some.size // 10)]
    design = scaled[:, others[best]]
    blind = _predicted(design, target, some, np.zeros_like(truth))
    # A class effect that few values show by chance would be copied into every gap, and pass for a real one.
    by_class = rng.random(wanted.size) < _class_matters((target - blind)[known], truth[known])
    by_class &= np.isin(truth[wanted], truth[known])
    donor = np.empty(wanted.size, np.int64)
    mean = np.empty((2, wanted.size))  # of the row itself, and of its donor
    classed = _predicted(design, target, known, truth)
    pools = [(~by_class, known, blind)]
    pools += [
        (by_class & (truth[wanted] == own), known[truth[known] == own], classed) for own in np.unique(truth[known])
    ]
    for takers, pool, predicted in pools:
        donor[takers] = _near(predicted, wanted[takers], pool, rng)
        mean[:, takers] = predicted[wanted[takers]], predicted[donor[takers]]
    distinct, example = np.unique(target[known], return_index=True)
    if is_category or distinct.size <= _FEW_VALUES:
        return donor
    # Where no donor is quite like the row, its own prediction takes the donor's residual.
    drawn = target[donor] + mean[0] - mean[1]
    return known[example[np.searchsorted((distinct[1:] + distinct[:-1]) / 2, drawn)]]


def _predicted(design: Floats, target: Floats, known: Ints, truth: Ints) -> Floats:
    """Ridge regression with an intercept for each class."""
    table = np.column_stack([design[known], target[known]])
    means = np.zeros((truth.max() + 1, table.shape[1]))
    means[: truth[known].max() + 1] = class_means(table, truth[known])
    table -= means[truth[known]]
    gram = table.T @ table
    slopes = np.linalg.solve(gram[:-1, :-1] + (1 + design.shape[1]) * np.eye(design.shape[1]), gram[:-1, -1])
    return means[truth, -1] + design @ slopes - (means[:, :-1] @ slopes)[truth]


def _class_matters(residual: Floats, truth: Ints) -> float:
    """From 0 to 1: how much of the classes' difference, in mean or in shape, is beyond chance."""
    count = np.bincount(truth)
    place = np.searchsorted(np.quantile(residual, np.arange(1, _BINS) / _BINS), residual)
    seen = np.bincount(truth * _BINS + place, minlength=count.size * _BINS).reshape(-1, _BINS)
    expected = np.outer(count, seen.sum(axis=0)) / truth.size + 1e-9
    sums = np.bincount(truth, residual - residual.mean())
    classes = np.count_nonzero(count) - 1
    tests = (
        (np.sum(sums**2 / np.maximum(count, 1)) / (residual.var() + 1e-12), classes, 2),
        (np.sum((seen - expected) ** 2 / expected), classes * (_BINS - 1), 5),  # chance shapes do most harm
    )
    shares = ((freedom + margin * np.sqrt(2 * freedom)) / (statistic + 1e-12) for statistic, freedom, margin in tests)
    return 1 - min(shares) ** 2


def _near(predicted: Floats, takers: Ints, pool: Ints, rng: np.random.Generator) -> Ints:
    """For each taker, one of the pool's rows with about the same prediction."""
    pool = rng.permutation(pool)
    pool = pool[np.argsort(predicted[pool], kind="stable")]
    low, high = (np.searchsorted(predicted[pool], predicted[takers], side) for side in ("left", "right"))
    reach = max(_DONORS, pool.size // 50)
    return pool[rng.integers(np.maximum(low - reach, 0), np.minimum(high + reach, pool.size))]
