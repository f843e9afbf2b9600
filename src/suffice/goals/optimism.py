"""The selection bias of a curve, whose best plans were picked on the very rows that score them.

This is the bootstrap correction of Tsamardinos, Greasidou and Borboudakis (2018): pick on a resample of the groups,
score on the groups that it left out, and compare.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy

from suffice.arrays import Floats
from suffice.engine.decision_loss import DecisionLoss, least_risk
from suffice.goals.auc import areas, memberships
from suffice.goals.curves import thresholds_of
from suffice.goals.trial import Trial

_RESAMPLES = 200
_MOST_UNITS = 500  # more groups than this are resampled in bundles, which is as good and quicker
_COSTS = 12


def optimism(trials: Sequence[Trial], decision_loss: DecisionLoss) -> Floats:
    """Some mean costs; how much accuracy to take off the best plan within each; and, if it counts, how much AUC."""
    group = np.unique(trials[0].held_out.group, return_inverse=True)[1]
    unit = group % _MOST_UNITS
    weight = decision_loss.shift[trials[0].held_out.truth]
    by_unit = scipy.sparse.csr_array((weight, (np.arange(unit.size), unit)))
    by_policy = [_by_plan(trial, decision_loss, by_unit) for trial in trials]
    cost, *figures = map(np.concatenate, zip(*by_policy, strict=True))
    size = np.bincount(unit, weight)
    cost = cost.sum(axis=1) / weight.sum()
    if size.size < 3 or not cost.any():
        return np.zeros((2, 1))
    budgets = np.geomspace(cost[cost > 0].min(), cost.max(), _COSTS)
    return np.array([[0, *budgets], *([0, *_amounts(own, size, cost, budgets)] for own in figures)])


def _amounts(figure: Floats, size: Floats, cost: Floats, budgets: Floats) -> Iterator[float]:
    """`figure` is plan x unit, summed over the unit's rows."""
    draws = np.random.default_rng(0).multinomial(size.size, np.full(size.size, 1 / size.size), _RESAMPLES).T
    left_out = (draws == 0)[:, (draws == 0).any(axis=0)]
    picking = figure @ draws[:, (draws == 0).any(axis=0)]
    scored = figure @ left_out / (size @ left_out)
    for budget in budgets:
        within = np.flatnonzero(cost <= budget * (1 + 1e-9))
        shown = within[figure[within].sum(axis=1).argmax()]
        # The shown plan is scored on the same left-out groups, so that their noise cancels.
        picked = scored[within[picking[within].argmax(axis=0)], np.arange(scored.shape[1])]
        yield max(0.0, np.mean(scored[shown] - picked))


def _by_plan(trial: Trial, decision_loss: DecisionLoss, by_unit: scipy.sparse.csr_array) -> list[Floats]:
    """For each of a policy's plans and each unit: the cost, the cases that were right, and their part in the AUC."""
    trace = trial.held_out
    continuations = trace.continuations(decision_loss.stopping_of(trial.policy.stopping), decision_loss.cap)
    stops = trace.stops(continuations, thresholds_of(continuations, trace.length.size))
    proba, risks = decision_loss.weigh(trace.answer)
    figures = [trace.spent[stops], (least_risk(risks)[0] == trace.truth[trace.row])[stops]]
    if decision_loss.ranking:
        weight = decision_loss.shift[trace.truth]
        influence = np.zeros(stops.shape)
        area = areas(proba, stops, memberships(trace.truth, weight, proba.shape[1]), influence)
        figures.append(np.nan_to_num(area)[:, None] + influence * weight.sum() / weight)
    return [own @ by_unit for own in figures]
