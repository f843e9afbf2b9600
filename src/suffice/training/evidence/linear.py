"""Fits class means and one shrunken covariance."""

import numpy as np
from sklearn.covariance import ledoit_wolf

from suffice.arrays import Ints
from suffice.engine.evidence.linear import Linear
from suffice.models.gaps import class_means, fill_gaps
from suffice.training.screening import FitInput
from suffice.training.splits import balanced_sample

_MOST_ROWS = 30_000


def fit_linear(given: FitInput, pool: Ints, rng: np.random.Generator) -> Linear:
    screening = given.screening
    rows = balanced_sample(screening.labels, _MOST_ROWS, rng)
    labels = screening.labels[rows]
    values = fill_gaps(screening.scaled[np.ix_(rows, pool)], labels, rng).astype(np.float64)
    mean = class_means(values, labels)
    residual = values - mean[labels]
    spread = np.sqrt((np.sum(residual**2, axis=0) + 1) / len(values))
    correlation = ledoit_wolf(residual / spread, assume_centered=True)[0]
    # A feature that is constant within each class still gets a variance.
    np.fill_diagonal(correlation, np.maximum(np.diag(correlation), 1) + 1e-4)
    covariance = correlation * np.outer(spread, spread)
    log_prior = np.log(np.bincount(screening.labels) / screening.labels.size)
    return Linear(screening.scaling.take(pool), mean.astype(np.float32), covariance.astype(np.float32), log_prior)
