"""What is wrong with a table, in ways that change how far the figures can be trusted."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from suffice.arrays import Floats, Ints
from suffice.data.columns import Columns
from suffice.data.unfit import looks_like_id
from suffice.errors import listed

_FEW_ROWS = 30  # with fewer, a recall near 90% is uncertain by over 10 points
_RARE_SHARE = 0.1  # of an even share


def rare_classes(rows: pd.Series) -> list[str]:
    """`rows` counts the judged rows of each class."""
    rare = rows[(rows < _FEW_ROWS) | (rows < _RARE_SHARE * rows.mean())].sort_values(kind="stable")
    if rare.empty:
        return []
    counted = ", ".join(f"'{name}' ({count:,})" for name, count in rare.head(30).items())
    rest = f" and {len(rare) - 30} more" if len(rare) > 30 else ""
    return [
        f"Rare classes, with the rows that judge them: {counted}{rest}. "
        "The overall accuracy says little about them, so read their own recall."
    ]


def id_columns(values: Floats, columns: Columns, left_out: Mapping[str, str]) -> list[str]:
    numbering = [
        name
        for name, column, levels in zip(columns.names, values.T, columns.levels, strict=True)
        if (levels > max(20, len(column) / 2) if levels else looks_like_id(pd.Series(column, name=name)))
    ]
    found = [f"Column '{name}' looks like {content}, and was left out." for name, content in left_out.items()]
    if numbering:
        found.append(
            f"Column {listed(numbering, 20)} looks like an ID, but is used as a feature. "
            "If the rows were sorted, it gives their class away and every figure is optimistic."
        )
    return found


def duplicates(values: Floats, side: Ints, where: str) -> list[str]:
    """Rows whose every feature equals that of a row on another side: another fold, group or table."""
    content = pd.util.hash_pandas_object(pd.DataFrame(values + 0.0), index=False).to_numpy()
    count = np.count_nonzero(pd.Series(side).groupby(content).transform("nunique") > 1)
    if not count:
        return []
    return [
        f"Duplicate rows: {count:,} of {len(values):,} have the same features as a row {where}. If they are copies, "
        "and not separate cases that agree, the figures are optimistic: remove them, or give them one group."
    ]
