"""The plans that a fit offers besides the chosen one, by the goal's criterion."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from suffice.arrays import Floats
from suffice.errors import SufficeError
from suffice.evaluation.criterion import Criterion, Score
from suffice.goals.intervals import Interval, compute_count_interval, compute_mean_interval
from suffice.goals.metrics import Metrics
from suffice.goals.operating_point import OperatingPoint
from suffice.plans.plan import Plan

_BUDGETS = (0.25, 0.5, 2.0, 4.0)  # as multiples of the chosen plan's cost


class Alternative(NamedTuple):
    budget: float | None  # that selects it; None for the chosen plan
    cost: Interval
    score: Score
    auc: Interval


def alternatives(plan: Plan, criterion: Criterion) -> list[Alternative]:
    """A few cheaper and dearer plans and the chosen one, cheapest first, with the fit's held-out figures."""
    found = [_described(plan, None, criterion)]
    for multiple in _BUDGETS:
        budget = float(f"{min(multiple * found[0].cost.value, 1.05 * plan.everything_.cost):.2g}")
        with suppress(SufficeError):  # it buys nothing, or too little for a promised recall
            other = _described(plan.at(budget=budget, mistake_costs=plan.goal.mistake_costs), budget, criterion)
            if other.cost.value and all(abs(other.cost.value - own.cost.value) > 0.1 * own.cost.value for own in found):
                found.append(other)
    return sorted(found, key=lambda own: own.cost.value)


def _described(plan: Plan, budget: float | None, criterion: Criterion) -> Alternative:
    estimate = plan.estimate_
    accuracy = Interval(estimate.accuracy, *estimate.accuracy_interval)
    figure = (
        accuracy if criterion.gain is None else held_out_score(plan, plan.point, plan.point_metrics, criterion).figure
    )
    cost, auc = Interval(estimate.cost, *estimate.cost_interval), Interval(estimate.auc, *estimate.auc_interval)
    return Alternative(budget, cost, Score(accuracy, figure, estimate.rows), auc)


def held_out_score(plan: Plan, point: OperatingPoint, metrics: Metrics, criterion: Criterion) -> Score:
    """Return the score of a point's best guesses, as counted. `metrics` is of that point alone."""
    class_counts = plan.frontier.class_counts
    accuracy = compute_count_interval(min(point.accuracy + point.discount, 1.0), metrics.accuracy_counts[0])
    loss = compute_mean_interval(metrics.mistake_loss.item(), metrics.mistake_loss_margin.item())
    if (threshold := plan.goal.threshold) is not None:
        # The goal's loss is the shortfall in net benefit, per case of the class that is acted on.
        acted_on = threshold.argmax()
        scale = (plan.frontier.prior * point.decision_loss.shift)[acted_on]
        value, high, low = (float(class_counts[acted_on] / class_counts.sum() - scale * end) for end in loss)
        loss = Interval(value, low, high)
    return Score(accuracy, accuracy if criterion.gain is None else loss, int(class_counts.sum()))


def curve_of(plan: Plan, criterion: Criterion) -> tuple[Floats, Floats]:
    """The cost and the criterion's figure of each plan on the frontier."""
    curve = plan.curve_
    if criterion.gain is None:
        return curve.cost.to_numpy(), curve.accuracy.to_numpy()
    metrics = plan.curve_metrics
    scores = (
        held_out_score(plan, point, metrics.take([index]), criterion) for index, point in enumerate(plan.curve_points)
    )
    return curve.cost.to_numpy(), np.array([score.figure.value for score in scores])
