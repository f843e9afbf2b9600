"""Estimates one policy's statistics for a goal that the fit did not count.

A trace simulated from the path model gives their shape. Its error under the most similar losses that were counted is
then taken off, so the estimates are at the level of the real held-out rows.
"""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from suffice.arrays import Floats, Ints
from suffice.engine.decision_loss import DecisionLoss
from suffice.goals.curves import (
    CurveQuery,
    compute_answers,
    compute_curve,
    compute_discount,
    compute_max_risk,
    thresholds_of,
)
from suffice.goals.merits import Figures, compute_merits, smoothed
from suffice.goals.metrics import Metrics, compute_metrics
from suffice.goals.operating_point import Curve, OperatingPoint
from suffice.goals.probes import (
    DECIDED_ERROR,
    FIRST_MISS_RATE,
    ROOT_RISK,
    UNDECIDED,
    UNDECIDED_LEVELS,
    ProbeRates,
    interpolate,
)
from suffice.goals.row_outcomes import RowOutcomes
from suffice.goals.trial import Trial

if TYPE_CHECKING:
    from suffice.goals.aggregate_frontier import PolicyStatistics

_REFERENCE_POINTS = 12
_REALIZED_WEIGHT = 0.75  # of the counted rate in `steady_error` and `steady_recall`
_RISK_MARGIN = 1.003  # over the rounding of a stored risk, so that cases tied at the limit stay decided
_AUC_MERIT = 2  # its column in `Curve.merits`


class _Errors(NamedTuple):
    """By threshold: what turns a simulated statistic into the counted one."""

    cost_ratio: Floats
    cautious_ratio: Floats  # of the cautious cost to the cost
    recall: Floats  # x class, on the scale of `_stabilize`
    auc: Floats
    log_loss: Floats
    risk_ratio: Floats  # x `UNDECIDED_LEVELS`, like the rest
    undecided: Floats
    decided_error: Floats  # on the scale of `_stabilize`, like the next
    miss_rates: Floats  # x class


class _Simulation(NamedTuple):
    raw: Curve  # its `max_risk` leaves as many simulated rows undecided as that of `corrected` does real ones
    corrected: Curve
    errors: _Errors


