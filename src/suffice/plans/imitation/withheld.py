"""Passes a column's real values to an imitated model, although its rare categories are not stored."""

from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from suffice.arrays import Labels
from suffice.data.categories import get_named_categories
from suffice.data.cells import SURE_GAPS
from suffice.data.names import Finder, as_text

_BOOLEANS = {"true": True, "false": False}


def withhold_levels(levels: Labels, categories: Collection[str]) -> Labels:
    """Drop the `levels` that are not named in `categories`.

    A last entry marks that some were dropped: NaN if they were numbers, else None.
    """
    finder = Finder(get_named_categories(categories))
    stored_levels = get_stored_levels(levels)
    retained = [level for level in stored_levels if finder.matches(level) or as_text(level) in SURE_GAPS]
    if len(retained) == len(stored_levels):
        return levels
    are_numbers = all(isinstance(level, Real) for level in stored_levels)
    return np.array([*retained, np.nan if are_numbers else None], object)


def has_withheld(levels: Labels) -> bool:
    return bool(len(levels) and pd.isna(levels[-1]))


def get_stored_levels(levels: Labels) -> Labels:
    return levels[:-1] if has_withheld(levels) else levels


def restore_type(value: Any, levels: Labels) -> Any:
    """Convert a value that is not in `levels` to the type of the withheld ones. Files and requests give text."""
    if levels[-1] is None:
        return value if isinstance(value, str) or not isinstance(levels[0], str) else as_text(value)
    if (boolean := _BOOLEANS.get(str(value).casefold())) is not None:
        return boolean
    number = pd.to_numeric(value, errors="coerce")
    if pd.isna(number):
        return value
    is_float_column = len(levels) > 1 and isinstance(levels[0], float)
    return float(number) if is_float_column or number % 1 else int(number)
