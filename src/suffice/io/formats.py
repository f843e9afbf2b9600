"""Telling file formats apart by their contents, and opening each as a source of rows."""

import gzip
import io
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any, TextIO

import pandas as pd

from suffice.data.cells import Notation
from suffice.errors import SufficeError, note
from suffice.io.delimited import Delimited
from suffice.io.faults import reading
from suffice.io.header import column_names
from suffice.io.options import ReadOptions
from suffice.io.workbooks import sheet_as_csv
from suffice.runtime.extras import require

# Tables hold little prose to tell encodings by, so only those that Windows and spreadsheets write are candidates.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "cp1251", "cp932")
_HEAD_BYTES = 1 << 20
_BLOCK_CELLS = 1 << 21
_ARFF_COMMENT = re.compile(r"""('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|(?:^|(?<=\s))%.*""")
_ARFF = re.compile(r"(\s*%.*\n)*\s*@relation\s", re.IGNORECASE)


@dataclass
class Typed:
    """A format whose columns carry their own types. `read` gives the frames of the columns at some places."""

    names: list[str]
    read: Callable[[list[int], bool], Iterable[pd.DataFrame]]
    notation: Notation
    totals = None

    def first_cells(self, place: int) -> list[str]:
        return []

    def blocks(self, wanted: list[int], text: Collection[int], whole: bool) -> Iterator[pd.DataFrame]:
        first = 1
        for block in self.read(wanted, whole):
            yield block.set_axis(wanted, axis="columns").set_axis(pd.RangeIndex(first, first + len(block)))
            first += len(block)


@contextmanager
def open_source(
    path: str | os.PathLike[str], name: str, options: ReadOptions, expected: Collection[str]
) -> Iterator[Delimited | Typed]:
    """Open a file, or standard input for "-"."""
    with ExitStack() as stack, reading(name):
        file: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        if not file.seekable():
            # Workbooks and Parquet are read from the end. A copy on disk keeps a long pipe out of memory.
            pipe = file
            file = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, file)
            file.seek(0)
        if _peek(file, 2) == b"\x1f\x8b":
            file = stack.enter_context(gzip.GzipFile(fileobj=file, mode="rb"))
        head = _peek(file, _HEAD_BYTES)
        notation = Notation.of_mark(options.decimal) if options.decimal else None
        source: Delimited | Typed
        if head.startswith(b"PAR1\x15"):
            source = _parquet(file, name, notation or Notation())
        elif head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            source = Delimited(
                sheet_as_csv(file, name, options.sheet), name, replace(options, delimiter=","), expected, notation
            )
        else:
            encoding = encoding_of(head, name, options.encoding)
            text = io.TextIOWrapper(file, encoding)
            stack.callback(text.detach)  # or it would close standard input
            if _ARFF.match(head.decode(encoding, "ignore")):
                source = _arff(text, name)
            else:
                source = Delimited(text, name, options, expected, notation)
        keep_open = stack.pop_all()
    with keep_open:
        yield source


def _peek(file: Any, size: int) -> bytes:
    start = file.tell()
    head = file.read(size)
    file.seek(start)
    return head


def encoding_of(head: bytes, name: str, given: str | None) -> str:
    if given is None and head.isascii() and b"\0" not in head:
        return "utf-8"  # so that a later byte of another encoding is refused, and not misread
    import chardet

    encoding = given or chardet.detect(head, max_bytes=_HEAD_BYTES, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise SufficeError(f"{name} is not a table. Give CSV, TSV, Excel, Parquet or ARFF.")
    try:
        b"0".decode(encoding, "ignore")
    except LookupError as error:
        raise SufficeError(f"There is no encoding {encoding!r}. Give one such as utf-8 or cp1252.") from error
    if given is None and not encoding.lower().startswith("utf"):
        note(f"{name} is not in Unicode, and was read as {encoding}. If its words look wrong, give --encoding.")
    return encoding


def _parquet(file: Any, name: str, notation: Notation) -> Typed:
    parquet = require("pyarrow.parquet", "parquet", f"Reading the Parquet file {name}")
    faults = (require("pyarrow", "parquet", "Parquet").ArrowException, OSError)
    with reading(name, *faults):
        table = parquet.ParquetFile(file, page_checksum_verification=True)
    stored = parquet_columns(table)

    def read(places: list[int], whole: bool) -> Iterator[pd.DataFrame]:
        return parquet_frames(table, name, [stored[place] for place in places], whole)

    return Typed(column_names(stored, len(stored)), read, notation)


def parquet_columns(file: Any) -> list[str]:
    return [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]


def parquet_frames(
    file: Any, name: str, columns: list[str], whole: bool = False, row_groups: Sequence[int] | None = None
) -> Iterator[pd.DataFrame]:
    """These columns of an open ParquetFile: all at once, or some of its row groups in blocks."""
    rows = _BLOCK_CELLS // len(columns) + 1
    arrow = require("pyarrow", "parquet", "Parquet")
    with reading(name, arrow.ArrowException, OSError):
        for batch in [file.read(columns)] if whole else file.iter_batches(rows, row_groups, columns):
            # As floats, long IDs beside a gap would lose digits.
            yield batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)


def _arff(text: TextIO, name: str) -> Typed:
    arff = require("arff", "arff", f"Reading the ARFF file {name}")
    lines = [_plain_arff(line, f"{name}, line {number}") for number, line in enumerate(text, 1)]
    with reading(name, arff.ArffException, ValueError, IndexError):
        contents = arff.load(lines)
    names, kinds = zip(*contents["attributes"], strict=True)
    nominal = {place: "category" for place, kind in enumerate(kinds) if isinstance(kind, list)}
    frame = pd.DataFrame(contents["data"], columns=range(len(names))).astype(nominal)
    return Typed(column_names(names, len(names)), lambda places, whole: [frame[places]], Notation())


def _plain_arff(line: str, place: str) -> str:
    """As the library takes it: it knows no tabs, dates or comments after a line, and it would truncate an integer."""
    line = _ARFF_COMMENT.sub(lambda found: found[1] or "", line).strip()
    if line.startswith("@"):
        line = re.sub(r"(?i)\sinteger$", " real", line.replace("\t", " "))
        return re.sub(r"(?i)^(@attribute\s.*\s)date(\s+[^{}]*)?$", r"\1string", line)
    if re.search(r",\s*\{[\d.eE+\s-]+\}$", line):
        raise SufficeError(f"{place}: the row has a weight, and every case here counts once. Remove the weights.")
    return line
