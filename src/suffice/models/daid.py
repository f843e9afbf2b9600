"""DAID (1961): Gaussian classifiers, each on a few features, whose verdicts feed a perceptron."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from suffice.arrays import Floats, Ints
from suffice.models.filling import Filling
from suffice.runtime.stored import stored

_FLOOR = 1e-3  # of a variance, where a feature's own is about 1


@stored("Panel", "filling subsets means whiteners offsets hard")
@dataclass(frozen=True, eq=False)
class FirstLayer:
    """The first layer: for each subset of features, one Gaussian for each class."""

    filling: Filling
    subsets: tuple[Ints, ...]
    means: Floats  # classes x features
    whiteners: tuple[Floats, ...]  # for each subset: classes x size x size
    offsets: Floats  # subsets x classes: the log prior, less half the log determinant
    hard: bool

    def verdicts(self, values: Floats) -> Iterator[Floats]:
        """Each subset's probabilities, or, if `hard`, its one vote: rows x classes."""
        rows = self.filling.complete(values)
        for subset, whitener, offset in zip(self.subsets, self.whiteners, self.offsets, strict=True):
            white = (rows[:, subset] - self.means[:, None, subset]) @ whitener
            scores = offset - 0.5 * np.einsum("crf,crf->rc", white, white)
            yield np.eye(offset.size)[scores.argmax(axis=1)] if self.hard else scipy.special.softmax(scores, axis=1)


@stored("Daid", "panel=first_layer weights bias sharpness")
@dataclass(frozen=True, eq=False)
class Daid:
    first_layer: FirstLayer
    weights: Floats  # subsets x classes x classes
    bias: Floats
    sharpness: float = 1.0  # turns the perceptron's scores into probabilities

    def scores(self, values: Floats) -> Floats:
        each = zip(self.first_layer.verdicts(values), self.weights, strict=True)
        return self.bias + sum(verdict @ weights for verdict, weights in each)

    def believe(self, values: Floats) -> Floats:
        return scipy.special.softmax(self.sharpness * self.scores(values), axis=1)


def fit_first_layer(filling: Filling, values: Floats, truth: Ints, subsets: Sequence[Ints], hard: bool) -> FirstLayer:
    rows = filling.complete(values)
    size = np.bincount(truth)
    means = np.array([rows[truth == label].mean(axis=0) for label in range(size.size)])
    residuals = [rows[truth == label] - mean for label, mean in enumerate(means)]
    whiteners, offsets = [], []
    for subset in subsets:
        scatter = np.array([own[:, subset].T @ own[:, subset] for own in residuals])
        # A small class borrows the pooled spread, as if from one more row for each feature.
        borrowed = subset.size * scatter.sum(axis=0) / len(rows)
        covariance = (scatter + borrowed) / (size + subset.size)[:, None, None] + _FLOOR * np.eye(subset.size)
        variance, turn = np.linalg.eigh(covariance)
        whiteners.append(turn / np.sqrt(variance)[:, None])
        offsets.append(np.log(size / len(rows)) - 0.5 * np.log(variance).sum(axis=1))
    return FirstLayer(filling, tuple(subsets), means, tuple(whiteners), np.array(offsets), hard)
