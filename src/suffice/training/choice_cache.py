"""Writes the cached choices: the gains of the first few steps, which spares each case the work of finding them."""

from dataclasses import replace
from typing import Any

import numpy as np

from suffice.arrays import Floats, Ints
from suffice.engine.order.choice_cache import UNCACHED, ChoiceCache
from suffice.engine.policy import Policy
from suffice.training.splits import first_of_each

_BINS = 16, 12, 8  # of the first, second and third value
_SAMPLE = 40, 10, 3  # rows whose gains are averaged in a node, at each of those levels
_LEAST_ROWS = 6  # for each bin


def cache_of(policy: Policy) -> ChoiceCache:
    order: Any = policy.parts.order
    return order.cache


def with_order(policy: Policy, **changes: Any) -> Policy:
    order: Any = policy.parts.order
    return replace(policy, parts=policy.parts._replace(order=order._replace(**changes)))


def with_root(policy: Policy) -> Policy:
    """A cache of one node: before anything is known, every case has the same gains."""
    blank = np.zeros((1, policy.features.size))
    return _with_level(policy, blank, np.zeros(1, np.int64), np.empty(0, np.int64), np.array([np.inf]), 0, 1)


def with_branches(policy: Policy, values: Floats) -> Policy:
    """Extend a cache of one node along the paths that these rows take."""
    node = np.zeros(len(values), np.int64)
    first = 0
    for depth, (bins, sample) in enumerate(zip(_BINS, _SAMPLE, strict=True), start=1):
        feature = cache_of(policy).feature
        node, children, upper = _branch(values, node, feature, first, bins)
        if upper.size == 0:
            break
        policy = _with_level(policy, values, node, children, upper, depth, sample)
        first = feature.size
    return policy


def _with_level(
    policy: Policy, values: Floats, node: Ints, children: Ints, upper: Floats, depth: int, sample: int
) -> Policy:
    """Add a node for each of the edges `upper`. `children` counts those of each node of the last level."""
    old = cache_of(policy)
    rows = _cached_rows(node, sample)
    first = old.feature.size
    _, gain, uncertainty = _never_sure(policy).gains(values[rows], depth)
    gains = np.zeros((upper.size, gain.shape[1]), np.float32)
    np.add.at(gains, node[rows] - first, gain)
    gains /= np.bincount(node[rows] - first, uncertainty, upper.size)[:, None].astype(np.float32) + 1e-20
    earlier = np.diff(old.first_child)[: first - children.size]
    counts = np.concatenate([earlier, children, np.zeros(upper.size, np.int64)])
    feature = np.append(old.feature, np.full(upper.size, -1))
    first_child = np.cumsum(np.append(1, counts))
    cache = ChoiceCache(np.concatenate([old.gain, gains]), feature, first_child, np.append(old.upper, upper))
    policy = with_order(policy, cache=cache)
    rows = _cached_rows(node, 1)
    feature[node[rows]] = np.maximum(_never_sure(policy).gains(values[rows], depth)[0], -1)
    return policy


def _never_sure(policy: Policy) -> Policy:
    """Even a node whose few rows are sure needs gains, for the cases in it that are not."""
    return with_order(policy, least_gain=-1.0)


def _cached_rows(node: Ints, count: int) -> Ints:
    rows = first_of_each(node, count)
    return rows[node[rows] != UNCACHED]


def _branch(values: Floats, node: Ints, feature: Ints, first: int, bins: int) -> tuple[Ints, Ints, Floats]:
    """Split each node from `first` on by its feature. Return each row's child, the counts of them, and their edges."""
    child = np.full(node.size, UNCACHED)
    counts = np.zeros(feature.size - first, np.int64)
    edges = [np.empty(0)]
    by_node = np.argsort(node, kind="stable")
    next_node = feature.size
    even = np.arange(1, bins) / bins
    shares = (even + (1 - np.cos(np.pi * even)) / 2) / 2  # the outer bins span most, so they get the fewest rows
    for index, rows in enumerate(np.split(by_node, np.searchsorted(node[by_node], np.arange(first, feature.size)))[1:]):
        seen = values[rows, feature[first + index]]
        rows, seen = rows[~np.isnan(seen)], seen[~np.isnan(seen)]
        if feature[first + index] < 0 or rows.size < bins * _LEAST_ROWS:
            continue
        distinct = np.unique(seen)
        tops = np.sort(seen)[(shares * rows.size).astype(np.int64)]
        below = np.unique(np.searchsorted(distinct, tops)) if distinct.size > bins else np.arange(distinct.size)
        below = below[below < distinct.size - 1]
        # Off the middle, where a value unseen in training often lies and rounding would decide its side.
        edges.append(np.append(distinct[below] + 0.47 * (distinct[below + 1] - distinct[below]), np.inf))
        child[rows] = next_node + np.searchsorted(edges[-1], seen)
        counts[index] = edges[-1].size
        next_node += edges[-1].size
    return child, counts, np.concatenate(edges)
