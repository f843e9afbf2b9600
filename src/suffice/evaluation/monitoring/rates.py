"""The rates that a monitor watches without labels: how each is counted in a log, and what the fit says it should be."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from suffice.arrays import Flags, Floats
from suffice.data.names import as_text
from suffice.goals.intervals import share_interval
from suffice.goals.reference_rates import COUNT, MEAN, ReferenceRates, build_binary_rates
from suffice.goals.row_outcomes import MARK_COUNT
from suffice.plans.decisions import BY_MODEL, Decisions
from suffice.plans.table import TablePlan
from suffice.plans.value_marks import marked
from suffice.runtime.threads import thread_count

_MOST_CLASSES = 20
_MOST_GAIN = 30.0  # in rows' worth, for a figure that varies less than a share with the same mean


class Rate(NamedTuple):
    kind: str
    subject: str  # a feature or a class, if it is about one
    what: str  # in words
    rises_only: bool = False  # a fall is no cause for alarm
    scale: float | None = None  # of an amount, which is counted as a share of this


class Counts(NamedTuple):
    """Case x rate."""

    hits: Floats
    counted: Flags


class Cases(NamedTuple):
    """Logged cases. The decisions are those before any audit."""

    decisions: Decisions
    marks: Flags  # case x watched feature x mark
    failed: Flags  # case x watched feature, like the next
    unfamiliar: Flags
    differs: Floats  # whether the early answer is not the full one; NaN unless both are known


@dataclass(frozen=True)
class Rates:
    plan: TablePlan

    @cached_property
    def features(self) -> Floats:
        """Those that a case can buy without an audit."""
        return np.union1d(self.plan.policy.features, np.flatnonzero(self.plan.decision_policy.fallback_columns))

    @cached_property
    def _classes(self) -> Floats:
        """Of two classes, the rarer says it all."""
        ranked = np.argsort(-self.plan.frontier.prior, kind="stable")
        return ranked[1:] if ranked.size == 2 else ranked[:_MOST_CLASSES]

    @cached_property
    def _cuts(self) -> Floats:
        cuts = self.plan.fitted.value_cuts
        return np.full((self.features.size, MARK_COUNT), np.nan) if cuts is None else cuts[self.features]

    @cached_property
    def _most_cost(self) -> float:
        return float(self.plan.costs.take(self.features).shared().sum()) or 1.0

    @cached_property
    def all(self) -> list[Rate]:
        """Causes come before their effects."""
        columns = self.plan.columns
        names = [columns.names[feature] for feature in self.features]
        among = np.where(columns.gaps[self.features] > 0, "of all cases", "when asked for")
        labels = [str(label) for label in self.plan.classes_[self._classes]]
        return [
            *(
                Rate("failures", name, f"{name!r} is unavailable {own}", True)
                for name, own in zip(names, among, strict=True)
            ),
            *(Rate("unfamiliar", name, f"{name!r} is unlike any training value", True) for name in names),
            *(
                Rate("values", name, self._about(name, cut))
                for name, own in zip(names, self._cuts, strict=True)
                for cut in own
            ),
            Rate("audits", "", "an audited case's answer differs from its full one", True),
            Rate("cost", "", "the mean cost without audits", scale=self._most_cost),
            *(Rate("use", name, f"{name!r} is bought") for name in names),
            *(Rate("answers", label, f"the answer is {label!r}") for label in labels),
            *(Rate("scores", label, f"the mean probability of {label!r}") for label in labels),
            Rate("answers", "", "a case is undecided or handed over", True),
        ]

    def _about(self, name: str, cut: float) -> str:
        categories = self.plan.columns.categories.get(name)
        if cut == self.plan.columns.rare_codes.get(name):
            return f"{name!r} is a rare or new value"
        return (
            "" if np.isnan(cut) else f"{name!r} is {repr(categories[int(cut)]) if categories else f'above {cut:.12g}'}"
        )

    def counts(self, cases: Cases) -> Iterator[Counts]:
        """In the order of `all`."""
        decisions = cases.decisions
        bought = decisions.measured[:, self.features]
        asked = bought | cases.failed | cases.unfamiliar
        # How often a column with gaps fails depends on who asks for it. Over all cases, its gaps are the limit.
        yield Counts(cases.failed, asked | (self.plan.columns.gaps[self.features] > 0))
        yield Counts(cases.unfamiliar, bought | cases.unfamiliar)
        counted = bought[..., None] & ~np.isnan(self._cuts)
        hits = counted & cases.marks
        yield Counts(hits.reshape(len(bought), -1), counted.reshape(len(bought), -1))
        yield Counts(cases.differs[:, None] == 1, ~np.isnan(cases.differs[:, None]))
        yield _of_all(decisions.cost[:, None] / self._most_cost)
        yield _of_all(bought)
        # The model's own answers are not in a replay, so such a case has only a rate of its own.
        left = np.isin(decisions.reason, ("undecided", BY_MODEL))[:, None]
        answers = decisions.label[:, None] == self.plan.classes_[self._classes]
        for own in (answers, decisions.proba[:, self._classes]):
            yield Counts(own * ~left, np.broadcast_to(~left, own.shape))
        yield _of_all(left)

    def logged(self, cells: pd.DataFrame, full: pd.Series) -> Cases:
        """The plan is run again on the logged values, which shows what each case had bought before any audit."""
        plan = self.plan
        policy = plan.decision_policy
        decisions = policy.conclude(len(cells), policy.run_loop(cells, thread_count(plan.n_jobs)))
        decisions = policy.acquire_pending(decisions, cells)
        assert decisions.failed is not None
        values = plan.columns.values_of(cells, self.features)
        lost = decisions.failed[:, self.features]
        unseen = lost & cells.iloc[:, self.features].notna().to_numpy()
        far = plan.columns.unfamiliar(values, self.features) & decisions.measured[:, self.features]
        marks = marked(values, self._cuts, plan.columns.levels[self.features])
        known = full.notna().to_numpy()
        differs = np.full(known.size, np.nan)
        early = [as_text(label) for label in decisions.label[known]]
        differs[known] = (full[known].map(as_text) != early) & (decisions.reason[known] != "undecided")
        return Cases(decisions, marks, lost & ~unseen, far | unseen, differs)

    def expected(self, alpha: float) -> tuple[Floats, Floats]:
        """The least and the most that each rate can be if nothing has changed.

        The held-out rows were run through the folds' models, and the training rows through the final one, which knows
        them. Either can be off, so the range covers the intervals of both.
        """
        plan = self.plan
        sources = plan.point_statistics.reference_rates
        ends = np.array([[_compute_interval(rate, alpha) for rate in self._flatten(source)] for source in sources])
        low, high = np.fmin.reduce(ends[..., 0]), np.fmax.reduce(ends[..., 1])
        rows = plan.frontier.class_counts.sum()
        gaps = [
            share_interval(own * rows, rows, 1 - alpha).high if own else 0 for own in plan.columns.gaps[self.features]
        ]
        high[: self.features.size] = np.fmax(high[: self.features.size], gaps)
        return np.nan_to_num(low), np.nan_to_num(high, nan=1.0)

    def _flatten(self, reference: ReferenceRates) -> Floats:
        """Return rate x (mean, variance, count), in the order of `all`."""
        frontier, column_count = self.plan.frontier, len(self.plan.columns.names)
        usage, values = (
            frontier.spread_over_columns(rates, column_count)[self.features]
            for rates in (reference.usage, reference.values)
        )
        row_count = reference.cost[COUNT]
        usage[~np.isin(self.features, frontier.features), COUNT] = row_count
        request_count = usage[:, MEAN] * usage[:, COUNT]
        request_count *= request_count >= 1
        failure_count = np.where(self.plan.columns.gaps[self.features] > 0, row_count, request_count)
        no_events = np.zeros(self.features.size)  # a traced row has neither failures nor unfamiliar values
        parts = (
            build_binary_rates(no_events, failure_count),
            build_binary_rates(no_events, request_count),
            values * ~np.isnan(self._cuts)[..., None],
            reference.mismatch,
            reference.cost / [self._most_cost, self._most_cost**2, 1],
            usage,
            reference.answers[self._classes],
            reference.scores[self._classes],
            reference.deferred,
        )
        return np.vstack([part.reshape(-1, 3) for part in parts])


def _of_all(hits: Floats) -> Counts:
    return Counts(hits, np.ones(hits.shape, bool))


def _compute_interval(rate: Floats, alpha: float) -> tuple[float, float]:
    """Return the binomial interval for as many rows as those of a (mean, variance, count) are worth."""
    mean, variance, count = rate.tolist()
    if count == 0:
        return np.nan, np.nan
    mean = min(mean, 1.0)
    max_variance = mean * (1 - mean)
    rows = count * np.clip(max_variance / (variance + 4 / count * max_variance + 1e-300), 1, _MOST_GAIN)
    return share_interval(mean * rows, rows, 1 - alpha)[1:]
