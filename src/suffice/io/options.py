"""What a user can say about a file when the reader cannot tell."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Overrides for what is otherwise detected.

    Parameters
    ----------
    header_row
        The row that holds the column names, from 1; 0 if none does.
    delimiter
        The character between cells, or 'tab'.
    decimal
        The decimal mark, which settles what 1,234 and 1.234 mean.
    encoding
        The text encoding, such as cp1252.
    sheet
        The sheet of a workbook. Default: the largest.
    """

    header_row: int | None = None
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None
