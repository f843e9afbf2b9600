"""The log of a running plan: a CSV row for each case, with the values that it bought and what it decided."""

import io
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from suffice.arrays import Flags, Labels
from suffice.data.columns import Columns, parse_numbers
from suffice.data.names import as_text
from suffice.errors import SufficeError
from suffice.plans.decisions import Decisions
from suffice.runtime.spreadsheets import as_written, write_csv

PREFIX = "suffice."
FIELDS = tuple(
    PREFIX + name
    for name in (
        "key",
        "plan",
        "answer",
        "probability",
        "reason",
        "cost",
        "failed",
        "on_path",
        "audited",
        "full_answer",
    )
)
KEY, PLAN, ANSWER, _, REASON, _, _, ON_PATH, AUDITED, FULL_ANSWER = FIELDS


def log_rows(
    columns: Columns,
    classes: Labels,
    cells: pd.DataFrame,
    decisions: Decisions,
    keys: Labels,
    plan: str,
    full: Labels,
    on_path: bool,
) -> pd.DataFrame:
    """`cells` may hold more than was paid for. A category that the plan did not know is kept, for the next fit."""
    assert decisions.failed is not None and decisions.audited is not None
    rows: dict[str, Any] = {}
    for place, name in enumerate(columns.names):
        asked = decisions.measured[:, place] | decisions.failed[:, place]
        own = cells[name][asked] if asked.any() and place not in columns.derived else pd.Series([], dtype=float)
        rows[name] = np.full(len(keys), np.nan, object if name in columns.categories else float)
        if len(own):
            is_number = name not in columns.categories
            rows[name][asked] = parse_numbers(own)[0] if is_number else own.astype(object).map(as_text, "ignore")
    names = np.array(columns.names, object)
    failed = np.full(len(keys), None, object)
    for row in np.flatnonzero(decisions.failed.any(axis=1)):
        failed[row] = json.dumps(names[decisions.failed[row]].tolist(), ensure_ascii=False)
    answer = decisions.label.astype(object)
    sure = np.sum(decisions.proba * (decisions.label[:, None] == classes), axis=1).round(6)
    fields = keys, plan, answer, sure, decisions.reason, decisions.cost.round(10), failed
    return pd.DataFrame(rows | dict(zip(FIELDS, (*fields, int(on_path), 1 * decisions.audited, full), strict=True)))


class LogFile:
    """Checked when it is made, so that nothing is bought for a log that cannot take it. Processes may share one."""

    def __init__(self, path: str | os.PathLike[str], columns: Columns) -> None:
        if not isinstance(path, str | os.PathLike) or not os.fspath(path).lower().endswith(".csv"):
            raise SufficeError(f"The log is {str(path)!r:.200}. Give the path of a CSV file, such as 'log.csv'.")
        self._path = os.fspath(path)
        self._header = _as_csv(pd.DataFrame(columns=[*columns.names, *FIELDS]))
        self._append([])

    def append(self, rows: pd.DataFrame) -> None:
        self._append([_as_csv(rows).removeprefix(self._header)])

    def extend(self, other: os.PathLike[str]) -> None:
        """Add the rows of another log of the same plan."""
        with open(other, "rb") as source:
            source.seek(len(self._header))
            self._append(source)

    def _append(self, pieces: Iterable[bytes]) -> None:
        """Add each piece of bytes, or else nothing."""
        with self._locked() as file:
            end = file.seek(0, os.SEEK_END)
            file.seek(0)
            if end and file.read(len(self._header)) != self._header:
                raise SufficeError(f"{self._path} has other columns than this plan's log. Give the log another name.")
            file.seek(max(end - 1, 0))
            try:
                file.write(b"" if file.read(1) == b"\n" else b"\n" if end else self._header)
                file.writelines(pieces)
                file.flush()
            except BaseException:
                file.truncate(end)
                raise

    @contextmanager
    def _locked(self) -> Iterator[BinaryIO]:
        from filelock import FileLock

        if not os.path.isdir(os.path.dirname(self._path) or "."):
            raise SufficeError(f"Cannot write the log {self._path}: there is no such folder. Create it.")
        try:
            with FileLock(self._path + ".lock"), open(self._path, "a+b") as file:
                yield file
        except OSError as error:
            raise SufficeError(f"Cannot write the log {self._path}: {error.strerror}. Choose another path.") from None


def _as_csv(rows: pd.DataFrame) -> bytes:
    text = io.StringIO()
    write_csv([rows], text)
    return text.getvalue().encode(errors="replace")


def is_log(names: Any) -> bool:
    return KEY in names and AUDITED in names


def as_logged(rows: pd.DataFrame) -> pd.DataFrame:
    """Without the marks that kept its text from being run by a spreadsheet."""
    rows = rows.rename(columns=as_written)
    for name, column in rows.select_dtypes(exclude=["number", "bool"]).items():
        # Joining is far quicker than looking at each of many keys.
        distinct = column.dropna().unique().tolist()
        if "'" in "".join(map(str, distinct)):
            rows[name] = column.astype(object).map({cell: as_written(cell) for cell in distinct})
    return rows


def flags_of(rows: pd.DataFrame, field: str) -> Flags:
    """An empty cell is false."""
    numbers, words = parse_numbers(rows[field])
    if (wrong := words | ~np.isin(np.nan_to_num(numbers), (0, 1))).any():
        cell = rows[field].iloc[int(wrong.argmax())]
        raise SufficeError(f"The log's column {field!r} holds {str(cell)!r:.60}. It must be 0 or 1: restore the log.")
    return numbers == 1
