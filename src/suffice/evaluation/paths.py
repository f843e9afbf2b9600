"""The cases in a plan's traces: how they ended, and the way there of a few."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from suffice.arrays import Floats, Ints
from suffice.engine.decision_loss import least_risk
from suffice.engine.stopping.stop_lines import stop_line
from suffice.engine.trace import Trace
from suffice.goals.trace_frontier import TraceFrontier
from suffice.plans.table import TablePlan


@dataclass(frozen=True, eq=False)
class Path:
    """One case's belief in its final answer, before any feature and after each."""

    title: str
    truth: Any
    answer: Any
    cost: float
    features: tuple[str, ...]
    probability: Floats
    upper: Floats  # above it the case would have stopped; NaN where it could not
    lower: Floats  # of two classes, below it the case would have stopped for the other
    is_simulated: bool


def trace_rows(plan: TablePlan, values: Floats, y_encoded: Ints) -> Trace:
    """Return the paths of new rows, as far as any goal would take them. `values` has all the table's columns."""
    policy = plan.policy
    return policy.calibrated(policy.trace(values[:, policy.features], y_encoded, np.arange(y_encoded.size)))


def telling_paths(plan: TablePlan, trace: Trace | None = None) -> list[Path]:
    """A cheap case, a typical one, an expensive one, and a mistake if there is any.

    Without a `trace`, they are simulated from the plan's held-out statistics.
    """
    is_simulated = trace is None and not isinstance(plan.frontier, TraceFrontier)
    trace = trace or plan.frontier.get_held_out_trace(plan.point.policy)
    stops = plan.point.find_stops(trace, plan.policy.stopping)
    label = least_risk(plan.point.decision_loss.weigh(trace.answer[stops])[1])[0]
    by_cost = np.argsort(trace.spent[stops], kind="stable")
    wrong = (label != trace.truth)[by_cost]
    right, mistaken = by_cost[~wrong], by_cost[wrong]
    picks = [("A cheap case", right, 0.05), ("A typical case", right, 0.5), ("An expensive case", right, 0.98)]
    picks.append(("A mistake", mistaken, 0.5))
    chosen = {int(rows[int(rank * rows.size)]): title for title, rows, rank in picks if rows.size}
    paths = []
    for row, title in chosen.items():
        states = slice(trace.first[row], stops[row] + 1)
        answer = int(label[row])
        belief = trace.belief[states].astype(np.float64)
        worth = trace.worth[states]
        lines = [
            _line(plan, belief, worth, own, own == answer) for own in (answer, 1 - answer)[: 1 + (belief.shape[1] == 2)]
        ]
        lower = 1 - lines[1] if lines[1:] else np.full(worth.size, np.nan)
        met = lines[0] < lower  # of two boundaries that meet, neither passes the other
        upper, lower = (np.where(met, 0.5, own) for own in (lines[0], lower))
        features = tuple(plan.columns.names[feature] for feature in trace.feature[states][:-1])
        probability = plan.point.decision_loss.weigh(belief)[0][:, answer]
        truth = plan.classes_[trace.truth[row]]
        cost = trace.spent[stops[row]]
        if is_simulated:  # its prices are means over several features
            cost = plan.costs.bill(np.isin(np.arange(len(plan.columns.names)), trace.feature[states][:-1])[None])[0]
        paths.append(Path(title, truth, plan.classes_[answer], cost, features, probability, upper, lower, is_simulated))
    return paths


def _line(plan: TablePlan, belief: Floats, worth: Floats, label: int, nearest: bool) -> Floats:
    """The stopping rule sees beliefs about the training population; the user sees them under any class_prior."""
    line = stop_line(plan.decision_policy.parts.stopping, plan.point.threshold, belief, worth, label, nearest)
    shift = plan.point.decision_loss.shift
    others = np.delete(belief, label, axis=1) + 1e-30
    theirs = others @ np.delete(shift, label) / others.sum(axis=1)
    return line * shift[label] / (line * shift[label] + (1 - line) * theirs)
