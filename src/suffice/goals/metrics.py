"""The statistics that users see of operating points, beyond those that choose among them."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from suffice.arrays import Floats, Ints
from suffice.engine.decision_loss import DecisionLoss
from suffice.engine.trace import Trace
from suffice.goals.curves import compute_answers
from suffice.goals.intervals import (
    Interval,
    compute_auc_interval,
    compute_aucs,
    compute_effective_counts,
    compute_log_losses,
    compute_mean_interval,
    compute_means,
)
from suffice.goals.trial import Trial
from suffice.runtime.stored import stored
from suffice.runtime.validation import Sizes, demand, demand_within


@stored(
    "Metrics",
    "auc auc_count auc_bias log_loss log_loss_margin mistake_loss mistake_loss_margin cost_margin "
    "accuracy_counts recall_counts usage",
    since=3,
)
@dataclass(frozen=True, eq=False)
class Metrics:
    """Arrays by point. A margin is half the width of a 95% interval, and a count is of independent rows."""

    auc: Floats
    auc_count: Floats
    auc_bias: Floats  # to take off, for the selection of the point
    log_loss: Floats
    log_loss_margin: Floats
    mistake_loss: Floats  # of the best guesses under the goal's matrix, with no weights for the classes
    mistake_loss_margin: Floats
    cost_margin: Floats
    accuracy_counts: Floats  # point x end of the interval
    recall_counts: Floats  # point x class x end of the interval
    usage: Floats  # point x the frontier's `features`

    @classmethod
    def concatenate(cls, parts: list[Metrics]) -> Metrics:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def take(self, indices: Any) -> Metrics:
        return Metrics(*(getattr(self, field.name)[indices] for field in fields(self)))

    def get_auc_interval(self, index: int) -> Interval:
        interval = compute_auc_interval(self.auc.item(index), self.auc_count.item(index))
        return Interval(*(max(end - self.auc_bias.item(index), 0.0) for end in interval))

    def get_log_loss_interval(self, index: int) -> Interval:
        return compute_mean_interval(self.log_loss.item(index), self.log_loss_margin.item(index))

    def validate(self, sizes: Sizes) -> None:
        """`sizes` has the counts of "points", "classes" and "features"."""
        margins = "log_loss_margin", "mistake_loss_margin", "cost_margin"
        sizes.of(self, auc="f4! points", **dict.fromkeys(margins, "f4! points"), usage="f4 points features")
        sizes.of(self, **dict.fromkeys(("auc_count", "auc_bias", "log_loss", "mistake_loss"), "f4 points"))
        sizes.of(self, accuracy_counts="f4 points 2", recall_counts="f4 points classes 2")
        demand_within(self.usage, 0, 1.001, "usage")
        demand(min(self.auc_count.min(), self.accuracy_counts.min(), self.recall_counts.min()) >= 0, "count of rows")


def compute_metrics(
    trial: Trial, decision_loss: DecisionLoss, thresholds: Floats, max_risk: Floats, scored_by: Floats, features: Ints
) -> Metrics:
    """Return the metrics of `trial.held_out` at some falling `thresholds`."""
    trace = trial.held_out
    continuations = trace.continuations(decision_loss.stopping_of(trial.policy.stopping), decision_loss.cap)
    stops = trace.stops(continuations, thresholds)
    proba, reached, label, risk = compute_answers(trace, decision_loss, stops)
    is_decided = risk <= max_risk[:, None]
    is_right = is_decided & (label == trace.truth)
    weight, group = decision_loss.shift[trace.truth], trace.group
    recall_counts = np.zeros((thresholds.size, decision_loss.shift.size, 2))
    for class_index in np.unique(trace.truth):
        rows = np.flatnonzero(trace.truth == class_index)
        is_found = is_right[:, rows]
        counts = compute_effective_counts(is_found, np.ones_like(is_found), group[rows], weight[rows])
        recall_counts[:, class_index] = counts
    cost, cost_margin = compute_means(trace.spent[stops], weight, group)
    is_picked = (thresholds != trial.policy.stated) & (len(trace.optimism) > 2)
    usage = Acquisitions(trace, features).sum_weights(continuations, thresholds, weight[trace.row][None])
    arrays = (
        *compute_aucs(proba, reached, trace.truth, weight, group),
        np.interp(cost, trace.optimism[0], trace.optimism[-1]) * is_picked,
        *compute_means(compute_log_losses(proba, reached, trace.truth), weight, group),
        *compute_means(scored_by[trace.truth, label], np.ones(weight.size), group),
        cost_margin,
        compute_effective_counts(is_right, is_decided, group, weight),
        recall_counts,
        usage[0] / weight.sum(),
    )
    return Metrics(*(array.astype(np.float32) for array in arrays))


class Acquisitions:
    """The states of a trace at which a row first acquires each of some sorted `features`."""

    def __init__(self, trace: Trace, features: Ints) -> None:
        states = np.flatnonzero(np.isin(trace.feature, features))
        feature = np.searchsorted(features, trace.feature[states])
        _, first = np.unique(trace.row[states] * features.size + feature, return_index=True)
        self._states, self._feature, self._feature_count = states[first], feature[first], features.size

    def sum_weights(self, continuations: Floats, thresholds: Floats, weights: Floats) -> Floats:
        """Return weight x threshold x feature: the sums over the acquisitions. `weights` is weight x state."""
        first_threshold = np.searchsorted(-thresholds, -continuations[self._states], "right")
        cell, shape = first_threshold * self._feature_count + self._feature, (thresholds.size + 1, self._feature_count)
        sums = [np.bincount(cell, weight[self._states], np.prod(shape)).reshape(shape) for weight in weights]
        return np.cumsum(sums, axis=1)[:, :-1]
