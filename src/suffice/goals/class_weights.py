"""The class weightings and caps for which a saved plan keeps exact counts. They follow from the held-out trace."""

from itertools import combinations

import numpy as np

from suffice.arrays import Floats
from suffice.engine.trace import Trace

MAX_CLASSES_WITH_OWN_STOPS = 12  # with more, the stopping rule of every weighting would take too long to trace
_ROUND_RISKS = np.array([0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4])
_FINE_FACTORS, _COARSE_FACTORS = (2, 4, 8, 16, 64, 256), (4, 32)
_MAX_SINGLE_CLASSES = 24
_MAX_CLASSES_FOR_ALL_SUBSETS = 4
_EQUALIZING_ROUNDS = 8


def list_odds_weights(is_fine: bool) -> Floats:
    """Return weightings of two classes, by the rising weight of the second. Fine ones are at round risk thresholds."""
    odds = _ROUND_RISKS / (1 - _ROUND_RISKS) if is_fine else 3.0 ** np.arange(-5, 0)
    odds = np.concatenate([odds, [1], 1 / odds[::-1]])
    return np.column_stack([np.ones(odds.size), odds])


def list_class_weights(trace: Trace, is_fine: bool) -> Floats:
    """Return weighting x class. With more than two classes, they favour those that are hardest to find."""
    class_count = trace.belief.shape[1]
    if class_count == 2:
        return list_odds_weights(is_fine)
    proba = trace.answer[trace.first + trace.length - 1]
    row_counts = np.bincount(trace.truth, minlength=class_count)

    def compute_recall(class_weights: Floats) -> Floats:
        is_right = (proba * class_weights).argmax(axis=1) == trace.truth
        return np.where(row_counts > 0, np.bincount(trace.truth, is_right, class_count) / row_counts.clip(1), np.inf)

    weightings = [np.ones(class_count)]
    for _ in range(_EQUALIZING_ROUNDS):
        recall = compute_recall(weightings[-1])
        weightings.append(weightings[-1] * np.where(recall <= recall[row_counts > 0].mean(), 2, 1))
    weightings = [*weightings[:: 1 if is_fine else 4], row_counts.max() / row_counts.clip(1)]
    hardest = np.argsort(compute_recall(np.ones(class_count)), stable=True).tolist()
    subsets = [(class_index,) for class_index in hardest[: _MAX_SINGLE_CLASSES if is_fine else 4]]
    if is_fine and class_count <= _MAX_CLASSES_FOR_ALL_SUBSETS:
        subsets += [subset for size in range(2, class_count) for subset in combinations(hardest, size)]
    for subset in subsets:
        is_favoured = np.isin(np.arange(class_count), subset)
        weightings += [np.where(is_favoured, factor, 1) for factor in (_FINE_FACTORS if is_fine else _COARSE_FACTORS)]
    return np.unique([weights / weights.min() for weights in weightings], axis=0)


def list_caps(trace: Trace, max_cost: float, count: int) -> Floats:
    """Return up to `count` rising caps under `max_cost`, each a cost that some step comes to, rounded up."""
    projected_cost = np.sort(trace.reach[(trace.reach > 0) & (trace.feature >= 0)])
    if projected_cost.size == 0:
        return np.empty(0)
    ends = projected_cost[0], projected_cost[int(0.9 * projected_cost.size)]
    targets = np.sqrt(np.geomspace(*ends, count) * np.linspace(*ends, count))  # prices may be equal or far apart
    caps = projected_cost[np.searchsorted(projected_cost, targets * (1 + 1e-9), "right") - 1]
    unit = 10 ** (np.floor(np.log10(caps)) - 3)
    caps = np.unique([float(f"{cap:.4g}") for cap in np.ceil(caps / unit - 1e-7) * unit])
    return caps[caps < max_cost]
