"""Turning a column of cells into numbers, categories or text. Each distinct cell is looked at once."""

from collections.abc import Callable, Collection, Iterable, Sequence
from decimal import Decimal

import numpy as np
import pandas as pd

from suffice.data.categories import RARE_LEVEL, get_missing_tokens
from suffice.data.cells import (
    GAPS,
    SURE_GAPS,
    AmbiguousNumber,
    Notation,
    cell_text,
    is_limit,
    is_number,
    is_word,
    may_be_band,
)
from suffice.errors import SufficeError, note

_TRUTHS = {"true": 1.0, "false": 0.0}


class NestedCells(SufficeError, TypeError):
    """scikit-learn expects a TypeError."""


class Cells:
    """One column of a block, named, and indexed by the row numbers that messages give."""

    def __init__(self, column: pd.Series, file: str) -> None:
        self.column = column
        self.file = file
        try:
            self.codes, distinct = pd.factorize(column)
        except (TypeError, NotImplementedError) as error:
            raise NestedCells(
                f"{file}: {column.name!r} holds lists or records, but each argument must be a string or a number. "
                "Leave the column out."
            ) from error
        # A null has the code -1, and so takes the last entry.
        self.distinct = [*map(cell_text, distinct.tolist()), ""]
        self._typed = [*distinct.tolist(), None]

    def text(self) -> pd.Series:
        """The cells as given, less outer spaces. Only an empty one is a gap."""
        return self._spread([cell or None for cell in self.distinct], object)

    def categories(self, known: Collection[str] | None) -> pd.Series:
        """The cells as text, with gaps marked. A word for a gap that is among the `known` categories is no gap."""
        among_words = known is None and any(map(is_word, self.distinct))
        gaps = SURE_GAPS if among_words else get_missing_tokens(known or ()) - (set(known or ()) - {RARE_LEVEL})
        return self._spread([None if cell in gaps else cell for cell in self.distinct], object)

    def numbers(self, notation: Notation, cure: str, above: Iterable[str] = ()) -> pd.Series:
        """`notation` is the file's usual one. `above` are cells of the same column, from before this block."""

        def read(notation: Notation) -> list[float | None]:
            return [
                float(typed) if isinstance(typed, float | Decimal) else _number(cell, notation)
                for typed, cell in zip(self._typed, self.distinct, strict=True)
            ]

        try:
            try:
                values = read(Notation(""))
            except AmbiguousNumber:
                values = read(notation.shown_by([*above, *self.distinct]))
        except AmbiguousNumber as error:
            raise SufficeError(
                f"{self._first(str(error).__eq__)}, whose mark may be decimal or may group thousands. "
                "Say which mark is decimal: --decimal . or --decimal ,"
            ) from error
        if None in values:
            words = {cell for cell, value in zip(self.distinct, values, strict=True) if value is None}
            raise SufficeError(f"{self._first(words.__contains__)}, which is not a number. {cure}")
        return self._spread(values, float)

    def are_numeric(self) -> bool:
        """Whether the column is one of numbers, stray words or not. Bands such as <18, 18-65, >65 are not."""
        counts = np.bincount(self.codes[self.codes >= 0], minlength=len(self.distinct))
        given = np.array([cell not in GAPS for cell in self.distinct])
        numbers = np.array([is_number(cell) for cell in self.distinct])
        words = given & ~numbers
        plain = numbers & ~np.array(list(map(may_be_band, self.distinct)))
        by_rows = plain.any() and counts[numbers].sum() >= counts[words].sum()
        return bool(not given.any() or by_rows or plain.sum() > 2 * words.sum())

    def note_limits(self) -> bool:
        """Report the first value that is read at its limit, and say whether there was one."""
        if found := any(map(is_limit, self.distinct)):
            note(f"{self._first(is_limit)}. Such values are read at their limit.")
        return found

    def _first(self, test: Callable[[str], bool]) -> str:
        place = int(np.array([test(cell) for cell in self.distinct])[self.codes].argmax())
        cell = self.distinct[self.codes[place]]
        return f"{self.file}, row {self.column.index[place]}: {self.column.name!r} holds {cell[:60]!r}"

    def _spread(self, values: Sequence[object], dtype: type) -> pd.Series:
        return pd.Series(np.array(values, dtype=dtype)[self.codes], self.column.index, dtype=dtype)


def _number(cell: str, notation: Notation) -> float | None:
    return np.nan if cell in GAPS else _TRUTHS.get(cell.lower(), notation.number(cell))
