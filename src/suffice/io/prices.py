"""Price lists and tables of mistake costs."""

import os
import re
from collections.abc import Collection, Iterable
from typing import Any

import pandas as pd

from suffice.data.columns import as_pandas
from suffice.data.names import folded
from suffice.io.tables import Kinds, open_table, require_filled

_SPELLINGS = {"at start": "at_start", "at-start": "at_start", "units": "unit"}


def as_prices(given: Any) -> Any:
    """What `cost_model_of` takes, from any of the forms that a user may give."""
    return read_prices(given) if isinstance(given, str | os.PathLike) else as_pandas(given)


def read_prices(path: str | os.PathLike[str]) -> pd.DataFrame:
    """A price list indexed by feature: `cost`, then `group` and `group_cost` if given. Other columns stay text."""
    with open_table(path, expected=("feature", "cost"), of_cases=False) as table:
        # Passed over as just another column, "Group cost" would make every set-up free.
        set_up = [folded(name) for name in table.names if re.fullmatch("group[ _-]?cost", folded(name))]
        numbers = ["cost", *set_up[:1]]
        others = [folded(name) for name in table.names if folded(name) not in numbers]
        (prices,) = table.read(Kinds(text=["feature", *others], numbers=numbers))
    require_filled(prices["feature"], table.name)
    spellings = dict.fromkeys(set_up[:1], "group_cost") | _SPELLINGS
    return prices.set_index("feature").rename(columns={old: new for old, new in spellings.items() if new not in prices})


def without_features(prices: pd.DataFrame | None, dropped: Iterable[str], kept: Iterable[str]) -> pd.DataFrame | None:
    """A price list without the rows of the columns that were dropped."""
    unpriced = set(map(folded, dropped)) - set(map(folded, kept))
    return None if prices is None else prices[~prices.index.map(folded).isin(unpriced)]


def read_mistake_costs(path: str | os.PathLike[str], classes: Collection[str]) -> pd.DataFrame:
    """A matrix whose first column names the true class, and whose header names the predicted one."""
    with open_table(path, expected=classes, of_cases=False) as table:
        true, *predicted = table.names
        (costs,) = table.read(Kinds(text=[true], numbers=predicted))
    for name in costs:
        require_filled(costs[name], table.name)
    return costs.set_index(true).rename_axis(None)
