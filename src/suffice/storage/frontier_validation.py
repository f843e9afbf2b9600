"""Whether a loaded goal, operating point and frontier fit together, whatever the kind of plan."""

import math
from typing import Any

import numpy as np

from suffice.arrays import Floats, Labels
from suffice.engine.decision_loss import DecisionLoss
from suffice.goals.aggregate_frontier import AggregateFrontier, PolicyStatistics
from suffice.goals.frontier import Frontier
from suffice.goals.goal import SETTINGS, Goal
from suffice.goals.operating_point import OperatingPoint
from suffice.runtime.validation import Sizes, demand, demand_within


def check_classes(classes: Labels, prior: Floats) -> Sizes:
    demand(classes.ndim == 1 and classes.size > 1 and np.unique(classes).size == classes.size, "classes")
    sizes = Sizes(classes=classes.size)
    sizes.of_array(prior, "f8 classes", "the prior")
    demand((prior > 0).all() and math.isclose(prior.sum(), 1, abs_tol=1e-5), "prior")
    return sizes


def check_choice(plan: Any, policy_count: int) -> None:
    """Check a plan's goal, the point that was chosen for it, and any statistics of that point."""
    sizes = Sizes(classes=plan.classes_.size, features=plan.frontier.features.size)
    check_goal_and_point(plan.goal, plan.point, sizes, policy_count)
    if plan.counted_statistics is not None:
        plan.counted_statistics.validate(sizes)


def check_goal_and_point(goal: Goal, point: OperatingPoint, sizes: Sizes, policy_count: int) -> None:
    by_class = dict.fromkeys(("min_recall", "class_prior", "threshold", "shares"), "f8 classes")
    sizes.of(goal, mistake_costs="f8 classes classes", **by_class)
    demand(goal.shares is None or (goal.shares > 0).all(), "shares")
    goal.changed({name: getattr(goal, name) for name in SETTINGS}, np.arange(sizes["classes"]))
    sizes.of(point, recall="f8! classes", steady_recall="f8! classes")
    _check_loss(point.decision_loss, sizes)
    demand_within(point.policy, 0, policy_count, "policy")


def check_frontier(frontier: Frontier, policy_count: int, column_count: int) -> None:
    sizes = Sizes(check_classes(frontier.classes, frontier.prior), columns=column_count)
    sizes.of(frontier, class_counts="i8 classes", features="i8 features")
    demand((frontier.class_counts >= 0).all() and 0 < frontier.group_count <= frontier.class_counts.sum(), "counts")
    demand_within(frontier.features, 0, column_count, "feature")
    demand((np.diff(frontier.features) > 0).all() and len(frontier.rules) == policy_count, "frontier")
    for rule in frontier.rules:
        rule.stopping.validate(sizes.only("classes"))
    if frontier.certification is not None:
        frontier.certification.validate(sizes.copy())
    if (nested := frontier.promise_frontier) is not None:
        is_alike = np.array_equal(nested.classes, frontier.classes) and np.array_equal(nested.prior, frontier.prior)
        demand(is_alike and policy_count and nested.certification and not nested.promise_frontier, "frontier")
        check_frontier(nested, policy_count, column_count)
    for statistics in frontier.policies if isinstance(frontier, AggregateFrontier) else ():
        _check_policy_statistics(statistics, frontier, sizes)


def _check_policy_statistics(statistics: PolicyStatistics, frontier: Frontier, sizes: Sizes) -> None:
    demand(statistics.exact_curves and bool(statistics.certificate) == bool(frontier.certification), "frontier")
    Sizes().of(statistics, optimism="f8 biases costs")
    demand(statistics.optimism.size and len(statistics.optimism) in (2, 3), "selection bias")
    for exact in statistics.exact_curves:
        curve_sizes = sizes.copy()
        _check_loss(exact.decision_loss, curve_sizes)
        exact.curve.validate(curve_sizes)
        exact.metrics.validate(Sizes(curve_sizes, features=0))
        curve_sizes.of(exact, usage_increments="u2 points features")
        demand(exact.row_count == frontier.class_counts.sum(), "count of held-out rows")
        demand(exact.is_stated or (exact.curve.cost.size > 1 and exact.curve.cautious_cost[0] == 0), "curve")
    demand(not statistics.exact_curves[0].is_stated, "curve")
    statistics.path_model.validate(sizes.only("classes", "columns"), frontier.class_counts)
    _check_loss(statistics.probes.goal_loss, sizes)
    statistics.probes.validate(sizes.copy())
    for grid in statistics.certificate:
        assert frontier.certification is not None
        _check_loss(grid.base_loss, sizes)
        grid.validate(sizes.copy(), frontier.certification.is_grouped)


def _check_loss(loss: DecisionLoss, sizes: Sizes) -> None:
    sizes.of(loss, matrix="f8 classes classes", shift="f8 classes")
    demand((loss.shift > 0).all() and (loss.matrix >= 0).all() and loss.misses.max() > 0, "decision loss")
    demand(0 <= loss.ranking <= 1 and loss.cap >= 0, "decision loss")
    for nested in filter(None, (loss.stopping_loss, loss.answer_loss)):
        _check_loss(nested, sizes)
