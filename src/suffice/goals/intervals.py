"""Confidence intervals for the figures that users see, where only the groups of rows may be independent."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike

from suffice.arrays import Flags, Floats, Ints
from suffice.goals.auc import areas, memberships


class Interval(NamedTuple):
    """An estimate and its two-sided confidence interval. What the cases cannot show is NaN."""

    value: float
    low: float
    high: float


class Guessing(NamedTuple):
    """The figures of always answering the commonest class, with the classes' shares as its probabilities."""

    accuracy: float
    auc: float
    log_loss: float

    @classmethod
    def of(cls, truth: Ints, weight: Floats | None = None) -> Guessing:
        shares = np.bincount(truth, weight)
        shares = shares / shares.sum()
        return cls(float(shares.max()), 0.5, float(scipy.special.entr(shares).sum()))


def share_interval(hits: float, cases: float, confidence: float = 0.95) -> Interval:
    """The exact binomial interval of Clopper and Pearson."""
    if cases == 0:
        return Interval(np.nan, np.nan, np.nan)
    tail = (1 - confidence) / 2
    low = scipy.special.betaincinv(hits, cases - hits + 1, tail) if hits > 0 else 0.0
    high = scipy.special.betaincinv(hits + 1, cases - hits, 1 - tail) if hits < cases else 1.0
    return Interval(hits / cases, float(low), float(high))


def compute_count_interval(rate: float, effective_counts: Floats, confidence: float = 0.95) -> Interval:
    """Return the binomial interval of `rate`. `effective_counts` has a count of independent rows for each end."""
    low, high = (share_interval(rate * count, count, confidence) for count in effective_counts.tolist())
    return Interval(rate, low.low, high.high)


def grouped_share_interval(
    hits: ArrayLike,
    group: ArrayLike,
    confidence: float = 0.95,
    design_effect: float = 1.0,
    weight: Floats | None = None,
) -> Interval:
    """The binomial interval for as many independent rows as these groups are worth, over `design_effect`."""
    is_hit = np.asarray(hits, bool)[None]
    if is_hit.size == 0:
        return Interval(np.nan, np.nan, np.nan)
    group_index = pd.factorize(np.asarray(group))[0]
    weight = np.ones(is_hit.size) if weight is None else weight
    counts = compute_effective_counts(is_hit, np.ones_like(is_hit), group_index, weight, confidence)
    return compute_count_interval(float(np.average(is_hit[0], weights=weight)), counts[0] / design_effect, confidence)


def compute_effective_counts(
    is_hit: Flags, is_counted: Flags, group: Ints, weight: Floats, confidence: float = 0.95
) -> Floats:
    """Return rate x (low, high): the independent rows that these groups are worth (Korn and Graubard, 1998).

    The masks are rate x row. A few groups can all miss a kind that is wholly wrong, or wholly right. So each end
    allows for one such group.
    """
    row_count = is_counted.sum(axis=1)
    if np.unique(group).size == group.size and np.allclose(weight, weight[:1]):
        return np.column_stack([row_count, row_count]).astype(float)
    sizes, hits = (_sum_by_group(mask * weight, group) for mask in (is_counted, is_hit))
    scale = (row_count / (sizes.sum(axis=1) + 1e-300))[:, None]
    sizes, hits = sizes * scale, hits * scale
    group_count = np.count_nonzero(sizes, axis=1).clip(1)
    typical_size = np.sum(sizes**2, axis=1) / row_count.clip(1)  # of a random row's group
    total = (row_count + typical_size).clip(1)
    quantile = scipy.special.stdtrit(group_count, (1 + confidence) / 2)
    ends = []
    for extra_rate in (0, 1):
        rate = (hits.sum(axis=1) + extra_rate * typical_size) / total
        squares = np.sum((hits - rate[:, None] * sizes) ** 2, axis=1) + ((extra_rate - rate) * typical_size) ** 2
        margin = quantile * np.sqrt(squares * (group_count + 1) / group_count) / total
        ends.append(_compute_binomial_count(rate, margin, np.minimum(group_count, row_count), row_count, confidence))
    return np.column_stack(ends)


def compute_mean_interval(mean: float, margin: float) -> Interval:
    return Interval(mean, float(np.maximum(mean - margin, 0)), mean + margin)


def mean_interval(costs: ArrayLike, group: ArrayLike, confidence: float = 0.95, design_effect: float = 1.0) -> Interval:
    """Student's interval for a mean that cannot be negative."""
    mean, margin = compute_means(np.asarray(costs, float)[None], np.ones(np.size(costs)), np.asarray(group), confidence)
    return compute_mean_interval(mean.item(), margin.item() * design_effect**0.5)


def compute_means(values: Floats, weight: Floats, group: Ints, confidence: float = 0.95) -> tuple[Floats, Floats]:
    """Return the mean of each row of `values`, and half the width of its interval."""
    means = np.average(values, axis=1, weights=weight)
    return means, _compute_margins((values - means[:, None]) * weight / weight.sum(), group, confidence)


def compute_log_losses(proba: Floats, stops: Ints, truth: Ints) -> Floats:
    """Return threshold x row, in nats."""
    return -np.log(np.maximum(proba[stops, truth], np.finfo(float).eps, dtype=float))


def compute_aucs(
    proba: Floats, stops: Ints, truth: Ints, weight: Floats, group: Ints, confidence: float = 0.95
) -> tuple[Floats, Floats]:
    """Return the AUC for each row of `stops`, and the count of binomial trials that has as wide an interval.

    The count is 0 where all cases tie, or one class is alone.
    """
    influence = np.zeros(stops.shape)
    auc = np.clip(areas(proba, stops, memberships(truth, weight, proba.shape[1]), influence), 0, 1).round(12)
    class_counts = np.bincount(truth)
    min_count = min(int(class_counts[class_counts > 0].min()), np.unique(group).size)
    margin = _compute_margins(influence, group, confidence)
    count = _compute_binomial_count(auc, margin, min_count, 4 * truth.size, confidence)
    return auc, np.where(np.isnan(auc) | ((auc == 0.5) & (margin < 1e-9)), 0, count)


def compute_auc_interval(auc: float, count: float, confidence: float = 0.95) -> Interval:
    """Unlike the normal interval, it stays within 0 and 1."""
    return compute_count_interval(auc, np.full(2, count), confidence) if count else Interval(auc, auc, auc)


def _compute_binomial_count(rate: Floats, margin: Floats, fallback: Any, max_count: Any, confidence: float) -> Floats:
    """Return the count of independent cases whose `rate` would have this `margin`, or `fallback` with no variance."""
    count = rate * (1 - rate) * (scipy.special.ndtri((1 + confidence) / 2) / np.fmax(margin, 1e-9)) ** 2
    return np.where((margin > 1e-9) & (rate > 0) & (rate < 1), np.minimum(count, max_count), fallback).astype(float)


def _compute_margins(influence: Floats, group: Ints, confidence: float) -> Floats:
    """Return half the width of Student's interval for each statistic, from each row's part in its error."""
    totals = _sum_by_group(influence, group)
    if (group_count := totals.shape[1]) < 2:
        return np.full(len(influence), np.nan)
    quantile = scipy.special.stdtrit(group_count - 1, (1 + confidence) / 2)
    return quantile * totals.std(axis=1, ddof=1) * np.sqrt(group_count)


def _sum_by_group(values: Floats, group: Ints) -> Floats:
    order = np.argsort(group, stable=True)
    starts = np.unique(group[order], return_index=True)[1]
    return values if starts.size == group.size else np.add.reduceat(values[:, order], starts, axis=1)
