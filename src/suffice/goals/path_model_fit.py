"""Pools the states of a held-out trace into the cells of a `PathModel`."""

import numpy as np

from suffice.arrays import Flags, Floats, Ints
from suffice.data.privacy import MIN_CELL_ROWS
from suffice.engine.trace import Trace
from suffice.goals.path_model import (
    FRACTION_SCALE,
    MAX_COMPETITOR_RANKS,
    MAX_SUCCESSORS,
    PathModel,
    encode_proba,
    rank_by_affinity,
)

_MAX_STRATA = 16
_MAX_DEPTH = MAX_SUCCESSORS.bit_length() - 1
_DEPTH_STEPS = 16, 32  # from each of these steps on, cells are half as many: few cases go so far
_FEATURE_DEPTH = 2
_MIN_AFFINITY = 1e-4
# Weights of the split variables, relative to the standardised margin.
_WORTH_WEIGHT, _PRICE_WEIGHT, _PROFILE_WEIGHT, _FLAG_WEIGHT, _COMPETITOR_WEIGHT = 0.6, 0.6, 0.3, 2.0, 0.7


def fit_path_model(trace: Trace, prior: Floats) -> PathModel:
    stratum, strata_by_step = _assign_strata(trace, prior.size)
    all_steps = trace.steps
    states = np.flatnonzero(all_steps < len(strata_by_step))
    step, y_encoded = all_steps[states], trace.truth[trace.row[states]]
    is_terminal = np.append(step[1:] == 0, True)
    probas = [proba[states] for proba in (trace.belief, trace.final_proba) if proba.shape[1]]
    class_counts = np.bincount(trace.truth, minlength=prior.size)
    first_cell_of_class = np.unique(strata_by_step[0], return_inverse=True)[1][stratum]
    log_odds = np.log(prior / (1 - prior))
    mean_log_odds = np.bincount(first_cell_of_class, log_odds * prior) / np.bincount(first_cell_of_class, prior)
    margin_offset = log_odds - mean_log_odds[first_cell_of_class]
    channels, competitors = zip(*(encode_proba(proba, y_encoded, margin_offset) for proba in probas), strict=True)
    affinity = _compute_affinity(probas[0], y_encoded, step, class_counts, prior)
    rank_count = min(prior.size - 1, MAX_COMPETITOR_RANKS)
    competitor_rank = np.minimum(rank_by_affinity(affinity)[y_encoded, competitors[0]], rank_count - 1)
    competitor_flags = competitor_rank[:, None] == np.arange(rank_count)

    worth, spent = trace.worth[states], trace.spent[states]
    flags = np.column_stack([np.isnan(worth), (worth <= 0) & ~is_terminal])
    margin = channels[0][:, 0]
    price = np.roll(spent, -1) - spent
    amounts = np.column_stack([price, np.maximum(trace.reach[states] - spent, price)])
    amounts = _fill_undefined(amounts, ~is_terminal, step)
    has_worth = (worth > 0) & ~is_terminal
    log_worth = _fill_undefined(np.log(np.where(has_worth, worth, 1))[:, None], has_worth, step)
    split_variables = [
        _standardize(margin[:, None]),
        _WORTH_WEIGHT * _standardize(log_worth),
        _PRICE_WEIGHT * np.log(amounts[:, 1:] + 0.1 * amounts[:, 1].mean() + 1e-300),
        _PROFILE_WEIGHT * _standardize(channels[0][:, 1:2]),
        _FLAG_WEIGHT * np.column_stack([flags, is_terminal]),
        _COMPETITOR_WEIGHT * competitor_flags[:, : min(rank_count - 1, 3)] / np.cosh(np.maximum(margin, 0))[:, None],
    ]
    group = _renumber(step * _MAX_STRATA + strata_by_step[step, stratum[y_encoded]])
    depth = (_MAX_DEPTH - np.searchsorted(_DEPTH_STEPS, step, "right")) * (step > 0)
    nodes = _split_nodes(np.hstack(split_variables), group, depth)
    cell, cell_group = _sort_cells(nodes[-1], group, margin)
    first_cell = np.searchsorted(cell_group, cell_group)

    moving = np.flatnonzero(~is_terminal)
    first_successor = np.zeros(cell_group.size, np.int64)
    first_successor[cell[moving]] = first_cell[cell[moving + 1]]
    offset = cell[moving + 1] - first_successor[cell[moving]]
    feature_node = np.zeros(cell_group.size, np.int64)
    feature_node[cell] = nodes[_FEATURE_DEPTH]
    features, feature_index = np.unique(trace.feature[states[moving]], return_inverse=True)
    features = features if features.size else np.zeros(1)
    feature_counts = _count_pairs(feature_node[cell[moving]], feature_index, int(feature_node.max()) + 1, features.size)
    return PathModel(
        stratum=first_cell_of_class,
        margin_offset=margin_offset,
        initial_proba=np.array([proba[step == 0].mean(axis=0, dtype=float) for proba in probas], np.float32),
        affinity=affinity,
        moments=_compute_moments(np.hstack([log_worth, *channels]), margin, cell),
        persistence=_quantize(_correlate(margin, np.where(is_terminal, margin, np.roll(margin, -1)), cell).clip(0, 1)),
        flag_rates=_quantize(_average(flags, cell)),
        competitor_rates=_quantize(_average(competitor_flags, cell)),
        amounts=_average(amounts, cell).astype(np.float32),
        terminal_count=np.bincount(cell[is_terminal], minlength=cell_group.size).astype(np.uint16),
        first_successor=first_successor,
        successor_counts=_count_pairs(cell[moving], offset, cell_group.size, MAX_SUCCESSORS).astype(np.uint16),
        feature_node=feature_node,
        features=features.astype(np.int64),
        feature_rates=_quantize(feature_counts / feature_counts.sum(axis=1, keepdims=True).clip(1)),
    )


