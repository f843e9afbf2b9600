"""A labelled table, ready to fit: which columns are features, and their prices."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from suffice.data.names import folded, unified_labels
from suffice.data.unfit import columns_to_leave_out
from suffice.errors import SufficeError, listed, note
from suffice.io.logs import Outcomes
from suffice.io.options import ReadOptions
from suffice.io.prices import read_prices, without_features
from suffice.io.tables import Kinds, open_table, require_filled
from suffice.plans.log import FIELDS, KEY, is_log
from suffice.runtime.spreadsheets import as_written


@dataclass(frozen=True)
class Training:
    features: pd.DataFrame
    labels: pd.Series
    groups: pd.Series | None
    prices: pd.DataFrame | None
    categorical: list[str]
    left_out: dict[str, str]  # what each column that was dropped unasked looks like
    scores: pd.DataFrame | None = None


def read_training(
    path: str,
    label: str | None,
    group: str | None = None,
    prices: str | None = None,
    *,
    ignore: Sequence[str] = (),
    only: Sequence[str] = (),
    keep: Sequence[str] = (),
    categorical: Sequence[str] = (),
    options: ReadOptions | None = None,
    outcomes: Outcomes | None = None,
    scores: Sequence[str] = (),
    keep_all: bool = False,
) -> Training:
    """Read a table and its prices. IDs, dates and free text are left out, with a warning, unless in `keep`.

    A plan's log keeps its fields among the features, and may take its labels from `outcomes`.
    """
    price_list = None if prices is None else read_prices(prices)
    with open_table(path, options, expected=[label, *scores] if label else scores) as table:
        fields = [name for name in FIELDS if name in table] if is_log(table) else []
        if outcomes is not None and not fields:
            raise SufficeError(f"--labels is for a plan's log, and {table.name} is none. Name its column with --label.")
        label = None if label is None or outcomes is not None else table.find(label)
        group = None if group is None else table.find(group)
        if label == group is not None:
            raise SufficeError(f"{label!r} is both the label and the group. Give --group another column.")
        roles = [name for name in (label, group) if name is not None]
        scores = [name for name in table.names if name in table.find_all(scores)]
        excluded = {*roles, *scores, *fields, *table.find_all(ignore)}
        codes = table.find_all(categorical)
        kept = {*table.find_all(keep), *table.find_all(only), *codes}
        excluded |= set(table.names).difference(table.find_all(only)) if only else set()
        names = [name for name in table.names if name not in excluded]
        kinds = Kinds(categories={name: None for name in names if name in codes}, inferred=names)
        targets, features = table.read(Kinds(text=[*roles, *fields], inferred=scores), kinds)
    for name in (*scores, *roles[bool(fields and label) :]):  # in a log, a label may be yet to come
        require_filled(targets[name], table.name)
    labels = outcomes.find(targets[KEY]) if outcomes else targets[label] if label else pd.Series([], dtype=object)
    labels = unified_labels(labels).rename(None if labels.name is None else str(labels.name))
    classes = pd.Series(labels.dropna().unique())
    if (alike := classes.map(folded).duplicated(keep=False)).any():
        note(f"The labels {listed(classes[alike])} differ only by case or spelling. Each is a class of its own.")

    left_out = {} if keep_all else columns_to_leave_out(features[names], kept)
    excluded.update(left_out)
    features = features[[name for name in names if name not in excluded]]
    if features.columns.empty:
        raise SufficeError(f"{table.name} has no feature columns left. Check --ignore, --keep and --delimiter.")
    categories = [name for name in features.columns if features[name].dtype == object]
    if words := [name for name in categories if name not in codes]:
        note(f"Read as categories: {listed(words, 20)}.")

    price_list = without_features(price_list, excluded, features.columns)
    groups = None if group is None else targets[group]
    if fields:
        features, categories = features.join(targets[fields]), list(map(as_written, categories))
    return Training(features, labels, groups, price_list, categories, left_out, targets[scores] if scores else None)
