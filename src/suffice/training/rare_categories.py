"""Pools each column's rare categories into one unnamed level before the fit."""

from dataclasses import replace
from itertools import compress

import numpy as np

from suffice.arrays import Flags, Floats, Ints
from suffice.data.categories import NAME_ONLY, RARE_LEVEL
from suffice.data.cells import GAPS
from suffice.data.columns import Columns
from suffice.data.privacy import MIN_CELL_ROWS
from suffice.errors import listed, note


def pool_rare_categories(columns: Columns, tables: list[Floats], subject: Ints) -> Columns:
    """Return the pooled columns, and recode each of `tables` in place. Counts come from the first table.

    Rows with the same `subject` index, such as one patient's visits, count once.
    """
    categories = dict(columns.categories)
    unusable = []
    for column in np.flatnonzero(columns.levels):
        name = columns.names[column]
        is_common = _find_common(tables[0][:, column], subject, len(categories[name]))
        if is_common.all():
            continue
        # A prediction reads an unknown "NA" or "None" as missing, so the fit must too.
        is_pooled = ~is_common & np.array([category not in GAPS for category in categories[name]])
        new_codes = np.where(is_common, is_common.cumsum() - 1, np.where(is_pooled, is_common.sum(), np.nan))
        for values in tables:
            present = ~np.isnan(values[:, column])
            values[present, column] = new_codes[values[present, column].astype(np.int64)]
        pooled = (*compress(categories[name], is_common), *[RARE_LEVEL] * bool(is_pooled.any()))
        categories[name] = pooled or NAME_ONLY
        if not is_common.any():
            unusable.append(name)
    if unusable:
        cause = f"No category of {listed(unusable)} has {MIN_CELL_ROWS} rows (or groups), so the fit cannot use it"
        note(f"{cause}. Merge its categories, add rows, or drop the column.", depth=3)
    return replace(columns, categories=categories, gaps=np.isnan(tables[0]).mean(axis=0))


def _find_common(codes: Floats, subject: Ints, category_count: int) -> Flags:
    present = ~np.isnan(codes)
    present_codes = codes[present].astype(np.int64)
    pairs = np.unique(subject[present] * category_count + present_codes)
    subject_counts = np.bincount(pairs % category_count, minlength=category_count)
    # With few groups, such as six hospitals, a category that most of them have identifies none.
    min_subject_count = min(MIN_CELL_ROWS, np.unique(subject).size // 2 + 1)
    has_enough_rows = np.bincount(present_codes, minlength=category_count) >= MIN_CELL_ROWS
    return has_enough_rows & (subject_counts >= min_subject_count)
