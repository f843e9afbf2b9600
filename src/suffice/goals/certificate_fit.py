"""Counts the failures of a family of decision rules on the certification trace."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from suffice.arrays import Floats, Ints
from suffice.data.privacy import MIN_CELL_ROWS
from suffice.engine.decision_loss import DecisionLoss
from suffice.goals.certificate import CertificateGrid, build_weighted_loss
from suffice.goals.class_weights import MAX_CLASSES_WITH_OWN_STOPS, list_caps, list_class_weights
from suffice.goals.curves import THRESHOLD_COUNT, compute_answers, compute_max_risk, count_by_class, select_thresholds
from suffice.goals.failure_counts import FailureCounter, FailureCounts
from suffice.goals.trial import Trial

_FINE_ABSTAIN = 0.0, 0.01, 0.02, 0.03, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5
_COARSE_ABSTAIN = 0.0, 0.05, 0.1, 0.2
_CAPPED_ABSTAIN = 0.0, 0.1
_WEIGHTED_THRESHOLDS, _CAPPED_THRESHOLDS = 30, 8
_CAP_COUNT = 14
_RISK_STEPS = 256


def fit_certificate(
    trial: Trial, goal_losses: Sequence[DecisionLoss], abstain: float, get_undecided: Callable[[float], float]
) -> tuple[CertificateGrid, ...]:
    """Return a fine grid for each of `goal_losses`, one of class weightings, and a coarse one of those under caps.

    `abstain` is the fit's own limit. `get_undecided` gives the fraction of cases to leave undecided under a limit.
    """
    fitter = _GridFitter(trial, abstain, get_undecided)
    class_count, max_cost = goal_losses[0].shift.size, goal_losses[0].cap
    plain_loss = DecisionLoss(1 - np.eye(class_count), goal_losses[0].shift, max_cost)
    fitted_cap, even_weights = np.array([max_cost]), np.ones((1, class_count))
    fine_weights, coarse_weights = (list_class_weights(trial.held_out, is_fine) for is_fine in (True, False))
    grids = [fitter.fit_grid(loss, even_weights, fitted_cap, _FINE_ABSTAIN, THRESHOLD_COUNT) for loss in goal_losses]
    grids.append(fitter.fit_grid(plain_loss, fine_weights, fitted_cap, _COARSE_ABSTAIN, _WEIGHTED_THRESHOLDS))
    if (caps := list_caps(trial.held_out, max_cost, _CAP_COUNT)).size:
        grids.append(fitter.fit_grid(plain_loss, coarse_weights, caps, _CAPPED_ABSTAIN, _CAPPED_THRESHOLDS))
    return tuple(grids)


class _GridFitter:
    def __init__(self, trial: Trial, abstain: float, get_undecided: Callable[[float], float]) -> None:
        assert trial.certification is not None
        self._held_out, self._stopping = trial.held_out, trial.policy.stopping
        self._counter = FailureCounter(trial.certification)
        self._abstain, self._get_undecided = abstain, get_undecided

    def fit_grid(
        self, base_loss: DecisionLoss, weights: Floats, caps: Floats, limits: Sequence[float], max_count: int
    ) -> CertificateGrid:
        class_count = base_loss.shift.size
        shares_stops = class_count > MAX_CLASSES_WITH_OWN_STOPS
        abstain = np.union1d(limits, self._abstain)
        undecided = np.array([self._get_undecided(limit) for limit in abstain])
        rules, stops_by_cap = [], {}
        for index, cap in product(range(len(weights)), caps):
            loss = build_weighted_loss(base_loss, weights[index], cap, shares_stops)
            if not (shares_stops and cap in stops_by_cap):
                stops_by_cap[cap] = self._find_stops(loss, max_count)
            thresholds, held_out_stops, certification_stops = stops_by_cap[cap]
            cost, max_risk, held_out_counts = self._count_held_out(loss, held_out_stops, undecided)
            next_loss = base_loss.with_weights(weights[min(index + 1, len(weights) - 1)]) if class_count == 2 else None
            counts = count_rule_failures(self._counter, loss, certification_stops, max_risk, next_loss)
            rules.append([thresholds[None], cost[None], max_risk, held_out_counts, *vars(counts).values()])
        stacked = [_stack_padded(arrays, (len(weights), caps.size)) for arrays in zip(*rules, strict=True)]
        by_rule = stacked[0][:, :, 0], stacked[1][:, :, 0], stacked[2], stacked[3], FailureCounts(*stacked[4:])
        return CertificateGrid(base_loss, weights, shares_stops, caps, abstain, *by_rule)

    def _find_stops(self, loss: DecisionLoss, max_count: int) -> tuple[Floats, Ints, Ints]:
        """Return thresholds, and the held-out and certification stops at those."""
        held_out, certification, stopping = self._held_out, self._counter.trace, loss.stopping_of(self._stopping)
        continuations = held_out.continuations(stopping, loss.cap)
        thresholds = select_thresholds(held_out, continuations, MIN_CELL_ROWS, max_count)
        certification_stops = certification.stops(certification.continuations(stopping, loss.cap), thresholds)
        return thresholds, held_out.stops(continuations, thresholds), certification_stops

    def _count_held_out(self, loss: DecisionLoss, stops: Ints, undecided: Floats) -> tuple[Floats, Floats, Ints]:
        """Return one weighting's `cost`, `max_risk` and `held_out_counts` under one cap."""
        y_encoded = self._held_out.truth
        weight = loss.shift[y_encoded] / loss.shift[y_encoded].mean()
        label, risk = compute_answers(self._held_out, loss, stops)[2:]
        max_risk = _round_up_risk(compute_max_risk(risk, y_encoded, loss, undecided))
        is_undecided = risk > max_risk[:, :, None].astype(float)
        missed = count_by_class(is_undecided | (label != y_encoded), y_encoded, loss.shift.size)
        counts = np.dstack([np.rint(is_undecided @ weight), missed]).astype(np.uint16)
        return _round_down_cost(self._held_out.spent[stops] @ weight / weight.size), max_risk, counts


