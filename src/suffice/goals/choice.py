"""Picks the plan that meets a goal."""

from collections.abc import Sequence

import numpy as np

from suffice.arrays import Floats, Ints
from suffice.data.cost_model import SLACK
from suffice.goals.curves import efficient, extended
from suffice.goals.goal import DEFAULT_TOLERANCE, Goal
from suffice.goals.operating_point import OperatingPoint

_FEW_ROWS = 30
_FEW_GROUPS = 100  # independent rows that the groups are worth
_COMMON = 0.05  # of the rows
_LEAST_FOUND = 0.1  # of the best recall that any plan has for a common class


def affordable(points: Sequence[OperatingPoint], goal: Goal) -> list[OperatingPoint]:
    return [point for point in points if goal.budget is None or point.cautious_cost <= goal.budget * SLACK]


def choose(points: Sequence[OperatingPoint], goal: Goal, count: Ints) -> OperatingPoint:
    """`count` is the held-out rows of each class. Under a promise, `points` are those thought to keep it."""
    if goal.budget is None and goal.mistake_costs is None and not goal.promises and count.size > 2:
        points = _giving_every_answer(points, count) or points
    front = efficient(points, count.sum())
    front = front if goal.budget is None or goal.promises else extended(front, points, count.sum())
    front = affordable(front, goal) or affordable(points, goal)
    if goal.error is not None:
        return front[0]
    if goal.mistake_costs is not None and goal.budget is None:
        return min(front, key=lambda point: point.cost + point.steady_loss)
    if goal.budget is not None:
        return front[-1]
    return _within(front, goal, count)


def _giving_every_answer(points: Sequence[OperatingPoint], count: Ints) -> list[OperatingPoint]:
    """On a flat curve, chance can favour a plan that all but drops a common class, even from its own training rows."""
    found = np.array([point.merits.cautious_recall for point in points])[:, count >= _COMMON * count.sum()]
    measures = [point.cost > 0 for point in points]
    kept = (found >= _LEAST_FOUND * found[measures].max(axis=0, initial=0)).all(axis=1)
    return [point for point, keeps in zip(points, kept, strict=True) if keeps]


def _within(front: Sequence[OperatingPoint], goal: Goal, count: Ints) -> OperatingPoint:
    tolerance = DEFAULT_TOLERANCE if goal.tolerance is None else goal.tolerance
    figures, slack = _figures(front, goal, count)
    reference = int(np.argmax(figures.sum(axis=0)))
    if front[-1].merits.effective_rows < _FEW_GROUPS and front[-1].policy == front[reference].policy:
        reference = len(front) - 1  # where the curve peaks is then luck
    best = front[reference]
    short = (figures[:, [reference]] - figures - slack[:, None]).max(axis=0)[: reference + 1] - 1e-12
    # On a noisy curve the first plan that seems close enough mostly owes that to chance. So part of the tolerance
    # is held back as a margin, and every plan that costs more must be within the tolerance too.
    noise = best.noise if len(figures) > 1 else best.merits.loss_spread / np.sqrt(count.sum())
    margin = np.where([point.merits.smooth for point in front[: reference + 1]], 0.25 * tolerance, 0.6 * noise)
    holds = np.maximum.accumulate(short[::-1])[::-1] <= tolerance
    return front[(holds & (short <= np.maximum(tolerance - margin, 0.25 * tolerance))).argmax()]


def _figures(front: Sequence[OperatingPoint], goal: Goal, count: Ints) -> tuple[Floats, Floats]:
    """Figure x point: all that the tolerance is about. And for each figure, how much more it may fall."""
    if goal.objective == "auc" or goal.threshold is not None:
        return np.array([[-point.steady_loss for point in front]]), np.zeros(1)
    accuracy = [point.accuracy + point.discount + point.merits.accuracy_change for point in front]
    recall = [point.mean_recall + point.discount + point.merits.recall_change for point in front]
    auc = np.nan_to_num([point.merits.auc for point in front])
    judged = count[count > 0]
    one_case = np.sqrt(np.sum(1.0 / judged**2)) / judged.size  # what a case in each class moves the mean recall by
    # A handful of rows are all found by luck long before their class is. The probabilities of all rows show more.
    rare = (count < _FEW_ROWS) & (4 * count * count.size < count.sum())
    rare |= front[-1].merits.effective_rows < _FEW_GROUPS  # as is every class, among a handful of groups
    expected = [point.merits.cautious_recall[rare].sum() / count.size if rare.any() else 0.0 for point in front]
    return np.array([accuracy, recall, auc, expected]), np.array([0, one_case, 0, 0])
