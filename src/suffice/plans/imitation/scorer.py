"""Calls a user's own model, whichever library it comes from."""

from typing import Any

import numpy as np
import pandas as pd

from suffice.data.columns import Table, has_names
from suffice.data.names import Finder
from suffice.errors import SufficeError, did_you_mean, listed
from suffice.plans.imitation.boosters import apply_fitted_categories, get_predict_options, is_from

_METHODS = ("predict_proba", "decision_function", "inplace_predict", "predict")


def is_model(given: Any) -> bool:
    return callable(given) or any(hasattr(given, name) for name in _METHODS)


def scores_of(model: Any, table: Any, classes: Any = None) -> tuple[Any, Any]:
    """As `as_scores`, of the most telling thing that the model gives: probabilities, scores, or else labels."""
    method = next((name for name in _METHODS if hasattr(model, name)), "__call__")
    are_labels = method == "predict" and hasattr(model, "classes_")
    output = getattr(model, method)(apply_fitted_categories(table, model), **get_predict_options(model))
    return as_scores(output, len(table), getattr(model, "classes_", classes), are_labels)


def names_read_by(model: Any) -> list[str] | None:
    """The columns that it was fitted on, if it knows their names."""
    if is_from(model, "lightgbm"):
        names = getattr(model, "booster_", model).feature_name()
        return None if names[0] == "Column_0" else names
    names = getattr(model, "feature_names_in_", getattr(model, "feature_names", None))
    return None if names is None else list(map(str, names))


def in_its_order(table: Table, model: Any) -> Table:
    """The model's own columns. LightGBM goes by their places, and would misread any other layout in silence."""
    names = names_read_by(model)
    if names is None or not (isinstance(table, pd.DataFrame) and has_names(table)):
        return table
    if names == table.columns.tolist():
        return table
    exact, spaced = Finder(table.columns), Finder(str(name).replace(" ", "_") for name in table.columns)
    places = [spaced.find(name) if exact.find(name) is None else exact.find(name) for name in names]
    if missing := [name for name, place in zip(names, places, strict=True) if place is None]:
        cure = did_you_mean(missing[0], table.columns)
        raise SufficeError(f"The model reads {listed(missing)}, but the table has no such column.{cure} Add it.")
    return table.iloc[:, np.array(places)]


def find_encoder_categories(model: Any) -> dict[Any, Any]:
    """Return, by column name, the categories of the scikit-learn encoders that get the raw columns."""
    if hasattr(model, "steps"):
        return find_encoder_categories(model.steps[0][1])
    if hasattr(model, "transformers_"):
        mappings = (find_encoder_categories(transformer) for _, transformer, _ in model.transformers_)
        return {name: categories for mapping in mappings for name, categories in mapping.items()}
    if hasattr(model, "categories_") and hasattr(model, "feature_names_in_"):
        return dict(zip(model.feature_names_in_, model.categories_, strict=True))
    return {}


def importances_of(model: Any) -> Any:
    """For each of its columns, a number that is 0 only if the model never reads it; None if it does not say."""
    if is_from(model, "lightgbm"):
        return getattr(model, "booster_", model).feature_importance("split")
    if is_from(model, "xgboost"):
        booster = model.get_booster() if hasattr(model, "get_booster") else model
        names = booster.feature_names or [f"f{place}" for place in range(booster.num_features())]
        return np.isin(names, list(booster.get_score()))
    if is_from(model, "sklearn.linear_model"):
        return np.abs(np.atleast_2d(model.coef_)).sum(axis=0)
    if is_from(model, "sklearn") and hasattr(model, "feature_importances_"):
        trees = np.ravel(np.array([*getattr(model, "estimators_", [model])], object))
        if all(hasattr(tree, "tree_") for tree in trees):
            return np.isin(np.arange(model.n_features_in_), np.concatenate([tree.tree_.feature for tree in trees]))
    return None


def as_scores(output: Any, rows: int, classes: Any = None, are_labels: bool = False) -> tuple[Any, Any]:
    """The classes, and rows x classes of scores. Two classes may have only the second's column."""
    if isinstance(output, pd.DataFrame) and output.shape[1] > 1 and classes is None:
        classes = np.array(output.columns.tolist())
    given = np.asarray(output)
    if given.ndim not in (1, 2) or len(given) != rows:
        raise SufficeError(f"For {rows:,} rows there are scores of the shape {given.shape}. Give one for each row.")
    if pd.isna(given).any():
        row = np.argwhere(pd.isna(given))[0, 0]
        raise SufficeError(f"The score of row {row + 1} is empty (NaN). Score that row, or drop it.")
    given = np.array(given.tolist()).reshape(rows, -1) if given.dtype == object else given.reshape(rows, -1)
    if are_labels or given.dtype.kind in "bUS":
        classes = np.unique(given) if classes is None else classes
        return np.asarray(classes), (given == np.asarray(classes)).astype(float)
    if not np.isfinite(given).all():
        raise SufficeError(f"The score of row {np.argwhere(np.isinf(given))[0, 0] + 1} is infinite. Correct it.")
    return np.arange(max(2, given.shape[1])) if classes is None else np.asarray(classes), given.astype(float)
