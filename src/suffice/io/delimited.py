"""Delimited text, such as CSV, cut into blocks of rows."""

import csv
import io
import re
import warnings
from collections.abc import Collection, Iterator
from itertools import accumulate
from typing import Any, TextIO

import numpy as np
import pandas as pd

from suffice.data.cells import GAPS, Notation, is_word
from suffice.data.columns import MOST_COLUMNS
from suffice.errors import SufficeError, note
from suffice.io.header import column_names, find_header
from suffice.io.options import ReadOptions

_SAMPLE_CHARACTERS = 100_000
_SAMPLE_ROWS = 30  # at least, however wide
_BLOCK_CHARACTERS = 1 << 23
MOST_LINE = 5_000_000  # characters
_TOTALS = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)
_DELIMITERS = ",;\t|"


class Delimited:
    """Opening reads the first rows to learn the layout. `blocks` reads the rest."""

    def __init__(
        self, stream: TextIO, name: str, options: ReadOptions, expected: Collection[str], notation: Notation | None
    ) -> None:
        self.stream = stream
        self.name = name
        self.totals: tuple[int, str] | None = None  # the last row and its word, once it is read and looks like totals
        csv.field_size_limit(max(csv.field_size_limit(), MOST_LINE))
        lines = self._first_lines(_SAMPLE_ROWS + (options.header_row or 0))
        self._refuse_nul(lines, 1)
        self.dialect = _dialect(lines, options.delimiter)
        sample = [(line, [cell.strip() for cell in row]) for line, row in self._records(lines, 1)]
        starts, rows = [line for line, _ in sample], [row for _, row in sample]
        if not any(map(any, rows)):
            raise SufficeError(f"{name} is empty. Give a table with a row for each case.")

        top, named = self._top(rows, options.header_row, expected)
        header, body = (rows[top], rows[top + 1 :]) if named else ([], rows[top:])
        width = len(header) or max(map(len, body))
        # A delimiter at the end of every line does not make a column.
        while width > 1 and not any(any(row[width - 1 : width]) for row in rows[top:]):
            width -= 1
        self.names = column_names(header, width)
        self.first_line = [*starts, len(lines) + 1][top + named]
        self.pending = lines[self.first_line - 1 :]
        self.wordy = {place for row in body[:_SAMPLE_ROWS] for place, cell in enumerate(row) if is_word(cell)}
        # Semicolons come from places that write a thousand as 1.000.
        self.notation = notation or Notation("" if self.dialect["delimiter"] == ";" else ".")
        self._body = body
        # pandas takes one mark for all columns, so a column that shows another, or none, is read as text.
        self._marks = [self.notation.shown_by(self.first_cells(place)).decimal for place in range(width)]
        self._mark = max(".,", key=self._marks.count)

    def first_cells(self, place: int) -> list[str]:
        return [row[place] for row in self._body if place < len(row)]

    def _first_lines(self, least: int) -> list[str]:
        lines = list[str]()
        size = 0
        while (size < _SAMPLE_CHARACTERS or len(lines) < least) and (line := self.stream.readline(MOST_LINE)):
            lines.append(line)
            size += len(line)
            # The spare hundred are for the label, IDs and the like.
            if len(line) == MOST_LINE or max(map(line.count, _DELIMITERS)) > MOST_COLUMNS + 100:
                raise SufficeError(
                    f"{self.name}, row {len(lines)}: past the limit of {MOST_COLUMNS:,} columns or {MOST_LINE:,} "
                    "characters. Give a table with a row for each case, and screen its columns first."
                )
        return lines

    def _top(self, rows: list[list[str]], header_row: int | None, expected: Collection[str]) -> tuple[int, bool]:
        if header_row is not None:
            if header_row < 0 or (header_row and not any(map(any, rows[header_row - 1 : header_row]))):
                raise SufficeError(f"{self.name} has no names in row {header_row}. Correct --header-row.")
            return max(header_row - 1, 0), header_row > 0
        top, named = find_header(rows, expected)
        if any(map(any, rows[:top])):
            self._note(f"skipped the title above row {top + 1}. If that is wrong, give --header-row.")
        if not named:
            self._note("found no header, so the columns are column1, column2... If that is wrong, give --header-row.")
        return top, named

    def blocks(self, wanted: list[int], text: Collection[int], whole: bool) -> Iterator[pd.DataFrame]:
        """The wanted columns, by place, indexed by line. Each holds plain numbers, or else its text untouched."""
        lines, first = self.pending, self.first_line
        size = -1 if whole else _BLOCK_CHARACTERS
        lines = lines + self.stream.readlines(size)
        while lines:
            block = self._block(lines, first, wanted, text)
            if not (following := self.stream.readlines(size)):
                self.totals = self._totals(lines, first)
            if block is not None:
                yield block
            lines, first = following, first + len(lines)

    def _totals(self, lines: list[str], first: int) -> tuple[int, str] | None:
        marks = f"{self.dialect['delimiter']} \n\x1a"
        last = next((at for at in reversed(range(len(lines))) if lines[at].strip(marks)), 0)
        cells = (cell.strip(" \n\"'") for cell in lines[last].split(self.dialect["delimiter"]))
        word = next(filter(_TOTALS.fullmatch, cells), None)
        if word is None or first + last == self.first_line or any(word in line for line in lines[:last]):
            return None
        return first + last, word

    def _block(self, lines: list[str], first: int, wanted: list[int], text: Collection[int]) -> pd.DataFrame | None:
        width = len(self.names)
        starts, lengths = self._shape(lines, first)
        self._refuse_nul(lines, first)
        blank = np.array([not lines[start - first].strip(" \n\x1a") for start in starts.tolist()]) & (width > 1)
        if blank.all():
            return None
        if (short := (lengths < width) & ~blank).any():
            self._note(f"row {starts[short][0]} has fewer cells than the header. Short rows end in gaps.")
        widest = max(width, lengths.max())
        spare = list(range(width, widest))
        # A header of our own, as wide as the widest row, stops pandas from guessing an index.
        data = (self.dialect["delimiter"].join(map(str, range(widest))) + "\n" + "".join(lines)).encode()

        as_text = {*text, *self.wordy, *spare}
        block = self._parse(data, widest, wanted + spare, as_text)
        trusted = {place for place in wanted if self._marks[place] == self._mark}
        numeric = (place for place in wanted if place not in as_text)
        if misread := [
            place for place in numeric if block[place].dtype.kind not in ("if" if place in trusted else "i")
        ]:
            block[misread] = self._parse(data, widest, misread, misread)
        block.index = pd.Index(starts)
        for place in spare:
            if (extra := block[place].fillna("").str.strip() != "").any():
                raise SufficeError(
                    f"{self.name}, row {extra.idxmax()}: more cells than the {width} of the header. "
                    f"Put quotes round a cell that holds {self.dialect['delimiter']!r}, or name every column."
                )
        return block[~blank] if blank.any() else block

    def _shape(self, lines: list[str], first: int) -> tuple[np.ndarray, np.ndarray]:
        """The first line and the number of cells of each row, neither of which pandas reports."""
        delimiter, quote = self.dialect["delimiter"], self.dialect["quotechar"]
        if delimiter == " " or any(quote in line for line in lines):
            shape = np.array([(line, len(row)) for line, row in self._records(lines, first)])
            return shape[:, 0], shape[:, 1]
        return first + np.arange(len(lines)), np.array([line.count(delimiter) + 1 for line in lines])

    def _records(self, lines: list[str], first: int) -> Iterator[tuple[int, list[str]]]:
        """Each row with its line number. `lines` grows if it ends inside a quoted cell."""

        def supply() -> Iterator[str]:
            yield from lines
            for line in self.stream:
                lines.append(line)
                yield line

        reader = csv.reader(supply(), **self.dialect)
        while (done := reader.line_num) < len(lines):
            try:
                row = next(reader)
                # A stray quote swallows the rows below it. A true many-line cell passes the strict reader.
                if reader.line_num > done + 1 or (row and row[-1].endswith("\n")):
                    next(csv.reader(lines[done : reader.line_num], strict=True, **self.dialect))
            except csv.Error as error:
                cause = "a quote is not closed"
                if "limit" in str(error):
                    cause += f", or a cell is past the limit of {MOST_LINE:,} characters"
                raise SufficeError(
                    f"{self.name}, row {first + done}: {cause} ({error}). Close it or remove it."
                ) from error
            yield first + done, row

    def _parse(self, data: bytes, width: int, places: list[int], text: Collection[int]) -> pd.DataFrame:
        gaps: dict[Any, list[str]] = {place: sorted(GAPS) for place in places if place not in text}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # such a column is read again as text
            frame: Any = pd.read_csv(
                io.BytesIO(data),
                header=0,
                names=range(width),
                usecols=places,
                dtype={place: object for place in places if place in text},
                na_values=gaps,
                decimal=self._mark,
                keep_default_na=False,
                skip_blank_lines=False,
                **self.dialect,
            )
        return frame

    def _refuse_nul(self, lines: list[str], first: int) -> None:
        """pandas would silently end the cell there."""
        if number := next((number for number, line in enumerate(lines, first) if "\0" in line), None):
            raise SufficeError(f"{self.name}, row {number}: a NUL byte, so it is damaged or not text. Export it again.")

    def _note(self, message: str) -> None:
        note(f"{self.name}: {message}")


