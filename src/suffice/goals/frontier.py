"""The operating points of one fit, and the choice among them for a goal.

`TraceFrontier` counts them from per-row traces while those are at hand. `AggregateFrontier` is what a plan keeps.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from suffice.arrays import Floats, Ints, Labels
from suffice.engine.trace import Trace
from suffice.errors import SufficeError
from suffice.goals.choice import choose
from suffice.goals.curves import CurveQuery
from suffice.goals.failure_counts import CertificationSet
from suffice.goals.goal import AIMS, Goal
from suffice.goals.metrics import Metrics
from suffice.goals.operating_point import Curve, OperatingPoint
from suffice.goals.promises import Candidates, Promise, certify, warn_of_promise_cost
from suffice.goals.reference_rates import ReferenceRates
from suffice.goals.row_outcomes import RowOutcomes
from suffice.goals.trial import Stops


class Frontier(ABC):
    classes: Labels
    prior: Floats
    class_counts: Ints  # of the held-out rows
    group_count: int  # among those
    features: Ints  # sorted; all that any traced row acquired
    certification: CertificationSet | None
    # After `certify_plan`: the fit's own rules and their order, with the new rows as the certification set.
    promise_frontier: Frontier | None

    def compute_points(self, goal: Goal) -> list[OperatingPoint]:
        """Return every point under the goal's decision loss. Most goals share that, so the last list is cached."""
        query = self.build_query(goal)
        key = query.decision_loss.key, query.undecided
        if (points := self._cached_points.get(key)) is None:
            self._cached_points.clear()
            self._cached_points[key] = points = self._compute_all_points(query)
        return points

    def choose(self, goal: Goal, exact: OperatingPoint | None = None) -> tuple[OperatingPoint, Promise | None]:
        """`exact` is a point that keeps every promise by construction, if there is one."""
        point, promise = self._choose_point(goal, exact)
        if goal.min_recall is not None and (goal.tolerance is not None or goal.budget is not None):
            free_goal = replace(goal, min_recall=None)
            warn_of_promise_cost(point, choose(self.compute_points(free_goal), free_goal, self.class_counts), goal)
        return point, promise

    def _choose_point(self, goal: Goal, exact: OperatingPoint | None) -> tuple[OperatingPoint, Promise | None]:
        # The certification set is no sample of another class prior, so it cannot bound the undecided fraction there.
        promises_abstention = goal.abstain and goal.class_prior is None
        if self.promise_frontier is not None and (goal.promises or promises_abstention):
            point, promise = self.promise_frontier._choose_point(goal, exact)
            return self.estimate_point(point, goal), promise
        if goal.promises and self.certification is None:
            raise SufficeError(
                "A promise must be tested on rows that were kept from fitting, and this fit kept none. "
                "Fit again with certify=True (--certify), or test it on new rows with certify_plan (suffice certify)."
            )
        if self.certification is not None and self.certification.has_unexplained_gaps:
            promises_abstention = False
        if self.certification is not None and (goal.promises or promises_abstention):
            candidates = self.list_candidates(goal)
            if candidates.points:
                return certify(candidates, self.certification, goal, self.classes, self.class_counts, exact)
            if goal.promises:
                raise SufficeError(f"This goal cannot be promised.{candidates.refusal_hint}")
        return choose(self._list_choices(goal), goal, self.class_counts), None

    def estimate_point(self, point: OperatingPoint, goal: Goal) -> OperatingPoint:
        """Return the rule of another frontier's `point` with this one's estimates."""
        scored_by, loss = goal.decision_loss(self.prior).matrix, point.decision_loss
        query = CurveQuery(loss, 0.0, scored_by, np.array([point.threshold]), np.array([point.most_risk]), True)
        return self.compute_curve(point.policy, query).to_points(point.policy, loss)[0]

    def build_query(self, goal: Goal) -> CurveQuery:
        return CurveQuery(goal.decision_loss(self.prior), self.get_undecided_fraction(goal.abstain))

    def build_stated_query(self, goal: Goal) -> CurveQuery | None:
        """Return the query for the threshold that the user stated, if there is one and the goal leaves it in force."""
        stated = self.rules[0].stated
        has_aim = any(getattr(goal, aim) is not None for aim in (*AIMS, "threshold"))
        if stated is None or has_aim or goal.promises or goal.objective != Goal.objective:
            return None
        return self.build_query(goal)._replace(thresholds=np.array([stated]), is_stated=True)

    def get_undecided_fraction(self, abstain: float | None) -> float:
        """Return the fraction to leave undecided: enough under the limit `abstain` for the test of it to pass."""
        if not abstain:
            return 0.0
        group_counts = [self.group_count, *([self.certification.group_count] if self.certification else [])]
        variance = abstain * (1 - abstain) * sum(1 / count for count in group_counts)
        return max(0.0, abstain - (2.5 if self.certification else 1.0) * np.sqrt(variance))

    def compute_metrics(self, points: Sequence[OperatingPoint], goal: Goal) -> Metrics:
        """Return the metrics of some points that share a decision loss, in their order."""
        scored_by = goal.decision_loss(self.prior).matrix
        order = sorted(range(len(points)), key=lambda index: (points[index].policy, -points[index].threshold))
        parts = [
            self._compute_policy_metrics(
                [points[index] for index in order if points[index].policy == policy], scored_by
            )
            for policy in sorted({point.policy for point in points})
        ]
        return Metrics.concatenate(parts).take(np.argsort(order))

    def compute_fingerprint(self, point: OperatingPoint) -> str:
        """Return what tells a point's rows in a log from those of another fit or goal."""
        loss = point.decision_loss
        # Rounded, since a goal that is chosen again on another machine may differ in its last digits.
        numbers = (f"{number:.4g}" for number in (point.threshold, point.most_risk, loss.cap, *loss.shifted.ravel()))
        content = " ".join(numbers).encode() + self.get_digest(point.policy)
        return "p" + hashlib.blake2b(content, digest_size=5).hexdigest()

    def spread_over_columns(self, by_feature: Floats, column_count: int) -> Floats:
        """Return an array by `features` as one by column, with 0 for those that no traced row acquired."""
        by_column = np.zeros((column_count, *by_feature.shape[1:]), by_feature.dtype)
        by_column[self.features] = by_feature
        return by_column

    def _list_choices(self, goal: Goal) -> list[OperatingPoint]:
        if (query := self.build_stated_query(goal)) is None:
            return self.compute_points(goal)
        return self.compute_curve(0, query).to_points(0, query.decision_loss)

    def _compute_all_points(self, query: CurveQuery) -> list[OperatingPoint]:
        curves = (self.compute_curve(policy, query) for policy in range(len(self.rules)))
        return [point for policy, curve in enumerate(curves) for point in curve.to_points(policy, query.decision_loss)]

    @cached_property
    def _cached_points(self) -> dict[tuple[bytes, float], list[OperatingPoint]]:
        return {}

    @abstractmethod
    def aggregate(self, goal: Goal | None, *other_goals: Goal) -> Frontier:
        """Return a frontier that holds nothing by row."""

    @property
    @abstractmethod
    def rules(self) -> Sequence[Stops]:
        """The stopping side of each policy."""

    @abstractmethod
    def compute_curve(self, policy: int, query: CurveQuery) -> Curve: ...

    @abstractmethod
    def _compute_policy_metrics(self, points: list[OperatingPoint], scored_by: Floats) -> Metrics:
        """The points are of one policy, by falling threshold."""

    @abstractmethod
    def list_candidates(self, goal: Goal) -> Candidates: ...

    @abstractmethod
    def compute_influence(self, point: OperatingPoint) -> Floats: ...

    @abstractmethod
    def get_held_out_trace(self, policy: int) -> Trace:
        """Return the real trace, or else a simulated one."""

    @abstractmethod
    def compute_held_out_outcomes(self, point: OperatingPoint) -> RowOutcomes:
        """Return the real outcomes, or else as many simulated ones with the point's recalls."""

    @abstractmethod
    def compute_training_outcomes(self, point: OperatingPoint) -> RowOutcomes | None:
        """Return those of the final model's own training rows, if they are at hand."""

    @abstractmethod
    def list_reference_rates(
        self, point: OperatingPoint, counted: list[ReferenceRates], metrics: Metrics
    ) -> list[ReferenceRates]:
        """Return the rates that a monitor expects. `counted` has those of the outcomes above."""

    @abstractmethod
    def get_digest(self, policy: int) -> bytes:
        """Return bytes that tell this fit from any other."""
