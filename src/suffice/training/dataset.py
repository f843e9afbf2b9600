"""The training rows, checked and put in a form that does not depend on how the user named or ordered things."""

import zlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from sklearn.utils import column_or_1d

from suffice.arrays import Flags, Floats, Ints, Labels, unmasked
from suffice.data.columns import Columns, as_table
from suffice.data.cost_model import CostModel
from suffice.data.legend import Legend
from suffice.data.names import unified_labels
from suffice.data.unfit import unfit_as_feature
from suffice.errors import SufficeError, listed, note
from suffice.plans.log import is_log
from suffice.training.columns import learn_columns
from suffice.training.dependence import dependent_groups, originals
from suffice.training.interpolated import without_interpolation
from suffice.training.logs import LoggedCases, logged_cases
from suffice.training.rare_categories import pool_rare_categories

MOST_CLASSES = 500
_MIN_SERIAL_DATE, _MAX_SERIAL_DATE = 32_874, 51_136  # 1990 and 2040, in a spreadsheet's days since 1900
_MIN_DATE_SPAN, _MAX_DATE_SPAN = 1, 3653  # days


@dataclass(frozen=True)
class Rows:
    values: Floats
    truth: Ints  # numbered as in `classes_`
    group: Ints  # rows that are not independent share one
    found: bool = False  # whether the fit found the groups by itself
    place: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # in the table that they were first taken from
    audited: Flags | None = None  # if the table is a plan's log: the random rows that measured everything
    raw_values: Floats | None = None  # the table as given, if any values were replaced; `take` drops it
    is_synthetic: bool = False  # whether rows were interpolated from unknown originals; `take` drops it

    def __post_init__(self) -> None:
        if not self.place.size:
            object.__setattr__(self, "place", np.arange(len(self)))

    def take(self, rows: Any) -> Rows:
        audited = None if self.audited is None else self.audited[rows]
        return Rows(self.values[rows], self.truth[rows], self.group[rows], self.found, self.place[rows], audited)

    @property
    def judges(self) -> Rows:
        """Those that can show how any plan would do."""
        return self if self.audited is None else replace(self.take(self.audited), audited=None)

    @property
    def prior(self) -> Floats:
        return np.bincount(self.truth) / len(self)

    def __len__(self) -> int:
        return self.truth.size


def read_training(
    X: Any, y: Any, groups: Any, categorical: Any, as_given: bool = False
) -> tuple[Columns, Labels, Rows]:
    """Unless `as_given`, replace interpolated rows and dates that predict the class. Pool rare categories."""
    table = as_table(X)
    if isinstance(table, pd.DataFrame) and is_log(table.columns):
        return _read_log(logged_cases(table, y, groups), groups is None, categorical)
    columns, values = learn_columns(table, categorical)
    columns = replace(columns, legend=Legend(target=y.name if isinstance(getattr(y, "name", 0), str) else ""))
    classes, truth = read_classes(y, len(values))
    for name, (_, column) in zip(columns.names, pd.DataFrame(table, copy=False).items(), strict=True):
        if (column.dtype.kind in "iuf" or name in columns.categories) and (content := unfit_as_feature(column)):
            cause = f"Column {name!r} looks like {content}. If the rows were sorted, it gives their class away"
            note(f"{cause} and the figures will be too good. Drop it unless it is a real measurement.", depth=2)
    # Copies are detected before pooling, which would make distinct rows equal.
    real_values = values if as_given else without_interpolation(values, truth)
    rows = grouped_rows(real_values if as_given else _mask_leaking_dates(real_values, truth, columns), truth, groups)
    rows = replace(rows, is_synthetic=real_values is not values and groups is None)
    tables = [rows.values]
    if rows.values is not values:
        rows = replace(rows, raw_values=values)
        tables.append(values)
    if columns.categories:
        # Detected groups can be long runs of different subjects, so of those only exact copies count once.
        columns = pool_rare_categories(columns, tables, originals(rows.values) if rows.found else rows.group)
    return columns, classes, rows


def _mask_leaking_dates(values: Floats, truth: Ints, columns: Columns) -> Floats:
    """Return `values` with each column of serial dates set to 0 if the classes come in runs of its values.

    New cases have later dates, so no split of the table could estimate such a column's effect on them.
    """
    low, high = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
    is_date = (low >= _MIN_SERIAL_DATE) & (high <= _MAX_SERIAL_DATE) & (high - low <= _MAX_DATE_SPAN)
    expected_changes = truth.size * (1 - np.sum((np.bincount(truth) / truth.size) ** 2))
    for index in np.flatnonzero(is_date & (high - low >= _MIN_DATE_SPAN) & (expected_changes >= 20)):
        order = np.lexsort((np.random.default_rng(0).random(truth.size), values[:, index]))
        if np.count_nonzero(np.diff(truth[order])) < 0.3 * expected_changes:
            cause = f"Column {columns.names[index]!r} looks like serial dates, and the classes come in runs of them"
            note(f"{cause}, so it is not used. If it is a measurement, subtract {low[index]:g} from it.", depth=3)
            values = np.where(np.arange(low.size) == index, 0.0, values)
    return values