class Simulator:
    def __init__(self, statistics: PolicyStatistics, class_counts: Ints, features: Ints) -> None:
        self._statistics, self._class_counts, self._features = statistics, class_counts, features
        self._probe_errors = dict[int, tuple[Floats, _Errors]]()

    @cached_property
    def trial(self) -> Trial:
        trace = self._statistics.path_model.simulate_trace(self._class_counts)
        # A simulated path wanders, so its last probabilities are no target to converge to.
        rule = self._statistics.rule._replace(converges=False)
        return Trial(rule, replace(trace, optimism=self._statistics.optimism))

    def compute_curve(self, query: CurveQuery) -> Curve:
        return self._simulate(query).corrected

    def compute_metrics(self, query: CurveQuery) -> Metrics:
        assert query.scored_by is not None
        raw_curve, curve, errors = self._simulate(query)
        rule = query.decision_loss, raw_curve.thresholds, raw_curve.max_risk
        raw = compute_metrics(self.trial, *rule, query.scored_by, self._features)
        reference_cost, counted, simulated = self._reference_metrics
        multiple = self.trial.held_out.length.size / self._class_counts.sum()

        def rescale(name: str) -> Floats:
            """From the simulated rows to the held-out ones, which are fewer and may come in groups."""
            counted_sum, simulated_sum = (np.nansum(getattr(metrics, name), axis=0) for metrics in (counted, simulated))
            is_known = (counted_sum > 1e-9) & (simulated_sum > 1e-9)
            default = multiple**0.5 if name.endswith("margin") else 1 / multiple
            return getattr(raw, name) * np.where(is_known, counted_sum / np.maximum(simulated_sum, 1e-9), default)

        miss_weights = self._class_counts * np.ptp(query.scored_by, axis=1)
        missed, raw_missed = (np.nan_to_num(1 - version.recall) @ miss_weights for version in (curve, raw_curve))
        margins, counts = (
            ("log_loss_margin", "mistake_loss_margin", "cost_margin"),
            ("auc_count", "accuracy_counts", "recall_counts"),
        )
        return replace(
            raw,
            auc=(raw.auc + errors.auc).clip(0, 1),
            log_loss=(raw.log_loss + errors.log_loss).clip(0),
            mistake_loss=raw.mistake_loss * (missed + 1e-9) / (raw_missed + 1e-9),
            usage=(raw.usage + interpolate(curve.cost, reference_cost, counted.usage - simulated.usage)).clip(0, 1),
            **{name: rescale(name) for name in (*margins, *counts)},
        )

    def draw_outcomes(self, point: OperatingPoint) -> RowOutcomes:
        """Return as many simulated rows as were held out, with the point's recalls and about its mean cost."""
        trace, loss = self.trial.held_out, point.decision_loss
        continuations = trace.continuations(loss.stopping_of(self.trial.policy.stopping), loss.cap)
        stops = trace.stops(continuations, thresholds_of(continuations, trace.length.size))
        cost = np.average(trace.spent[stops], axis=1, weights=loss.shift[trace.truth])
        row_stops = stops[np.abs(cost - point.cost).argmin()]
        risk = compute_answers(trace, loss, row_stops[None])[3]
        max_risk = compute_max_risk(risk, trace.truth, loss, np.array([np.clip(point.undecided, 0, 1)])).item()
        outcomes = RowOutcomes.from_trace(trace, row_stops, replace(point, most_risk=max_risk), self._features)
        is_found = outcomes.is_decided & (outcomes.label == trace.truth)
        found_counts = np.rint(np.nan_to_num(point.counted_recall) * self._class_counts)
        rng = np.random.default_rng(0)
        rows = []
        for class_index in np.flatnonzero(self._class_counts):
            members = rng.permutation(np.flatnonzero(trace.truth == class_index))
            found_count = int(min(found_counts[class_index], self._class_counts[class_index]))
            counts = found_count, self._class_counts[class_index] - found_count
            for candidates, count in zip(
                (members[is_found[members]], members[~is_found[members]]), counts, strict=True
            ):
                rows.append(np.resize(candidates if candidates.size else members, count))
        return outcomes.take(np.concatenate(rows))._replace(group=np.arange(self._class_counts.sum()))

    def _simulate(self, query: CurveQuery) -> _Simulation:
        trace, loss = self.trial.held_out, query.decision_loss
        continuations = trace.continuations(loss.stopping_of(self.trial.policy.stopping), loss.cap)
        is_searched = query.thresholds is None or query.known is not None
        thresholds = thresholds_of(continuations, trace.length.size) if is_searched else np.array(query.thresholds)
        stops = trace.stops(continuations, thresholds)
        nearest = self._statistics.probes.find_nearest(loss)
        if query.known is not None:
            cost, shift = query.known[:2]
            raw_cost = np.average(trace.spent[stops], axis=1, weights=shift[trace.truth])
            corrected_cost = np.maximum.accumulate(raw_cost * self._interpolate_errors(nearest, raw_cost).cost_ratio)
            matched = np.maximum.accumulate(np.abs(corrected_cost - cost[:, None]).argmin(axis=1))
            thresholds, stops = thresholds[matched], stops[matched]
        errors = self._interpolate_errors(
            nearest, np.average(trace.spent[stops], axis=1, weights=loss.shift[trace.truth])
        )
        max_risk = raw_max_risk = np.full(thresholds.size, np.inf)
        level = None
        undecided = np.full(thresholds.size, query.undecided)
        if query.known is not None and query.known.undecided is not None:
            undecided = query.known.undecided
        if undecided.max() >= UNDECIDED_LEVELS[0]:
            raw_risks = compute_max_risk(compute_answers(trace, loss, stops)[3], trace.truth, loss, UNDECIDED_LEVELS).T
            level = np.interp(undecided, UNDECIDED_LEVELS, np.arange(UNDECIDED_LEVELS.size))
            raw_max_risk, max_risk = (
                _take_levels(risks, level) for risks in (raw_risks, raw_risks * errors.risk_ratio)
            )
        raw = compute_curve(self.trial, query._replace(thresholds=thresholds, max_risk=raw_max_risk), 1)
        corrected = self._correct_rates(raw, query, errors, level)
        corrected = replace(
            corrected,
            thresholds=thresholds if query.thresholds is None else query.thresholds,
            max_risk=max_risk if query.max_risk is None else query.max_risk,
        )
        return _Simulation(raw, self._correct_merits(raw, corrected, query, errors, nearest), errors)

    def _correct_rates(self, raw: Curve, query: CurveQuery, errors: _Errors, level: Floats | None) -> Curve:
        """`level` is each threshold's position among `UNDECIDED_LEVELS`, if cases are left undecided."""
        loss = query.decision_loss
        class_weights = self._weigh_classes(loss)
        cost = np.maximum.accumulate(np.minimum(raw.cost * errors.cost_ratio, loss.cap))
        recall = _add_stabilized(raw.recall, errors.recall)
        accuracy, undecided = np.nan_to_num(recall) @ class_weights, raw.undecided
        if level is not None:
            undecided = (raw.undecided + _take_levels(errors.undecided, level)).clip(0, 1)
            accuracy = 1 - _add_stabilized(1 - raw.accuracy, _take_levels(errors.decided_error, level))
            recall = 1 - _add_stabilized(1 - raw.recall, _take_levels(errors.miss_rates, level))
        if (known := query.known) is not None and np.array_equal(known.shift, loss.shift):
            cost = known.cost
        if known is not None and known.recall is not None and known.undecided is not None:
            recall, undecided = known.recall, known.undecided
            accuracy = np.nan_to_num(recall) @ class_weights / np.maximum(1 - undecided, 1e-9)
        accuracy = accuracy.clip(0, 1)
        counted = self._statistics.exact_curves[0].curve
        return replace(
            raw,
            cost=cost,
            cautious_cost=np.minimum(cost * errors.cautious_ratio, loss.cap),
            accuracy=accuracy,
            undecided=undecided,
            recall=recall,
            discount=compute_discount(cost, accuracy, self._statistics.optimism) * (not query.is_stated),
            steady_error=raw.steady_error - _REALIZED_WEIGHT * (accuracy - raw.accuracy),
            steady_recall=raw.steady_recall + _REALIZED_WEIGHT * np.nan_to_num(recall - raw.recall),
            independent_rows=counted.independent_rows,
            effective_rows=counted.effective_rows,
        )

    def _correct_merits(
        self, raw: Curve, curve: Curve, query: CurveQuery, errors: _Errors, nearest: dict[int, float]
    ) -> Curve:
        """Return `curve` with the statistics that choose among its points at the level of its rates."""
        loss, probes = query.decision_loss, self._statistics.probes
        scored_by = loss.matrix if query.scored_by is None else query.scored_by
        class_weights = self._weigh_classes(loss)
        miss_weights = class_weights * np.ptp(scored_by, axis=1)
        raw_auc = np.nan_to_num(raw.merits[:, _AUC_MERIT])
        raw_loss = (raw.steady_loss - loss.ranking * (1 - raw_auc)) / ((1 - loss.ranking) or 1)
        missed, raw_missed = (np.nan_to_num(1 - version.recall) @ miss_weights for version in (curve, raw))
        auc = (raw.merits[:, _AUC_MERIT] + errors.auc).clip(0, 1)
        miss_scale = np.minimum(raw_loss / (raw_missed + 1e-300), 1)  # a plan's misses may be the cheaper ones
        observed_loss = np.maximum(raw_loss + _REALIZED_WEIGHT * miss_scale * (missed - raw_missed), 0)
        observed = steady = Figures(
            observed_loss, curve.accuracy, curve.recall[:, self._class_counts > 0].mean(axis=1), auc
        )
        if probes.projected is not None and not np.isfinite(curve.max_risk).any():
            projected = sum(
                weight * interpolate(curve.cost, probes.held_out.cost[index], probes.projected[index].astype(float))
                for index, weight in nearest.items()
            )
            held_out, training = (
                Figures(
                    (1 - rates[:, :-1]) @ miss_weights,
                    rates[:, :-1] @ class_weights,
                    rates[:, :-1].mean(axis=1),
                    rates[:, -1],
                )
                for rates in np.swapaxes(projected, 0, 1)
            )
            steady = smoothed(observed, held_out, training)
        y_encoded = np.repeat(np.arange(class_weights.size), self._class_counts)
        steady_loss, *spreads = compute_merits(observed, steady, curve.steady_error, y_encoded, loss.ranking)
        changes = steady.accuracy - observed.accuracy, steady.mean_recall - observed.mean_recall
        merits = np.column_stack([*changes, steady.auc, *spreads])
        return replace(curve, steady_loss=steady_loss, merits=merits, is_smooth=steady is not observed)

    def _interpolate_errors(self, nearest: dict[int, float], raw_cost: Floats) -> _Errors:
        by_probe = [(weight, *self._compute_probe_errors(index)) for index, weight in nearest.items()]
        return _Errors._make(
            sum(weight * interpolate(raw_cost, knots, errors[field]) for weight, knots, errors in by_probe)
            for field in range(len(_Errors._fields))
        )

    def _weigh_classes(self, loss: DecisionLoss) -> Floats:
        return self._class_counts * loss.shift / (self._class_counts @ loss.shift)

    def _compute_probe_errors(self, index: int) -> tuple[Floats, _Errors]:
        """Return a probe's simulated costs, and the simulation's errors at those."""
        if index in self._probe_errors:
            return self._probe_errors[index]
        probes, trace = self._statistics.probes, self.trial.held_out
        loss, counted = probes.get_loss(index), probes.held_out.take(index)
        has_auc = not np.isnan(counted.auc).any()
        continuations = trace.continuations(loss.stopping_of(self.trial.policy.stopping), loss.cap)
        simulated = ProbeRates.from_trace(trace, loss, trace.stops(continuations, probes.thresholds[index]), has_auc)
        auc_error = np.nan_to_num(counted.auc - simulated.auc)
        if index and not has_auc:
            knots, first_errors = self._compute_probe_errors(0)
            auc_error = np.interp(simulated.cost, knots, first_errors.auc)
        # Less a rounding error, or a budget of exactly the first price would buy nothing.
        training_cost = counted.cost if probes.training is None else probes.training.cost[index, :, 0] * (1 - 1e-6)
        recall_error = _stabilize(counted.recall) - _stabilize(simulated.recall)
        recall_error[0] = 0  # with nothing measured, the simulation is exact but for ties
        abstention, simulated_abstention = (
            np.moveaxis(counted.abstention, 2, 0),
            np.moveaxis(simulated.abstention, 2, 0),
        )
        errors = _Errors(
            _divide(counted.cost, simulated.cost),
            _divide(np.maximum(training_cost, counted.cost), counted.cost),
            recall_error,
            auc_error,
            counted.log_loss - simulated.log_loss,
            _divide(abstention[ROOT_RISK], simulated_abstention[ROOT_RISK]) ** 2 * _RISK_MARGIN,
            abstention[UNDECIDED] - simulated_abstention[UNDECIDED],
            _stabilize(abstention[DECIDED_ERROR]) - _stabilize(simulated_abstention[DECIDED_ERROR]),
            _stabilize(counted.abstention[..., FIRST_MISS_RATE:])
            - _stabilize(simulated.abstention[..., FIRST_MISS_RATE:]),
        )
        return self._probe_errors.setdefault(index, (simulated.cost, errors))

    @cached_property
    def _reference_metrics(self) -> tuple[Floats, Metrics, Metrics]:
        """Some costs on the fit's own curve, with their counted and their simulated metrics."""
        exact = self._statistics.exact_curves[0]
        indices = np.unique(np.append(np.linspace(1, exact.curve.cost.size - 1, _REFERENCE_POINTS).astype(int), 0))
        curve, loss = exact.curve.take(indices), exact.decision_loss
        simulated = compute_metrics(self.trial, loss, curve.thresholds, curve.max_risk, loss.matrix, self._features)
        return curve.cost, exact.get_metrics(indices), simulated


def _stabilize(rate: Floats) -> Floats:
    """On this scale a rate's standard error is the same at any level, so an error carries over to other rates."""
    return np.arcsin(np.sqrt(rate.astype(float).clip(0, 1)))


def _add_stabilized(rate: Floats, error: Floats) -> Floats:
    return np.sin((_stabilize(rate) + error).clip(0, np.pi / 2)) ** 2


def _divide(numerator: Floats, denominator: Floats) -> Floats:
    return np.where(denominator > 0, numerator / np.maximum(denominator, 1e-300), 1)


def _take_levels(values: Floats, level: Floats) -> Floats:
    """Return each row of `values`, which is threshold x level, interpolated at its position in `level`."""
    weights = np.maximum(1 - np.abs(level[:, None] - np.arange(values.shape[1])), 0)
    return np.einsum("tl,tl...->t...", weights, values)
