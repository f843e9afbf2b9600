"""Checks one name or value that a person or a program gives to a live case."""

import math
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from suffice.data.categories import RARE_LEVEL, is_name_only
from suffice.data.cells import AmbiguousNumber, Notation
from suffice.data.columns import Columns
from suffice.data.names import as_text, folded, no_such
from suffice.errors import SufficeError, did_you_mean, listed

_SHOWN = 60  # characters of a refused name or value


class UnseenCategory(SufficeError):
    """Refused from a person, who can correct it. From a program it is a gap, as in a table."""


def column_of(columns: Columns, name: object) -> int:
    if (column := columns.finder.column(name)) is None:
        shown = str(name)[:_SHOWN]
        raise no_such(f"There is no feature {shown!r}.", shown, columns.names)
    if column in columns.derived:
        own = columns.names[column]
        raise SufficeError(f"{own!r} is worked out as {columns.formulas[own]}. Give those values instead.")
    return column


def number_of(columns: Columns, column: int, value: Any) -> float:
    """The value as the loop takes it: a category's code, or NaN for a gap."""
    name = columns.names[column]
    if not isinstance(value, float | str | Real | Decimal | np.bool_):
        if value is None or value is pd.NA or value is np.ma.masked:
            return math.nan
        raise SufficeError(f"{name!r} takes one value, not a {type(value).__name__}. Give a number or a category.")
    if value != value or (isinstance(value, str) and not value.strip()):
        return math.nan
    if isinstance(value, str) and value.strip() not in columns.choices(name):
        value = next(
            (code for code, own in columns.about.codes.get(name, {}).items() if folded(own) == folded(value)), value
        )
    try:
        if name in columns.categories:
            return _code(columns, name, value)
        number = _parsed(name, value.strip()) if isinstance(value, str) else float(value)
    except SufficeError:
        raise
    except OverflowError:
        number = math.inf
    if math.isinf(number):
        raise SufficeError(f"{name!r} cannot be infinite. Correct it, or mark it unavailable.")
    return number


def _parsed(name: str, text: str) -> float:
    try:
        number = math.nan if text.lower() == "nan" else Notation().number(text)
    except AmbiguousNumber:
        either = f"{text.replace(',', '.')} or {text.replace(',', '')}"
        raise SufficeError(f"{name!r} is {text:.{_SHOWN}}, which may mean {either}. Type one of those.") from None
    if number is None:
        raise SufficeError(f"{name!r} takes a number, such as 1.5, not {text!r:.{_SHOWN}}.")
    return number


def _code(columns: Columns, name: str, value: object) -> float:
    if (code := columns.find_code(name, value)) is None:
        known = columns.choices(name)
        shown = str(value)[:_SHOWN]
        raise UnseenCategory(
            f"{name!r} was never {shown!r} in training.{did_you_mean(shown, known)} "
            f"Give {f'one of {listed(known, 12)}' if known else 'a category'}, or mark it unavailable."
        )
    return float(code)


def get_rare_text(columns: Columns, column: int, number: float, value: Any) -> str | None:
    """Return the text of `value` if `number` is the code of the rare level, which has no name of its own."""
    return as_text(value) if value_of(columns, column, number) == RARE_LEVEL else None


def value_of(columns: Columns, column: int, number: float, unseen: str | None = None) -> float | str | None:
    """`unseen` is the user's text, if `number` is the code of the rare level."""
    if math.isnan(number):
        return None
    return unseen or (columns.categories[columns.names[column]][int(number)] if columns.levels[column] else number)


def warning_of(columns: Columns, column: int, number: float, unseen: str | None) -> str | None:
    """Why a value should be looked at again. `unseen` is its text, if it is a category that the plan does not name."""
    name = columns.names[column]
    if unseen is not None:
        if is_name_only(columns.categories[name]):
            return None
        if math.isnan(number):
            return f"{name!r} is {unseen!r:.{_SHOWN}}, not seen in training. It counts as unknown."
        suggestion = did_you_mean(unseen[:_SHOWN], columns.choices(name))
        return f"{name!r} is {unseen!r:.{_SHOWN}}, {columns.describe_unknown(name)}{suggestion}"
    spread = columns.about.spreads.get(name)
    if spread and spread.are_all and number == number and name not in columns.categories:
        choices = columns.choices(name)
        if spread.omits_rare and as_text(number) not in choices:
            return f"{name} is {number:g}, rare or not seen in training. The usual values are {', '.join(choices)}."
        if len(choices) > 1 and as_text(number) not in choices:
            return f"{name} is {number:g}, but in training it was always one of {', '.join(choices)}. Check the units."
    return range_warning(columns, column, number)


def range_warning(columns: Columns, column: int, number: float) -> str | None:
    if not (number < columns.familiar[0].item(column) or number > columns.familiar[1].item(column)):
        return None
    low, high = columns.low.item(column), columns.high.item(column)
    name = columns.names[column]
    unit = f" {columns.units[name]}" if name in columns.units else ""
    return f"{name} is {number:g}, far outside the training range of about {low:g} to {high:g}{unit}. Check the units."
