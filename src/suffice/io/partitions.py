"""A Parquet file, or a folder of them, as parts that can be read apart and on other machines."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd

from suffice.data.cells import Notation
from suffice.errors import SufficeError, listed, note
from suffice.io.faults import reading
from suffice.io.formats import Typed, parquet_columns, parquet_frames
from suffice.io.options import ReadOptions
from suffice.io.scene_files import natural
from suffice.io.tables import Table
from suffice.runtime.extras import require

MOST_FILES = 1_000_000
_PART_ROWS = 2**16
_LOGS = {"_delta_log", ".hoodie"}
_HIVE_GAP = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Part:
    path: str
    name: str
    row_groups: tuple[int, ...]
    keys: dict[str, str | None]  # the columns that folders such as year=2020 stand for

    @contextmanager
    def open(self, options: ReadOptions) -> Iterator[Table]:
        with _parquet(self.path, self.name) as file:
            stored = parquet_columns(file)
            keys = {name: value for name, value in self.keys.items() if name not in stored}
            names = [*stored, *keys]

            def read(places: list[int], whole: bool) -> Iterator[pd.DataFrame]:
                wanted = [names[place] for place in places]
                columns = [name for name in wanted if name not in keys] or stored[:1]
                for frame in parquet_frames(file, self.name, columns, row_groups=self.row_groups):
                    for name in keys.keys() & wanted:
                        frame[name] = keys[name]
                    yield frame[wanted]

            notation = Notation.of_mark(options.decimal) if options.decimal else Notation()
            yield Table(Typed(names, read, notation), self.name)


def parquet_files(source: str) -> list[Path]:
    """In the order of their names. Files and folders whose names begin with a dot or an underscore are no data."""
    if not os.path.isdir(source):
        return [Path(source)]
    files: list[Path] = []
    seen = set()  # a link may lead back
    for folder, inner, names in os.walk(source, onerror=_refuse_unread, followlinks=True):
        if _LOGS.intersection(inner) or any(name.endswith(".metadata.json") for name in names):
            raise SufficeError(
                f"{source} is a Delta, Hudi or Iceberg table, whose files hold replaced rows too. Export its present "
                "rows as Parquet."
            )
        seen.add(os.path.realpath(folder))
        inner[:] = [name for name in inner if name[0] not in "._" or "=" in name]
        inner[:] = [name for name in inner if os.path.realpath(Path(folder, name)) not in seen]
        files += [Path(folder, name) for name in names if name[0] not in "._"]
        if len(files) > MOST_FILES:
            raise SufficeError(f"{source} has over {MOST_FILES:,} files, which is the limit. Give a folder within it.")
    if others := set(filterfalse(_is_data, files)):
        note(f"{source}: passed over {listed(sorted(path.name for path in others))}, as not Parquet.")
        files = [path for path in files if path not in others]
    if not files:
        raise SufficeError(f"{source} holds no Parquet files. Give a table, or a folder of Parquet files.")
    return sorted(files, key=natural)


def parts_of(source: str) -> Iterator[Part]:
    """Whole row groups, enough of them to be worth a task. A file is opened only when its turn comes."""
    found = False
    for path in parquet_files(source):
        folders = [name.partition("=") for name in path.relative_to(source).parts[:-1] if "=" in name]
        keys = {unquote(key): None if value == _HIVE_GAP else unquote(value) for key, _, value in folders}
        with _parquet(str(path), str(path)) as file:
            sizes = [file.metadata.row_group(index).num_rows for index in range(file.num_row_groups)]
        groups = []
        rows = 0
        before = 0
        for index, size in enumerate(sizes):
            groups.append(index)
            rows += size
            if rows >= _PART_ROWS or (rows and index == len(sizes) - 1):
                name = f"{path} after its first {before:,} rows" if before else str(path)
                yield Part(os.path.abspath(path), name, tuple(groups), keys)
                groups, rows, before, found = [], 0, before + rows, True
    if not found:
        raise SufficeError(f"{source} has no rows. Give a table with a row for each case.")


def _is_data(path: Path) -> bool:
    """One that is named as Parquet and is not must be refused, since its rows would be lost."""
    if not path.suffix or {".parquet", ".parq", ".pq"}.intersection(map(str.lower, path.suffixes)):
        return True
    with reading(str(path)), path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _refuse_unread(error: OSError) -> None:
    raise SufficeError(f"Cannot read {error.filename}: {error.strerror}. Check its permissions.")


@contextmanager
def _parquet(path: str, name: str) -> Iterator[Any]:
    parquet = require("pyarrow.parquet", "parquet", f"Reading {name} in parts")
    with reading(name), open(path, "rb") as stream:
        if stream.read(4) != b"PAR1":
            raise SufficeError(f"{name} is not Parquet, which a folder of parts and --scheduler need. Convert it.")
        with reading(name, require("pyarrow", "parquet", "Parquet").ArrowException, OSError):
            yield parquet.ParquetFile(stream, page_checksum_verification=True)
