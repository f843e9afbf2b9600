"""Writing CSV that is safe to open in a spreadsheet."""

import re
from collections.abc import Iterable
from typing import Any, TextIO

import pandas as pd

_FORMULA = re.compile(r"(?![-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\Z)[-+=@\t\r]")


def write_csv(frames: Iterable[pd.DataFrame], stream: TextIO) -> None:
    """Write frames with the same columns under one header, each as it arrives."""
    for count, frame in enumerate(frames):
        text = frame.select_dtypes(exclude="number")
        for name, column in text.items():
            frame[name] = column.map({cell: defused(str(cell)) for cell in column.dropna().unique()})
        frame.rename(columns=defused).to_csv(stream, header=count == 0, index=False, lineterminator="\n")


def defused(cell: str) -> str:
    """A leading apostrophe makes a spreadsheet show, not run, what looks like a formula."""
    return "'" + cell if _FORMULA.match(cell) else cell


def as_written(cell: Any) -> Any:
    """Undo `defused`."""
    return cell[1:] if isinstance(cell, str) and cell.startswith("'") and _FORMULA.match(cell, 1) else cell
