"""Finds rows that are not independent: copies, near copies, repeated visits, and runs that drift together."""

from collections.abc import Iterator
from itertools import combinations, pairwise

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

from suffice.arrays import Floats, Ints
from suffice.errors import note

_MOST_COLUMNS = 64
_BLOCK = 1200  # rows among which near copies are sought
_NEIGHBOURS = 16
_FEW_VALUES = 12
_LEAST_DRIFT = 0.25  # the correlation of neighbouring rows, in the median column
_LEAST_RUNS = 10
_NO_LINKS = np.empty((2, 0), np.int64)


def dependent_groups(values: Floats, truth: Ints, given: Ints | None) -> Ints | None:
    """The groups that no split may part, if they are not just those `given`. Says what it found."""
    if (sampled := _varying(values)).size == 0:
        return None
    group = np.arange(truth.size) if given is None else given
    distinct = np.unique(first := _find_first_equal(sampled))
    similar = [_near_copies(sampled, distinct), _link_visits(sampled[distinct[:50_000]], truth[distinct[:50_000]])]
    links = np.hstack([_copies(sampled, first, distinct), distinct[np.hstack(similar)]])
    copied = _joined(group, links := _drop_population_links(links, truth))
    if (fewer := group.max() - copied.max()) > 0:
        cause = f"{fewer:,} of the {truth.size:,} rows are copies or near copies of another row"
        cure = "Splits keep them together. If they are separate cases, the figures are only cautious."
        note(f"{cause}{'' if given is None else ' in another group'}. {cure}", depth=4)
    if given is None and (run := _runs(values, sampled, truth)) is not None:
        cure = "If you know which rows belong together, give them as groups."
        note(f"Neighbouring rows drift together, so splits keep {run.max() + 1:,} runs of them whole. {cure}", depth=4)
        return _joined(run, links)
    return copied if fewer else None


def originals(values: Floats) -> Ints:
    """The same number for rows that are equal, unless they can be so by chance: such a pattern is no one's record."""
    first = _find_first_equal(values := _varying(values))
    patterns = sum(np.log(np.unique(column).size) for column in values.T)
    return pd.factorize(first)[0] if patterns > 2 * np.log(len(values)) + 3 else np.arange(len(values))


