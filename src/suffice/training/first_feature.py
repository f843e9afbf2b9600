"""Chooses the first feature by trying several to the end: it can be worth more for what it leads to than for itself."""

from itertools import pairwise

import numpy as np

from suffice.arrays import Flags, Floats, Ints
from suffice.engine.decision_loss import DecisionLoss, least_risk
from suffice.engine.policy import Policy
from suffice.goals.curves import ONE_STEP, steady_loss
from suffice.training.choice_cache import cache_of, with_order

_CONTENDERS = 12
_MOST_ROWS = 3000
_PILOT_ROWS = 400
_WEIGHTS = np.array([1, 0.15])  # of the two losses: the same first feature serves the smallest budgets too


def with_best_first_feature(
    policy: Policy, values: Floats, truth: Ints, decision_loss: DecisionLoss, allowed: Flags, most_steps: int
) -> Policy:
    """`values` holds the policy's features, in random row order. The field is halved as the rows double."""
    cache = cache_of(policy)
    price = policy.parts.costs.alone()
    merit = np.where(allowed, np.maximum(cache.gain[0], 0) / (price + 1e-300), -1)
    if cache.feature[0] < 0 or not allowed.any():
        return policy
    merit[cache.feature[0]] = np.inf if allowed[cache.feature[0]] else -1
    contenders = np.argsort(-merit, kind="stable")[: min(_CONTENDERS, np.count_nonzero(allowed))]

    def starting_with(feature: int) -> Policy:
        return with_order(policy, cache=cache._replace(feature=np.array([feature])))

    if contenders.size == 1 or most_steps == 0 or price[contenders[0]] == 0:  # what is free comes first, in any order
        return starting_with(contenders[0])
    stopping = decision_loss.stopping_of(policy.parts.stopping)
    pilot = values[:_PILOT_ROWS], truth[:_PILOT_ROWS]
    threshold, rate, steps = _knee(starting_with(contenders[0]), *pilot, decision_loss)

    def losses_with(feature: int, span: slice) -> Floats:
        """For each row, its loss plus cost at the knee, and its loss after this one feature."""
        parts = starting_with(feature).parts._replace(stopping=stopping)
        ends = [policy.decide(values[span], parts._replace(threshold=own), 1) for own in (threshold, ONE_STEP)]
        at_knee, at_once = (
            steady_loss(end.belief, truth[span], decision_loss, decision_loss.matrix, expected=0.5) for end in ends
        )
        return np.array([at_knee + rate * ends[0].cost, at_once]) * decision_loss.shift[truth[span]]

    rows = min(len(truth), _MOST_ROWS, int(most_steps / steps))
    losses = np.zeros((contenders.size, 2, 0))
    for start, end in pairwise((0, (rows + 3) // 4, rows // 2 + 1, rows + 1)):
        losses = np.concatenate([losses, [losses_with(feature, slice(start, end)) for feature in contenders]], axis=2)
        behind = np.einsum("m,fmr->fr", _WEIGHTS / (losses[0].sum(axis=1) + 1e-300), losses - losses[0])
        kept = np.append(0, 1 + np.argsort(behind[1:].sum(axis=1), kind="stable")[: (contenders.size + 1) // 2])
        contenders, losses, behind = contenders[kept], losses[kept], behind[kept]
    # A contender must beat the greedy choice by more than chance would.
    return starting_with(contenders[np.argmin(behind.sum(axis=1) + 0.7 * np.sqrt((behind**2).sum(axis=1)))])


def _knee(policy: Policy, values: Floats, truth: Ints, decision_loss: DecisionLoss) -> tuple[float, float, float]:
    """A threshold near the knee of the curve, the loss that a unit of cost saves there, and the mean steps."""
    trace = policy.trace(values, truth, np.arange(truth.size))
    continuations = trace.continuations(decision_loss.stopping_of(policy.parts.stopping), np.inf)
    seen = continuations[np.isfinite(continuations)]
    between = np.quantile(seen, np.linspace(1, 0, 100) ** 0.5) if seen.size else np.empty(0)
    thresholds = np.concatenate([[np.inf], between, [-np.inf]])
    stops = trace.stops(continuations, thresholds)
    cost = trace.spent[stops].mean(axis=1)
    risk = least_risk(decision_loss.weigh(trace.belief)[1])[1][stops].mean(axis=1)
    early, knee, late = (int(np.argmax(risk <= risk.min() + left * np.ptp(risk))) for left in (0.12, 0.05, 0.02))
    early = early if cost[early] < 0.9 * cost[late] else 0
    rate = (risk[early] - risk[late]) / max(cost[late] - cost[early], 1e-300)
    return float(thresholds[knee]), float(rate), max(1.0, float(trace.steps[stops[knee]].mean()))
