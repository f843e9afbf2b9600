"""Learns a training table's columns: their names, and which of them hold categories."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from suffice.arrays import Floats
from suffice.data.cells import SURE_GAPS
from suffice.data.columns import MOST_COLUMNS, Columns, Table, has_names, parse_numbers, refuse_repeats
from suffice.data.names import as_text, find_columns, unified
from suffice.data.values import Cells
from suffice.errors import SufficeError

MOST_CATEGORIES = 100_000
_CODE_LETTERS = 2  # up to which case may mean something, as in the genotypes AA and Aa


def learn_columns(table: Table, categorical: Iterable[object] | None) -> tuple[Columns, Floats]:
    """The columns of a training table, and all its values as numbers."""
    for count, what in zip(table.shape, ("sample", "feature"), strict=True):
        if count == 0:
            raise SufficeError(f"X has 0 {what}(s) (shape={table.shape}) while a minimum of 1 is required.")
    if table.shape[1] > MOST_COLUMNS:
        raise SufficeError(f"X has {table.shape[1]:,} columns; the limit is {MOST_COLUMNS:,}. Screen them first.")
    frame = pd.DataFrame(table, copy=False)
    named = isinstance(table, pd.DataFrame) and has_names(table)
    names = tuple(str(name) if named else f"x{index}" for index, name in enumerate(frame.columns))
    refuse_repeats(names)
    declared = set(find_columns("categorical", () if categorical is None else categorical, names))
    categories = {
        name: _categories(column, name)
        for index, (name, (_, column)) in enumerate(zip(names, frame.items(), strict=True))
        if index in declared or _holds_categories(column, name)
    }
    scene = str(table.attrs.get("scene_notes", "")) if isinstance(table, pd.DataFrame) else ""
    columns = Columns(names, categories, named, scene=scene)
    values = np.empty(table.shape)
    for span, block in columns.blocks(table, np.arange(len(names))):
        values[span] = block
    return replace(columns, gaps=np.isnan(values).mean(axis=0)), values


def _holds_categories(column: pd.Series, name: str) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if column.dtype.kind in "biuf":
        return False
    if column.dtype.kind == "c":
        raise SufficeError(f"Complex data not supported, as in column {name!r}. Split it into two columns.")
    if column.dtype.kind in "mM":
        raise SufficeError(f"Column {name!r} holds dates or durations. Turn it into a number, or drop it.")
    return bool(parse_numbers(column)[1].any()) and not Cells(column.rename(name), "X").are_numeric()


def _categories(column: pd.Series, name: str) -> tuple[str, ...]:
    if column.dtype.kind in "biuf":
        texts = set(map(as_text, column.dropna().unique()))
    else:
        texts = set(unified(column, apart_up_to=_CODE_LETTERS).dropna().unique()) - SURE_GAPS
    if len(texts) > MOST_CATEGORIES:
        raise SufficeError(f"Column {name!r} has {len(texts):,} categories; the limit is {MOST_CATEGORIES:,}. Drop it.")
    return tuple(sorted(texts))