def _dialect(lines: list[str], delimiter: str | None) -> dict[str, Any]:
    quote = '"'
    if delimiter is None:
        first = [line for line in lines if line.strip()][:_SAMPLE_ROWS]
        # What lies deep within a long quoted cell says nothing of the layout.
        filled = [re.sub(r'"[^"]*"', lambda cell: cell[0][:-1][:200] + '"', line) for line in first]
        before = accumulate(map(len, filled), initial=0)  # the detector is slow, and a few wide rows show enough
        sample = "".join(line for line, size in zip(filled, before, strict=False) if size < 3 * _SAMPLE_CHARACTERS)
        found = None
        if re.search(r"[;\t|']", sample):  # or there is nothing to choose between, and the import is slow
            import clevercsv

            found = clevercsv.Detector().detect(sample, delimiters=list(_DELIMITERS))
        delimiter = found.delimiter if found and found.delimiter else ","
        quote = "'" if found and found.quotechar == "'" else quote
    delimiter = "\t" if delimiter in ("tab", r"\t") else delimiter
    if len(delimiter.encode()) != 1 or delimiter in '"\r\n' or delimiter.isdigit():
        raise SufficeError(f"{delimiter!r} cannot be a delimiter. Give one character such as ';', or 'tab'.")
    return {"delimiter": delimiter, "quotechar": quote, "skipinitialspace": True}
