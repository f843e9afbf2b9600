"""The lecture's linear classifiers from scikit-learn, the preparation of their rows, and their export as arrays."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Perceptron
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import check_random_state

from suffice.arrays import Flags, Floats, Ints
from suffice.data.privacy import MIN_CELL_ROWS
from suffice.engine.evidence.quantiles import compute_pooled_quantile
from suffice.models.hyperplanes import Hyperplanes
from suffice.training.dataset import Rows

_MOST_LEVELS = 50  # of a category; its rarest values then share a column
_VARIANCE_KEPT = 0.95
_PERCEPTRON_RUNS = 2 * MIN_CELL_ROWS


class PooledPerceptron(Perceptron):
    """Rosenblatt's rule, averaged over several row orders if a class is separable or nearly so.

    The weights are a sum of the misclassified rows, which for such a class can be a single row.
    """

    def fit(self, X: Floats, y: Ints) -> Self:
        super().fit(X, y)
        is_member = y[:, None] == self.classes_[-len(self.coef_) :]
        error_count = ((X @ self.coef_.T + self.intercept_ > 0) != is_member).sum(axis=0)
        if error_count.min() < MIN_CELL_ROWS:
            seeds = check_random_state(self.random_state).randint(2**31, size=_PERCEPTRON_RUNS)
            runs = [Perceptron(**self.get_params() | {"random_state": seed}).fit(X, y) for seed in seeds]
            self.coef_: Floats = np.mean([run.coef_ for run in runs], axis=0)
            self.intercept_: Floats = np.mean([run.intercept_ for run in runs], axis=0)
        return self


def _mahalanobis(classes: int) -> Any:
    # With equal priors, the linear discriminant picks the nearest mean under the pooled covariance.
    return LinearDiscriminantAnalysis(priors=np.full(classes, 1 / classes))


# Each is made for a count of classes.
LINEAR: dict[str, Callable[[int], Any]] = {
    "fisher": lambda _: LinearDiscriminantAnalysis(),
    "euclidean": lambda _: NearestCentroid(),
    "mahalanobis": _mahalanobis,
    "perceptron": lambda _: PooledPerceptron(),
}


def _compute_pooled_median(values: Floats) -> float:
    return compute_pooled_quantile(values, 0.5) if values.size else 0.0


def _mask_rare_categories(values: Floats, levels: Ints) -> tuple[Floats, list[Flags]]:
    """Return `values` with NaN for each category of under `MIN_CELL_ROWS` rows, and each feature's common ones."""
    values = values.copy() if levels.any() else values
    is_common = []
    for feature in np.flatnonzero(levels):
        rows = np.flatnonzero(~np.isnan(values[:, feature]))
        codes = values[rows, feature].astype(np.int64)
        is_common.append(np.bincount(codes, minlength=levels[feature]) >= MIN_CELL_ROWS)
        values[rows[~is_common[-1][codes]], feature] = np.nan
    return values, is_common


def preparation(levels: Ints, reduce: str | None, components: int | None) -> Pipeline:
    """Standard numbers with the median in each gap, a column for each category's value, and any reduction."""
    numbers = make_pipeline(SimpleImputer(strategy=_compute_pooled_median, keep_empty_features=True), StandardScaler())
    codes = OneHotEncoder(handle_unknown="ignore", max_categories=_MOST_LEVELS, sparse_output=False)
    steps = [ColumnTransformer([("numbers", numbers, levels == 0), ("categories", codes, levels > 0)])]
    if reduce == "pca":
        steps.append(PCA(components or _VARIANCE_KEPT, svd_solver="full"))
    elif reduce == "lda":
        steps.append(LinearDiscriminantAnalysis(n_components=components))
    return make_pipeline(*steps)


def fit_hyperplanes(method: str, rows: Rows, levels: Ints, seed: int) -> Hyperplanes:
    steps = preparation(levels, None, None)
    model = LINEAR[method](rows.truth.max() + 1)
    if "random_state" in model.get_params():
        model.set_params(random_state=seed)
    values, is_common = _mask_rare_categories(rows.values, levels)
    model.fit(steps.fit_transform(values), rows.truth)
    if method == "euclidean":  # the nearest mean has the greatest of these
        weights, bias = model.centroids_, -np.sum(model.centroids_**2, axis=1) / 2
    elif len(model.coef_) == 1:
        weights, bias = np.vstack([0 * model.coef_, model.coef_]), np.append(0, model.intercept_)
    else:
        weights, bias = model.coef_, model.intercept_

    def scores(feature: int, cells: Floats) -> Floats:
        """Of rows that are empty but for these cells."""
        probes = np.full((len(cells), levels.size), np.nan)
        probes[:, feature] = cells
        return steps.transform(probes) @ weights.T + bias

    empty = scores(0, np.array([np.nan]))[0]
    table = [
        (scores(feature, np.arange(levels[feature])) - empty) * mask[:, None]
        for feature, mask in zip(np.flatnonzero(levels).tolist(), is_common, strict=True)
    ]
    centre, slope = np.empty(0), np.empty((0, bias.size))
    if (levels == 0).any():
        filler, scaler = steps[0].named_transformers_["numbers"]
        centre, slope = filler.statistics_, (weights[:, : scaler.scale_.size] / scaler.scale_).T
    return Hyperplanes(levels, centre, slope, np.vstack([slope[:0], *table]), empty)
