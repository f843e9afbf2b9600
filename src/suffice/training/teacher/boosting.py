"""Gradient boosting of oblivious trees, in which all the nodes of a level share one split.

They suit noisy labels, and score the many synthetic rows at next to no cost, as each tree is grown.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32
from scipy.special import logit

from suffice.arrays import Flags, Floats, Ints
from suffice.runtime.compiled import inlined, kernel
from suffice.runtime.vector_math import quick_exp
from suffice.training.teacher.encoding import BINS, Encoding

_TREES = 16  # between two looks at the held-out loss
_PARTS = 2  # a tree is grown on one of this many parts of the rows


class BoostSettings(NamedTuple):
    depth: int
    rate: float
    ridge: float
    tried: float  # the share of the features that a level tries
    stride: int  # a level tries only one cut in this many, which smooths the sum of many trees
    most_trees: int


class _Scratch(NamedTuple):
    leaf: Ints  # of every row
    own_leaf: Ints  # of the rows that a tree is grown on
    slopes: Floats  # row x (gradient, curvature)
    sums: Floats  # bin x leaf x (gradient, curvature)
    value: Floats


def boosted_scores(
    table: Encoding, fitted: Ints, held: Ints, labels: Floats, settings: BoostSettings, rng: np.random.Generator
) -> Floats:
    """Every row's log-odds. Trees are added until the loss on the `held` rows has twice failed to fall."""
    features, rows = table.bins.shape
    score = np.full(rows, logit(labels[fitted].mean()), float32)
    scratch = _scratch(rows, -(-fitted.size // _PARTS), settings.depth)
    tried = int(np.clip(settings.tried * features, min(features, 3), 24))
    least, waited = np.inf, 0
    for _ in range(settings.most_trees // _TREES):
        choices = rng.random((_TREES, settings.depth, features)).argsort()[:, :, :tried].copy()
        offsets = rng.integers(BINS, size=choices.shape)
        shuffled = np.tile(rng.permutation(fitted), 2)
        starts = rng.integers(fitted.size, size=_TREES)
        _add_trees(table.bins, table.categorical, labels, shuffled, starts, choices, offsets, settings, scratch, score)
        loss = float(np.mean(np.logaddexp(0, score[held]) - labels[held] * score[held]))
        waited = 0 if loss < least * (1 - 1e-3) else waited + 1
        least = min(least, loss)
        if waited == 2:
            break
    return score


def _scratch(rows: int, grown_on: int, depth: int) -> _Scratch:
    leaves = np.empty(rows, np.uint8), np.empty(grown_on, np.uint8)
    sums = np.empty((BINS + 1, 2, 2**depth), float32)
    return _Scratch(*leaves, np.empty((grown_on, 2), float32), sums, np.empty(2**depth, float32))


@kernel
def _add_trees(
    bins: Ints,
    categorical: Flags,
    labels: Floats,
    shuffled: Ints,
    starts: Ints,
    choices: Ints,
    offsets: Ints,
    settings: BoostSettings,
    scratch: _Scratch,
    score: Floats,
) -> None:
    """`choices` and `offsets` are tree x level x try: the feature, and where its cuts begin."""
    for tree in range(starts.size):
        rows = shuffled[starts[tree] : starts[tree] + scratch.own_leaf.size]
        for index in range(rows.size):
            proba = float32(1) / (float32(1) + quick_exp(min(-score[rows[index]], float32(30))))
            scratch.slopes[index, 0] = labels[rows[index]] - proba
            scratch.slopes[index, 1] = proba * (float32(1) - proba)
            scratch.own_leaf[index] = 0
        for row in range(score.size):
            scratch.leaf[row] = 0
        for level in range(settings.depth):
            most, best, best_cut = -1.0, 0, 0
            for attempt in range(choices.shape[2]):
                feature = choices[tree, level, attempt]
                offset = offsets[tree, level, attempt]
                _sum_by_bin(bins[feature], rows, 1 << level, scratch)
                gain, cut = _best_cut(scratch.sums, 1 << level, categorical[feature], offset, settings)
                if gain > most:
                    most, best, best_cut = gain, feature, cut
            _split(bins[best], best_cut if categorical[best] else 0, best_cut, level, scratch.leaf)
            for index in range(rows.size):
                scratch.own_leaf[index] = scratch.leaf[rows[index]]
        _add_leaves(scratch, settings, score)


@inlined
def _split(column: Ints, low: int, high: int, level: int, leaf: Ints) -> None:
    first, last, bit = np.uint8(low), np.uint8(high), np.uint8(1 << level)
    for row in range(leaf.size):
        leaf[row] |= bit * ((column[row] >= first) & (column[row] <= last))


@inlined
def _add_leaves(scratch: _Scratch, settings: BoostSettings, score: Floats) -> None:
    totals = scratch.sums[0]
    for node in range(scratch.value.size):
        totals[0, node] = totals[1, node] = 0
    for index in range(scratch.own_leaf.size):
        totals[0, scratch.own_leaf[index]] += scratch.slopes[index, 0]
        totals[1, scratch.own_leaf[index]] += scratch.slopes[index, 1]
    for node in range(scratch.value.size):
        scratch.value[node] = settings.rate * totals[0, node] / (totals[1, node] + settings.ridge)
    for row in range(score.size):
        score[row] += scratch.value[scratch.leaf[row]]


@inlined
def _sum_by_bin(column: Ints, rows: Ints, leaves: int, scratch: _Scratch) -> None:
    """Leave in `sums[b]` the slopes of each leaf's rows whose bin is under b."""
    sums = scratch.sums
    for place in range(BINS + 1):
        for node in range(leaves):
            sums[place, 0, node] = sums[place, 1, node] = 0
    for index in range(rows.size):
        above, leaf = np.uint64(column[np.uint64(rows[index])] + 1), scratch.own_leaf[index]
        sums[above, 0, leaf] += scratch.slopes[index, 0]
        sums[above, 1, leaf] += scratch.slopes[index, 1]
    for place in range(BINS):
        for node in range(leaves):
            sums[place + 1, 0, node] += sums[place, 0, node]
            sums[place + 1, 1, node] += sums[place, 1, node]


@inlined
def _best_cut(sums: Floats, leaves: int, categorical: bool, offset: int, settings: BoostSettings) -> tuple[float, int]:
    """A number is cut after a bin, and a category's bin is parted from all the others."""
    used = BINS
    while used > 1 and _same(sums[used - 1, 1], sums[BINS, 1], leaves):
        used -= 1
    stride = max(1, settings.stride * used // BINS)
    ridge = float32(settings.ridge)
    most, best = 0.0, 0
    for cut in range(offset % stride, used, stride):
        low = cut if categorical else 0
        gain = float32(0)
        for node in range(leaves):
            slope, weight = sums[cut + 1, 0, node] - sums[low, 0, node], sums[cut + 1, 1, node] - sums[low, 1, node]
            other_slope, other_weight = sums[BINS, 0, node] - slope, sums[BINS, 1, node] - weight
            gain += slope * slope / (weight + ridge) + other_slope * other_slope / (other_weight + ridge)
        if gain > most:
            most, best = float(gain), cut
    return most, best


@inlined
def _same(first: Floats, second: Floats, count: int) -> bool:
    same = True
    for index in range(count):
        same &= first[index] == second[index]
    return same
