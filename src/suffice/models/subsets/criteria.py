"""How well a subset of features parts Gaussian classes.

Adding or dropping one feature changes the inverse covariance by a matrix of rank one. So one inverse scores every
subset that is a step away.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from suffice.arrays import Floats, Ints
from suffice.models.densities import Densities

DISTANCES = ("divergence", "transformed-divergence", "bhattacharyya", "jeffries-matusita")
CRITERIA = ("accuracy", *DISTANCES)
_BLOCK_CELLS = 2**15


class _Moves(NamedTuple):
    """For a stack of covariances: the inverse on the base is P, and each move makes it P + sign * u u'."""

    precision: Floats  # matrix x base x base
    on_base: Floats  # matrix x base x move: u
    on_new: Floats  # matrix x 1 x move: u, at the feature that is added
    log_determinant: Floats  # matrix x move, after the move
    sign: int

    @classmethod
    def of(cls, covariance: Floats, base: Ints, features: Ints, sign: int) -> _Moves:
        block = covariance[:, base[:, None], base]
        precision = np.linalg.inv(block)
        before = np.linalg.slogdet(block)[1][:, None]
        if sign > 0:
            shared = covariance[:, base[:, None], features]
            direction = -precision @ shared
            pivot = covariance[:, features, features] + np.einsum("mbf,mbf->mf", shared, direction)
        else:
            places = np.searchsorted(base, features)
            direction, pivot = precision[:, :, places], precision[:, places, places]
        pivot = np.maximum(pivot, 1e-14)
        scale = 1 / np.sqrt(pivot)[:, None]
        return cls(precision, direction * scale, scale * (sign > 0), before + np.log(pivot), sign)

    def squared(self, apart: Floats, base: Ints, features: Ints) -> Floats:
        """d' P d after each move, for `apart` of matrix x vector x feature."""
        on_base = apart[:, :, base]
        along = on_base @ self.on_base + apart[:, :, features] * self.on_new
        return np.einsum("mvb,mvb->mv", on_base @ self.precision, on_base)[:, :, None] + self.sign * along**2


class Criterion(ABC):
    """Higher is better."""

    @abstractmethod
    def moved(self, base: Ints, features: Ints, sign: int) -> Floats:
        """The score after adding (1) each of `features` to the sorted `base`, or dropping (-1) it."""

    def score(self, features: Ints) -> float:
        return float(self.moved(features[:-1], features[-1:], 1)[0])

    def shown(self, score: float) -> float:
        """A score in the criterion's usual units."""
        return score


class Distance(Criterion):
    """The mean over pairs of classes, each weighted by its two priors. No added feature can lower it."""

    def __init__(self, name: str, densities: Densities) -> None:
        self._mean, self._covariance, prior = densities
        self._pairs = first, second = np.triu_indices(prior.size, 1)
        self._weight = prior[first] * prior[second] / (prior[first] @ prior[second])
        self._rate = {"transformed-divergence": 1 / 8, "jeffries-matusita": 1.0}.get(name)
        self._averaged = None if "divergence" in name else (self._covariance[first] + self._covariance[second]) / 2

    def moved(self, base: Ints, features: Ints, sign: int) -> Floats:
        own = _Moves.of(self._covariance, base, features, sign)
        first, second = self._pairs
        if self._averaged is None:
            one_way = self._one_way(own, base, features)
            distance = (one_way[first, second] + one_way[second, first]) / 2 - (base.size + sign)
        else:
            both = _Moves.of(self._averaged, base, features, sign)
            distance = both.squared((self._mean[first] - self._mean[second])[:, None], base, features)[:, 0] / 8
            distance += both.log_determinant / 2 - (own.log_determinant[first] + own.log_determinant[second]) / 4
        if self._rate is None:
            return self._weight @ distance
        # In logs, the order of subsets stays clear where 2 (1 - exp(-distance)) would round to 2.
        return -logsumexp(-self._rate * distance, b=self._weight[:, None], axis=0)

    def _one_way(self, own: _Moves, base: Ints, features: Ints) -> Floats:
        """Class x other class x move: the other's mean squared distance from the class."""
        total = own.squared(self._mean - self._mean[:, None], base, features)
        for other, covariance in enumerate(self._covariance):
            block, shared = covariance[base[:, None], base], covariance[base[:, None], features]
            along = np.einsum("cbf,cbf->cf", own.on_base, block @ own.on_base + 2 * shared * own.on_new)
            along += own.on_new[:, 0] ** 2 * covariance[features, features]
            total[:, other] += np.einsum("cab,ab->c", own.precision, block)[:, None] + own.sign * along
        return total

    def shown(self, score: float) -> float:
        return score if self._rate is None else float(-2 * np.expm1(-score))


class Accuracy(Criterion):
    """That of the Gaussian classifier. Each fold is its densities, and the values and classes of the rows left out."""

    def __init__(self, folds: Sequence[tuple[Densities, Floats, Ints]]) -> None:
        self._folds = []
        for densities, values, truth in folds:
            by_class = np.argsort(truth, kind="stable")
            edges = np.searchsorted(truth[by_class], np.arange(densities.prior.size + 1))
            self._folds.append((densities, np.asfortranarray(values[by_class]), edges))

    def moved(self, base: Ints, features: Ints, sign: int) -> Floats:
        right = sum(self._count_right(*fold, base, features, sign) for fold in self._folds)
        return np.asarray(right) / sum(len(values) for _, values, _ in self._folds)

    @staticmethod
    def _count_right(densities: Densities, values: Floats, edges: Ints, base: Ints, features: Ints, sign: int) -> Ints:
        moves = _Moves.of(densities.covariance, base, features, sign)
        # The passes over moves x rows take all the time. Single precision and blocks that fit the cache halve it.
        apart = values[:, base] - densities.mean[:, None, base]
        before = np.einsum("crb,crb->cr", apart @ moves.precision, apart) - 2 * np.log(densities.prior)[:, None]
        terms = np.concatenate([values[:, base].T, np.ones((1, len(values)))], dtype=np.float32)
        centre = densities.mean[:, None, base] @ moves.on_base + densities.mean[:, None, features] * moves.on_new
        weights = np.concatenate([moves.on_base, -centre], axis=1, dtype=np.float32).transpose(0, 2, 1).copy()
        on_new, margin, before = (own.astype(np.float32) for own in (moves.on_new[:, 0], moves.log_determinant, before))
        right = []
        width = max(1, _BLOCK_CELLS // len(values))
        for block in (slice(start, start + width) for start in range(0, features.size, width)):
            new = np.ascontiguousarray(values.T[features[block]], np.float32)
            true = np.empty_like(new)
            best_other = np.full_like(new, np.inf)
            for label, members in enumerate(map(slice, edges[:-1], edges[1:], strict=True)):
                misfit = weights[label, block] @ terms
                misfit += new * on_new[label, block, None]
                misfit *= misfit
                (np.add if sign > 0 else np.subtract)(before[label], misfit, out=misfit)
                misfit += margin[label, block, None]
                true[:, members] = misfit[:, members]
                misfit[:, members] = np.inf
                np.minimum(best_other, misfit, out=best_other)
            right.append(np.count_nonzero(true < best_other, axis=1))
        return np.concatenate(right)
