"""Random convolutions that look only backwards, pooled as they go: a causal relative of ROCKET and MultiRocket."""

from typing import NamedTuple

import numpy as np
from numpy import float32

from suffice.arrays import Floats, Ints
from suffice.data.privacy import MIN_CELL_ROWS
from suffice.models.series.series import Series
from suffice.runtime.compiled import kernel
from suffice.runtime.stored import stored

_GROUPS = 48
_WIDTH = 16
_TAPS = 5
_ABOVE, _EXCESS, _PEAK, _LATELY = range(4)
_REACH = 8  # the widest dilation is a typical length over this
_BIAS_WINDOW = 3 * MIN_CELL_ROWS  # outputs; a case can supply several
_BIAS_SAMPLES = 20 * _BIAS_WINDOW


@stored("Convolutions", "channel lag slope weight bias")
class Convolutions(NamedTuple):
    """The filters of a group share their taps, so that one value feeds many."""

    channel: Ints  # group x tap
    lag: Ints  # group x tap
    slope: Floats  # by group: 1 to filter the changes from step to step, 0 the values
    weight: Floats  # group x tap x filter
    bias: Floats  # group x filter

    @classmethod
    def drawn(cls, series: Series, rng: np.random.Generator) -> Convolutions:
        channels = series.values.shape[1]
        widest = max(1.0, np.median(series.length) / _REACH)
        channel, lag = np.empty((2, _GROUPS, _TAPS), np.int64)
        weight = rng.normal(size=(_GROUPS, _TAPS, _WIDTH))
        turns = np.resize(rng.permutation(channels), _GROUPS * _TAPS)
        for group, dilation in enumerate(np.geomspace(1, widest + 1, _GROUPS, endpoint=False).astype(np.int64)):
            mixed = min(channels, rng.choice([1, 3, _TAPS]))
            channel[group] = np.resize(turns[:mixed], _TAPS)
            turns = turns[mixed:]
            lag[group] = np.arange(_TAPS) // mixed * dilation
            if mixed == 1:  # most filters are blind to the level, which would drown the shape
                weight[group, :, 2:] -= weight[group, :, 2:].mean(axis=0)
        slope = (np.arange(_GROUPS) % 3 == 2).astype(float32)
        unbiased = cls(channel, lag, slope, weight.astype(float32), np.zeros((_GROUPS, _WIDTH), float32))
        # A bias is a random quantile of the filter's outputs, sampled more often at early steps. It is the mean of
        # adjacent outputs: the filters' outputs at a single step could be solved for that case's values.
        outputs = np.empty((_BIAS_SAMPLES, _GROUPS, _WIDTH), float32)
        for index, case in enumerate(np.resize(rng.permutation(series.length.size), _BIAS_SAMPLES)):
            step = int(series.length[case] * rng.random() ** 1.5)
            pools = unbiased.begin(1)
            unbiased.advance(pools, series.take([case]), np.zeros(1, np.int64), step, step + 1)
            outputs[index] = pools[0, _PEAK]
        ranks = rng.integers(_BIAS_SAMPLES - _BIAS_WINDOW + 1, size=(_GROUPS, _WIDTH))
        window = ranks + np.arange(_BIAS_WINDOW)[:, None, None]
        bias = np.take_along_axis(np.sort(outputs, axis=0), window, axis=0).mean(axis=0)
        return unbiased._replace(bias=bias + rng.normal(0, 1e-3, bias.shape).astype(float32))

    @property
    def size(self) -> int:
        return 4 * self.bias.size

    def begin(self, cases: int) -> Floats:
        pools = np.zeros((cases, 4, *self.bias.shape), float32)
        pools[:, _PEAK] = -1e30
        return pools

    def advance(self, pools: Floats, series: Series, rows: Ints, begin: int, end: int) -> Floats:
        """Take in steps `begin` to `end` of these rows, and return their features."""
        _pool(self, series, rows, begin, end, pools, np.empty(self.bias.shape[1], float32))
        features = pools[rows]
        np.sqrt(features[:, _EXCESS], out=features[:, _EXCESS])
        return features.reshape(rows.size, -1)


@kernel
def _pool(bank: Convolutions, series: Series, rows: Ints, begin: int, end: int, pools: Floats, out: Floats) -> None:
    for row in rows:
        first = series.start[row]
        for group in range(bank.bias.shape[0]):
            for step in range(begin, end):
                for own in range(out.size):
                    out[own] = -bank.bias[group, own]
                for tap in range(bank.lag.shape[1]):
                    # Before the start, the first value is taken to have held.
                    at = step - bank.lag[group, tap]
                    channel = bank.channel[group, tap]
                    value = series.values[first + max(at, 0), channel]
                    value -= bank.slope[group] * series.values[first + max(at - 1, 0), channel]
                    for own in range(out.size):
                        out[own] += bank.weight[group, tap, own] * value
                fading = float32(4 / (step + 4))  # the memory grows with the series, so it suits any time scale
                for own in range(out.size):
                    above = float32(out[own] > 0)
                    lately = pools[row, _LATELY, group, own]
                    pools[row, _ABOVE, group, own] += above
                    pools[row, _EXCESS, group, own] += above * out[own]
                    pools[row, _PEAK, group, own] = max(pools[row, _PEAK, group, own], out[own])
                    pools[row, _LATELY, group, own] = lately + fading * (above - lately)
