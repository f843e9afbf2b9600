"""The one reader of tables: data, prices and mistake costs, in any format."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import pandas as pd

from suffice.data.names import Finder, no_such
from suffice.data.values import Cells
from suffice.errors import SufficeError, note
from suffice.io.delimited import Delimited
from suffice.io.faults import reading
from suffice.io.formats import Typed, open_source
from suffice.io.options import ReadOptions


@dataclass(frozen=True)
class Kinds:
    """The columns to read, and how. The result names them as they are named here."""

    text: Collection[str] = ()
    numbers: Collection[str] = ()
    categories: Mapping[str, Collection[str] | None] = field(default_factory=dict)  # with those known, if any are
    inferred: Collection[str] = ()  # numbers or categories, as the whole column shows

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.text, *self.numbers, *self.categories, *self.inferred]))


class Table:
    """An open table, which can be read once. Rows are indexed by their number in the file."""

    def __init__(self, source: Delimited | Typed, name: str, of_cases: bool = True) -> None:
        self._of_cases = of_cases
        self.name = name
        self.names = source.names
        self._source = source
        self._limits_noted: set[str] = set()
        self._finder = Finder(self.names)

    def __contains__(self, name: object) -> bool:
        return bool(self._finder.matches(name))

    @property
    def first_row(self) -> list[str]:
        """Of text or a workbook, as it was written; else empty."""
        return [cell for place in range(len(self.names)) for cell in self._source.first_cells(place)[:1]]

    def find(self, name: str) -> str:
        """The file's own spelling of a column's name."""
        return self.names[self._place(name)]

    def find_all(self, lists: Sequence[str]) -> set[str]:
        """The columns in some comma-separated lists."""
        return set(map(self.find, self._finder.split(lists)))

    def read(self, *kinds: Kinds) -> list[pd.DataFrame]:
        """One frame for each of `kinds`, all of the same rows. Rows with nothing in those columns are skipped."""
        for frames in self._blocks(kinds, whole=True):
            filled = ~_empty_rows(frames)
            if filled.any():
                return frames if filled.all() else [frame[filled] for frame in frames]
        raise self._no_rows()

    def chunks(self, *kinds: Kinds) -> Iterator[list[pd.DataFrame]]:
        """Like `read`, a few megabytes at a time, and with every row."""
        noted = False
        frames = None
        for frames in self._blocks(kinds, whole=False):
            if not noted and (empty := _empty_rows(frames)).any():
                noted = True
                note(f"{self.name}, row {empty.idxmax()}: every cell that is needed is empty. Such rows are kept.")
            yield frames
        if frames is None:
            raise self._no_rows()

    def _no_rows(self) -> SufficeError:
        return SufficeError(f"{self.name} has no rows below its header. Give a table with a row for each case.")

    def _blocks(self, kinds: Sequence[Kinds], whole: bool) -> Iterator[list[pd.DataFrame]]:
        places = {name: self._place(name) for kind in kinds for name in kind.names}
        text = {places[name] for kind in kinds for name in (*kind.text, *kind.categories)}
        with reading(self.name):
            # The first column stands in when none is wanted: the rows must still be counted.
            for block in self._source.blocks(sorted(set(places.values())) or [0], text, whole):
                self._refuse_totals(kinds)
                yield [
                    pd.DataFrame(
                        {
                            name: self._convert(block[places[name]].rename(name), places[name], kind)
                            for name in kind.names
                        },
                        block.index,
                    )
                    for kind in kinds
                ]

    def _refuse_totals(self, kinds: Sequence[Kinds]) -> None:
        if self._of_cases and self._source.totals:
            row, word = self._source.totals
            if not any(Finder(known or ()).matches(word) for kind in kinds for known in kind.categories.values()):
                raise SufficeError(
                    f"{self.name}, row {row}: the last row says {word!r}, so it is likely a totals row. Remove it; "
                    "or, if it is a real case, move it up."
                )

    def _convert(self, column: pd.Series, place: int, kinds: Kinds) -> pd.Series:
        name = str(column.name)
        if column.dtype.kind in "iuf" and name not in kinds.text and name not in kinds.categories:
            return column
        cells = Cells(column, self.name)
        if name in kinds.text:
            return cells.text()
        if name in kinds.categories:
            return cells.categories(kinds.categories[name])
        cure = "Correct it, or empty the cell."
        if name not in kinds.numbers:
            if isinstance(column.dtype, pd.CategoricalDtype) or not cells.are_numeric():
                return cells.categories(None)
            cure = "Correct it, empty the cell, or name the column in --categorical or --ignore."
        numbers = cells.numbers(self._source.notation, cure, self._source.first_cells(place))
        if name not in self._limits_noted and cells.note_limits():
            self._limits_noted.add(name)
        return numbers

    def _place(self, name: str) -> int:
        places = self._finder.matches(name)
        if len(places) > 1:
            raise SufficeError(f"{self.name} has {len(places)} columns named {name!r}. Give each its own name.")
        if not places:
            raise no_such(f"{self.name} has no column {name!r}.", name, self.names)
        return places[0]


@contextmanager
def open_table(
    path: str | os.PathLike[str],
    options: ReadOptions | None = None,
    expected: Collection[str] = (),
    of_cases: bool = True,
) -> Iterator[Table]:
    """Open a file, or standard input for "-". The `expected` names help to tell a header from data."""
    name = "standard input" if path == "-" else os.fspath(path)
    with open_source(path, name, options or ReadOptions(), expected) as source:
        yield Table(source, name, of_cases)


def require_filled(column: pd.Series, file: str) -> None:
    """Refuse a gap in a column, such as the label, that every row needs."""
    if (gaps := column.isna()).any():
        more = f" (and in {gaps.sum() - 1} more)" if gaps.sum() > 1 else ""
        raise SufficeError(
            f"{file}, row {gaps.idxmax()}{more}: {column.name!r} is empty. Fill it in, or remove the row."
        )


def _empty_rows(frames: Sequence[pd.DataFrame]) -> pd.Series:
    return pd.concat([frame.isna().all(axis="columns") for frame in frames], axis="columns").all(axis="columns")
