"""Decides many cases whose values are fetched on demand, one feature at a time for all the rows that wait for it."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from suffice.arrays import Ints, Labels, unmasked
from suffice.engine.loop import PENDING
from suffice.errors import SufficeError
from suffice.plans.audits import keys_for
from suffice.plans.decision_policy import Block, DecisionPolicy
from suffice.plans.decisions import Decisions
from suffice.plans.live.callbacks import Questions
from suffice.plans.log import LogFile


def fetch_decisions(policy: DecisionPolicy, rows: Any, log: LogFile | None, thread_count: int) -> Questions:
    fetcher = Fetcher(policy, rows)
    row_count = len(fetcher.keys)
    keys = keys_for(fetcher.keys if np.iterable(rows) else None, row_count) if log or policy.goal.audit else None
    block = yield from fetcher.walk(thread_count)
    decisions = policy.conclude(row_count, [block], keys)
    if log is None and not policy.continues_after_stop:
        return decisions
    yield from fetcher.fetch_pending(decisions)
    return policy.complete(decisions, fetcher.cells, keys, log)


class Fetcher:
    """The cells of some cases, as far as they have been asked for."""

    def __init__(self, decision_policy: DecisionPolicy, rows: Any) -> None:
        self._decision_policy = decision_policy
        self.keys = _keys(rows)
        self._cells = dict[str, Labels]()

    @property
    def cells(self) -> pd.DataFrame:
        return pd.DataFrame(self._cells, pd.RangeIndex(len(self.keys))).reindex(
            columns=list(self._decision_policy.columns.names)
        )

    def walk(self, threads: int) -> Questions:
        """A row is walked again from its start after each value. That is far cheaper than keeping every row's state."""
        columns, policy, parts = (
            self._decision_policy.columns,
            self._decision_policy.policy,
            self._decision_policy.parts,
        )
        features = policy.features
        values = np.full((len(self.keys), features.size), PENDING)
        guide = policy if policy.final is None else replace(policy, final=None)
        waits = guide.decide(values, parts, threads).stop
        while (waits >= 0).any():
            # The longest queue goes first, which gives the others time to grow and so keeps the calls few.
            feature = np.bincount(waits[waits >= 0]).argmax()
            column = int(features[feature])
            queue = np.flatnonzero(waits == feature)
            if column in columns.derived:
                known = dict(zip(features.tolist(), values[queue].T, strict=True))
                values[queue, feature] = columns.derived[column](known)
            else:
                values[queue, feature] = columns.encode(column, (yield from self._fetch(column, queue)))
            waits[queue] = guide.decide(values[queue], parts, threads).stop
        return Block(slice(None), values, policy.decide(values, parts, threads))

    def fetch_pending(self, decisions: Decisions) -> Questions:
        is_pending = self._decision_policy.find_pending(decisions)[1]
        for column in self._decision_policy.list_pending_columns(decisions).tolist():
            if column not in self._decision_policy.columns.derived:
                yield from self._fetch(column, np.flatnonzero(is_pending[:, column]))

    def _fetch(self, column: int, queue: Ints) -> Questions:
        name = self._decision_policy.columns.names[column]
        asked = self.keys[queue].tolist()
        cells = _cells((yield name, asked.copy()), name, asked)
        if name not in self._cells:
            self._cells[name] = np.full(len(self.keys), None, object)
        self._cells[name][queue] = cells
        return cells


def _keys(rows: Any) -> pd.Index:
    if isinstance(rows, Integral) and int(rows) >= 0:
        return pd.RangeIndex(int(rows))
    if not pd.api.types.is_list_like(rows) or getattr(rows, "ndim", 1) != 1:
        raise SufficeError("rows must be a count of cases, or a list with a key for each, such as a table's index.")
    return pd.Index(list(rows), tupleize_cols=False)


def _cells(answer: Any, name: str, keys: list[Any]) -> Labels:
    if answer is None:
        answer = {}
    if isinstance(answer, pd.Series) and answer.index.tolist() != keys:
        # A query returns its rows in any order. Reading a Series by position would give them to the wrong cases.
        if not (answer.index.is_unique and answer.index.isin(keys).all()):
            raise SufficeError(
                f"The Series of {name!r} is not indexed by the keys asked for. Index it so, or give a list."
            )
        answer = answer.to_dict()
    cells = np.array(
        [answer.get(key) for key in keys] if isinstance(answer, Mapping) else unmasked(answer), dtype=object
    )
    if cells.shape != (len(keys),):
        raise SufficeError(
            f"Asked for {name!r} of {len(keys)} rows, the callback returned the shape {cells.shape}. "
            "Return one value for each key, with None where there is none."
        )
    return cells
