"""Finds out how a user's model reads a table, and how its scores become decisions."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from suffice.arrays import Floats, Labels
from suffice.data.categories import NAME_ONLY
from suffice.data.columns import Columns, Table
from suffice.data.cost_model import CostModel
from suffice.data.names import Finder, no_such
from suffice.errors import SufficeError, listed
from suffice.plans.imitation.boosters import apply_fitted_categories
from suffice.plans.imitation.original import Cutoff, Original
from suffice.plans.imitation.scorer import importances_of, scores_of
from suffice.plans.imitation.withheld import withhold_levels

_CHECKED_ROWS = 2000


def scored(model: Any, table: Table) -> tuple[Labels, Floats]:
    try:
        return scores_of(model, table)
    except SufficeError:
        raise
    except Exception as error:
        raise SufficeError(
            f"The model could not score the table ({type(error).__name__}: {error!s:.300}). "
            "Give a fitted model, and the columns in the form in which it was fitted on them."
        ) from error


def cutoff_of(classes: Labels, scores: Floats, threshold: Any, model: Any) -> Cutoff:
    if len(classes) < 2:
        raise SufficeError(f"The model gives every row {listed(classes)}. Give rows of every kind.")
    if len(classes) > 2:
        if threshold is not None:
            raise SufficeError(f"threshold is for two classes, and the model has {len(classes)}. Leave it out.")
        return Cutoff(classes)
    flagged = 1
    if isinstance(threshold, Mapping) and len(threshold) == 1:
        ((name, threshold),) = threshold.items()
        if (place := Finder(classes[-scores.shape[1] :]).find(name)) is None:
            raise no_such(f"threshold names {str(name)!r}, which has no score.", name, classes[-scores.shape[1] :])
        flagged = place + 2 - scores.shape[1]
    if threshold is None:
        is_margin = hasattr(model, "decision_function") and not hasattr(model, "predict_proba")
        if not (is_margin or (scores.min() >= 0 and scores.max() <= 1)):
            raise SufficeError(
                f"The scores run from {scores.min():g} to {scores.max():g}, so they are not probabilities. "
                "Give the threshold from which a case is flagged."
            )
        threshold = np.nextafter(0.0 if is_margin else 0.5, 1)  # a tie goes to the first class, as in `predict`
    if not isinstance(threshold, Real) or isinstance(threshold, bool) or not np.isfinite(float(threshold)):
        raise SufficeError(f"threshold is {threshold!r}. Give the score from which a case is flagged, such as 0.2.")
    return Cutoff(classes, flagged, float(threshold))


def check_own_decisions(model: Any, table: Table, labels: Labels) -> None:
    """With no threshold given, a classifier's decisions are those of its `predict`."""
    if hasattr(model, "classes_") and hasattr(model, "predict"):
        some = table[:_CHECKED_ROWS] if isinstance(table, np.ndarray) else table.iloc[:_CHECKED_ROWS]
        if (
            differ := np.mean(np.ravel(model.predict(apply_fitted_categories(some, model))) != labels[:_CHECKED_ROWS])
        ) > 0:
            raise SufficeError(
                f"For {differ:.1%} of the rows, the model's predict is not its likeliest class. "
                "Give its threshold, or give model.predict as the model."
            )


def original_of(
    model: Any, table: Table, values: Floats, columns: Columns, costs: CostModel, cutoff: Cutoff, scores: Floats
) -> Original:
    """Checks that the model scores the rows alike when they reach it through the plan. `values` is `table`, encoded."""
    frame = pd.DataFrame(table, copy=False).set_axis(list(columns.names), axis="columns")
    levels = {name: withhold_levels(_levels(frame[name]), texts) for name, texts in columns.categories.items()}
    dtypes = tuple(map(str, frame.dtypes))
    whole = Original(cutoff, np.ones(len(dtypes), bool), isinstance(table, pd.DataFrame), dtypes, levels)
    if model is None:
        return whole
    tried = [whole]
    if np.shape(importances := importances_of(model)) == whole.needed.shape:
        needed = np.isin(np.arange(len(dtypes)), costs.with_needs(np.flatnonzero(importances)))
        unread = {name for name, is_needed in zip(columns.names, needed, strict=True) if not is_needed}
        stripped = {name: withhold_levels(levels[name], NAME_ONLY) for name in unread & levels.keys()}
        tried.insert(0, replace(whole, needed=needed, levels=levels | stripped))
    has_rare_value = np.zeros(len(frame), bool)
    for name, code in columns.rare_codes.items():
        has_rare_value |= values[:, columns.names.index(name)] == code
    checked = np.union1d(np.arange(min(len(frame), _CHECKED_ROWS)), np.flatnonzero(has_rare_value)[:_CHECKED_ROWS])
    for original in tried:
        try:
            again = original.scores(model, frame.iloc[checked], columns)
        except Exception:  # the model's own: it may validate a column that it never reads
            if original is whole:
                raise
            continue
        if np.allclose(again, scores[checked], rtol=1e-4, atol=1e-6):
            return original
    raise SufficeError(
        "The model scores the same rows differently a second time. A case's score must depend on its own values "
        "alone, not on chance, the index or other rows, and any formula in the prices must match its column."
    )


def create_value_scorer(
    original: Original, model: Any, table: Table, values: Floats, columns: Columns
) -> Callable[[Floats], Floats]:
    """Return a function that scores encoded rows. It holds rare values of `table`, so no plan may keep it."""
    frame = pd.DataFrame(table, copy=False)
    indices = {name: columns.names.index(name) for name in columns.rare_codes}
    rare_cells = {
        name: frame.iloc[values[:, index] == columns.rare_codes[name], index].to_numpy(object)
        for name, index in indices.items()
    }

    def score_values(new_values: Floats) -> Floats:
        cells = columns.decoded(new_values)
        for name, index in indices.items():
            # The model knows no pooled level, so the training rows' rare values take turns in its place.
            is_rare = new_values[:, index] == columns.rare_codes[name]
            column = cells[name].to_numpy(object, copy=True)
            column[is_rare] = np.resize(rare_cells[name], is_rare.sum())
            cells[name] = column
        return original.scores(model, cells, columns)

    return score_values


def _levels(column: pd.Series) -> Labels:
    given = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column.dropna().unique()
    return np.array([own.item() if isinstance(own, np.generic) else own for own in given], object)
