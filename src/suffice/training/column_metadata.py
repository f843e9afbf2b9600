"""Computes the column metadata that a fitted plan stores."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from suffice.arrays import Ints
from suffice.data.columns import Columns
from suffice.data.cost_model import CostModel
from suffice.data.legend import Spread
from suffice.data.ranges import estimate_range
from suffice.data.sketch import TableSketch
from suffice.errors import listed, note
from suffice.training.dataset import Rows
from suffice.training.sampling import MOST_ROWS

_IDENTIFIER_HEADER = re.compile(
    r"(?<![a-z])((sur|first|last|full|user)?name|id|patient|person|subject|customer|client|user|e?mail|phone)$"
)
_MIN_IDENTIFIER_COUNT = 20


def finalize_columns(
    columns: Columns,
    rows: Rows,
    costs: CostModel,
    policy_features: Sequence[Ints],
    other_features: Ints | None = None,
    *,
    with_spreads: bool = True,
) -> Columns:
    """Add ranges, histograms and the sketch, and strip every column that no plan can request.

    `rows` is the whole table. `policy_features` has each policy's columns, and `other_features` those of a chart or
    an imitated model.
    """
    requestable = reduce(np.union1d, [*policy_features, *([] if other_features is None else [other_features])])
    requestable = costs.with_needs(requestable)  # prerequisites include the sources of formulas
    low, high = np.full((2, len(columns.names)), np.nan)
    for column in requestable[columns.levels[requestable] == 0]:
        low[column], high[column] = estimate_range(rows.values[:, column])
    spreads = _compute_spreads(columns, rows, np.sort(requestable)) if with_spreads else {}
    # Every later table has the columns that all policies share, unless they are derived.
    shared = reduce(np.intersect1d, policy_features)
    sketch = TableSketch.from_values(
        rows.values if rows.raw_values is None else rows.raw_values,
        shared[~np.isin(shared, list(columns.derived))],
        rows.group if rows.found else None,
    )
    legend = replace(columns.about, spreads=spreads)
    columns = replace(columns, low=low, high=high, sketch=sketch, legend=legend).strip_unrequestable(requestable)
    _warn_of_identifiers(columns)
    return columns


def _compute_spreads(columns: Columns, rows: Rows, features: Ints) -> dict[str, Spread]:
    sample = rows.judges.values[:: 1 + len(rows) // MOST_ROWS]
    spreads = {columns.names[column]: Spread.of(sample[:, column], bool(columns.levels[column])) for column in features}
    return {name: spread for name, spread in spreads.items() if spread}


def _warn_of_identifiers(columns: Columns) -> None:
    """Counts alone cannot tell a person with many rows from a town, so only the header can raise the suspicion."""
    names = [
        name
        for name, categories in columns.categories.items()
        if len(categories) >= _MIN_IDENTIFIER_COUNT
        and _IDENTIFIER_HEADER.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    ]
    if names:
        cure = "If they identify people, pass the column as groups (--group) or drop it."
        note(f"The model stores the values of {listed(names)}. {cure}", depth=3)
