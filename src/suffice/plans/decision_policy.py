"""All that runs a case of a table. Batches, fetched batches, live cases, maps and the server use this one object."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from suffice.arrays import Flags, Floats, Ints, Labels
from suffice.data.columns import Columns, Table
from suffice.data.cost_model import CostModel
from suffice.engine.decision_loss import least_risk
from suffice.engine.loop import Outcomes, Parts
from suffice.engine.policy import Policy
from suffice.goals.goal import Goal
from suffice.goals.operating_point import OperatingPoint
from suffice.plans.audits import are_audited
from suffice.plans.decisions import Decisions, is_sure, reasons
from suffice.plans.failures import Failures
from suffice.plans.log import LogFile, log_rows


class Block(NamedTuple):
    """Some rows of a batch, as the loop has left them."""

    rows: slice
    values: Floats  # of the policy's features
    outcomes: Outcomes
    is_known: Flags | None = None  # row x feature: the values that came with a case, and so were no tests


@dataclass(frozen=True, eq=False)
class DecisionPolicy:
    """A case takes three stages: the loop, then `conclude`, and last any acquisitions after the stop, and `complete`.

    An argument `cells` is always as `Columns.cells` gives it.
    """

    table_columns: Columns
    classes: Labels
    costs: CostModel  # of all the table's columns
    policy: Policy
    point: OperatingPoint
    failures: Failures
    goal: Goal
    has_promise: bool
    risk_class: int
    fingerprint: str  # tells this policy's rows in a log from those of another fit or goal

    @cached_property
    def parts(self) -> Parts:
        """The loop's parts, set for the operating point."""
        loss = self.point.decision_loss
        stopping = loss.stopping_of(self.policy.stopping)
        return self.policy.parts._replace(stopping=stopping, threshold=self.point.threshold, cap=loss.cap)

    @cached_property
    def columns(self) -> Columns:
        """With `used` set to all that a case can be asked for."""
        after_stop = np.flatnonzero(self.fallback_columns | bool(self.goal.audit))
        return self.table_columns.using(np.union1d(self.policy.features, after_stop))

    @cached_property
    def fallback_columns(self) -> Flags:
        """The columns that a case acquires if the loop leaves it undecided."""
        return np.zeros(len(self.table_columns.names), bool)

    @property
    def continues_after_stop(self) -> bool:
        """Whether any case can acquire more, or change its answer, once the loop has stopped it."""
        return bool(self.goal.audit)

    def predict_labels(self, table: Table, thread_count: int) -> Labels:
        """Return only the loop's labels, which some policies find faster."""
        label = np.empty(len(table), self.classes.dtype)
        for rows, values in self.table_columns.blocks(table, self.policy.features):
            label[rows] = self.classes[self.policy.answer(values, self.parts, self.point.decision_loss, thread_count)]
        return label

    def predict_proba(self, table: Table, thread_count: int) -> Floats:
        proba = np.empty((len(table), self.classes.size))
        for block in self.run_loop(table, thread_count):
            proba[block.rows] = self.point.decision_loss.weigh(block.outcomes.belief)[0]
        return proba

    def run_loop(self, table: Table, thread_count: int) -> Iterator[Block]:
        for rows, values in self.table_columns.blocks(table, self.policy.features):
            yield Block(rows, values, self.policy.decide(values, self.parts, thread_count))

    def conclude(self, row_count: int, blocks: Iterable[Block], keys: Labels | None = None) -> Decisions:
        """Return the decisions as the loop leaves them. Without `keys`, no row is audited."""
        label = np.empty(row_count, self.classes.dtype)
        proba = np.empty((row_count, self.classes.size))
        cost = np.empty(row_count)
        reason = np.empty(row_count, object)
        measured, failed, unfamiliar = (np.zeros((row_count, len(self.columns.names)), bool) for _ in range(3))
        covered = np.ones(row_count, bool)
        features = self.policy.features
        for rows, values, outcomes, is_known in blocks:
            proba[rows], risks = self.point.decision_loss.weigh(outcomes.belief)
            answer, risk = least_risk(risks)
            is_settled = is_sure(proba[rows], answer, self.point.accuracy)
            is_settled, is_undecided = self._classify_stops(outcomes, answer, is_settled, risk, is_known)
            is_far = self.columns.unfamiliar(values, features) & outcomes.measured
            if is_far.any() or outcomes.failed.any():
                is_unfamiliar = is_far.any(axis=1)
                is_settled = is_settled & ~is_unfamiliar
                covered[rows] = ~(outcomes.failed @ self.failures.unforeseen | is_unfamiliar)
                failed[rows, features] = outcomes.failed
                unfamiliar[rows, features] = is_far
            label[rows], reason[rows] = self.classes[answer], reasons(outcomes.stop, is_settled, is_undecided)
            cost[rows] = outcomes.cost
            measured[rows, features] = outcomes.measured
        audited = np.zeros(row_count, bool) if keys is None else are_audited(keys, self.goal.audit)
        return Decisions(label, proba, cost, reason, measured, covered, failed, unfamiliar, audited)

    def find_pending(self, decisions: Decisions) -> tuple[Flags, Flags]:
        """Return row x column, twice: what each case still needs for the fallback, and in all."""
        assert decisions.audited is not None and decisions.failed is not None
        is_open = ~decisions.measured & ~decisions.failed
        for_fallback = is_open & self.fallback_columns & (decisions.reason == "undecided")[:, None]
        return for_fallback, for_fallback | (is_open & decisions.audited[:, None])

    def list_pending_columns(self, decisions: Decisions) -> Ints:
        """Return the columns that some case still needs: the fallback's first, and each after its prerequisites."""
        for_fallback, is_pending = (mask.any(axis=0) for mask in self.find_pending(decisions))
        columns = self.costs.with_needs(
            np.append(np.flatnonzero(for_fallback), np.flatnonzero(is_pending & ~for_fallback))
        )
        return columns[is_pending[columns]]

    def acquire_pending(self, decisions: Decisions, cells: pd.DataFrame) -> Decisions:
        """Enter each pending value of `cells` in `decisions` itself, as measured or as failed."""
        assert decisions.failed is not None
        is_pending = self.find_pending(decisions)[1]
        rows, columns = (np.flatnonzero(is_pending.any(axis=axis)) for axis in (1, 0))
        if rows.size:
            pending_cells = np.ix_(rows, columns)
            is_present = ~np.isnan(self.columns.values_of(cells.iloc[rows], columns))
            decisions.measured[pending_cells] |= is_pending[pending_cells] & is_present
            decisions.failed[pending_cells] |= is_pending[pending_cells] & ~is_present
            decisions.cost[rows] = self.costs.bill(decisions.measured[rows])
        return decisions

    def apply_fallback(self, decisions: Decisions, cells: pd.DataFrame | None) -> Decisions:
        """Return the final answers. `cells` is None while the fallback's values are still pending."""
        return decisions

    def complete(self, decisions: Decisions, cells: pd.DataFrame, keys: Any, log: LogFile | None) -> Decisions:
        decisions = self.apply_fallback(self.acquire_pending(decisions, cells), cells)
        if log is not None:
            log.append(self.build_log_rows(decisions, cells, keys))
        return decisions

    def build_log_rows(
        self, decisions: Decisions, cells: pd.DataFrame, keys: Labels, on_path: bool = True
    ) -> pd.DataFrame:
        full_labels = np.full(len(keys), None, object)
        if decisions.audited is not None and decisions.audited.any():
            full_labels[decisions.audited] = self._compute_full_labels(cells[decisions.audited])
        return log_rows(self.columns, self.classes, cells, decisions, keys, self.fingerprint, full_labels, on_path)

    def _compute_full_labels(self, cells: pd.DataFrame) -> Labels:
        """Return the labels that cases get when cost is no object."""
        values = self.columns.values_of(cells, self.policy.features)
        parts = self.parts._replace(threshold=-np.inf)
        return self.classes[self.policy.answer(values, parts, self.point.decision_loss, 1)]

    def _classify_stops(
        self, outcomes: Outcomes, answer: Ints, is_confident: Flags, risk: Floats, is_known: Flags | None
    ) -> tuple[Flags, Flags]:
        """Return which cases are settled, and which undecided."""
        is_settled = self.policy.settled(outcomes.stop, is_confident, self.point.threshold)
        is_undecided = risk > self.point.most_risk
        if not outcomes.failed.any():
            return is_settled, is_undecided
        tests = outcomes.measured if is_known is None else outcomes.measured & ~is_known
        has_result = tests @ self.parts.costs.on_request
        is_unsettled, is_stranded = self.failures.judge(outcomes.failed, has_result, outcomes.belief, answer)
        return is_settled & ~is_unsettled, is_undecided | is_stranded
