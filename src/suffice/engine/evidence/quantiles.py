"""Quantiles and thresholds that can be stored, because none equals a value of fewer than `MIN_CELL_ROWS` rows."""

import numpy as np

from suffice.arrays import Floats, Ints
from suffice.data.privacy import MIN_CELL_ROWS


def pool_order_statistics(sorted_values: Floats, ranks: Ints) -> Floats:
    """For each rank, return its value if `MIN_CELL_ROWS` rows share it, else the mean of that many adjacent values."""
    window_size = min(MIN_CELL_ROWS, sorted_values.size)
    exact = sorted_values[ranks].astype(np.float64)
    tie_count = np.searchsorted(sorted_values, exact, "right") - np.searchsorted(sorted_values, exact)
    start = np.clip(ranks - window_size // 2, 0, sorted_values.size - window_size)
    window = sorted_values[start[:, None] + np.arange(window_size)].astype(np.float64)
    # Relative to the first value, so that equal windows give equal means and a large offset loses no digits.
    mean = window[:, 0] + ((window - window[:, :1]) / window_size).sum(axis=1)
    return np.where(tie_count >= window_size, exact, mean)


def compute_pooled_quantile(values: Floats, level: float) -> float:
    """Return the quantile of `values` at `level`, pooled as in `pool_order_statistics`. `values` has no NaN."""
    rank = min(int(level * values.size), values.size - 1)
    return float(pool_order_statistics(np.sort(values), np.array([rank]))[0])


def compute_coarse_midpoints(lower: Floats, upper: Floats) -> Floats:
    """For each interval, return the number with the fewest binary digits in its middle half.

    It partitions the rows as the midpoint does, but the two adjacent values cannot be solved from it.
    """
    width = upper.astype(np.float64) - lower
    low, high = lower + width / 4, upper - width / 4
    step = np.exp2(np.ceil(np.log2(width / 2)))  # [low, high] holds a multiple of step / 2, and at most one of step
    coarse, fine = (np.ceil(low / size) * size for size in (step, step / 2))
    return np.where(coarse <= high, coarse, fine)
