"""The series' outline so far: its values at their own times, which pooling forgets."""

from typing import NamedTuple

import numpy as np
from numpy import float32

from suffice.arrays import Floats, Ints
from suffice.models.series.series import Series
from suffice.runtime.stored import stored

_DIRECTIONS = 256
_MOST_MIXES = 16
_FREQUENCY = 1.2  # radians for each spread of a projection


@stored("Outline", "looks mix direction frequency")
class Outline(NamedTuple):
    """Running random projections of the prefix. They and their sines and cosines (Rahimi and Recht, 2007) let a
    linear readout act as a linear plus a Gaussian kernel on the prefix, without keeping any training case.
    """

    looks: Ints
    mix: Floats  # channel x mix
    direction: Floats  # look x mix x direction
    frequency: Floats  # by look

    @classmethod
    def drawn(cls, series: Series, looks: Ints, rng: np.random.Generator) -> Outline:
        channels = series.values.shape[1]
        mix = np.eye(channels) if channels <= _MOST_MIXES else rng.normal(size=(channels, _MOST_MIXES))
        direction = rng.normal(size=(looks.size, mix.shape[1], _DIRECTIONS)).astype(float32)
        outline = cls(looks, mix, direction, np.ones(looks.size))
        sums = outline.begin(series.length.size)
        for look, (begin, end) in enumerate(zip([0, *looks[:-1]], looks, strict=True)):
            rows = np.flatnonzero(series.length >= end)
            outline.advance(sums, series, rows, begin, end)
            outline.frequency[look] = _FREQUENCY / (np.sqrt(sums[rows].var(axis=0).mean()) + 1e-6)
        return outline

    @property
    def size(self) -> int:
        return 3 * self.direction.shape[2]

    def begin(self, cases: int) -> Floats:
        return np.zeros((cases, self.direction.shape[2]))

    def advance(self, sums: Floats, series: Series, rows: Ints, begin: int, end: int) -> Floats:
        """Take in the steps up to the look at `end`, and return these rows' features."""
        look = np.searchsorted(self.looks, end)
        stretch = series.values[series.start[rows, None] + np.arange(begin, end)].sum(axis=1, dtype=np.float64)
        sums[rows] += stretch @ self.mix @ self.direction[look] / np.sqrt(end - begin)
        angle = (sums[rows] * self.frequency[look]).astype(float32)
        return np.hstack([angle, np.sin(angle), np.cos(angle)])
