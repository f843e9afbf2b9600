"""Reads the rows on which a plan is certified."""

import warnings
from typing import Any

import numpy as np

from suffice.arrays import Floats, Ints, Labels
from suffice.data.columns import Columns, Table, as_table
from suffice.data.privacy import MIN_CELL_ROWS
from suffice.errors import SufficeError, SufficeWarning, listed, note
from suffice.evaluation.labelled import TableReader, encode_labels
from suffice.plans.log import is_log
from suffice.training.dataset import Rows, grouped_rows
from suffice.training.interpolated import without_interpolation
from suffice.training.sampling import rank_within_keys

MAX_ROWS = 30_000


def read_table(columns: Columns, X: Any) -> Table:
    table = as_table(X)
    if is_log(getattr(table, "columns", ())):
        raise SufficeError("X is a plan's log, which lacks values. Give its audited rows, with only the features.")
    if overlap := columns.trained_on(table):
        raise SufficeError(
            f"About {overlap:.0%} of these rows are training rows, which cannot test the plan. Give only new rows."
        )
    return table


def read_values(columns: Columns, table: Table) -> Floats:
    """Return row x column. A column that the plan cannot request may be absent, and is then NaN."""
    return TableReader(columns, []).read_values(table)


def build_rows(values: Floats, classes: Labels, y: Any, groups: Any) -> Rows:
    """Return at most `MAX_ROWS` rows in their groups. `place` has each one's index in `values`."""
    if y is None or np.size(y) != len(values):
        raise SufficeError(f"X has {len(values):,} rows. Give y, with one label for each.")
    labels = classes.tolist()
    y_encoded = encode_labels(y, labels)
    if unknown := labels[classes.size :]:
        raise SufficeError(f"y has {listed(unknown)}, but the plan's classes are {listed(classes, 10)}. Correct y.")
    if len(values) < MIN_CELL_ROWS or np.unique(y_encoded).size < 2:
        raise SufficeError(f"Certification takes at least {MIN_CELL_ROWS} rows, of two classes or more. Add rows.")
    with warnings.catch_warnings(action="ignore", category=SufficeWarning):
        if without_interpolation(values, y_encoded) is not values:
            raise SufficeError("Some of these rows are interpolated between others, as by SMOTE. Give only real rows.")
    rows = grouped_rows(values, y_encoded, groups)
    if len(rows) <= MAX_ROWS:
        return rows
    note(f"The certification uses a random {MAX_ROWS:,} of the {len(rows):,} rows.")
    order = np.random.default_rng(0).permutation(len(rows))
    if not rows.found:  # a promise weighs groups alike, so the largest are cut down first
        order = order[np.argsort(rank_within_keys(rows.group[order]), stable=True)]
    return rows.take(np.sort(order[:MAX_ROWS]))


def select_estimation_rows(y_encoded: Ints, shift: Floats, class_prior: Floats | None) -> Ints:
    """Return as many rows as possible that, weighted by `shift`, have the classes in the shares of `class_prior`.

    Without one, those are the shares among all the rows. Every estimate weights its rows by the plan's `shift`.
    """
    class_counts = np.bincount(y_encoded, minlength=shift.size)
    shares = class_counts if class_prior is None else class_prior
    rate = np.where(class_counts > 0, shares / shift / class_counts.clip(1), 0)
    kept_counts = np.ceil(class_counts * rate / rate.max() - 1e-9)
    order = np.random.default_rng(0).permutation(y_encoded.size)
    return np.sort(order[rank_within_keys(y_encoded[order]) < kept_counts[y_encoded[order]]])
