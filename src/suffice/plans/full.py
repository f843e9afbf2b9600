"""The plan of a classifier that measures every feature of every case."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from suffice.arrays import Flags, Floats, Ints, Labels
from suffice.data.columns import Columns, as_table
from suffice.data.cost_model import CostModel
from suffice.engine.stopping.value_of_information import ValueOfInformation
from suffice.engine.trace import Trace
from suffice.errors import SufficeError
from suffice.goals.frontier import Frontier
from suffice.goals.goal import Goal
from suffice.goals.metrics import Metrics
from suffice.goals.operating_point import OperatingPoint
from suffice.goals.outcome_counts import OutcomeCounts
from suffice.goals.point_statistics import PointStatistics
from suffice.goals.promises import Promise
from suffice.goals.trace_frontier import TraceFrontier
from suffice.goals.trial import RuleOnly, Trial
from suffice.plans.decisions import Baseline, Decisions
from suffice.plans.lazy import decide_lazily, is_lazy
from suffice.plans.plan import Plan
from suffice.runtime.stored import stored

_BLOCK_ROWS = 2048
_SETTLED = 0.95


@runtime_checkable
class Classifier(Protocol):
    def believe(self, values: Floats) -> Floats:
        """Each row's probability of each class."""


def full_decisions(classes: Labels, proba: Floats, measured: Flags, costs: CostModel) -> Decisions:
    reason = np.where(proba.max(axis=1) >= _SETTLED, "settled", "exhausted").astype(object)
    return Decisions(classes[proba.argmax(axis=1)], proba, costs.bill(measured), reason, measured)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """What the same kind of model said of rows that it was not fitted on. It is summarised and never saved."""

    truth: Ints
    group: Ints
    belief: Floats
    measured: Flags

    def take(self, rows: Ints) -> HeldOut:
        return HeldOut(self.truth[rows], self.group[rows], self.belief[rows], self.measured[rows])

    def build_trace(self, costs: CostModel) -> Trace:
        """Each row's path is a single state, with all its features paid for."""
        spent = costs.bill(self.measured)
        ones = np.ones(spent.size, np.int64)
        return Trace(ones, self.truth, self.group, self.belief, 0 * spent, spent, spent, -ones, self.belief[:, :0])

    def summarize(
        self, classes: Labels, prior: Floats, costs: CostModel, goal: Goal
    ) -> tuple[Frontier, OperatingPoint, PointStatistics]:
        trace = self.build_trace(costs)
        features = np.flatnonzero(self.measured.any(axis=0))
        frontier = TraceFrontier(classes, prior, [Trial(RuleOnly(ValueOfInformation(0.0), -np.inf), trace)], features)
        point = frontier.choose(goal)[0]
        outcomes = frontier.compute_held_out_outcomes(point)._replace(acquired=self.measured[:, features])
        usage = outcomes.acquired.mean(axis=0, keepdims=True).astype(np.float32)
        statistics = PointStatistics(
            replace(frontier.compute_metrics([point], goal), usage=usage),
            np.zeros((2, features.size)),
            OutcomeCounts.from_outcomes(outcomes),
            reference_rates=(),
            fingerprint=frontier.compute_fingerprint(point),
        )
        return frontier.aggregate(None), point, statistics


@stored(
    "AllFeaturesPlan",
    "model table features places cost_model goal row_summary point counted_statistics",
    since=3,
    added="promise_",
)
@dataclass(frozen=True, eq=False, repr=False)
class FullPlan(Plan):
    model: Classifier
    table: Columns
    features: Ints  # the columns that the model reads, in its order
    places: Ints  # each class's number in the model
    cost_model: CostModel
    goal: Goal  # it has only the classes' `shares`, and any promise
    row_summary: Frontier  # with no points
    point: OperatingPoint
    counted_statistics: PointStatistics
    n_jobs: int | None = None
    is_migrated: bool = False  # from a file of format 1 or 2, whose columns `save` must redact
    promise_: Promise | None = None  # only `certify_plan` makes one

    _refusal = (
        "This model measures every feature at once, so it has no goals, limits, live cases or flow chart. "
        "For those, fit the default method."
    )

    def _decide(self, X: Any) -> Decisions:
        if is_lazy(X):
            return decide_lazily(self, X)
        table = as_table(X)
        proba = np.empty((len(table), self.classes_.size))
        measured = np.zeros((len(table), len(self.table.names)), bool)
        unfamiliar = np.zeros_like(measured)
        for span, values in self.table.blocks(table, self.features):
            unfamiliar[span, self.features] = self.table.unfamiliar(values, self.features)
            measured[span, self.features] = ~np.isnan(values)
            for start in range(0, len(values), _BLOCK_ROWS):
                rows = slice(start, start + _BLOCK_ROWS)
                proba[span][rows] = self.model.believe(values[rows])[:, self.places]
        proba[~measured.any(axis=1)] = self.frontier.prior
        decisions = full_decisions(self.classes_, self._weighted(proba), measured, self.costs)
        failed = ~measured & np.isin(np.arange(measured.shape[1]), self.features)
        odd = unfamiliar.any(axis=1)
        decisions.reason[odd] = "exhausted"
        decisions.reason[~measured.any(axis=1)] = "undecided"
        return replace(
            decisions, covered=~(odd | failed @ (self.table.gaps == 0)), failed=failed, unfamiliar=unfamiliar
        )

    def _weighted(self, belief: Floats) -> Floats:
        return belief if self.goal.shares is None else self.point.decision_loss.weigh(belief)[0]

    def _checked(self, goal: Goal) -> Goal:
        raise SufficeError(self._refusal)

    @property
    def curve_points(self) -> list[OperatingPoint]:
        return [self.point]

    @property
    def curve_metrics(self) -> Metrics:
        return self.point_metrics

    def _label_usage(self, usage: Floats) -> pd.Series:
        return pd.Series(self.frontier.spread_over_columns(usage, len(self.table.names)), list(self.table.names))

    @property
    def frontier(self) -> Frontier:
        return self.row_summary

    @property
    def everything_(self) -> Baseline:
        unused = np.delete(self.costs.shared(), self.frontier.features).sum()
        return Baseline(self.point.cost + float(unused), self.point.accuracy)

    @property
    def costs(self) -> CostModel:
        return self.cost_model

    @cached_property
    def columns(self) -> Columns:
        return self.table.using(self.features)
