"""Scaled rows with no gaps, for the classifiers that cannot leave a feature out."""

from dataclasses import dataclass

import numpy as np

from suffice.arrays import Floats, Ints
from suffice.engine.evidence.scaling import Scaling, fit_scaling
from suffice.runtime.stored import stored

_FACTORS = 16
_LEAST_NOISE = 0.05
_EXACT_WIDTH = 300


@stored("Filling", "scaling mean loadings noise")
@dataclass(frozen=True, eq=False)
class Filling:
    """A gap gets its expected value given the rest of its row, under probabilistic PCA (Tipping and Bishop, 1999)."""

    scaling: Scaling
    mean: Floats
    loadings: Floats  # features x factors
    noise: float

    def complete(self, values: Floats) -> Floats:
        scaled = self.scaling.scale_table(values) - self.mean
        holed = np.flatnonzero(np.isnan(scaled).any(axis=1))
        if holed.size:
            known = ~np.isnan(scaled[holed])
            given = np.nan_to_num(scaled[holed])
            factors = self.loadings.shape[1]
            products = (self.loadings[:, :, None] * self.loadings[:, None]).reshape(self.mean.size, -1)
            gram = (known @ products).reshape(-1, factors, factors) + self.noise * np.eye(factors)
            hidden = np.linalg.solve(gram, (given @ self.loadings)[:, :, None])[:, :, 0]
            scaled[holed] = np.where(known, given, hidden @ self.loadings.T)
        return scaled


def fit_filling(values: Floats, truth: Ints, levels: Ints) -> Filling:
    scaling = fit_scaling(values, truth, levels)
    scaled = scaling.scale_table(values)
    mean = np.nansum(scaled, axis=0) / np.maximum(1, (~np.isnan(scaled)).sum(axis=0))
    centred = np.nan_to_num(scaled - mean)
    factors = max(1, min(_FACTORS, mean.size - 1))
    variance, axes = principal_axes(centred, factors)
    rest = (np.square(centred).sum() / len(centred) - variance.sum()) / max(1, mean.size - variance.size)
    noise = max(float(rest), _LEAST_NOISE)
    return Filling(scaling, mean, axes * np.sqrt(np.maximum(variance - noise, 0)), noise)


def principal_axes(centred: Floats, count: int) -> tuple[Floats, Floats]:
    """The greatest variances and their directions, as columns. A wide table gets a randomised sketch."""
    if centred.shape[1] <= _EXACT_WIDTH:
        variance, axes = np.linalg.eigh(centred.T @ centred / len(centred))
        return variance[::-1][:count], axes[:, ::-1][:, :count]
    sketch = centred.T @ np.random.default_rng(0).normal(size=(len(centred), min(count + 10, len(centred))))
    basis = np.linalg.qr(centred.T @ (centred @ sketch))[0]
    _, singular, turn = np.linalg.svd(centred @ basis, full_matrices=False)
    return singular[:count] ** 2 / len(centred), basis @ turn[:count].T
