"""Estimates a numeric column's range without storing its minimum or maximum."""

import numpy as np

from suffice.arrays import Floats
from suffice.data.privacy import MIN_CELL_ROWS

_TAIL_DEVIATIONS = 2.0
_MAX_TAIL_RATIO = 5.0  # of a tail value's distance from the median to that of the tail's innermost value


def estimate_range(column: Floats) -> tuple[float, float]:
    """Return (low, high), each from the `MIN_CELL_ROWS` outermost values; NaN if too few rows vary."""
    values = np.sort(column[~np.isnan(column)])
    if values.size < 2 * MIN_CELL_ROWS or values[MIN_CELL_ROWS - 1] == values[-MIN_CELL_ROWS]:
        return np.nan, np.nan
    high = _estimate_upper_end(values)
    if values[0] > 0:  # log space keeps `low` positive
        low = float(np.exp(-_estimate_upper_end(-np.log(values[::-1]))))
    else:
        low = -_estimate_upper_end(-values[::-1])
        low = max(low, 0.0) if values[0] == 0 else low
    return round_range(low, high, digits=3)


def _estimate_upper_end(sorted_values: Floats) -> float:
    tail = sorted_values[-MIN_CELL_ROWS:]
    # Where the median is in the tail, as in a flag, the opposite tail sets the scale.
    scale = (tail[0] - sorted_values[sorted_values.size // 2]) or (tail[0] - sorted_values[MIN_CELL_ROWS - 1])
    if scale == 0:
        return float(tail[0])
    # Without the clip, a single outlier would dominate the result and could be solved for.
    excess = np.minimum((tail - tail[0]) / scale, _MAX_TAIL_RATIO - 1)
    return float(tail[0] + scale * (excess.mean() + _TAIL_DEVIATIONS * excess.std()))


def round_range(low: float, high: float, digits: int) -> tuple[float, float]:
    """Round outwards to `digits` significant digits of `high - low`. A positive `low` stays positive."""
    if not 0 < high - low < np.inf:
        return np.nan, np.nan
    high_exponent = int(np.floor(np.log10(high - low))) - digits + 1
    low_exponent = min(high_exponent, int(np.floor(np.log10(low))) - digits + 1) if low > 0 else high_exponent
    return -_round_up(-low, low_exponent) + 0.0, _round_up(high, high_exponent)


def _round_up(value: float, exponent: int) -> float:
    """Round up to a multiple of 10 ** `exponent`, ignoring floating-point error."""
    step = 10.0**exponent
    return float(f"{int(np.ceil(value / step - 1e-6))}e{exponent}") if step > 0 else value
