"""Reads from a LightGBM or XGBoost model how it was fitted: its categories and its best iteration."""

import json
import re
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from suffice.data.columns import Table
from suffice.errors import SufficeError, listed

# By the `type` of an encoding in an XGBoost model, which rejects integer categories of any other dtype.
_XGBOOST_DTYPES = {9: "i1", 10: "u1", 11: "i2", 12: "u2", 13: "i4", 14: "u4", 15: "i8", 16: "u8"}
_WRAPPER_HINT = "a function (--scorer FILE.py:NAME) that sets the training categories and calls the model"


def is_from(model: Any, package: str) -> bool:
    return type(model).__module__.startswith(f"{package}.")


def get_predict_options(model: Any) -> dict[str, Any]:
    """Return the arguments that stop an XGBoost `Booster` at its best iteration. All other models do so by default."""
    if is_from(model, "xgboost") and hasattr(model, "inplace_predict") and hasattr(model, "best_iteration"):
        return {"iteration_range": (0, model.best_iteration + 1)}
    return {}


def cast_to_fitted_dtypes(table: Table, model: Any) -> Table:
    """Make categorical exactly the columns that a booster was fitted on as such. Unseen categories are retained."""
    if not isinstance(table, pd.DataFrame) or (fitted := _find_categories(table, model)) is None:
        return table
    table = _cast_other_columns(table, fitted)
    for index, categories in fitted.items():
        column = table.iloc[:, index]
        if len(categories) and column.notna().any() and (match_categories(column, categories) < 0).all():
            raise SufficeError(
                f"Column {column.name!r} holds {listed(column.dropna().unique())}, but the model was fitted on the "
                f"categories {listed(categories)}. Give the values that it was fitted on."
            )
        table.isetitem(index, column.astype("category").array)
    return table


def apply_fitted_categories(table: Table, model: Any) -> Table:
    """Give each of a booster's categorical columns its training categories. Any other value becomes missing."""
    if not isinstance(table, pd.DataFrame) or (fitted := _find_categories(table, model)) is None:
        return table
    table = _cast_other_columns(table, fitted)
    for index, categories in fitted.items():
        table.isetitem(index, pd.Categorical.from_codes(match_categories(table.iloc[:, index], categories), categories))
    return table


def match_categories(column: pd.Series, categories: Iterable[Any]) -> Any:
    """Return each cell's index in `categories`, or -1. Files and requests lose types, so "7" also matches 7."""
    exact = {category: index for index, category in enumerate(categories)}
    codes, values = pd.factorize(column)
    normalized = {} if all(value in exact for value in values) else {_normalize(key): exact[key] for key in exact}
    indices = [exact[value] if value in exact else normalized.get(_normalize(value), -1) for value in values]
    return np.array([*indices, -1])[codes]


def _normalize(value: Any) -> int | float | str:
    text = str(value).strip()
    if text.casefold() in ("false", "true"):
        return int(text.casefold() == "true")
    for parse in (int, float):
        try:
            return parse(text)
        except ValueError:
            continue
    return text


def _parse_numbers(column: pd.Series) -> Any:
    """Return `column` as floats, or None if it holds text."""
    codes, values = pd.factorize(column)
    numbers = [_normalize(value) for value in values]
    return None if any(isinstance(number, str) for number in numbers) else np.array([*numbers, np.nan], float)[codes]


def _list_non_numeric(table: pd.DataFrame) -> list[int]:
    return [index for index, dtype in enumerate(table.dtypes) if dtype.kind not in "biuf"]


def _cast_other_columns(table: pd.DataFrame, fitted: dict[int, pd.Index]) -> pd.DataFrame:
    """Return a copy of `table` in which each column that is not in `fitted` is numeric."""
    table = table.copy(deep=False)
    for index in _list_non_numeric(table):
        if index not in fitted:
            if (numbers := _parse_numbers(table.iloc[:, index])) is None:
                raise SufficeError(
                    f"Column {table.columns[index]!r} holds text, but the model was fitted on numbers and stores no "
                    f"categories for it. Give the numeric codes, or {_WRAPPER_HINT}."
                )
            table.isetitem(index, numbers)
    return table


def _find_categories(table: pd.DataFrame, model: Any) -> dict[int, pd.Index] | None:
    """Return the training categories by column index; None unless `model` is a booster of the width of `table`."""
    if is_from(model, "lightgbm") and hasattr(booster := getattr(model, "booster_", model), "num_feature"):
        return _find_lightgbm_categories(table, booster) if booster.num_feature() == table.shape[1] else None
    if is_from(model, "xgboost") and hasattr(booster := _get_xgboost_booster(model), "num_features"):
        return _find_xgboost_categories(table, booster) if booster.num_features() == table.shape[1] else None
    return None


def _get_xgboost_booster(model: Any) -> Any:
    return model.get_booster() if hasattr(model, "get_booster") and model.__sklearn_is_fitted__() else model


def _find_lightgbm_categories(table: pd.DataFrame, booster: Any) -> dict[int, pd.Index]:
    """`pandas_categorical` has the categories of each `category` column, but not the columns' indices."""
    category_lists = [pd.Index(categories) for categories in booster.pandas_categorical or ()]
    if not category_lists:
        return {}
    indices = [index for index, dtype in enumerate(table.dtypes) if isinstance(dtype, pd.CategoricalDtype)]
    if len(indices) == len(category_lists):  # LightGBM's own rule
        return dict(zip(indices, category_lists, strict=True))
    # This parameter omits ordered categoricals, and can include columns of plain integers.
    parameter = re.search(r"^\[categorical_feature: ([\d,]+)\]", booster.model_to_string(num_iteration=1), re.MULTILINE)
    declared = set(map(int, parameter[1].split(","))) if parameter else set()
    non_numeric = set(_list_non_numeric(table))
    text = {index for index in non_numeric if _parse_numbers(table.iloc[:, index]) is None}
    for candidate in (declared | text, declared | non_numeric, non_numeric):
        if len(candidate) == len(category_lists):
            return dict(zip(sorted(candidate), category_lists, strict=True))
    raise SufficeError(
        f"The LightGBM model was fitted on {len(category_lists)} columns of dtype category, and does not record "
        "which. Give exactly those columns that dtype, or name them with --categorical."
    )


def _find_xgboost_categories(table: pd.DataFrame, booster: Any) -> dict[int, pd.Index]:
    indices = [index for index, feature_type in enumerate(booster.feature_types or ()) if feature_type == "c"]
    if not indices:
        return {}
    # `get_categories` needs pyarrow. A slice of one iteration keeps the JSON short.
    trees = json.loads(booster[:1].save_raw("json"))["learner"]["gradient_booster"]
    encodings = trees.get("gbtree", trees)["model"].get("cats", {}).get("enc")
    if not encodings:
        raise SufficeError(
            f"The XGBoost model reads {listed(table.columns[indices])} as category codes, but stores no categories: "
            "it was fitted on an array or by XGBoost 3.0 or older. Fit it on a DataFrame with XGBoost 3.1 or newer, "
            f"or give {_WRAPPER_HINT}."
        )
    return {index: _decode_categories(encodings[index]) for index in indices}


def _decode_categories(encoding: dict[str, Any]) -> pd.Index:
    if "offsets" not in encoding:
        return pd.Index(np.array(encoding["values"]).astype(_XGBOOST_DTYPES[encoding["type"]]))
    text, offsets = np.array(encoding["values"], np.int8).tobytes(), encoding["offsets"]
    return pd.Index([text[start:end].decode() for start, end in pairwise(offsets)])