def _varying(values: Floats) -> Floats:
    """Of a wide table, an even sample of the columns. Their order does not depend on the table's."""
    head = values[:: 1 + len(values) // 2000]
    varying = np.flatnonzero(np.fmin.reduce(head, axis=0) < np.fmax.reduce(head, axis=0))
    varying = varying[:: 1 + (varying.size - 1) // _MOST_COLUMNS] if varying.size else varying
    rises = [np.nan_to_num(np.sign(np.diff(head[:, feature])), nan=2).tobytes() for feature in varying]
    return np.asfortranarray(values[:, [feature for _, feature in sorted(zip(rises, varying, strict=True))]])


def _cell_hashes(values: Floats) -> Iterator[Ints]:
    """Yield each column's hashes. A row's hash is their sum, so that a column can be taken out of it."""
    for column, odd in zip(values.T, np.random.default_rng(0).integers(2**63, size=_MOST_COLUMNS) | 1, strict=False):
        yield pd.util.hash_array(np.where(np.isnan(column), np.inf, column + 0.0)).view(np.int64) * odd


def _find_first_equal(values: Floats) -> Ints:
    row_hashes = sum(_cell_hashes(values), np.zeros(len(values), np.int64))
    _, first, inverse = np.unique(row_hashes, return_index=True, return_inverse=True)
    return first[inverse]


def _copies(values: Floats, first: Ints, distinct: Ints) -> Ints:
    """Pairs of rows that agree in every column, where chance would not make them."""
    hashes, rows = list(_cell_hashes(values[distinct])), distinct.size
    total, surprise, crowded = sum(hashes), np.zeros(rows), np.zeros(rows, bool)
    for column in hashes:
        code = pd.factorize(column)[0]
        # A column that hardly ever repeats would match by chance less often than so few rows can show.
        surprise -= np.log((np.bincount(code)[code] - 1 + (1 - code.max() / rows) ** 2 + 1e-6) / rows).clip(max=0)
        crowded |= pd.Index(total - column).duplicated(keep=False) & (len(hashes) > 1)
    repeated = np.bincount(first)[distinct] > 1
    # Rows repeat by chance where others differ from them in just one cell, as in a table of flags.
    threshold = (4 if crowded.mean() > 0.5 else 2) * np.log(first.size) + 7
    if crowded.mean() <= 0.5 and repeated.mean() > 0.05 and crowded[repeated].mean() < 0.1 and len(hashes) > 2:
        threshold = np.log(first.size) + 3
    return np.array([np.arange(first.size), first])[:, np.isin(first, distinct[repeated & (surprise > threshold)])]


def _link_visits(values: Floats, truth: Ints) -> Ints:
    """Pairs of rows that are equal in some columns, if they share a class more often than nearest unequal rows do."""
    index, counts = np.arange(truth.size), pd.DataFrame(values).nunique().to_numpy()
    columns = [column for column in np.argsort(-counts, kind="stable") if _FEW_VALUES < counts[column] < index.size]
    for pair in combinations(columns[:8], 2):
        first = _find_first_equal(values[:, pair])
        row = index[(first < index) & (np.bincount(first)[first] < 0.1 * index.size)]
        shared = 2 * (values[row] == values[first[row]]).sum(axis=0) > row.size
        first = _find_first_equal(values[:, shared])
        row, units = row[first[row] < row], index[first == index]
        if row.size > max(20, index.size / 50) and np.log(counts[shared]).sum() > np.log(20 * units.size):
            points, probe = _standardised(values[:, shared]), row[:: 1 + row.size // 300]
            distance = (points[units] ** 2).sum(axis=1) - 2 * points[probe] @ points[units].T
            nearest = units[np.where(units == first[probe, None], np.inf, distance).argmin(axis=1)]
            equal_errors, nearest_errors = (truth[[first[probe], nearest]] != truth[probe]).sum(axis=1)
            if nearest_errors > 1.5 * equal_errors + 3 * np.sqrt(nearest_errors + equal_errors):
                return np.array([row, first[row]])
    return _NO_LINKS


def _near_copies(values: Floats, distinct: Ints) -> Ints:
    """Pairs of `distinct` rows that are far closer to each other than to the rest. A large table is probed first."""
    # Rows that merely share all their flags and codes would also stand apart from the rest.
    fine = np.flatnonzero([np.unique(column[distinct[:5000]]).size > 2 * _FEW_VALUES for column in values.T])
    if (rows := distinct.size) < 3 * _NEIGHBOURS or fine.size < 4:
        return _NO_LINKS
    rng, points = np.random.default_rng(0), _standardised(values[np.ix_(distinct, fine)])
    # Near copies stay close along any line.
    blocks = np.array_split(np.argsort(points @ rng.normal(size=points.shape[1]), kind="stable"), -(-rows // _BLOCK))
    by_chance = _close_pairs(rng.permuted(probe := points[blocks[len(blocks) // 2]], axis=0)).shape[1]
    if _close_pairs(probe).shape[1] <= 5 * by_chance + max(4, len(probe) / 100):
        return _NO_LINKS
    shifted = [np.append(one[one.size // 2 :], other[: other.size // 2]) for one, other in pairwise(blocks)]
    return np.hstack([block[_close_pairs(points[block])] for block in [*blocks, *shifted]])


def _standardised(values: Floats) -> Floats:
    """Each column's ranks, from -1 to 1. A gap is 0."""
    return np.nan_to_num(2 * pd.DataFrame(values).rank(pct=True).to_numpy() - 1)


def _close_pairs(points: Floats) -> Ints:
    near, nearest = NearestNeighbors(n_neighbors=_NEIGHBOURS, algorithm="brute").fit(points).kneighbors()
    near = near.clip(1e-6)
    # Among independent rows in m dimensions, the ratio of two successive distances is under t with a chance of t^m.
    dimension = np.log(2) / (np.median(np.log(near[:, -1] / near[:, _NEIGHBOURS // 2 - 1])) + 1e-9)
    gap = near[:, :-1] < np.minimum(min(0.5, 1e-3 ** (1 / dimension)) * near[:, 1:], 0.5 * np.median(near[:, -1]))
    row, place = np.nonzero(np.logical_or.accumulate(gap[:, ::-1], axis=1)[:, ::-1])
    return np.array([row, nearest[row, place]])


def _drop_population_links(links: Ints, truth: Ints) -> Ints:
    """Unlink each set that is a whole class or far larger than other sets: it is a kind of case, not one case."""
    group = _joined(np.arange(truth.size), links)
    size, by_class = np.bincount(group), pd.Series(group).groupby(truth)
    typical = by_class.transform(lambda members: np.median(np.unique(members, return_counts=True)[1])).to_numpy()
    is_large = size[group] > 3 * typical.clip(max(3, np.sort(size)[-10:][0]))
    is_common = np.isin(group, group[is_large]) | (by_class.transform("nunique").to_numpy() == 1)
    return links[:, ~is_common[links[0]]]


def _joined(group: Ints, links: Ints) -> Ints:
    graph = coo_array((np.ones(links.shape[1]), tuple(group[links])), shape=(group.max() + 1,) * 2)
    return connected_components(graph, directed=False)[1][group].astype(np.int64)


def _runs(table: Floats, values: Floats, truth: Ints) -> Ints | None:
    """Each row's run, if rows are like their neighbours in more than their class and the sort keys of `table`."""
    rows, continuous = truth.size, [np.unique(column[:5000]).size > _FEW_VALUES for column in values.T]
    if rows < 5 * _LEAST_RUNS or not any(continuous):
        return None
    head = slice(max(0, rows // 2 - 10_000), rows // 2 + 10_000)
    points = _standardised(values[head][:, continuous])
    cell, has_fine_key = _find_sort_cells(np.column_stack([truth[head], table[head, :1000]]))
    if has_fine_key:  # second differences cancel any smooth function of the key, and then only drift grows with the lag
        near, far = (np.abs(points[2 * lag :] - 2 * points[lag:-lag] + points[: -2 * lag]) for lag in (1, 4))
        is_drifting = np.median(near, axis=0) + 2 / cell.size < 0.8 * np.median(far, axis=0)
        if is_drifting.mean() < 0.5 or cell.size < 50 * cell[-1]:
            return None
    spectrum = np.abs(np.fft.rfft(_detrended(points, truth[head], cell), 2 * cell.size, axis=0)) ** 2
    correlation = np.fft.irfft(spectrum, axis=0)[1 : cell.size // 2] / cell.size
    changes = np.diff(truth) != 0
    # One drifting column is enough to give away classes that come in runs.
    classes_run = 2 * truth.max() < changes.sum() < 0.3 * rows * (1 - np.sum((np.bincount(truth) / rows) ** 2))
    correlation = correlation.max(axis=1) if classes_run else np.median(correlation, axis=1)
    if correlation[0] < max(_LEAST_DRIFT, 4 / np.sqrt(rows)):
        return None
    length = min(max(2 + 2 * int(np.argmax(np.append(correlation, 0) < correlation[0] / 5)), 4), rows // _LEAST_RUNS)
    # A run ends where the class changes, or else where the rows jump most.
    steps = np.diff(values[:, continuous], axis=0)
    jump = np.nan_to_num(np.abs(steps) / (np.nanmean(np.abs(steps), axis=0) + 1e-300)).mean(axis=1)
    jump += changes * (jump.max() if changes.mean() < 0.3 else 0)
    starts, start = np.zeros(rows, np.int64), 0
    while start + 3 * length // 2 < rows:
        start += length // 2 + 1 + int(jump[start + length // 2 : start + 3 * length // 2].argmax())
        starts[start] = 1
    for label in np.flatnonzero(pd.Series(starts.cumsum()).groupby(truth).nunique() < 3):
        own = np.flatnonzero(truth == label)  # a class that lies in one stretch is cut up, so that it can be judged
        starts[own[:: -(-own.size // 3)]] = 1
    return starts.cumsum() - starts[0]


def _find_sort_cells(table: Floats) -> tuple[Ints, bool]:
    """Number the blocks of rows with equal sort keys, ignoring a fine last key. Also return whether there is one."""
    steps = np.where(np.isnan(table[1:]) & np.isnan(table[:-1]), 0, np.diff(table, axis=0))
    boundary = previous = np.zeros(len(steps), bool)
    while True:
        rises, falls = (steps[~boundary] > 0).sum(axis=0), (steps[~boundary] < 0).sum(axis=0)
        key_steps = (rises + falls) * (np.minimum(rises, falls) == 0)
        if key_steps.max() < (10 if boundary.mean() > 0.05 else 1):
            is_fine = (boundary > previous).mean() > 0.05
            return np.append(0, (previous if is_fine else boundary).cumsum()), bool(is_fine)
        if np.ptp(steps[~boundary, key := key_steps.argmax()]) == 0:  # a counter, which independent rows do not form
            return np.zeros(len(table), np.int64), True
        previous, boundary = boundary, boundary | (steps[:, key] != 0)


def _detrended(points: Floats, truth: Ints, cell: Ints) -> Floats:
    """Less the mean of each class in each `cell`, and the smooth trend that sorting leaves. Standardised."""
    residual = points - pd.DataFrame(points).groupby([cell, truth]).transform("mean").to_numpy()
    for label in np.unique(truth):
        own = np.flatnonzero(truth == label)
        basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, own.size), min(3, own.size // 20))
        residual[own] -= basis @ np.linalg.lstsq(basis, residual[own], rcond=None)[0]
    # What is left of the sorted column itself is only rounding.
    return residual / (residual.std(axis=0) + 1e-12) * (residual.std(axis=0) > 0.1 * points.std(axis=0))