def count_rule_failures(
    counter: FailureCounter, loss: DecisionLoss, stops: Ints, max_risk: Floats, other_loss: DecisionLoss | None = None
) -> FailureCounts:
    """Return variant x threshold. The variants are the rows of `max_risk`, and then any with `other_loss`.

    In that last one no row is undecided, and a row is right only if it is under both losses.
    """
    trace = counter.trace

    def score_rows(decision_loss: DecisionLoss) -> tuple[Floats, Floats]:
        label, risk = compute_answers(trace, decision_loss, stops)[2:]
        is_right = label == trace.truth
        if trace.reuse.size:
            reliable_stops = np.minimum(stops, counter.last_reliable_state)
            is_right &= compute_answers(trace, decision_loss, reliable_stops)[2] == trace.truth
        return is_right, risk

    is_right, risk = score_rows(loss)
    is_decided = risk <= max_risk[:, :, None].astype(float)
    is_right = np.broadcast_to(is_right, is_decided.shape)
    if other_loss is not None:
        is_right = np.concatenate([is_right, is_right[:1] & score_rows(other_loss)[0]])
        is_decided = np.concatenate([is_decided, np.ones_like(is_decided[:1])])
    return counter.count_failures(stops, is_decided, is_right)


def _round_up_risk(risk: Floats) -> Floats:
    """Return `risk` with a short mantissa, which is no row's own and packs well. Ties at it stay decided."""
    mantissa, exponent = np.frexp(risk * (1 + 1e-5))
    return np.ldexp(np.ceil(mantissa * _RISK_STEPS) / _RISK_STEPS, exponent).astype(np.float32)


def _round_down_cost(cost: Floats) -> Floats:
    """Return `cost` in single precision, in which it still fits a budget that it equals."""
    rounded = cost.astype(np.float32)
    return np.where(rounded > cost, np.nextafter(rounded, np.float32(0)), rounded)


def _stack_padded(arrays: Sequence[Floats], leading_shape: tuple[int, int]) -> Floats:
    """Stack arrays whose second axis is by threshold. A short one repeats its last entry."""
    length = max(array.shape[1] for array in arrays)
    padded = np.array([array[:, np.minimum(np.arange(length), array.shape[1] - 1)] for array in arrays])
    return padded.reshape(*leading_shape, *padded.shape[1:])
