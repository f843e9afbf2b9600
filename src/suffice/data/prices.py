"""Checks the user's prices against the table's columns, and turns them into a cost model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import pandas as pd

from suffice.arrays import Flags, Floats, Ints
from suffice.data.cells import Notation
from suffice.data.columns import Columns
from suffice.data.cost_model import CostModel
from suffice.data.formulas import Formula
from suffice.data.links import AT_START, DERIVED, ON_REQUEST
from suffice.data.names import Finder, as_text, find_columns, unified
from suffice.errors import SufficeError, listed, note

MOST_NEEDS = 500
_YES, _NO = ("yes", "y", "true", "1", "1.0", "x"), ("no", "n", "false", "0", "0.0")


def cost_model_of(prices: Any, names: Sequence[str]) -> CostModel:
    """`prices` is None, a mapping, a DataFrame indexed by feature, or one number for each column."""
    if prices is None:
        return CostModel(np.ones(len(names)), np.full(len(names), -1), np.empty(0))
    table = _aligned(_as_table(prices, names), names)
    price = _amounts(table["cost"], "price")
    formulas = _texts(table, "formula")
    at_start = _at_start(table)
    derived = table.index.isin(list(formulas))
    price[np.isnan(price) & (derived | at_start)] = 0
    panel = _panels(table, price)
    if np.isnan(price).any():
        raise SufficeError(f"The price of {listed(table.index[np.isnan(price)])} is empty. Give one; 0 means free.")
    group = table["group"].astype(object) if "group" in table else pd.Series(None, table.index, object)
    setup, groups = pd.factorize(group)
    stated = _amounts(table["group_cost"], "group_cost") if "group_cost" in table else np.full(len(names), np.nan)
    if (loose := (setup < 0) & (stated > 0)).any():
        raise SufficeError(
            f"{listed(table.index[loose])} has a group_cost but no group. Name the group that shares it."
        )
    fee = np.empty(len(groups))
    for index, name in enumerate(groups):
        fees = np.unique(stated[(setup == index) & ~np.isnan(stated)])
        if fees.size != 1:
            found = f"several: {listed(fees)}" if fees.size else "none"
            raise SufficeError(f"The group {name!r} needs one group_cost, but has {found}. Give its rows the same one.")
        fee[index] = fees[0]
    needs = _needs(table, formulas)
    if not (needs.size or at_start.any() or panel.max() >= 0):
        return CostModel(price, setup.astype(np.int64), fee)
    tied = (price > 0) | (setup >= 0) | (panel >= 0)
    if (wrong := derived & tied).any():
        raise SufficeError(
            f"{listed(table.index[wrong])} has a formula, so it is free. Give it no cost, group or panel."
        )
    if (wrong := at_start & (tied | np.isin(np.arange(len(names)), needs[:, 0]))).any():
        raise SufficeError(
            f"{listed(table.index[wrong])} is known at the start. Give it no cost, group, panel, needs or formula."
        )
    for index in range(panel.max() + 1):
        if np.unique(setup[panel == index]).size > 1:
            raise SufficeError(f"{listed(table.index[panel == index])} share a panel. Give them the same group too.")
    arrives = np.select([at_start, derived], [AT_START, DERIVED], ON_REQUEST)
    links = np.column_stack([np.where(panel < 0, -1, panel + fee.size), arrives]).astype(np.int64)
    return CostModel(price, setup.astype(np.int64), np.append(fee, np.zeros(panel.max() + 1)), links, needs)


def described(columns: Columns, prices: Any, values: Floats) -> Columns:
    """The columns with the price list's units, descriptions and formulas. Derived columns of `values` are rewritten.

    A live case can only work a derived value out, so training and batches do the same.
    """
    if not isinstance(prices, pd.DataFrame):
        return columns
    table = _aligned(_as_table(prices, columns.names), columns.names)
    formulas = _texts(table, "formula")
    askers = [columns.names[feature] for feature in _needs(table, formulas)[::-1, 0]]
    formulas = {name: formulas[name] for name in askers if name in formulas}
    columns = replace(
        columns, units=_texts(table, "unit"), descriptions=_texts(table, "description"), formulas=formulas
    )
    codes = {name: _codes(name, text, columns) for name, text in _texts(table, "codes").items()}
    legend = replace(columns.about, codes=codes, groups=_texts(table, "group"), panels=_texts(table, "panel"))
    columns = replace(columns, legend=legend)
    for feature, formula in columns.derived.items():
        name = columns.names[feature]
        if coded := [columns.names[own] for own in (feature, *formula.sources) if columns.levels[own]]:
            raise SufficeError(f"{name!r} has a formula, but {listed(coded)} holds categories. Use numbers only.")
        both = pd.DataFrame({"given": values[:, feature], "derived": formula(values.T)})
        if both.corr("spearman").to_numpy()[0, 1] < 0.95:
            note(f"The formula of {name!r} does not match its column. The formula is used; check it.")
        values[:, feature] = both["derived"]
    return replace(columns, gaps=np.isnan(values).mean(axis=0)) if formulas else columns


def _codes(name: str, text: str, columns: Columns) -> dict[str, str]:
    """From a cell such as 0=female|1=male."""
    categories = columns.categories.get(name)
    codes = {}
    for pair in text.split("|"):
        value, _, meaning = (part.strip() for part in pair.partition("="))
        number = None if categories else Notation(".,").number(value)
        if not (value and meaning) or (not categories and number is None):
            raise SufficeError(f"The codes of {name!r} hold {pair!r:.60}. Write them as in 0=female|1=male.")
        place = Finder(categories).find(value) if categories else None
        codes[as_text(number) if not categories else value if place is None else categories[place]] = meaning
    return codes


def _texts(table: pd.DataFrame, column: str) -> dict[str, str]:
    """The filled cells of an optional column, by feature."""
    cells = table[column].dropna().items() if column in table else ()
    return {str(name): text for name, cell in cells if (text := str(cell).strip())}


def _at_start(table: pd.DataFrame) -> Flags:
    answers = _texts(table, "at_start")
    for name, answer in answers.items():
        if answer.casefold() not in _YES + _NO:
            raise SufficeError(f"at_start of {name!r} is {answer!r}. Write yes, or leave it empty.")
    return table.index.isin([name for name, answer in answers.items() if answer.casefold() in _YES])


def _panels(table: pd.DataFrame, price: Floats) -> Ints:
    """Each feature's panel, or -1. A panel's price, if stated only once, is copied to its other members."""
    panel, panels = pd.factorize(pd.Series(_texts(table, "panel"), table.index, object))
    for index, name in enumerate(panels):
        stated = np.unique(price[(panel == index) & ~np.isnan(price)])
        if stated.size > 1:
            raise SufficeError(
                f"The panel {name!r} needs one cost, but has {listed(stated)}. Give it once, or the same on each row."
            )
        price[panel == index] = stated[0] if stated.size else np.nan
    return panel


def _needs(table: pd.DataFrame, formulas: Mapping[str, str]) -> Ints:
    names = table.index.tolist()
    finder = Finder(table.index)
    graph = {names.index(name): list(Formula(name, text, finder).sources) for name, text in formulas.items()}
    for name, text in _texts(table, "needs").items():
        setting = f"The needs cell of {name!r} (a list separated by |)"
        needed = [finder.require(need.strip(), setting) for need in finder.split([text], "|")]
        graph.setdefault(names.index(name), []).extend(needed)
    if sum(map(len, graph.values())) > MOST_NEEDS:
        raise SufficeError(f"The prices have over {MOST_NEEDS} prerequisites, the limit. Use groups or panels instead.")
    try:
        order = list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        circle = " and ".join(dict.fromkeys(repr(names[feature]) for feature in error.args[1]))
        raise SufficeError(f"The needs and formulas of {circle} go round in a circle. Remove one.") from None
    pairs = [(feature, need) for feature in reversed(order) for need in dict.fromkeys(graph.get(feature, ()))]
    return np.array(pairs, np.int64).reshape(-1, 2)


def _as_table(prices: Any, names: Sequence[str]) -> pd.DataFrame:
    if isinstance(prices, pd.DataFrame):
        table = prices.set_index("feature") if "feature" in prices else prices
        if "cost" not in table:
            raise SufficeError(f"The prices have no 'cost' column, only {listed(table.columns)}. Name one 'cost'.")
        return table
    if isinstance(prices, Mapping | pd.Series):
        return pd.Series(prices, dtype=object).to_frame("cost")
    if np.ndim(prices) == 1 and len(prices) == len(names):
        return pd.DataFrame({"cost": list(prices)}, index=list(names))
    raise SufficeError(
        f"prices must be a mapping from feature to price, a file, a DataFrame, or a list of {len(names)} numbers."
    )


def _aligned(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    rows = {column: row for row, column in enumerate(find_columns("The price list", table.index, names))}
    if unpriced := [name for column, name in enumerate(names) if column not in rows]:
        raise SufficeError(f"There is no price for {listed(unpriced)}. Add one (0 means free), or drop the column.")
    table = table.iloc[[rows[column] for column in range(len(names))]].set_axis(list(names))
    return table.assign(**{own: unified(table[own], numbers=True) for own in ("group", "panel") if own in table})


def _amounts(given: pd.Series, what: str) -> Floats:
    amounts = pd.to_numeric(given, errors="coerce").to_numpy(float, na_value=np.nan, copy=True)
    wrong = (amounts < 0) | np.isinf(amounts) | (np.isnan(amounts) & given.notna().to_numpy())
    if wrong.any():
        first = int(wrong.argmax())
        raise SufficeError(
            f"The {what} of {given.index[first]!r} is {given.iloc[first]}. It cannot be negative, infinite or text: "
            "give a number of 0 or more."
        )
    return amounts
