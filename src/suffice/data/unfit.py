"""Columns that would mislead as features: IDs, dates and free text."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from suffice.arrays import Floats
from suffice.errors import note

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){{1,2}}|\d{{4}}-(0\d|1[012])"
    rf"|\d\d?\.?[-/ ]{_MONTH}[-/ ,]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}"
)
_DATE = re.compile(rf"([a-z]+, )?({_DAY})([T, ]+\d\d?:\d\d.*)?|\d\d?:\d\d(:[\d.]+)?( ?[ap]m)?", re.IGNORECASE)
_MOST = 0.95  # of an ID's cells are filled, and as many differ
_FEW = 20  # distinct values that are categories however short the table


def columns_to_leave_out(table: pd.DataFrame, kept: Collection[str]) -> dict[str, str]:
    """What each unfit column holds, unless it is `kept`. The user is told of each."""
    unfit = {str(name): content for name in table if name not in kept and (content := unfit_as_feature(table[name]))}
    for name, content in unfit.items():
        note(f"Left out {name!r}, which looks like {content}. To use it, give --keep.")
    return unfit


def unfit_as_feature(column: pd.Series) -> str | None:
    """What the column holds, if that is no measurement."""
    if column.dtype.kind in "iuf":
        return "dates or times" if _are_time_stamps(column) else "an ID" if looks_like_id(column) else None
    given = column.dropna()
    distinct = given.unique()
    sample = list(map(str, distinct[:200]))
    if sum(bool(_DATE.fullmatch(cell)) for cell in sample) > 0.8 * len(sample):
        return "dates or times"
    if len(distinct) > max(_FEW, len(given) / 2) or len(distinct) == len(given) >= _FEW / 2:
        return "free text" if sum(" " in cell for cell in sample) > len(sample) / 2 else "an ID"
    return None


def looks_like_id(column: pd.Series) -> bool:
    """Whether it numbers the rows: whole numbers, nearly all different, that run in order or leave few holes."""
    values = _filled(column)
    if not values.size or (values != np.floor(values)).any() or pd.unique(values).size < _MOST * values.size:
        return False
    named_so = str(column.name).casefold().replace(" ", "_").rsplit("_", 1)[-1] == "id"
    return bool(named_so or _runs_in_order(values) or np.ptp(values) < 2 * values.size)


def _are_time_stamps(column: pd.Series) -> bool:
    """Whether it holds days as 20240131, or seconds since 1970 (or their thousandths) from 2001 to 2039."""
    values = _filled(column)
    if not values.size or values.min() < 1e7:
        return False
    if values.max() < 21e6:
        return bool(pd.to_datetime(pd.Series(values[:1000]), format="%Y%m%d", errors="coerce").notna().all())
    seconds = values / 1000 ** np.floor(np.log10(values.min() / 1e9) / 3).clip(0)
    is_recent = seconds.min() >= 1e9 and seconds.max() < 2.2e9 and np.ptp(seconds) > 10
    return bool(is_recent and (_runs_in_order(values) or (values == np.floor(values)).all()))


def _filled(column: pd.Series) -> Floats:
    """None of its numbers, if they are too few to judge or many are empty."""
    values = column.to_numpy(float, na_value=np.nan) if column.dtype.kind in "iuf" else np.empty(0)
    values = values[np.isfinite(values)]
    return values if values.size >= max(20, _MOST * len(column)) else values[:0]


def _runs_in_order(values: Floats) -> bool:
    steps = np.diff(values)
    return bool(max(np.mean(steps >= 0), np.mean(steps <= 0)) >= 0.98)
