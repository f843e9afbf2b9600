"""Failure counts for a fixed family of decision rules, from which a saved plan makes promises without its rows.

The rules follow from the held-out trace alone, so a test of any of them on the certification set is valid.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from suffice.arrays import Floats, Ints
from suffice.engine.decision_loss import DecisionLoss
from suffice.goals.curves import KnownRates
from suffice.goals.failure_counts import FailureCounts
from suffice.goals.goal import Goal
from suffice.runtime.stored import stored
from suffice.runtime.validation import Sizes, demand

_NEAREST_LOSSES = 6  # that are tried for a loss that no grid has
_MAX_WEIGHTED_LOSSES = 32  # that are tried for a promised recall


@stored(
    "CertificateGrid",
    "base_loss class_weights shares_stops caps abstain thresholds cost max_risk held_out_counts counts",
    since=3,
)
@dataclass(frozen=True, eq=False)
class CertificateGrid:
    """The rules of every class weighting, cap, abstention limit and threshold.

    Of two classes, the weightings rise in the second class's weight. The counts then have one more variant after the
    abstention limits: a row is right only if the next weighting's answer is right too. That bounds the failures of
    any answer rule between the two.
    """

    base_loss: DecisionLoss
    class_weights: Floats  # weighting x class
    shares_stops: bool  # whether cases stop by `base_loss` under every weighting
    caps: Floats  # rising
    abstain: Floats  # rising from 0
    thresholds: Floats  # weighting x cap x threshold; a short list repeats its last
    cost: Floats  # of the held-out rows, laid out like `thresholds`
    max_risk: Floats  # weighting x cap x abstention limit x threshold
    held_out_counts: Ints  # as `max_risk`, x (the undecided, then each class's misses)
    counts: FailureCounts  # weighting x cap x variant x threshold

    def validate(self, sizes: Sizes, is_grouped: bool) -> None:
        sizes.of(self, class_weights="f8 losses classes", caps="f8! caps", abstain="f8 limits")
        sizes.of(self, thresholds="f8! losses caps thresholds", max_risk="f4! losses caps limits thresholds")
        sizes.of(self, cost="f4 losses caps thresholds")
        sizes.of(self, held_out_counts=f"u2 losses caps limits thresholds {1 + sizes['classes']}")
        variant_count = sizes["limits"] + (sizes["classes"] == 2)
        self.counts.validate(sizes, f"losses caps {variant_count} thresholds", is_grouped)
        demand(self.max_risk.size and (self.max_risk >= 0).all() and self.abstain[0] == 0, "abstention limits")
        demand((self.class_weights > 0).all() and (self.caps >= 0).all() and (self.cost >= 0).all(), "certificate")
        demand((self.thresholds[..., 1:] <= self.thresholds[..., :-1]).all(), "order of thresholds")
        demand((self.thresholds[..., 0] == np.inf).all(), "first threshold")


class CertifiedCurve(NamedTuple):
    """The rules of a grid that differ only in their thresholds."""

    decision_loss: DecisionLoss
    thresholds: Floats
    max_risk: Floats
    cost: Floats  # under `shift`
    shift: Floats
    held_out_counts: Ints | None
    counts: FailureCounts

    def get_known_rates(self, class_counts: Ints) -> KnownRates:
        if self.held_out_counts is None:
            return KnownRates(self.cost, self.shift)
        recall = 1 - self.held_out_counts[:, 1:] / np.where(class_counts > 0, class_counts, np.nan)
        return KnownRates(
            self.cost, self.shift, recall.clip(0), (self.held_out_counts[:, 0] / class_counts.sum()).clip(0, 1)
        )


class _Entry(NamedTuple):
    grid: CertificateGrid
    loss_index: int
    cap_index: int
    decision_loss: DecisionLoss


def build_weighted_loss(base_loss: DecisionLoss, class_weights: Floats, cap: float, shares_stops: bool) -> DecisionLoss:
    loss = replace(base_loss, cap=float(cap))
    weighted = loss.with_weights(class_weights)
    return replace(weighted, stopping_loss=loss) if shares_stops and np.ptp(class_weights) else weighted


def has_decision_loss(grids: Sequence[CertificateGrid], loss: DecisionLoss) -> bool:
    """Return whether some grid gives the very answers of `loss`."""
    return any(_answers_alike(entry.decision_loss, loss) for entry in _list_entries(grids, loss.cap))


def select_certified_curves(grids: Sequence[CertificateGrid], goal: Goal, loss: DecisionLoss) -> list[CertifiedCurve]:
    """Return the certified rules nearest to the goal's `loss`, and those that favour a class with a promised recall.

    Their caps and abstention limits are the largest that the goal allows.
    """
    entries = list(_list_entries(grids, loss.cap))
    if not entries:
        return []
    matches = [entry for entry in entries if _answers_alike(entry.decision_loss, loss)]
    selected = sorted(matches, key=lambda entry: entry.decision_loss.ranking != loss.ranking)[:1]
    offsets = np.array([entry.decision_loss.log_weights for entry in entries]) - loss.log_weights
    if goal.threshold is not None and not selected:
        return [] if goal.abstain else _bracket_threshold(entries, offsets[:, 1], loss)
    if not selected:
        nearest = np.argsort(np.sum(offsets**2, axis=1), stable=True)
        selected = [entries[index] for index in nearest[: 1 if loss.shift.size == 2 else _NEAREST_LOSSES]]
    if goal.min_recall is not None and goal.threshold is None:
        selected += [entries[index] for index in _find_favouring(offsets, goal.min_recall > 0)]
    return [
        _get_curve(entry, _express_for(entry.decision_loss, loss), goal.abstain) for entry in dict.fromkeys(selected)
    ]


def _list_entries(grids: Sequence[CertificateGrid], max_cost: float) -> Iterator[_Entry]:
    caps = np.concatenate([grid.caps for grid in grids])
    cap = caps[caps <= max_cost].max(initial=-np.inf)
    for grid in grids:
        for cap_index in np.flatnonzero(grid.caps == cap).tolist():
            for loss_index, class_weights in enumerate(grid.class_weights):
                loss = build_weighted_loss(grid.base_loss, class_weights, cap, grid.shares_stops)
                yield _Entry(grid, loss_index, cap_index, loss)


def _answers_alike(first: DecisionLoss, second: DecisionLoss) -> bool:
    return np.allclose(first.shifted / first.shifted.max(), second.shifted / second.shifted.max(), rtol=1e-9, atol=0)


def _find_favouring(offsets: Floats, is_promised: Ints) -> Ints:
    """Return the losses that raise the weight of a promised class, those that raise others least coming first."""
    gain = offsets - offsets.min(axis=1, keepdims=True)
    promised_gain, other_gain = gain @ is_promised, gain @ ~is_promised
    order = np.argsort(other_gain / (promised_gain + 1e-9), stable=True)
    return order[promised_gain[order] > 1e-6][:_MAX_WEIGHTED_LOSSES]


def _bracket_threshold(entries: list[_Entry], offsets: Floats, loss: DecisionLoss) -> list[CertifiedCurve]:
    """Return rules that answer at the user's exact threshold, and stop as the next lower certified weighting does."""
    for index, entry in enumerate(entries[:-1]):
        if entries[index + 1].grid is entry.grid and offsets[index] < 0 < offsets[index + 1]:
            bracketed = replace(loss, cap=entry.decision_loss.cap, stopping_loss=entry.decision_loss)
            curve = _get_curve(entry, bracketed, None)
            counts = entry.grid.counts.take((entry.loss_index, entry.cap_index, -1, slice(curve.thresholds.size)))
            return [curve._replace(held_out_counts=None, counts=counts)]
    return []