def _read_log(cases: LoggedCases, found: bool, categorical: Any) -> tuple[Columns, Labels, Rows]:
    """Rows that bought only a value or two are often alike, so no copies are sought."""
    columns, values = learn_columns(cases.features, categorical)
    classes, truth = read_classes(cases.labels, len(values))
    group = read_groups(cases.groups, len(values))
    columns = pool_rare_categories(columns, [values], group)
    return columns, classes, Rows(values, truth, group, found and cases.groups is not None, audited=cases.audited)


def grouped_rows(values: Floats, truth: Ints, groups: Any) -> Rows:
    """In the user's groups, joined by any that the values show."""
    given = read_groups(groups, len(values))
    group = dependent_groups(values, truth, None if groups is None else given)
    return Rows(values, truth, given if group is None else group, found=groups is None and group is not None)


def read_classes(y: Any, rows: int) -> tuple[Labels, Ints]:
    if y is None:
        raise SufficeError("fit requires y to be passed, but the target y is None. Give a label for each row.")
    y = unmasked(y)
    if (empty := np.flatnonzero(pd.isna(np.asarray(y, dtype=object)))).size:
        raise SufficeError(
            f"The label of row {empty[0] + 1} is empty (NaN), as are {empty.size - 1} more. Fill or drop them."
        )
    # scikit-learn would turn pandas' own truth values and whole numbers into floats.
    labels = column_or_1d(y.to_numpy() if isinstance(y, pd.Series | pd.DataFrame | ExtensionArray) else y, warn=True)
    if labels.dtype.kind == "U" or (labels.dtype == object and all(isinstance(own, str) for own in pd.unique(labels))):
        labels = unified_labels(labels).fillna("").to_numpy(labels.dtype)
    if len(labels) != rows:
        raise SufficeError(f"X has {rows} rows but y has {len(labels)}. Give one label for each row.")
    codes, distinct = pd.factorize(labels)
    distinct = np.asarray(distinct, labels.dtype)
    if distinct.dtype == object and not all(isinstance(label, str) for label in distinct):
        if any(isinstance(label, str) for label in distinct):
            raise SufficeError("The labels mix text and numbers. Make them all text, as with y.astype(str).")
        distinct = np.array(distinct.tolist())
    if distinct.dtype.kind in "fc" and not (np.isfinite(distinct) & (distinct == np.round(distinct))).all():
        raise SufficeError(
            "Unknown label type: continuous or infinite numbers. Labels must be classes: text or whole numbers."
        )
    if len(distinct) < 2:
        raise SufficeError(
            f"There is only one class, {listed(distinct)}. Add rows of another, or check the label column."
        )
    if len(distinct) > MOST_CLASSES:
        raise SufficeError(f"There are {len(distinct):,} classes; the limit is {MOST_CLASSES}. Check the label column.")
    classes, rank = np.unique(distinct, return_inverse=True)
    return classes, rank[codes]


def read_groups(groups: Any, rows: int) -> Ints:
    if groups is None:
        return np.arange(rows)
    given = np.asarray(unmasked(groups), dtype=object)
    if given.shape not in ((rows,), (rows, 1)):
        raise SufficeError(f"X has {rows} rows but groups has the shape {given.shape}. Give one group for each row.")
    group = pd.factorize(given.ravel())[0]
    if (group < 0).any():
        raise SufficeError(
            f"The group of row {group.argmin() + 1} is empty. Give it one, of its own if it stands alone."
        )
    return group


def usable_features(values: Floats, columns: Columns, costs: CostModel, afford: float) -> Ints:
    """The columns that vary and can be paid for, less any copies that cost more, in an order set by their content."""
    alone = costs.alone()
    copies = dict[int, list[int]]()
    keys = {}
    affordable = np.flatnonzero(alone <= afford).tolist()
    for feature in sorted(affordable, key=lambda index: (alone[index], columns.names[index])):
        column = np.ascontiguousarray(values[:, feature])
        known = column[~np.isnan(column)]
        if known.size == 0 or known.min() == known.max():
            continue
        same_sum = copies.setdefault(zlib.crc32(column.tobytes()), [])
        if not any(np.array_equal(column, values[:, other], equal_nan=True) for other in same_sum):
            same_sum.append(feature)
            # Whether the values rise or fall from row to row does not depend on their units.
            keys[feature] = np.nan_to_num(np.sign(np.diff(column[:5000])), nan=2).astype(np.int8).tobytes()
    return np.array(sorted(keys, key=lambda feature: keys[feature]), dtype=np.int64)


def by_first_appearance(rows: Rows) -> tuple[Rows, Ints]:
    """Renumber the classes as they appear, so that renaming them changes no fit. Also return each one's new number."""
    renumbered, appearing = pd.factorize(rows.truth)
    return replace(rows, truth=renumbered), np.argsort(appearing)