def _assign_strata(trace: Trace, class_count: int) -> tuple[Ints, Ints]:
    """Return each class's stratum, and step x stratum: the stratum into which it has been merged by then.

    Stratum 0 takes in every other that has too few rows left. The steps end when too few rows are left in all.
    """
    class_counts = np.bincount(trace.truth, minlength=class_count)
    largest = np.argsort(-class_counts, stable=True)[: _MAX_STRATA - 1]
    stratum = np.zeros(class_count, np.int64)
    stratum[largest] = 1 + np.arange(largest.size)
    state_counts = _count_pairs(trace.steps, stratum[trace.truth[trace.row]], trace.length.max(), _MAX_STRATA)
    merged = np.arange(_MAX_STRATA)
    strata_by_step = []
    for counts in state_counts[: max(1, np.count_nonzero(state_counts.sum(axis=1) >= MIN_CELL_ROWS))]:
        merged = np.where(np.bincount(merged, counts)[merged] < MIN_CELL_ROWS, 0, merged)
        if merged.any() and 0 < counts[merged == 0].sum() < MIN_CELL_ROWS:
            merged[np.where(merged > 0, counts, np.inf).argmin()] = 0
        strata_by_step.append(merged.copy())
    first = strata_by_step[0]
    if not state_counts[0, first == 0].any():  # stratum 0 has no cell, and its classes have no rows
        first[first == 0] = first.max()
    return stratum, np.array(strata_by_step)


def _compute_affinity(proba: Floats, y_encoded: Ints, step: Ints, class_counts: Ints, prior: Floats) -> Floats:
    """Early steps weigh most, since most cases stop there. A class with few rows gets the prior."""
    weighted = proba * np.where(step > 0, 1 / (1 + step), 1e-6)[:, None]
    total = np.array([np.bincount(y_encoded, column, class_counts.size) for column in weighted.T]).T
    total[class_counts < MIN_CELL_ROWS] = prior
    np.fill_diagonal(total, 0)
    return np.maximum(total / (total.max(axis=1, keepdims=True) + 1e-300), _MIN_AFFINITY).astype(np.float16)


