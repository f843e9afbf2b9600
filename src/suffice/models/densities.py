"""Class means and covariances, how far to shrink them, and the log densities after each step."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from suffice.arrays import Floats, Ints
from suffice.engine.evidence.gaussian import Gaussians
from suffice.engine.evidence.scaling import Scaling, fit_scaling
from suffice.errors import SufficeError
from suffice.models.gaps import fill_gaps

MOST_FEATURES = 1000
_MOST_CELLS = 2**26
_RIDGE = 1e-12  # of the variance over all classes; lets a feature be constant in a class, or a sum of others
_BORROWED = (0.02, 0.2, 1.0, 4.0, 40.0, 4000.0)  # rows for each feature
_DIAGONAL = (0.0, 0.001, 0.01, 0.1, 0.4)


class Densities(NamedTuple):
    mean: Floats  # class x feature
    covariance: Floats  # class x feature x feature
    prior: Floats

    def take(self, features: Ints) -> Densities:
        return Densities(self.mean[:, features], self.covariance[:, features[:, None], features], self.prior)

    def evidence(self, scaling: Scaling) -> Gaussians:
        factor = np.ascontiguousarray(np.linalg.cholesky(self.covariance))
        return Gaussians(scaling, np.ascontiguousarray(self.mean), factor, np.log(self.prior))

    def paths(self, values: Floats) -> Floats:
        """Log prior plus log density, up to a constant: class x row x count of first features, from 1."""
        paths = np.empty((self.prior.size, *values.shape))
        for label, factor in enumerate(np.linalg.cholesky(self.covariance)):
            surprise = scipy.linalg.solve_triangular(
                factor, (values - self.mean[label]).T, lower=True, check_finite=False
            ).T
            paths[label] = np.log(self.prior[label]) - np.cumsum(surprise**2 / 2 + np.log(factor.diagonal()), axis=1)
        return paths

    def draw(self, rows: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
        """About this many rows, and at least ten of each class."""
        sizes = np.maximum(np.round(rows * self.prior), 10).astype(np.int64)
        each = zip(self.mean, np.linalg.cholesky(self.covariance), sizes, strict=True)
        values = [mean + rng.standard_normal((size, mean.size)) @ factor.T for mean, factor, size in each]
        return np.concatenate(values), np.repeat(np.arange(sizes.size), sizes)


@dataclass(frozen=True)
class Moments:
    size: Ints  # rows of each class
    mean: Floats
    scatter: Floats

    @classmethod
    def of(cls, values: Floats, truth: Ints) -> Moments:
        size = np.bincount(truth)
        members = [values[truth == label] for label in range(size.size)]
        mean = np.array([own.mean(axis=0) for own in members])
        residuals = (own - centre for own, centre in zip(members, mean, strict=True))
        return cls(size, mean, np.array([residual.T @ residual for residual in residuals]))

    def densities(self, borrowed: float, diagonal: float) -> Densities:
        """Each class borrows some rows' worth of the pooled covariance, then moves a share towards its diagonal."""
        freedom = self.size - 1
        along = np.arange(self.mean.shape[1])
        pooled = self.scatter.sum(axis=0) / max(freedom.sum(), 1)
        if borrowed:  # even the pooled variance is 0 for a feature that is constant within each class
            pooled[along, along] += 1e-3 / self.size.sum()
        scale = (1 - diagonal) / (freedom + borrowed + 1e-300)
        covariance = (self.scatter + borrowed * pooled) * scale[:, None, None]
        covariance[:, along, along] += diagonal * pooled.diagonal() + _RIDGE
        return Densities(self.mean, covariance, self.size / self.size.sum())


type Fold = tuple[Moments, Floats, Ints]  # fitted without these values and their classes


def check_size(features: int, matrices: int) -> None:
    most = min(MOST_FEATURES, int(np.sqrt(_MOST_CELLS / matrices)))
    if features > most:
        raise SufficeError(
            f"There are {features:,} features; with this many classes the limit for full covariances is {most:,}. "
            "Screen them first, or use SequentialClassifier."
        )


def linear_scaling(centre: Floats, spread: Floats) -> Scaling:
    return Scaling(centre, spread, np.zeros(centre.size), np.full(centre.size, -1), np.empty(0))


def standardise(values: Floats, truth: Ints, levels: Ints, rng: np.random.Generator) -> tuple[Scaling, Floats]:
    """The values in standard units, with a score for each category and a draw for each gap."""
    known = ~np.isnan(values)
    count = np.maximum(known.sum(axis=0), 1)
    first = np.nan_to_num(values[known.argmax(axis=0), np.arange(values.shape[1])])
    centre = first + np.nansum(values - first, axis=0) / count
    offset = values - centre
    reach = np.abs(np.nan_to_num(offset)).max(axis=0)  # dividing first keeps the squares of any units in range
    spread = reach * np.sqrt(np.nansum((offset / np.where(reach > 0, reach, 1)) ** 2, axis=0) / count)
    scaling = linear_scaling(centre, np.where(spread > 0, spread, 1.0))
    scaled = offset / scaling.spread
    if (coded := np.flatnonzero(levels)).size:
        scored = fit_scaling(values[:, coded], truth, levels[coded])
        for start, size, codes in zip(scored.first_score, levels[coded], values[:, coded].T, strict=True):
            own = scored.scores[start : start + size]
            own[:] = _spaced(own, codes[~np.isnan(codes)].astype(np.int64))
        scaling.first_score[coded] = scored.first_score
        scaled[:, coded] = scored.scale_table(values[:, coded])
        scaling = scaling._replace(scores=scored.scores)
    return scaling, fill_gaps(scaled, truth, rng)


def _spaced(scores: Floats, codes: Ints) -> Floats:
    """Mid-ranks among the rows, of unit spread: one Gaussian cannot part categories whose scores are close."""
    seen = np.sort(scores[codes])
    twice_rank = np.searchsorted(seen, scores) + np.searchsorted(seen, scores, "right")
    return (twice_rank - seen.size) / max(seen.size, 1) * 3**0.5


def held_out_paths(folds: Sequence[Fold], shrinkage: tuple[float, float]) -> Floats:
    return np.concatenate([moments.densities(*shrinkage).paths(values) for moments, values, _ in folds], axis=1)


def brier(paths: Floats, truth: Ints) -> Floats:
    """After each step. Unlike the log loss, it is not ruled by a few far-out rows."""
    proba = scipy.special.softmax(paths, axis=0)
    proba[truth, np.arange(truth.size)] -= 1
    return np.einsum("crs,crs->s", proba, proba) / truth.size


def best_shrinkage(folds: Sequence[Fold], features: int, early: bool) -> tuple[float, float]:
    """Friedman's two weights, searched one at a time. With `early`, cases may stop before the last step."""
    if not folds:
        return features, _DIAGONAL[-1]
    truth = np.concatenate([own for _, _, own in folds])
    steps = np.unique(np.geomspace(1, features, 6).round().astype(np.int64))[-3:] - 1 if early else [-1]

    def loss(shrinkage: tuple[float, float]) -> float:
        return float(brier(held_out_paths(folds, shrinkage)[:, :, steps], truth).mean())

    start = usual_diagonal(features, folds[0][0].size.sum())
    borrowed = min((features * rows for rows in _BORROWED), key=lambda rows: loss((rows, start)))
    return min(((borrowed, share) for share in _DIAGONAL), key=loss)


def usual_diagonal(features: int, rows: int) -> float:
    """With few rows to a feature, most of what looks like correlation is chance."""
    return min(0.5 * (features / rows) ** 2, 0.5)
