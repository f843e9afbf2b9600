"""Generates the rows whose scores are a model's fingerprint, from a plan's column metadata alone."""

import numpy as np
import pandas as pd

from suffice.arrays import Flags, Floats
from suffice.data.categories import RARE_LEVEL
from suffice.data.columns import Columns

ROW_COUNT = 256
_COMPLETE_ROW_COUNT = 224  # later rows have missing values, in the columns that had them in training
_MISSING_RATE = 0.3


def generate_rows(columns: Columns, needed: Flags, dtypes: tuple[str, ...]) -> pd.DataFrame:
    """Return cells with independent columns. Saved fingerprints depend on them, so the result must never change."""
    random_state = np.random.RandomState(0)  # unlike `Generator`, its stream is the same in every NumPy release
    values = np.full((ROW_COUNT, len(columns.names)), np.nan)
    for column in np.flatnonzero(needed).tolist():
        support = _list_support(columns, column)
        if dtypes[column].lower().startswith(("int", "uint", "bool")):
            support = np.rint(support)
        value_draws, missing_draws = random_state.random_sample((2, ROW_COUNT))
        values[:, column] = support[(value_draws * support.size).astype(np.int64)]
        if columns.gaps[column] > 0:
            values[(missing_draws < _MISSING_RATE) & (np.arange(ROW_COUNT) >= _COMPLETE_ROW_COUNT), column] = np.nan
    return columns.decoded(values)


def _list_support(columns: Columns, column: int) -> Floats:
    """Return the encoded values that a column's cells are drawn from."""
    name = columns.names[column]
    if name in columns.categories:
        codes = [code for code, text in enumerate(columns.categories[name]) if text != RARE_LEVEL]
        return np.array(codes, float) if codes else np.array([np.nan])
    if (spread := columns.about.spreads.get(name)) is not None:
        return spread.values
    low, high = columns.low[column], columns.high[column]
    return np.linspace(low, high, 16) if low < high else np.array([0.0, 1.0])