def _fill_undefined(values: Floats, is_defined: Flags, step: Ints) -> Floats:
    """Return `values` with each undefined row replaced by a defined row of the same step, in rotation.

    A constant would let the few defined rows of a cell be solved from its mean.
    """
    defined = np.flatnonzero(is_defined)
    if defined.size == 0:
        return np.zeros(values.shape)
    defined = defined[np.argsort(step[defined], stable=True)]
    start, end = (np.searchsorted(step[defined], step, side) for side in ("left", "right"))
    start = np.maximum(np.minimum(start, end - MIN_CELL_ROWS), 0)  # reach into earlier steps for enough rows
    end = np.minimum(np.maximum(end, MIN_CELL_ROWS), defined.size)
    donor = defined[start + np.cumsum(~is_defined) % (end - start)]
    return np.where(is_defined[:, None], values, values[donor])


def _split_nodes(variables: Floats, node: Ints, depth: Ints) -> list[Ints]:
    """Return each state's node at each depth. A node splits at the mean of the variable that separates it most."""
    nodes = [node]
    for level in range(_MAX_DEPTH):
        centered = variables - _average(variables, node)[node]
        is_above = centered > 1e-9
        size = np.bincount(node)[:, None]
        fraction = _average(is_above, node)
        is_allowed = np.minimum(fraction, 1 - fraction) * size > MIN_CELL_ROWS - 0.5
        separation = is_allowed * _average(centered * is_above, node) ** 2 / (fraction * (1 - fraction) + 1e-12)
        splits = separation.any(axis=1)[node] & (level < depth)
        node = _renumber(2 * node + (splits & is_above[np.arange(node.size), separation.argmax(axis=1)[node]]))
        nodes.append(node)
    return nodes


def _sort_cells(node: Ints, group: Ints, margin: Floats) -> tuple[Ints, Ints]:
    """Return each state's cell and each cell's group, with the cells numbered by group and then by mean margin."""
    node_group = np.zeros(node.max() + 1, np.int64)
    node_group[node] = group
    order = np.lexsort((_average(margin[:, None], node)[:, 0], node_group))
    return np.argsort(order)[node], node_group[order]


def _compute_moments(variables: Floats, margin: Floats, cell: Ints) -> Floats:
    mean = _average(variables, cell)
    centered = variables - mean[cell]
    position = margin[:, None] - _average(margin[:, None], cell)[cell]
    loading = _average(centered * position, cell) / (np.sqrt(_average(position**2, cell)) + 1e-6)
    residual_std = np.sqrt(np.maximum(_average(centered**2, cell) - loading**2, 0))
    return np.stack([mean, loading, residual_std], axis=2).astype(np.float16)


def _correlate(first: Floats, second: Floats, cell: Ints) -> Floats:
    pair = np.column_stack([first, second])
    first, second = (pair - _average(pair, cell)[cell]).T
    covariance, *variances = _average(np.column_stack([first * second, first**2, second**2]), cell).T
    return covariance / np.sqrt(np.prod(variances, axis=0) + 1e-12)


def _average(values: Floats, node: Ints) -> Floats:
    """Return node x column."""
    return np.array([np.bincount(node, column) for column in values.T]).T / np.bincount(node)[:, None]


def _count_pairs(first: Ints, second: Ints, first_count: int, second_count: int) -> Ints:
    return np.bincount(first * second_count + second, minlength=first_count * second_count).reshape(first_count, -1)


def _renumber(key: Ints) -> Ints:
    return (np.cumsum(np.bincount(key) > 0) - 1)[key]


def _standardize(values: Floats) -> Floats:
    return values / (values.std(axis=0) + 1e-6)


def _quantize(fraction: Floats) -> Ints:
    return np.rint(fraction * FRACTION_SCALE).astype(np.uint8, order="C")
