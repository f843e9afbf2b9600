"""The frontier of a fit whose per-row traces are at hand: during the fit, or from a file of format 1 or 2."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from suffice.arrays import Floats, Ints, Labels
from suffice.data.privacy import MIN_CELL_ROWS
from suffice.engine.trace import Trace
from suffice.goals.aggregate_frontier import AggregateFrontier, ExactCurve, PolicyStatistics
from suffice.goals.certificate_fit import count_rule_failures, fit_certificate
from suffice.goals.curves import CurveQuery, compute_curve
from suffice.goals.failure_counts import CertificationSet, FailureCounter, FailureCounts
from suffice.goals.frontier import Frontier
from suffice.goals.goal import Goal
from suffice.goals.influence import compute_influence
from suffice.goals.metrics import Metrics, compute_metrics
from suffice.goals.operating_point import Curve, OperatingPoint
from suffice.goals.path_model_fit import fit_path_model
from suffice.goals.probes_fit import fit_probes
from suffice.goals.promises import Candidates, list_leaning_points
from suffice.goals.reference_rates import ReferenceRates
from suffice.goals.row_outcomes import RowOutcomes
from suffice.goals.trial import RuleOnly, Stops, Trial

_DIGESTED_STATES = 1000
_MAX_CLASSES_WITH_AUC_CURVE = 32


class TraceFrontier(Frontier):
    def __init__(
        self,
        classes: Labels,
        prior: Floats,
        trials: Sequence[Trial],
        features: Ints | None = None,
        is_migrated: bool = False,
        *,
        is_external: bool = False,
        promise_frontier: Frontier | None = None,
    ) -> None:
        """If it `is_migrated`, it gives the thresholds and fingerprints of the release that wrote the traces."""
        self.classes, self.prior, self.trials, self.is_migrated = classes, prior, trials, is_migrated
        self.class_counts = np.bincount(trials[0].held_out.truth, minlength=classes.size)
        self.group_count = np.unique(trials[0].held_out.group).size
        certification = trials[0].certification
        self.certification = None if certification is None else CertificationSet.from_trace(certification, is_external)
        self.promise_frontier = promise_frontier
        if features is None:
            traces = [trace for trial in trials for trace in (trial.held_out, trial.training) if trace is not None]
            features = np.flatnonzero(
                np.bincount(np.concatenate([trace.feature[trace.feature >= 0] for trace in traces]))
            )
        self.features = features.astype(np.int64)
        self._min_rows = 1 if is_migrated else MIN_CELL_ROWS

    def aggregate(self, goal: Goal | None, *other_goals: Goal) -> AggregateFrontier:
        """Return the frontier without the traces. With no `goal`, it has no points.

        The curves of the fit's `goal`, of `other_goals`, and of the goals that need no weights stay exact.
        """
        if goal is None:
            return self._build_aggregate(())
        default_goal = goal.without_aims()
        goals = [goal, default_goal, *other_goals]
        goals += [replace(default_goal, objective="auc")] * (self.classes.size <= _MAX_CLASSES_WITH_AUC_CURVE)
        goals += [replace(default_goal, error=0.5)] * bool(self.certification)
        queries = {(query.decision_loss.key, query.undecided): query for query in map(self.build_query, goals)}
        losses = list({query.decision_loss.key: query.decision_loss for query in queries.values()}.values())
        stated_queries = [query for query in map(self.build_stated_query, goals) if query is not None][:1]
        get_path_model = cache(lambda trace: fit_path_model(trace, self.prior))  # the rules of a series share one trace

        def summarize_policy(policy: int, trial: Trial) -> PolicyStatistics:
            curves = [
                self._build_exact_curve(trial, query) for query in [*queries.values(), *stated_queries * (policy == 0)]
            ]
            certificate = trial.certification and fit_certificate(
                trial, losses, goal.abstain or 0.0, self.get_undecided_fraction
            )
            return PolicyStatistics(
                RuleOnly(trial.policy.stopping, trial.policy.stated, trial.policy.converges),
                tuple(curves),
                get_path_model(trial.held_out),
                fit_probes(trial, losses[0], self.prior, self.features),
                trial.held_out.optimism,
                certificate or (),
                _compute_digest(trial.held_out),
            )

        aggregate = self._build_aggregate(tuple(summarize_policy(*entry) for entry in enumerate(self.trials)))
        return replace(aggregate, promise_frontier=self.promise_frontier and self.promise_frontier.aggregate(goal))

    def _build_aggregate(self, policies: tuple[PolicyStatistics, ...]) -> AggregateFrontier:
        counts = self.class_counts, self.group_count
        return AggregateFrontier(self.classes, self.prior, *counts, self.features, self.certification, policies)

    def _build_exact_curve(self, trial: Trial, query: CurveQuery) -> ExactCurve:
        curve, loss = compute_curve(trial, query, MIN_CELL_ROWS), query.decision_loss
        metrics = compute_metrics(trial, loss, curve.thresholds, curve.max_risk, loss.matrix, self.features)
        return ExactCurve.from_metrics(query, curve, metrics, int(self.class_counts.sum()))

    @property
    def rules(self) -> Sequence[Stops]:
        return [trial.policy for trial in self.trials]

    def compute_curve(self, policy: int, query: CurveQuery) -> Curve:
        return compute_curve(self.trials[policy], query, self._min_rows)

    def _compute_policy_metrics(self, points: list[OperatingPoint], scored_by: Floats) -> Metrics:
        thresholds, max_risk = np.array([(point.threshold, point.most_risk) for point in points]).T
        trial = self.trials[points[0].policy]
        return compute_metrics(trial, points[0].decision_loss, thresholds, max_risk, scored_by, self.features)

    def list_candidates(self, goal: Goal) -> Candidates:
        query = self.build_query(goal)
        counters = [FailureCounter(trial.certification) for trial in self.trials if trial.certification is not None]

        def compute_leaning_points(class_weights: Floats) -> list[OperatingPoint]:
            loss = query.decision_loss.with_weights(class_weights)
            return self._compute_all_points(query._replace(decision_loss=loss, scored_by=query.decision_loss.matrix))

        def count_failures(point: OperatingPoint) -> FailureCounts:
            counter = counters[point.policy]
            stops = self._find_stops(counter.trace, point)[None]
            return count_rule_failures(counter, point.decision_loss, stops, np.array([[point.most_risk]])).take((0, 0))

        points = self._list_choices(goal)
        leaning_points = list_leaning_points(points, goal, self.class_counts, compute_leaning_points)
        return Candidates(points + leaning_points, count_failures)

    def compute_influence(self, point: OperatingPoint) -> Floats:
        trace = self.get_held_out_trace(point.policy)
        return compute_influence(
            trace, self._find_stops(trace, point)[None], self.prior, self.features, self._min_rows
        )[0]

    def get_held_out_trace(self, policy: int) -> Trace:
        return self.trials[policy].held_out

    def compute_held_out_outcomes(self, point: OperatingPoint) -> RowOutcomes:
        trace = self.get_held_out_trace(point.policy)
        return RowOutcomes.from_trace(trace, self._find_stops(trace, point), point, self.features)

    def compute_training_outcomes(self, point: OperatingPoint) -> RowOutcomes | None:
        trace = self.trials[point.policy].training
        if trace is None:
            return None
        return RowOutcomes.from_trace(trace, self._find_stops(trace, point), point, self.features)

    def list_reference_rates(
        self, point: OperatingPoint, counted: list[ReferenceRates], metrics: Metrics
    ) -> list[ReferenceRates]:
        return counted

    def get_digest(self, policy: int) -> bytes:
        trace = self.get_held_out_trace(policy)
        return trace.belief[:_DIGESTED_STATES].tobytes() if self.is_migrated else _compute_digest(trace).encode()

    def _find_stops(self, trace: Trace, point: OperatingPoint) -> Ints:
        return point.find_stops(trace, self.rules[point.policy].stopping)


def _compute_digest(trace: Trace) -> str:
    return hashlib.blake2b(trace.belief[:_DIGESTED_STATES].tobytes(), digest_size=8).hexdigest()
