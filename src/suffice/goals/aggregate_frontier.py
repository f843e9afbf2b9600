"""The frontier that a plan keeps: statistics of at least ten rows each, from which any goal is served."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from suffice.arrays import Floats, Ints, Labels
from suffice.engine.decision_loss import DecisionLoss
from suffice.engine.trace import Trace
from suffice.errors import SufficeError
from suffice.goals.certificate import CertificateGrid, has_decision_loss, select_certified_curves
from suffice.goals.curves import CurveQuery, KnownRates
from suffice.goals.failure_counts import CertificationSet, FailureCounts
from suffice.goals.frontier import Frontier
from suffice.goals.goal import Goal
from suffice.goals.metrics import Metrics
from suffice.goals.operating_point import Curve, OperatingPoint
from suffice.goals.path_model import PathModel
from suffice.goals.probes import Probes
from suffice.goals.promises import Candidates, Promise
from suffice.goals.reference_rates import COUNT, MEAN, ReferenceRates, build_binary_rates
from suffice.goals.row_outcomes import RowOutcomes
from suffice.goals.simulator import Simulator
from suffice.goals.trial import RuleOnly, Stops
from suffice.runtime.stored import stored

_SIMULATED_ROW_WEIGHT = 0.5  # of a held-out row, to allow for the simulation's own error
_REFUSAL_HINT = (
    " A fitted plan can promise only a fixed family of class weights, max_cost and abstain values, and this goal is "
    "not among them. Fit again with the goal, to test its own rules."
)


@stored("ExactCurve", "decision_loss undecided is_stated curve metrics row_count usage_increments", since=3)
@dataclass(frozen=True, eq=False)
class ExactCurve:
    """A curve that was counted on the held-out rows."""

    decision_loss: DecisionLoss
    undecided: float
    is_stated: bool
    curve: Curve
    metrics: Metrics  # without the usage, which would take most of the file
    row_count: int
    usage_increments: Ints  # threshold x feature: the rows that acquire it and did not at the threshold before

    @classmethod
    def from_metrics(cls, query: CurveQuery, curve: Curve, metrics: Metrics, row_count: int) -> ExactCurve:
        increments = np.diff(np.rint(metrics.usage * row_count), axis=0, prepend=0).astype(np.uint16)
        metrics = replace(metrics, usage=metrics.usage[:, :0])
        return cls(query.decision_loss, float(query.undecided), query.is_stated, curve, metrics, row_count, increments)

    def get_metrics(self, indices: Ints) -> Metrics:
        usage = self.usage_increments.cumsum(axis=0)[indices] / self.row_count
        return replace(self.metrics.take(indices), usage=usage.astype(np.float32))

    def find_indices(self, decision_loss: DecisionLoss, thresholds: Floats, max_risk: Floats) -> Ints | None:
        """Return where these rules stand on the curve, or None unless all do."""
        if decision_loss.key != self.decision_loss.key:
            return None
        indices = np.searchsorted(-self.curve.thresholds, -thresholds).clip(max=self.curve.thresholds.size - 1)
        is_same = (self.curve.thresholds[indices] == thresholds) & (self.curve.max_risk[indices] == max_risk)
        return indices if is_same.all() else None


@stored("PolicyStatistics", "rule exact_curves path_model probes optimism certificate digest", since=3)
@dataclass(frozen=True, eq=False)
class PolicyStatistics:
    rule: RuleOnly
    exact_curves: tuple[ExactCurve, ...]  # the first is that of the fit's own goal
    path_model: PathModel
    probes: Probes
    optimism: Floats  # as in `Trace`
    certificate: tuple[CertificateGrid, ...]
    digest: str


@stored(
    "Frontier",
    "classes prior class_counts group_count features certification policies",
    since=3,
    added="promise_frontier",
)
@dataclass(frozen=True, eq=False)
class AggregateFrontier(Frontier):
    classes: Labels
    prior: Floats
    class_counts: Ints
    group_count: int
    features: Ints
    certification: CertificationSet | None
    policies: tuple[PolicyStatistics, ...]
    promise_frontier: Frontier | None = None

    def aggregate(self, goal: Goal | None, *other_goals: Goal) -> AggregateFrontier:
        return self

    @property
    def rules(self) -> Sequence[Stops]:
        return [statistics.rule for statistics in self.policies]

    def compute_curve(self, policy: int, query: CurveQuery) -> Curve:
        loss = query.decision_loss
        if query.scored_by is None or np.array_equal(query.scored_by, loss.matrix):
            for exact in self.policies[policy].exact_curves:
                if exact.is_stated != query.is_stated:
                    continue
                if query.thresholds is not None and query.max_risk is not None:
                    if (indices := exact.find_indices(loss, query.thresholds, query.max_risk)) is not None:
                        return exact.curve.take(indices)
                elif (exact.decision_loss.key, exact.undecided) == (loss.key, query.undecided):
                    return exact.curve
        for exact in self.policies[policy].exact_curves if query.thresholds is None else ():
            if exact.decision_loss.key == loss.key and not exact.is_stated:  # only the abstention differs
                query = query._replace(
                    thresholds=exact.curve.thresholds, known=KnownRates(exact.curve.cost, loss.shift)
                )
        return self._simulators[policy].compute_curve(query)

    def choose(self, goal: Goal, exact: OperatingPoint | None = None) -> tuple[OperatingPoint, Promise | None]:
        if self.promise_frontier is not None:
            # The new rows were sampled to suit one weighting of the classes.
            certified_shift = self.policies[0].exact_curves[0].decision_loss.shift
            if not np.allclose(goal.decision_loss(self.prior).shift, certified_shift):
                raise SufficeError("A certified plan keeps its class_prior. For another, give it to certify_plan.")
        return super().choose(goal, exact)

    def _compute_policy_metrics(self, points: list[OperatingPoint], scored_by: Floats) -> Metrics:
        policy, loss = points[0].policy, points[0].decision_loss
        thresholds, max_risk = np.array([(point.threshold, point.most_risk) for point in points]).T
        for exact in reversed(self.policies[policy].exact_curves) if np.array_equal(scored_by, loss.matrix) else ():
            if (indices := exact.find_indices(loss, thresholds, max_risk)) is not None:
                return exact.get_metrics(indices)
        cost, undecided = np.array([(point.cost, point.undecided) for point in points]).T
        known = KnownRates(cost, loss.shift, np.array([point.counted_recall for point in points]), undecided)
        return self._simulators[policy].compute_metrics(
            CurveQuery(loss, 0.0, scored_by, thresholds, max_risk, known=known)
        )

    def list_candidates(self, goal: Goal) -> Candidates:
        loss = goal.decision_loss(self.prior)
        is_in_family = has_decision_loss(self.policies[0].certificate, loss)
        # A limit on abstention alone is not worth another loss or threshold than the user's.
        is_served = goal.promises or (is_in_family and self.build_stated_query(goal) is None)
        counts = dict(self._list_certified_points(goal, loss)) if is_served else {}
        fitted_cap = self.policies[0].certificate[0].caps[0]
        is_exact = counts and is_in_family and loss.cap == fitted_cap and not goal.abstain
        return Candidates(list(counts), counts.__getitem__, "" if is_exact else _REFUSAL_HINT)

    def _list_certified_points(self, goal: Goal, loss: DecisionLoss) -> Iterator[tuple[OperatingPoint, FailureCounts]]:
        for policy, statistics in enumerate(self.policies):
            for certified in select_certified_curves(statistics.certificate, goal, loss):
                query = CurveQuery(
                    certified.decision_loss,
                    0.0,
                    loss.matrix,
                    certified.thresholds,
                    certified.max_risk,
                    known=certified.get_known_rates(self.class_counts),
                )
                points = self.compute_curve(policy, query).to_points(policy, certified.decision_loss)
                yield from ((point, certified.counts.take(index)) for index, point in enumerate(points))

    def compute_influence(self, point: OperatingPoint) -> Floats:
        return self.policies[point.policy].probes.get_influence(point.cost)

    def get_held_out_trace(self, policy: int) -> Trace:
        return self._simulators[policy].trial.held_out

    def compute_held_out_outcomes(self, point: OperatingPoint) -> RowOutcomes:
        return self._simulators[point.policy].draw_outcomes(point)

    def compute_training_outcomes(self, point: OperatingPoint) -> RowOutcomes | None:
        return None

    def list_reference_rates(
        self, point: OperatingPoint, counted: list[ReferenceRates], metrics: Metrics
    ) -> list[ReferenceRates]:
        (simulated,) = counted
        independence = self.policies[point.policy].exact_curves[0].curve.independent_rows / self.class_counts.sum()
        cost = simulated.cost.copy()
        cost[MEAN] = point.cost
        rates = replace(simulated, cost=cost, usage=build_binary_rates(metrics.usage[0], simulated.usage[:, COUNT]))
        scale = np.array([1, 1, _SIMULATED_ROW_WEIGHT * independence])
        rates = ReferenceRates(*(getattr(rates, field.name) * scale for field in fields(rates)))
        return [rates, *self.policies[point.policy].probes.list_training_rates(point)]

    def get_digest(self, policy: int) -> bytes:
        return self.policies[policy].digest.encode()

    @cached_property
    def _simulators(self) -> list[Simulator]:
        return [Simulator(statistics, self.class_counts, self.features) for statistics in self.policies]

    def __getstate__(self) -> dict[str, Any]:
        """Leave the caches out of a pickle: a simulated trace is many times larger than its model."""
        return {field.name: getattr(self, field.name) for field in fields(self)}
