"""The plan that measures a row's cells one after another."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from suffice.arrays import Floats, Labels
from suffice.data.columns import Columns, as_table
from suffice.data.cost_model import SLACK, CostModel
from suffice.engine.policy import Policy
from suffice.errors import SufficeError
from suffice.goals.frontier import Frontier
from suffice.goals.goal import Goal
from suffice.goals.operating_point import OperatingPoint
from suffice.goals.point_statistics import PointStatistics
from suffice.goals.promises import Promise
from suffice.plans.audits import keys_for
from suffice.plans.chart.chart import Chart, cut_back
from suffice.plans.chart.tree import Tree
from suffice.plans.decision_policy import DecisionPolicy
from suffice.plans.decisions import Baseline, Decisions
from suffice.plans.failures import Failures
from suffice.plans.lazy import decide_lazily, is_lazy
from suffice.plans.live.batch import fetch_decisions
from suffice.plans.live.callbacks import drive
from suffice.plans.live.case import Case
from suffice.plans.log import LogFile
from suffice.plans.plan import Plan
from suffice.runtime.stored import stored
from suffice.runtime.threads import thread_count


@stored("TableFit", "columns costs policies frontier everything afford tree value_cuts", since=3)
@dataclass(frozen=True, eq=False)
class TableFit:
    """What one fit learned. Its plans for all goals share it."""

    columns: Columns
    costs: CostModel
    policies: tuple[Policy, ...]
    frontier: Frontier
    everything: Baseline
    afford: float  # the max_cost that the orders were fitted for
    tree: Tree | None = None  # the flow charts are cut from it
    value_cuts: Floats | None = None  # column x mark, as `value_marks` sets them

    def plan(self, goal: Goal, n_jobs: int | None) -> TablePlan:
        return TablePlan(self, goal, *self.frontier.choose(self.checked(goal)), n_jobs=n_jobs)

    def aggregate(self, goal: Goal) -> TableFit:
        """The curves are those of the fit's own `max_cost`, which `at` can only lower."""
        return replace(self, frontier=self.frontier.aggregate(replace(goal, max_cost=self.afford)))

    def checked(self, goal: Goal) -> Goal:
        """With the budget less what audits take of it."""
        if not goal.audit:
            return goal
        if goal.cap * SLACK < self.costs.shared().sum() or (goal.max_features or np.inf) < len(self.columns.names):
            raise SufficeError(
                "An audit measures everything, which max_cost or max_features forbids. Drop one of them."
            )
        if goal.budget is None:
            return goal
        audits = goal.audit * self.everything.cost
        goal.refuse_too_little(audits + (1 - goal.audit) * self.costs.alone().min(), "audits and one feature cost")
        return replace(goal, budget=max(goal.budget - audits, 0) / (1 - goal.audit) if goal.audit < 1 else np.inf)


