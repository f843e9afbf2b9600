"""Labelled tables in a fitted model's own terms."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from suffice.arrays import Floats, Ints
from suffice.data.categories import is_name_only
from suffice.data.cells import SURE_GAPS
from suffice.data.columns import Columns, Table, as_table
from suffice.data.names import Finder, unified
from suffice.errors import SufficeError

Labelled = tuple[Floats, Ints, Ints]  # values, truth and group; a class that the model lacks is numbered after its own


def encode_labels(y: Any, labels: list[Any]) -> Ints:
    """Return each label's index in `labels`, to which any that it lacks are appended."""
    codes, given = pd.factorize(np.ravel(np.asarray(y, dtype=object)))
    if (codes < 0).any():
        raise SufficeError(f"The label of row {codes.argmin() + 1} is empty. Fill it, or drop the row.")
    finder = Finder(labels)
    labels += [label for label in given if finder.find(label) is None]
    return np.array(list(map(Finder(labels).find, given)))[codes]


class TableReader:
    """Reads tables as the model's columns and classes.

    Where the model stores no categories of a column, `columns` gains those of the tables, for baselines and subgroups.
    """

    def __init__(self, columns: Columns, labels: list[Any]) -> None:
        self.columns = columns
        self.labels = labels
        self.offered = np.arange(len(columns.names))  # the columns that every table has had
        self._name_only = {name for name, categories in columns.categories.items() if is_name_only(categories)}

    def read(self, X: Any, y: Any, groups: Any = None) -> Labelled:
        table = as_table(X)
        if not 0 < len(table) == np.size(y) or (groups is not None and np.size(groups) != len(table)):
            raise SufficeError(f"X has {len(table)} rows. Give at least one, with a label and any group for each.")
        y_encoded = encode_labels(y, self.labels)
        group = np.arange(y_encoded.size) if groups is None else pd.factorize(np.ravel(groups))[0]
        return self.read_values(table), y_encoded, group

    def read_values(self, table: Table) -> Floats:
        names = self.columns.names
        features = np.arange(len(names))
        values = np.full((len(table), len(names)), np.nan)
        if self.columns.named and isinstance(table, pd.DataFrame):
            finder = Finder(table.columns)
            features = np.flatnonzero([name in self.columns.used or finder.find(name) is not None for name in names])
        self._learn_categories(table, features)
        for span, block in self.columns.blocks(table, features):
            values[span, features] = block
        self.offered = np.intersect1d(self.offered, features)
        return values

    def _learn_categories(self, table: Table, features: Ints) -> None:
        """Append new categories, so that the codes of earlier tables stay valid."""
        features = features[[self.columns.names[feature] in self._name_only for feature in features]]
        if features.size == 0:
            return
        categories = dict(self.columns.categories)
        frame = pd.DataFrame(table, copy=False)
        for feature, position in zip(features, self.columns.locate(table, features), strict=True):
            name = self.columns.names[feature]
            known = self.columns.choices(name)
            finder = Finder(known)
            texts = set(unified(frame.iloc[:, position]).dropna()) - SURE_GAPS
            categories[name] = (*known, *sorted(text for text in texts if not finder.matches(text))) or categories[name]
        self.columns = replace(self.columns, categories=categories)
