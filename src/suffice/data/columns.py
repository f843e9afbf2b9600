"""A table's columns as a plan knows them, and the conversion of users' tables to numbers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from suffice.arrays import Flags, Floats, Ints, Labels, unmasked
from suffice.data.categories import (
    NAME_ONLY,
    RARE_LEVEL,
    create_rare_placeholder,
    get_missing_tokens,
    get_named_categories,
    is_name_only,
)
from suffice.data.cells import GAPS, Notation, cell_text
from suffice.data.formulas import Formula
from suffice.data.legend import Legend
from suffice.data.names import Finder, as_text
from suffice.data.sketch import Sketch
from suffice.data.values import Cells
from suffice.errors import SufficeError, did_you_mean, listed, note
from suffice.runtime.stored import stored

MOST_COLUMNS = 50_000
_BLOCK_CELLS = 2**20
type Table = pd.DataFrame | Labels


@stored(
    "Columns", "names categories named used low high gaps units descriptions formulas scene", optional="sketch legend"
)
@dataclass(frozen=True)
class Columns:
    names: tuple[str, ...]
    categories: dict[str, tuple[str, ...]]  # by code; RARE_LEVEL stands for all that are not named
    named: bool  # False if the plan was fitted on an array, whose columns are then matched by position
    used: tuple[str, ...] = ()  # those that the plan can ask for
    # Of the training rows, for each column. The range is an estimate, and NaN where there is none.
    low: Floats = field(default_factory=lambda: np.empty(0), compare=False)
    high: Floats = field(default_factory=lambda: np.empty(0), compare=False)
    gaps: Floats = field(default_factory=lambda: np.empty(0), compare=False)  # the share of empty cells
    # From the price list:
    units: dict[str, str] = field(default_factory=dict)
    descriptions: dict[str, str] = field(default_factory=dict)
    formulas: dict[str, str] = field(default_factory=dict)  # each after those that it draws on
    scene: str = ""  # if the rows were pixels: the scene's bands and scaling, as `raster/scene_notes.py` writes them
    sketch: Sketch | None = field(default=None, compare=False)
    legend: Legend | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        # Where the training rows are not described, no value is far out and no gap is a surprise.
        for name, unknown in (("low", np.nan), ("high", np.nan), ("gaps", 1.0)):
            if not getattr(self, name).size:
                object.__setattr__(self, name, np.full(len(self.names), unknown))

    @property
    def about(self) -> Legend:
        return self.legend or Legend()

    def choices(self, name: str) -> tuple[str, ...]:
        """The texts of the stored values of a category, a flag, a small count or a code; else none."""
        spread = self.about.spreads.get(name)
        if (categories := self.categories.get(name, ())) or not (spread and spread.are_all):
            return get_named_categories(categories)
        return tuple(sorted({*map(as_text, spread.values), *self.about.codes.get(name, ())}, key=float))

    def has_rare_values(self, name: str) -> bool:
        """Return whether training had values that `choices` omits for being rare."""
        if name in self.categories:
            return name in self.rare_codes
        return name in self.about.spreads and self.about.spreads[name].omits_rare

    @cached_property
    def rare_codes(self) -> dict[str, int]:
        """The code of the rare level, for each column that has one."""
        return {name: texts.index(RARE_LEVEL) for name, texts in self.categories.items() if RARE_LEVEL in texts}

    def find_code(self, name: str, value: object) -> int | None:
        """Return the code of a category, else that of the rare level; None if `value` counts as missing."""
        code = self.category_finders[name].find(value)
        if code is not None and self.categories[name][code] != RARE_LEVEL:
            return code
        return None if cell_text(value) in get_missing_tokens(self.categories[name]) else self.rare_codes.get(name)

    def readable(self, feature: int, value: float) -> str:
        """A value as the loop takes it, under its name if the price list gives one."""
        name = self.names[feature]
        text = self.categories[name][int(value)] if name in self.categories else as_text(value)
        return "a rare value" if text == RARE_LEVEL else self.about.codes.get(name, {}).get(text, text)

    @cached_property
    def levels(self) -> Ints:
        """Each column's count of categories; 0 for a number."""
        return np.array([len(self.categories.get(name, ())) for name in self.names])

    @cached_property
    def finder(self) -> Finder:
        return Finder(self.names)

    @cached_property
    def derived(self) -> dict[int, Formula]:
        return {self.names.index(name): Formula(name, text, self.finder) for name, text in self.formulas.items()}

    def strip_unrequestable(self, requestable: Ints) -> Columns:
        """Drop all that the training rows showed of the other columns, except whether they hold categories."""
        is_requestable = np.isin(np.arange(len(self.names)), requestable)
        names = {self.names[column] for column in np.flatnonzero(is_requestable)}
        spreads = {name: spread for name, spread in self.about.spreads.items() if name in names}
        return replace(
            self,
            categories={name: texts if name in names else NAME_ONLY for name, texts in self.categories.items()},
            low=np.where(is_requestable, self.low, np.nan),
            high=np.where(is_requestable, self.high, np.nan),
            gaps=np.where(is_requestable, self.gaps, 0.0),
            legend=replace(self.about, spreads=spreads),
        )

    @cached_property
    def familiar(self) -> tuple[Floats, Floats]:
        """The training range and half as much again on each side. A positive column ends at half its low end."""
        margin = (self.high - self.low) / 2
        low = self.low - margin
        return np.where(self.low > 0, np.maximum(low, self.low / 2), low), self.high + margin

    def unfamiliar(self, values: Floats, features: Ints) -> Flags:
        low, high = self.familiar
        return (values < low[features]) | (values > high[features])

    def trained_on(self, table: Table) -> float:
        """About the share of a table's rows that are training rows; 0 if there is no sign of any."""
        if self.sketch is None:
            return 0.0
        return self.sketch.estimate_overlap(self.values_of(table, self.sketch.features))

    def using(self, features: Ints) -> Columns:
        names = (self.names[feature] for feature in np.sort(features))
        return replace(self, used=tuple(name for name in names if name not in self.formulas))

    def blocks(self, table: Table, features: Ints) -> Iterator[tuple[slice, Floats]]:
        """These features as numbers, some rows at a time. A category becomes its code and a gap NaN."""
        return self._derive(table, features) if self.formulas else self._read(table, features)

    def values_of(self, table: Table, features: Ints) -> Floats:
        return np.concatenate([np.empty((0, len(features))), *(block for _, block in self.blocks(table, features))])

    def cells(self, table: Table) -> pd.DataFrame:
        """The `used` columns as the user gave them, under the plan's names and in its order. The rest are empty."""
        places = self.locate(table, np.array([self.finder.find(name) for name in self.used], np.int64))
        cells = pd.DataFrame(table, copy=False).iloc[:, places].set_axis(list(self.used), axis="columns")
        return cells.reset_index(drop=True).reindex(columns=list(self.names))

    def decoded(self, values: Floats) -> pd.DataFrame:
        """Rows of all the columns, with categories as text again. The rare level gets a placeholder."""
        table = pd.DataFrame(values, columns=list(self.names))
        for name, texts in self.categories.items():
            placeholder = create_rare_placeholder(texts) if name in self.rare_codes else ""
            codes, distinct = pd.factorize(pd.Index([text or placeholder for text in texts]))
            table[name] = pd.Categorical.from_codes(np.append(codes, -1)[table[name].fillna(-1).astype(int)], distinct)
        return table

    def _derive(self, table: Table, features: Ints) -> Iterator[tuple[slice, Floats]]:
        wanted = set(features.tolist())
        for feature, formula in reversed(self.derived.items()):
            wanted |= set(formula.sources) if feature in wanted else set()
        read = sorted(wanted - self.derived.keys())
        for span, block in self._read(table, np.array(read, np.int64)):
            known = dict(zip(read, block.T, strict=True))
            for feature, formula in self.derived.items():
                if feature in wanted:
                    known[feature] = formula(known)
            yield span, np.array([known[feature] for feature in features]).reshape(-1, len(block)).T.copy()

    def encode(self, feature: int, cells: Labels) -> Floats:
        """One feature's cells as numbers."""
        name = self.names[feature]
        alone = Columns((name,), {name: self.categories[name]} if name in self.categories else {}, False)
        return alone.values_of(cells[:, None], np.zeros(1, np.int64))[:, 0]

    def _read(self, table: Table, features: Ints) -> Iterator[tuple[slice, Floats]]:
        positions = self.locate(table, features)
        unseen = dict[str, set[str]]()
        names = [self.names[feature] for feature in features]
        # pandas picks columns one by one, which takes longer than converting several times as many at once.
        at_once = isinstance(table, pd.DataFrame) and table.shape[1] <= 12 * len(features) and _all_numbers(table)
        at_once = at_once and self.categories.keys().isdisjoint(names)
        rows = max(1, _BLOCK_CELLS // max(1, len(features)))
        for start in range(0, len(table), rows):
            span = slice(start, start + rows)
            if isinstance(table, pd.DataFrame):
                part = table if len(table) <= rows else table.iloc[span]
                block: Table = part.to_numpy(np.float64).T[positions].T if at_once else part.iloc[:, positions]
            else:  # `take` keeps the rows whole, which spares a second copy, but would first copy any other layout
                block = table[span].take(positions, axis=1) if table.flags.c_contiguous else table[span, positions]
            yield span, self._encode(block, names, start, unseen)
        for name, values in unseen.items():
            note(f"Column {name!r} holds {listed(sorted(values))}, {self.describe_unknown(name)}")

    def describe_unknown(self, name: str) -> str:
        """Return the end of the warning about a value that is not among the column's named categories."""
        if name in self.rare_codes:
            return "rare or not seen in training. All such values count as one category."
        return "not seen in training. It counts as unknown."

    def locate(self, table: Table, features: Ints) -> Ints:
        """Return the position in `table` of each of `features`."""
        if not (self.named and isinstance(table, pd.DataFrame) and has_names(table)):
            if table.shape[1] != len(self.names):
                raise SufficeError(
                    f"X has {table.shape[1]} features, but suffice is expecting {len(self.names)} features as input. "
                    "Give the columns that it was fitted on, in the same order."
                )
            return features
        if tuple(table.columns.tolist()) == self.names:
            return features
        finder = Finder(table.columns)
        ours = set(self.names)
        found = {self.names[feature]: finder.find(self.names[feature]) for feature in features}
        # A loose match must not take a column that is another feature's by its exact name.
        missing = [name for name, at in found.items() if at is None or str(table.columns[at]) in ours - {name}]
        if missing:
            spare = [name for name in table.columns if name not in ours]
            raise SufficeError(
                f"The table has no column {listed(missing)}, which the plan may ask for."
                f"{did_you_mean(missing[0], spare)} Add it, with empty cells if it cannot be measured."
            )
        refuse_repeats([str(name) for name in table.columns if str(name) in found])
        return np.array(list(found.values()), dtype=np.int64)

    def _encode(self, block: Table, names: list[str], start: int, unseen: dict[str, set[str]]) -> Floats:
        kinds = [dtype.kind for dtype in block.dtypes] if isinstance(block, pd.DataFrame) else [block.dtype.kind]
        if set(kinds) <= set("biuf") and self.categories.keys().isdisjoint(names):
            numbers = block.to_numpy(float, na_value=np.nan) if isinstance(block, pd.DataFrame) else block
            values = np.require(numbers, np.float64, ("C", "W", "E"))
        else:
            values = np.empty(block.shape)
            for index, (name, (_, column)) in enumerate(zip(names, pd.DataFrame(block).items(), strict=True)):
                is_category = name in self.categories
                values[:, index] = self._codes(column, name, unseen) if is_category else _numbers(column, name, start)
        if np.isinf(values).any():
            row, index = np.argwhere(np.isinf(values))[0]
            raise SufficeError(
                f"Column {names[index]!r} has an infinite value in row {start + row + 1}. "
                "Correct it, or empty the cell if the value is unknown."
            )
        return values

    def _codes(self, column: pd.Series, name: str, unseen: dict[str, set[str]]) -> Floats:
        cells, distinct = pd.factorize(column)
        categories = self.categories[name]
        codes = np.full(len(distinct) + 1, np.nan)
        for index, value in enumerate(distinct):
            if (code := self.find_code(name, value)) is not None:
                codes[index] = code
            is_unknown = code is None or categories[code] == RARE_LEVEL
            if is_unknown and not is_name_only(categories) and (text := cell_text(value)) not in GAPS:
                unseen.setdefault(name, set()).add(text)
        return codes[cells]

    @cached_property
    def category_finders(self) -> dict[str, Finder]:
        return {name: Finder(values) for name, values in self.categories.items()}


def as_pandas(data: Any) -> Any:
    """A Polars or Arrow table as a DataFrame; anything else as it is."""
    if isinstance(data, pd.DataFrame):  # whose columns would pass for the attributes below
        return data
    if hasattr(data, "collect_schema"):  # Polars, lazy or not. Its own conversion needs pyarrow
        columns = data.lazy().collect().get_columns()
        kinds = ("category" if str(own.dtype).startswith(("Categorical", "Enum")) else None for own in columns)
        series = {own.name: pd.Series(own.to_numpy(), dtype=kind) for own, kind in zip(columns, kinds, strict=True)}
        return pd.DataFrame(series)
    return data.to_pandas() if hasattr(data, "to_pandas") else data


def as_table(data: Any) -> Table:
    """Accept what users call a table, without copying it where that can be helped."""
    if hasattr(data, "toarray"):
        raise SufficeError("A sparse matrix cannot tell a zero from a gap. Convert it with X.toarray().")
    if not isinstance(data := unmasked(as_pandas(data)), pd.DataFrame):
        data = np.array(data, dtype=object) if isinstance(data, list | tuple) else np.asarray(data)
    if data.ndim != 2:
        raise SufficeError(
            f"X must have a row for each case and a column for each feature, but its shape is {data.shape}. "
            "Reshape your data: X.reshape(1, -1) for one case, or X.reshape(-1, 1) for one feature."
        )
    return data


def _all_numbers(table: pd.DataFrame) -> bool:
    return all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in set(table.dtypes.tolist()))


def has_names(table: pd.DataFrame) -> bool:
    return table.columns.dtype.kind not in "iu" or not table.columns.equals(pd.RangeIndex(table.shape[1]))


def refuse_repeats(names: Iterable[str]) -> None:
    index = pd.Index(list(names))
    if index.has_duplicates:
        raise SufficeError(f"More than one column is named {listed(index[index.duplicated()].unique())}. Rename one.")


def parse_numbers(column: pd.Series) -> tuple[Floats, Any]:
    """The numbers, and which cells are neither a number nor empty."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(float, na_value=np.nan), np.zeros(len(column), bool)
    cells = column.astype(object)
    numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
    words = np.isnan(numbers) & cells.notna().to_numpy()
    words[words] = [str(cell).strip().lower() not in ("", "nan") for cell in cells[words]]
    return numbers, words


def _numbers(column: pd.Series, name: str, start: int) -> Floats:
    """Text is read as in a file."""
    numbers, words = parse_numbers(column)
    if not words.any():
        return numbers
    cells = Cells(column.rename(name).set_axis(pd.RangeIndex(start + 1, start + 1 + len(column))), "X")
    return cells.numbers(Notation(), "Correct it, empty the cell, or name the column as categorical.").to_numpy()