@stored("TablePlan", "fitted goal point promise_ counted_statistics", since=3)
@dataclass(frozen=True, eq=False, repr=False)
class TablePlan(Plan):
    fitted: TableFit
    goal: Goal
    point: OperatingPoint
    promise_: Promise | None
    counted_statistics: PointStatistics | None = None
    n_jobs: int | None = None

    def predict(self, X: Any, *, keys: Any = None, log: Any = None) -> Labels:
        if is_lazy(X) or log is not None or self.decision_policy.continues_after_stop:
            return super().predict(X, keys=keys, log=log)
        return self.decision_policy.predict_labels(as_table(X), thread_count(self.n_jobs))

    def predict_proba(self, X: Any) -> Floats:
        if is_lazy(X) or self.decision_policy.continues_after_stop:
            return super().predict_proba(X)
        return self.decision_policy.predict_proba(as_table(X), thread_count(self.n_jobs))

    def decide(self, X: Any, *, keys: Any = None, log: Any = None) -> Decisions:
        if is_lazy(X):
            if log is not None or self.goal.audit:
                raise SufficeError("A Dask table takes no audit or log. Call decide on each partition, with its keys.")
            return decide_lazily(self, X)
        table, policy = as_table(X), self.decision_policy
        file = None if log is None else LogFile(log, policy.columns)
        keys = keys_for(keys, len(table)) if file or self.goal.audit else None
        decisions = policy.conclude(len(table), policy.run_loop(table, thread_count(self.n_jobs)), keys)
        if file is None and not policy.continues_after_stop:
            return decisions
        return policy.complete(decisions, policy.columns.cells(table), keys, file)

    def start(self, known: Mapping[Any, Any] | None = None, *, key: Any = None) -> Case:
        return Case(self, known, key)

    def resume(self, stored: str | bytes | Mapping[str, Any]) -> Case:
        return Case.from_json(self, stored)

    def run(
        self,
        measure: Callable[..., Any],
        known: Mapping[Any, Any] | None = None,
        *,
        rows: Any = None,
        key: Any = None,
        log: Any = None,
    ) -> Any:
        if rows is None:
            return Case(self, known, key, strict=False).run(measure, log)
        if known is not None:
            raise SufficeError("known is for one case. For a batch, mark such features at_start in the prices.")
        if key is not None:
            raise SufficeError("key is for one case. For a batch, give the keys as rows.")
        file = None if log is None else LogFile(log, self.columns)
        return drive(fetch_decisions(self.decision_policy, rows, file, thread_count(self.n_jobs)), measure)

    def chart(self, max_leaves: int = 20) -> Chart:
        if (tree := self.fitted.tree) is None:
            raise SufficeError(
                "This model has no flow chart. Use one that SequentialClassifier fitted, before any certify_plan."
            )
        asks, answer = cut_back(tree, self.point.decision_loss, self.goal.budget, max_leaves)
        return Chart(tree, asks, answer, self.fitted.columns, self.classes_, self.costs, self.point.decision_loss)

    def _checked(self, goal: Goal) -> Goal:
        goal.refuse_too_little(self.costs.alone().min())
        if goal.cap > self.fitted.afford:
            raise SufficeError(
                f"This plan was fitted for max_cost={self.fitted.afford:g}. To raise the limit, fit again."
            )
        features = np.unique(np.concatenate([policy.features for policy in self.fitted.policies]))
        if goal.max_features is not None and goal.max_features < features.size:
            raise SufficeError(
                f"This plan was fitted on {features.size} features. Fit again with "
                f"max_features={goal.max_features}, so that the best {goal.max_features} can be chosen."
            )
        return self.fitted.checked(goal)

    def _label_usage(self, usage: Floats) -> pd.Series:
        usage = self.frontier.spread_over_columns(usage, len(self.columns.names))
        audit_usage = (self.goal.audit or 0) * np.maximum(1 - self.columns.gaps - usage, 0)
        return pd.Series(usage + audit_usage, list(self.columns.names))

    @property
    def frontier(self) -> Frontier:
        return self.fitted.frontier

    @property
    def everything_(self) -> Baseline:
        return self.fitted.everything

    @property
    def costs(self) -> CostModel:
        return self.fitted.costs

    @property
    def rounds(self) -> int:
        return self.policy.parts.costs.rounds

    @property
    def policy(self) -> Policy:
        return self.fitted.policies[self.point.policy]

    @property
    def columns(self) -> Columns:
        return self.decision_policy.columns

    @cached_property
    def decision_policy(self) -> DecisionPolicy:
        return self._build_decision_policy()

    def _build_decision_policy(self) -> DecisionPolicy:
        fitted, frontier, point, policy = self.fitted, self.frontier, self.point, self.policy
        if (counted := self.counted_statistics) is None:
            influence, fingerprint = frontier.compute_influence(point), frontier.compute_fingerprint(point)
        else:
            influence, fingerprint = counted.influence, counted.fingerprint
        influence = frontier.spread_over_columns(influence.T, len(fitted.columns.names))[policy.features].T
        gaps = fitted.columns.gaps[policy.features]
        return DecisionPolicy(
            table_columns=fitted.columns,
            classes=self.classes_,
            costs=fitted.costs,
            policy=policy,
            point=point,
            failures=Failures.from_influence(influence, policy.parts.costs, gaps, frontier.prior, 1 - point.accuracy),
            goal=self.goal,
            has_promise=self.promise_ is not None,
            risk_class=self.risk_class,
            fingerprint=fingerprint,
        )
