"""DAID as a scikit-learn classifier."""

from dataclasses import dataclass, replace
from math import ceil, sqrt
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import SGDClassifier

from suffice.arrays import Floats, Ints
from suffice.data.columns import Columns
from suffice.data.names import find_features
from suffice.data.privacy import MIN_CELL_ROWS
from suffice.errors import SufficeError, check_count
from suffice.estimators.full_base import FullEstimator
from suffice.models.daid import Daid, fit_first_layer
from suffice.models.filling import fit_filling
from suffice.plans.full import Classifier
from suffice.training.calibration import sharpness_of
from suffice.training.dataset import Rows
from suffice.training.splits import Splits, at_most

_MOST_SUBSETS = 1000
_MOST_SIZE = 256
_MOST_CELLS = 2**24  # of the verdicts that the perceptron learns from
_EPOCHS = 20
_MOST_UPDATES = 60_000  # rows shown in all, though each is shown twice at least


@dataclass(eq=False, repr=False, kw_only=True)
class DAIDClassifier(FullEstimator):
    """Gaussian classifiers on subsets of the features, whose verdicts feed a perceptron.

    Parameters
    ----------
    (as in FullEstimator)
    subsets : int or list of lists of features, optional
        The subsets, or how many to draw at random. If not given, 24 are drawn, or more to take in every feature.
    subset_size : int, optional
        The features in a drawn subset. If not given, twice the root of their number, but not all, and at most 32.
    hard : bool
        Each Gaussian classifier casts one vote, as in 1961. If False, it passes on its probabilities.

    Attributes
    ----------
    (as in FullEstimator)

    Examples
    --------
    >>> suffice.DAIDClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    subsets: Any = None
    subset_size: int | None = None
    hard: bool = True

    def _named(self, columns: Columns) -> list[Ints] | None:
        check_count("subset_size", self.subset_size, 1, _MOST_SIZE, optional=True)
        if not isinstance(self.subsets, list | tuple | np.ndarray):
            check_count("subsets", self.subsets, 1, _MOST_SUBSETS, optional=True)
            return None
        named = [find_features("subsets", own, columns.names) for own in self.subsets]
        if not 0 < len(named) <= _MOST_SUBSETS or max(map(len, named)) > _MOST_SIZE:
            raise SufficeError(f"Give from 1 to {_MOST_SUBSETS:,} subsets, each of at most {_MOST_SIZE} features.")
        return named

    def _learn(
        self, rows: Rows, levels: Ints, named: list[Ints] | None, splits: Splits, seed: int
    ) -> tuple[Classifier, Floats]:
        subsets = named or self._drawn(levels.size, np.random.default_rng(seed))
        scores = np.vstack(
            [self._fitted(rows.take(own), levels, subsets, seed).scores(rows.values[held]) for own, held in splits]
        )
        sharpness = sharpness_of(scores, np.concatenate([rows.truth[held] for _, held in splits]))
        model = replace(self._fitted(rows, levels, subsets, seed), sharpness=sharpness)
        return model, softmax(sharpness * scores, axis=1)

    def _drawn(self, width: int, rng: np.random.Generator) -> list[Ints]:
        """Subsets dealt from shuffled packs of the features, so that each is used about as often."""
        size = min(self.subset_size or min(ceil(2 * sqrt(width)), max(2, width - 1), 32), width)
        count = self.subsets or min(max(24, ceil(width / size)), _MOST_SUBSETS)
        hands = ceil(width / size)
        packs = [np.resize(rng.permutation(width), (hands, size)) for _ in range(ceil(count / hands))]
        return list(np.unique(np.sort(np.vstack(packs)[:count]), axis=0))

    def _fitted(self, rows: Rows, levels: Ints, subsets: list[Ints], seed: int) -> Daid:
        filling = fit_filling(rows.values, rows.truth, levels)
        first_layer = fit_first_layer(filling, rows.values, rows.truth, subsets, bool(self.hard))
        classes = rows.truth.max() + 1
        most = _MOST_CELLS // (len(subsets) * classes)
        taught = rows.take(at_most(np.arange(len(rows)), rows.truth, most, np.random.default_rng(seed)))
        # Rosenblatt's rule, with the weights averaged over its steps: on rows that overlap, the last ones are erratic.
        # It starts from a plain count of the votes, which it leaves alone where that is right.
        perceptron = SGDClassifier(
            loss="perceptron",
            penalty=None,
            learning_rate="constant",
            eta0=0.1,
            average=True,
            max_iter=int(np.clip(_MOST_UPDATES / len(taught), 2, _EPOCHS)),
            tol=None,
        )
        initial = np.tile(2 * np.eye(classes) - 1, len(subsets))[int(classes == 2) :]
        verdicts = np.hstack(list(first_layer.verdicts(taught.values)))
        perceptron.set_params(random_state=seed).fit(verdicts, taught.truth, coef_init=initial.copy())
        # An update adds one row's verdicts, so a class that the count gets wrong on few rows keeps the count.
        sign = np.where(taught.truth[:, None] == np.arange(classes)[-len(initial) :], 1, -1)
        is_trained = (sign * (verdicts @ initial.T) <= 0).sum(axis=0) >= MIN_CELL_ROWS
        weights = np.where(is_trained[:, None], perceptron.coef_, initial)
        bias = perceptron.intercept_ * is_trained
        if classes == 2:
            weights = np.vstack([-weights, weights])
            bias = np.append(-bias, bias)
        return Daid(first_layer, weights.T.reshape(len(subsets), classes, classes), bias)
