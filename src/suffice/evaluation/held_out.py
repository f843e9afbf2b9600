"""Presents a plan's held-out counts as an `Evaluation`, by laying out stand-in rows that have those counts."""

from functools import cached_property

import numpy as np
import pandas as pd

from suffice.arrays import Flags, Floats, Ints
from suffice.evaluation.figures import Evaluation
from suffice.goals.intervals import Interval, compute_mean_interval
from suffice.goals.outcome_counts import OutcomeCounts
from suffice.plans.decisions import Decisions
from suffice.plans.plan import Plan


class HeldOutEvaluation(Evaluation):
    """The stand-in rows are right for each table of `OutcomeCounts`, and say nothing across those tables."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        counts = plan.point_statistics.outcomes
        is_decided, y_encoded, label = _expand_confusion(counts.confusion)
        proba = _expand_probabilities(counts, y_encoded, label)
        cost = counts.cost_values.repeat(counts.cost_counts)
        rank_in_class = pd.Series(y_encoded).groupby(y_encoded).cumcount().to_numpy()
        measured = np.zeros((label.size, len(plan.columns.names)), bool)
        measured[:, plan.frontier.features] = rank_in_class[:, None] < counts.usage_counts[y_encoded]
        decisions = Decisions(plan.classes_[label], proba, cost, _list_reasons(is_decided), measured)
        super().__init__(plan.classes_[y_encoded], decisions, plan.classes_, design_effect=_get_design_effect(plan))

    def overall(self) -> dict[str, Interval]:
        cost = compute_mean_interval(self._plan.point.cost, self._plan.point_metrics.cost_margin.item())
        return super().overall() | {"cost": cost}

    @cached_property
    def _scores(self) -> dict[str, Interval]:
        metrics = self._plan.point_metrics
        return {"auc": metrics.get_auc_interval(0), "log_loss": metrics.get_log_loss_interval(0)}


def list_held_out_subgroups(plan: Plan) -> list[tuple[Evaluation, pd.Series]]:
    """Return for each column that the fit counted an evaluation, and that column's value for each of its rows."""
    subgroups = []
    for counts in plan.point_statistics.subgroups:
        value_index, is_decided, y_encoded, label = _expand_confusion(counts.confusion)
        proba, measured = np.full((label.size, plan.classes_.size), np.nan), np.zeros((label.size, 0), bool)
        decisions = Decisions(
            plan.classes_[label], proba, counts.mean_cost[value_index], _list_reasons(is_decided), measured
        )
        evaluation = Evaluation(
            plan.classes_[y_encoded], decisions, plan.classes_, design_effect=_get_design_effect(plan)
        )
        subgroups.append((evaluation, pd.Series(np.array(counts.values, object)[value_index], name=counts.column)))
    return subgroups


def _expand_confusion(confusion: Ints) -> tuple[Ints, ...]:
    """Return each stand-in row's index along each axis."""
    return tuple(index.repeat(confusion[confusion > 0]) for index in confusion.nonzero())


def _expand_probabilities(counts: OutcomeCounts, y_encoded: Ints, label: Ints) -> Floats:
    class_count = len(counts.usage_counts)
    described = np.ones_like(label) if class_count == 2 else label
    probability = np.empty(label.size)
    probability[np.lexsort((label, y_encoded == described))] = np.tile(counts.bin_proba, 2).repeat(
        counts.bin_counts.T.ravel()
    )
    proba = np.tile((1 - probability[:, None]) / (class_count - 1), class_count)
    proba[np.arange(label.size), described] = probability
    return proba


def _list_reasons(is_decided: Flags) -> np.ndarray:
    return np.where(is_decided, "decided", "undecided").astype(object)


def _get_design_effect(plan: Plan) -> float:
    """Return by how many times groups make the held-out rows worth fewer, for the rate that they affect most."""
    class_counts, metrics = plan.frontier.class_counts, plan.point_metrics
    if plan.frontier.group_count == class_counts.sum():
        return 1.0
    effective_counts = np.append(metrics.accuracy_counts.min(), metrics.recall_counts[0].min(axis=1))
    return float(np.max(np.append(class_counts.sum(), class_counts) / effective_counts.clip(1), initial=1.0))