def _express_for(certified: DecisionLoss, goal_loss: DecisionLoss) -> DecisionLoss:
    """Return a loss that stops and answers as `certified`, and is scored in the population of `goal_loss`."""
    if np.array_equal(certified.shift, goal_loss.shift) and certified.ranking == goal_loss.ranking:
        return certified
    matrix = certified.shifted / goal_loss.shift[:, None]
    stopping_loss, answer_loss = certified.stopping_loss or certified, replace(certified, stopping_loss=None)
    return DecisionLoss(matrix, goal_loss.shift, certified.cap, goal_loss.ranking, stopping_loss, answer_loss)


def _get_curve(entry: _Entry, decision_loss: DecisionLoss, abstain: float | None) -> CertifiedCurve:
    grid, loss_index, cap_index, _ = entry
    thresholds = np.unique(grid.thresholds[loss_index, cap_index])[::-1]
    index = loss_index, cap_index, np.flatnonzero(grid.abstain <= (abstain or 0))[-1], slice(thresholds.size)
    cost = grid.cost[loss_index, cap_index, : thresholds.size].astype(float)
    counted = grid.held_out_counts[index], grid.counts.take(index)
    return CertifiedCurve(
        decision_loss, thresholds, grid.max_risk[index].astype(float), cost, grid.base_loss.shift, *counted
    )
