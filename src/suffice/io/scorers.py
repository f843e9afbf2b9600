"""Reads a user's own model from a file, and the table of cases that it scores."""

import runpy
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from suffice.data.names import as_text
from suffice.errors import SufficeError
from suffice.io.options import ReadOptions
from suffice.io.prices import without_features
from suffice.io.training import Training, read_training
from suffice.plans.imitation.boosters import cast_to_fitted_dtypes, match_categories
from suffice.plans.imitation.scorer import find_encoder_categories, in_its_order, is_model, names_read_by

_CURE = "Give a LightGBM .txt, an XGBoost .json or .ubj, a .joblib or .pkl, or FILE.py:NAME."


def read_scorer(source: str) -> Any:
    """The kind goes by the name alone, so that no file is run as code unless it is named as code."""
    script, _, name = source.rpartition(":")
    path = Path(script if script.endswith(".py") else source)
    suffix = path.suffix.lower()
    if not path.is_file():
        raise SufficeError(f"There is no file {path}. Check --scorer.")
    if suffix not in (".txt", ".json", ".ubj", ".joblib", ".pkl") and not script.endswith(".py"):
        raise SufficeError(f"Cannot tell what kind of model {source} is. {_CURE}")
    try:
        if suffix == ".py":
            model = runpy.run_path(script)[name]
        elif suffix in (".joblib", ".pkl"):
            model = import_module("joblib").load(path)
        else:
            model = import_module("lightgbm" if suffix == ".txt" else "xgboost").Booster(model_file=str(path))
    except ImportError as error:
        raise SufficeError(f"Reading {source} needs {error.name}. Install it.") from None
    except Exception as error:  # each library has its own, and a script any
        raise SufficeError(
            f"Cannot read the model {source} ({type(error).__name__}: {error!s:.200}). {_CURE}"
        ) from None
    if not is_model(model):
        raise SufficeError(f"{source} is a {type(model).__name__}, which scores nothing. {_CURE}")
    return model


def read_cases(
    path: str,
    model: Any,
    scores: Sequence[str],
    group: str | None,
    prices: str | None,
    ignore: Sequence[str],
    keep: Sequence[str],
    categorical: Sequence[str],
    options: ReadOptions,
) -> tuple[Training, Any]:
    """The features, and any logged scores. A model that names its columns gets just those, whatever they look like."""
    is_named = model is not None and names_read_by(model) is not None
    table = read_training(
        path,
        None,
        group,
        prices,
        ignore=ignore,
        keep=keep,
        categorical=categorical,
        options=options,
        scores=scores,
        keep_all=is_named,
    )
    features = pd.DataFrame(in_its_order(table.features, model))
    if model is not None:
        features = _restore_types(pd.DataFrame(cast_to_fitted_dtypes(features, model)), model)
    priced = without_features(table.prices, table.features.columns, features.columns)
    named = [name for name in table.categorical if name in features]
    return replace(table, features=features, prices=priced, categorical=named), table.scores


def _restore_types(features: pd.DataFrame, model: Any) -> pd.DataFrame:
    """A file has no types. Take them from the model's scikit-learn encoders; other numeric codes become numbers."""
    features, fitted = features.copy(deep=False), find_encoder_categories(model)
    for name, column in features.items():
        if name in fitted:
            codes = match_categories(column, fitted[name])
            values = np.where(codes < 0, column.to_numpy(object), fitted[name].astype(object)[codes])
            features[name] = pd.Series(values, column.index).infer_objects()
        elif column.dtype == object:
            numbers = pd.to_numeric(column, errors="coerce")
            if (numbers[column.notna()].map(as_text) == column.dropna()).all():  # "007" stays text
                features[name] = numbers
    return features
