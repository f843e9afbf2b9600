"""Noise on training cases wherever a class has fewer than `MIN_CELL_ROWS`, whose parameters would reveal them.

`source` gives each case's original. Copies count once and get the same noise, which would otherwise average out.
"""

import hashlib
from typing import NamedTuple

import numpy as np
import pandas as pd

from suffice.arrays import Floats, Ints
from suffice.data.privacy import MIN_CELL_ROWS
from suffice.models.series.series import Scale, Series

_NOISE_STD = 0.7  # in within-class standard deviations; the variance falls linearly to 0 at MIN_CELL_ROWS cases
_WHITE_STD = 0.1  # in a channel's standard deviations; covers directions in which no class varies
_WINDOWS = 32  # of residuals, summed for each draw
_SEED_VALUES = 4096
_SAMPLE_CASES = 30  # of each class, from which residuals are taken


class LateNoise(NamedTuple):
    """Replacements for each class's longest cases, for the checkpoints that too few of the class reach."""

    rows: Ints  # the replaced cases
    series: Series  # their noisy versions
    cutoff: Ints  # for each of them, the last step count that enough cases of its class reach

    def apply_to_tails(self, series: Series) -> Series:
        """Return `series` with the steps after each cutoff replaced."""
        if not self.rows.size:
            return series
        values = series.values.copy()
        for row, start, cutoff in zip(self.rows, self.series.start, self.cutoff, strict=True):
            steps = np.arange(cutoff, series.length[row])
            values[series.start[row] + steps] = self.series.values[start + steps]
        return series._replace(values=values)


def find_sources(cases: list[Floats]) -> Ints:
    """Return the same number for equal cases, unless they have so few possible patterns as to be equal by chance."""
    min_entropy = 2 * np.log(len(cases)) + 3

    def compute_key(index: int, case: Floats) -> bytes:
        value_count = pd.unique(case[:1000].ravel()).size
        is_record = case.size * np.log(value_count) > min_entropy
        return hashlib.blake2b(case.tobytes()).digest() if is_record else index.to_bytes(8)

    return pd.factorize(np.array([compute_key(*pair) for pair in enumerate(cases)], object))[0]


def add_small_class_noise(cases: list[Floats], y: Ints, source: Ints) -> list[Floats]:
    """Return `cases`, in their own units, with noise on those of each class with under `MIN_CELL_ROWS` sources."""
    source_count = np.bincount(np.unique(np.column_stack([y, source]), axis=0)[:, 0])
    rows = np.flatnonzero(source_count[y] < MIN_CELL_ROWS)
    if not rows.size:
        return cases
    scale = Scale.of(np.concatenate(cases))
    noise = _draw_noise(Series.of([scale.apply(case) for case in cases]), y, source, rows, b"class")
    channel_std = (scale.gain > 0) / np.where(scale.gain > 0, scale.gain, 1)
    noisy_cases = list(cases)
    for row, steps in zip(rows, noise, strict=True):
        strength = _NOISE_STD * np.sqrt(1 - source_count[y[row]] / MIN_CELL_ROWS)
        noisy_cases[row] = cases[row] + strength * channel_std * steps[:, np.argsort(scale.order)]
    return noisy_cases


def draw_late_noise(series: Series, y: Ints, source: Ints) -> LateNoise:
    """Give each case the noise of a class with as many sources as reach its length, less any that it has already."""
    cutoff, missing_count = np.zeros((2, y.size), np.int64)
    for label in np.unique(y):
        rows = np.flatnonzero(y == label)
        lengths = np.sort(compute_source_lengths(series.length[rows], source[rows]))[-MIN_CELL_ROWS:]
        cutoff[rows] = lengths[0]
        missing_count[rows] = np.searchsorted(lengths, series.length[rows])
    rows = np.flatnonzero(missing_count)
    if not rows.size:
        return LateNoise(rows, series.take(rows), rows)
    strengths = _NOISE_STD * np.sqrt(missing_count[rows] / MIN_CELL_ROWS)
    noisy_cases = [
        (_get_case(series, row) + strength * steps).astype(np.float32)
        for row, strength, steps in zip(rows, strengths, _draw_noise(series, y, source, rows, b"late"), strict=True)
    ]
    return LateNoise(rows, Series.of(noisy_cases), cutoff[rows])


def compute_source_lengths(length: Ints, source: Ints) -> Ints:
    """Return the length of each source's longest copy."""
    return pd.Series(length).groupby(source).max().to_numpy()


def compute_secret_seed(series: Series, salt: bytes) -> int:
    """Return a hash of the training values. With the user's seed, anyone could draw the same noise and subtract it."""
    # Comparisons do not depend on the units, and in a small sample it is unlikely that rounding changes one.
    sample = series.values.ravel()[:: 1 + series.values.size // _SEED_VALUES]
    return int.from_bytes(hashlib.blake2b(np.packbits(sample[1:] > sample[:-1]).tobytes(), salt=salt).digest())


def _get_case(series: Series, row: int | np.integer) -> Floats:
    return series.values[series.start[row] : series.start[row] + series.length[row]]


def _draw_noise(series: Series, y: Ints, source: Ints, rows: Ints, salt: bytes) -> list[Floats]:
    """Draw noise for `rows` with the spectrum and channel covariance of the within-class residuals.

    Smoothing would remove white noise, and a ridge would project out a mix of other cases. Random windows of the
    residuals have neither weakness.
    """
    seed = compute_secret_seed(series, salt)
    residuals = _compute_residuals(series, y, source)
    is_varying = series.values.any(axis=0)
    noise = []
    for row in rows:
        rng = np.random.default_rng([seed, source[row]])
        starts, weights = rng.integers(len(residuals), size=_WINDOWS), rng.normal(size=_WINDOWS) / np.sqrt(_WINDOWS)
        steps = np.arange(series.length[row])
        total = rng.normal(0, _WHITE_STD, (steps.size, residuals.shape[1]))
        for start, weight in zip(starts, weights, strict=True):
            total += weight * residuals[(start + steps) % len(residuals)]
        noise.append(total * is_varying)
    return noise


def _compute_residuals(series: Series, y: Ints, source: Ints) -> Floats:
    """Return steps x channels: a sample of the cases, each less its class's mean at each step, end to end."""
    originals = np.sort(np.unique(source, return_index=True)[1])
    residuals = []
    for label in pd.unique(y[originals]):
        cases = [_get_case(series, row) for row in originals[y[originals] == label][:_SAMPLE_CASES]]
        total = np.zeros((max(map(len, cases)), series.values.shape[1]))
        count = np.zeros((len(total), 1))
        for case in cases:
            total[: len(case)] += case
            count[: len(case)] += 1
        shared_length = np.count_nonzero(count > 1)
        for case in cases:
            end = min(len(case), shared_length)
            residuals.append((case[:end] - total[:end] / count[:end]) * np.sqrt(count[:end] / (count[:end] - 1)))
    pooled = np.concatenate(residuals)
    return pooled if len(pooled) else series.values
