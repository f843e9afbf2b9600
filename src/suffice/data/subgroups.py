"""The columns by which a report splits its cases, where the user names none."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from suffice.arrays import Floats
from suffice.data.columns import Columns

_MOST_COLUMNS = 3
_MOST_VALUES = 4


def find_subgroups(values: Floats, columns: Columns, features: Iterable[int]) -> pd.DataFrame:
    """Return the first few of `features` that hold flags or categories, such as sex, under their readable names."""
    found = dict[str, pd.Series]()
    for feature in features:
        name = columns.names[feature]
        if len(found) < _MOST_COLUMNS:
            seen = np.unique(values[~np.isnan(values[:, feature]), feature]).tolist()
            if 2 <= len(seen) <= _MOST_VALUES and all(value.is_integer() for value in seen):
                found[name] = pd.Series(values[:, feature]).map({own: columns.readable(feature, own) for own in seen})
    return pd.DataFrame(found)
