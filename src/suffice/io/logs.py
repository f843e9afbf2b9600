"""Reads a plan's log, and the labels that come for its cases later."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from suffice.arrays import Ints, Labels
from suffice.data.columns import Columns
from suffice.data.names import as_text, no_such
from suffice.errors import SufficeError, listed
from suffice.io.tables import Kinds, open_table
from suffice.plans.log import ANSWER, AUDITED, FULL_ANSWER, KEY, ON_PATH, PLAN, PREFIX, REASON, as_logged, is_log
from suffice.runtime.spreadsheets import as_written, defused

_TEXT = KEY, PLAN, ANSWER, REASON, FULL_ANSWER
_FLAGS = ON_PATH, AUDITED
_CHUNK_CELLS = 2_000_000


def log_chunks(
    log: str | os.PathLike[str] | pd.DataFrame, columns: Columns, features: Ints, label: str | None
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame, pd.Series]]:
    """Some rows at a time: the cells of these features, as `Columns.cells` lays them out; the fields; the labels."""
    labels = [] if label is None else [label]
    names = [columns.names[feature] for feature in features if feature not in columns.derived]
    for rows in _chunks(log, columns, names, labels):
        rows = as_logged(rows.reset_index(drop=True))
        given = pd.Series(None, rows.index, object) if label is None else rows[label]
        yield rows[names].reindex(columns=list(columns.names)), rows[[*_TEXT, *_FLAGS]], given


def _chunks(log: Any, columns: Columns, names: list[str], labels: list[str]) -> Iterator[pd.DataFrame]:
    if isinstance(log, pd.DataFrame):
        _require_log(log.columns, "This table")
        present = list(map(as_written, log.columns))
        if missing := [name for name in (*_TEXT, *_FLAGS, *names, *labels) if name not in present]:
            raise no_such(f"The log has no column {listed(missing)}.", missing[0], present)
        rows = 1 + _CHUNK_CELLS // log.shape[1]
        yield from (log.iloc[start : start + rows] for start in range(0, len(log), rows))
        return
    with open_table(log, expected=[KEY]) as table:
        _require_log(table, table.name)
        yield from (rows for (rows,) in table.chunks(log_kinds(columns, names, labels)))


def log_kinds(columns: Columns, names: Iterable[str], text: Iterable[str]) -> Kinds:
    """A log's fields and these columns, under the names that they have in the file."""
    categories = {defused(name): columns.categories[name] for name in names if name in columns.categories}
    numbers = [defused(name) for name in names if name not in columns.categories]
    return Kinds(text=[*_TEXT, *text], numbers=[*numbers, *_FLAGS], categories=categories)


def _require_log(names: Any, source: str) -> None:
    if not is_log(names):
        raise SufficeError(f"{source} is not a plan's log: it has no column {KEY!r}. Write one with --log or log=.")


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Labels by key. Only the keys' hashes are kept, so that millions fit in memory."""

    hashes: Ints  # sorted
    codes: Ints
    names: Labels

    @classmethod
    def of(cls, labels: Any) -> Outcomes:
        if not isinstance(labels, Mapping | pd.Series):
            raise SufficeError("labels must name a column of the log, or map the cases' keys to their classes.")
        labels = pd.Series(labels, dtype=object)
        return cls._joined([(pd.Series(labels.index), labels)])

    @classmethod
    def read(cls, path: str, label: str | None) -> Outcomes:
        """The keys are the file's first column. The labels are its only other one, unless `label` names them."""
        with open_table(path, expected=[label] if label else []) as table:
            key = table.find(KEY) if KEY in table else table.names[0]
            others = [name for name in table.names if name != key and not name.startswith(PREFIX)]
            if (label is None and len(others) != 1) or (label is not None and table.find(label) == key):
                raise SufficeError(
                    f"{table.name} must have the keys first, and the labels in the column that --label names."
                )
            label = label or others[0]
            return cls._joined((rows[key], rows[label]) for (rows,) in table.chunks(Kinds(text=[key, label])))

    @classmethod
    def _joined(cls, pieces: Iterable[tuple[pd.Series, pd.Series]]) -> Outcomes:
        names = dict[Any, int]()
        hashes, codes = [], []
        for keys, labels in pieces:
            own, distinct = pd.factorize(labels)
            known = (own >= 0) & keys.notna().to_numpy()
            hashes.append(_hashes(keys[known]))
            codes.append(np.array([names.setdefault(name, len(names)) for name in distinct], np.int32)[own[known]])
        every, code = np.concatenate(hashes), np.concatenate(codes)
        del hashes, codes
        order = np.argsort(every)
        every, code = every[order], code[order]
        if twice := np.count_nonzero((every[1:] == every[:-1]) & (code[1:] != code[:-1])):
            raise SufficeError(f"{twice:,} keys have two different labels. Keep one label for each key.")
        return cls(every, code, np.array([*names, None], object))

    def find(self, keys: pd.Series) -> pd.Series:
        wanted = _hashes(keys)
        place = np.minimum(np.searchsorted(self.hashes, wanted), self.hashes.size - 1)
        code = np.where(self.hashes[place] == wanted, self.codes[place], -1) if self.hashes.size else place * 0 - 1
        return pd.Series(self.names[code], keys.index, object)


def _hashes(keys: pd.Series) -> Ints:
    texts = [as_written(key.strip()) if isinstance(key, str) else as_text(key) for key in keys.tolist()]
    return pd.util.hash_array(np.array(texts, object), categorize=False)
