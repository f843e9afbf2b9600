"""Compares a plan's log with what its fit led us to expect."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from suffice.arrays import Floats, Ints
from suffice.data.names import Finder
from suffice.errors import SufficeError
from suffice.evaluation.monitoring.claims import Claims
from suffice.evaluation.monitoring.rates import Rate, Rates
from suffice.evaluation.monitoring.status import Status, in_words
from suffice.evaluation.monitoring.windows import Windows, divergence
from suffice.goals.goal import checked_share
from suffice.io.logs import Outcomes, log_chunks
from suffice.plans.imitation.plan import ImitationPlan
from suffice.plans.log import ANSWER, AUDITED, FULL_ANSWER, KEY, ON_PATH, PLAN, REASON, flags_of
from suffice.plans.lookup import plan_of
from suffice.plans.table import TablePlan

_CURES = {
    "failures": "Check its source.",
    "unfamiliar": "Check its units and codes.",
    "promise": "That contradicts the promise.",
}


def monitor(model: Any, log: Any, labels: Any = None, *, confidence: float = 0.95) -> Status:
    """Say what has changed since the fit, from a plan's log. It stays valid however often it is run on a growing log.

    Parameters
    ----------
    model : fitted estimator or Plan
        The plan that wrote the log, at the same goal. Rows of any other plan are passed over.
    log : path, DataFrame, or a list of them
        The cases in the order in which they came. A file is streamed.
    labels : str, mapping or Series, optional
        The log's column of true classes, or those classes by key. Any of them may be missing.
    confidence : float, default 0.95
        The chance that a log of unchanged cases never raises an alarm.

    Returns
    -------
    Status
        Its `alarms` are empty if nothing is shown to have changed.

    Examples
    --------
    >>> decisions = model.decide(pd.concat([X * 10] * 3), log="in_mm.csv")
    >>> print(suffice.monitor(model, "in_mm.csv").alarms[0])
    'petal_...' is unlike any training value: ... Check its units and codes.
    """
    plan = plan_of(model, "A monitor")
    if not isinstance(plan, TablePlan):
        raise SufficeError("A monitor is for a plan that measures one feature after another. Fit the default method.")
    column = labels if isinstance(labels, str) else None
    outcomes = labels if labels is None or isinstance(labels, str | Outcomes) else Outcomes.of(labels)
    watch = Watch(plan, confidence)
    for source in log if isinstance(log, list | tuple) else [log]:
        if not isinstance(source, str | os.PathLike | pd.DataFrame):
            raise SufficeError(f"The log is a {type(source).__name__}. Give its path, or a DataFrame.")
        for cells, fields, given in log_chunks(source, plan.columns, watch.rates.features, column):
            watch.add(cells, fields, outcomes.find(fields[KEY]) if isinstance(outcomes, Outcomes) else given)
    return watch.status()


class Watch:
    """Takes in a log a part at a time, and can say at any point what it has seen."""

    def __init__(self, plan: TablePlan, confidence: float) -> None:
        # Half the chance of a false alarm goes to the fit's own figures being off, and half to the log's.
        self._alpha = (1 - checked_share("confidence", confidence)) / 2
        self.plan = plan
        self.rates, self.claims = Rates(plan), Claims(plan)
        self._expected = self.rates.expected(self._alpha / len(self.rates.all))
        self.windows = Windows(2 * len(self.rates.all) + self.claims.width)
        self.finder = Finder(plan.classes_)
        self.others = self.off_path = self.audited = self.labelled = self.unknown = self.unscored = 0

    def add(self, cells: pd.DataFrame, fields: pd.DataFrame, labels: pd.Series) -> None:
        own = (fields[PLAN] == self.plan.decision_policy.fingerprint).to_numpy(bool, na_value=False)
        kept = own & flags_of(fields, ON_PATH)
        self.others += int(np.sum(~own))
        self.off_path += int(np.sum(own & ~kept))
        if not kept.any():
            return
        cells, fields, labels = cells[kept], fields[kept], labels[kept]
        full = fields[FULL_ANSWER]
        answer = np.where(fields[REASON] == "undecided", self.plan.classes_.size, self._numbered(fields[ANSWER]))
        if isinstance(self.plan, ImitationPlan):
            # Its labels are the model's decisions, and the caller gives those to the cases that it hands back.
            full = labels = full.where(full.notna(), labels.where(flags_of(fields, AUDITED)).to_numpy())
            answer = np.where((answer == self.plan.classes_.size) & labels.notna(), self._numbered(labels), answer)
            answer = np.where(labels.notna(), answer, -2)  # audits are a random sample, which stands for all
        truth, labelled = self._numbered(labels), labels.notna().to_numpy()
        hits, counted = zip(*self.rates.counts(self.rates.logged(cells, full)), strict=True)
        self.windows.add([*hits, *counted, *self.claims.counts(answer, truth, labelled)])
        self.audited += int(full.notna().sum())
        self.unscored += int(np.sum(flags_of(fields, AUDITED) & full.isna()))
        self.labelled += int(labelled.sum())
        self.unknown += int(np.sum(labelled & (truth < 0)))

    def _numbered(self, labels: pd.Series) -> Ints:
        """-1 for none, or for one that the plan lacks."""
        codes, names = pd.factorize(labels)
        return np.array([-1 if (place := self.finder.find(name)) is None else place for name in names] + [-1])[codes]

    def status(self) -> Status:
        if self.windows.cases == 0 and not self.off_path:
            raise SufficeError(
                f"None of the log's {self.others:,} rows is this plan's. Give the model, and any goal, that wrote it."
            )
        if self.unknown == self.labelled > 0:
            raise SufficeError("No label is one of the plan's classes. Check the column of labels.")
        table = self._table()
        notes = tuple(self._notes())
        return Status(self.windows.cases, self.audited, self.labelled, table, tuple(_alarms(table)), notes)

    def _table(self) -> pd.DataFrame:
        rates, claims, windows = self.rates.all, self.claims, self.windows
        low, high = self._expected
        bounds = partial(windows.bounds, alpha=self._alpha / (len(rates) + claims.bounds_taken))
        hits, count, rest = np.split(windows.sums, [len(rates), 2 * len(rates)], axis=1)
        least, most = bounds(hits, count)
        seen, labelled, least_wrong = claims.rates(rest, bounds)
        rates = [*rates, *(claim.rate for claim in claims.all)]
        low = np.append(low, np.zeros(len(claims.all))) * [not rate.rises_only for rate in rates]
        high = np.append(high, [claim.allowed for claim in claims.all])
        alarm = np.hstack([least, least_wrong]) > high
        alarm[:, : most.shape[1]] |= most < low[: most.shape[1]]
        seen, count = np.hstack([hits / np.maximum(count, 1), seen]).clip(0, 1), np.hstack([count, labelled])
        return _tabled(rates, low, high, seen, count, alarm, windows.starts)

    def _notes(self) -> Iterator[str]:
        if self.others:
            yield f"Passed over {self.others:,} rows of other plans."
        if self.off_path:
            yield (
                f"Passed over {self.off_path:,} cases that were given values unasked. "
                "If some features always come with a case, mark them at_start in the prices."
            )
        if self.unknown:
            yield f"{self.unknown:,} labels are none of the plan's classes, and count as errors."
        if self.unscored:
            yield f"{self.unscored:,} audited cases lack the model's answer. Give its decisions for them as labels."
        elif not self.audited:
            yield "No case was audited, so early answers were not compared with full ones."
        if (promise := self.plan.promise_) is not None and promise.grouped:
            yield "The promise is about groups, which a log does not name. Test it with evaluate."
        elif promise is not None and not (self.labelled or promise.of_model):
            yield "The promise was not tested, since that takes labels."
        if self.plan.fitted.value_cuts is None:
            yield "This model is too old to say how values were spread. Fit it again, to have shifts named."


def _tabled(
    rates: Iterable[Rate], low: Floats, high: Floats, seen: Floats, count: Floats, alarm: Any, starts: Ints
) -> pd.DataFrame:
    """The last four are by window. An alarm is shown over the window with most evidence, the rest over all cases."""
    table = pd.DataFrame(rates)
    if starts.size == 0:
        starts, seen, count, alarm = np.zeros(1, np.int64), *np.zeros((2, 1, low.size)), np.zeros((1, low.size), bool)
    evidence = count * divergence(seen, np.clip(seen, low + 1e-12, high - 1e-12).clip(1e-12, 1 - 1e-12))
    window = np.where(alarm, evidence + 1, 0).argmax(axis=0)
    shown = window, np.arange(low.size)
    scale = table.scale.fillna(1).to_numpy(float)
    table = table[["kind", "subject", "what"]].assign(
        low=low * scale,
        high=high * scale,
        seen=np.where(count[shown] > 0, seen[shown] * scale, np.nan),
        count=count[shown].round().astype(np.int64),
        since=starts[window] + 1,
        alarm=alarm[shown],
        evidence=evidence[shown] * alarm[shown],
    )
    table["rank"] = pd.factorize(table.kind)[0] - len(table) * (table.kind == "promise")
    table = table[table.what != ""].sort_values(
        ["alarm", "rank", "evidence"], ascending=[False, True, False], kind="stable"
    )
    return table.drop(columns=["rank", "evidence"]).reset_index(drop=True)


def _alarms(table: pd.DataFrame) -> Iterator[str]:
    for _, rate in table[table.alarm].drop_duplicates(["kind", "subject"]).iterrows():
        seen, expected = in_words(rate)
        cases = f"over {rate['count']:,} cases{f' since case {rate.since:,}' if rate.since > 1 else ''}"
        text = f"{rate.what}: {seen} {cases}, where {expected} was expected. {_CURES.get(rate.kind, '')}"
        yield (text[0].upper() + text[1:]).strip()
