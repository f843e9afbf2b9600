"""Gives a user's own scikit-learn classifier a measurement order and a stopping rule.

The default method does the measuring. The user's classifier, trained on rows as that method leaves them, then answers.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import clone
from sklearn.utils import get_tags

from suffice.arrays import Flags, Floats, Ints
from suffice.data.columns import Columns
from suffice.data.names import as_text
from suffice.engine.calibration import UNCALIBRATED, Calibration, tempered
from suffice.engine.policy import Policy
from suffice.errors import SufficeError
from suffice.plans.imitation.scorer import scores_of
from suffice.training.candidates import Candidate, FitContext, Learner
from suffice.training.dataset import Rows

_COPIES = 3  # of each training row, each cut off at another point of its path
_MOST_ROWS = 10_000  # that are copied


@dataclass(frozen=True)
class UserEstimator:
    estimator: Any
    columns: Columns
    features: Ints
    filler: Floats  # for each column, what stands in for a cell that was not measured
    calibration: Calibration = UNCALIBRATED

    def believe(self, values: Floats, measured: Flags) -> Floats:
        raw = scores_of(self.estimator, self.table(values, measured), self.estimator.classes_)[1]
        if not hasattr(self.estimator, "predict_proba") and hasattr(self.estimator, "decision_function"):
            raw = softmax(np.column_stack([-raw, raw]) if raw.shape[1] == 1 else raw, axis=1)
        return tempered(self.calibration, raw, measured.sum(axis=1))

    def calibrated(self, calibration: Calibration) -> UserEstimator:
        return replace(self, calibration=calibration)

    def table(self, values: Floats, measured: Flags) -> Any:
        """The user's own columns, with only the measured cells."""
        cells = np.tile(self.filler, (len(values), 1))
        cells[:, self.features] = np.where(measured, values, self.filler[self.features])
        if not (self.columns.named or self.columns.categories):
            return cells
        table = self.columns.decoded(cells)
        for name in self.columns.categories:
            texts = tuple(table[name].cat.categories)
            numbers = pd.to_numeric(pd.Series(texts, dtype=object), errors="coerce")
            if numbers.notna().all() and tuple(map(as_text, numbers)) == texts:
                table[name] = table[name].cat.rename_categories(numbers.tolist())
        return table if self.columns.named else table.to_numpy()


@dataclass(frozen=True)
class FinalEstimatorLearner:
    guide: Learner
    estimator: Any
    context: FitContext
    calibrates: bool = True

    def __post_init__(self) -> None:
        has_methods = all(hasattr(self.estimator, name) for name in ("fit", "predict", "get_params"))
        if isinstance(self.estimator, type) or not has_methods:
            raise SufficeError(f"estimator is {self.estimator!r}. Give a scikit-learn classifier, such as SVC().")

    @property
    def candidates(self) -> Sequence[Candidate]:
        return self.guide.candidates

    def fit(self, rows: Rows, candidates: Sequence[Candidate], seed: int, threads: int, quick: bool) -> list[Policy]:
        guides = self.guide.fit(rows, candidates, seed, threads, quick)
        return [replace(guide, final=self._train(guide, rows, seed)) for guide in guides]

    def _train(self, guide: Policy, rows: Rows, seed: int) -> UserEstimator:
        rng = np.random.default_rng(seed)
        values = rows.values[:, guide.features]
        trace = guide.trace(values, rows.truth, rows.group)
        position = np.zeros(len(self.context.columns.names), np.int64)
        position[guide.features] = np.arange(guide.features.size)
        bought = trace.feature >= 0
        step = np.full(values.shape, np.inf)
        step[trace.row[bought], position[trace.feature[bought]]] = trace.steps[bought]
        copies = np.tile(np.arange(len(rows)), _COPIES if len(rows) <= _MOST_ROWS else 1)
        cut = trace.length[copies] ** rng.random(copies.size)  # most cases stop early, so most cuts are early
        model = UserEstimator(clone(self.estimator), self.context.columns, guide.features, self._filler(rows))
        table = model.table(values[copies], step[copies] < cut[:, None])
        model.estimator.fit(table, self.context.classes[rows.truth[copies]])
        return model

    def _filler(self, rows: Rows) -> Floats:
        """NaN for a classifier that takes it, else each column's mean or commonest category."""
        if get_tags(self.estimator).input_tags.allow_nan and type(self.estimator).__name__ != "Pipeline":
            return np.full(rows.values.shape[1], np.nan)
        table = pd.DataFrame(rows.values)
        filler = table.mean().to_numpy(copy=True)
        for feature in np.flatnonzero(self.context.columns.levels):
            filler[feature] = np.bincount(table[feature].dropna().astype(int), minlength=1).argmax()
        return np.nan_to_num(filler)
