"""The best fixed subset of features, for those who must build one sensor for all cases."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from suffice.arrays import Flags, Floats, Ints, Labels
from suffice.data.columns import Columns, as_table
from suffice.data.names import find_columns
from suffice.errors import SufficeError, did_you_mean, listed
from suffice.estimators.gaussian import checked_shrinkage
from suffice.models.densities import Densities, Moments, check_size, standardise, usual_diagonal
from suffice.models.subsets.criteria import CRITERIA, DISTANCES, Accuracy, Criterion, Distance
from suffice.models.subsets.search import SEARCHES, Best, Search
from suffice.training.dataset import Rows, read_training
from suffice.training.sampling import thinned
from suffice.training.splits import inner_folds

_JUDGED_ROWS = 10_000


@dataclass(eq=False, repr=False)
class SubsetSelector(SelectorMixin, BaseEstimator):
    """Selects the `k` features that best part the classes, taking each class to be Gaussian.

    Parameters
    ----------
    k : int
        How many to select, those in `keep` among them. A group in `together` counts as one.
    criterion : str
        "accuracy" (cross-validated), "divergence", "transformed-divergence", "bhattacharyya" or "jeffries-matusita".
    search : str
        "forward", "backward", "floating", or "exact" for any criterion but accuracy.
    keep : list, optional
        Features that are always selected.
    together : list of lists or mapping to lists, optional
        Groups of features that are selected whole or not at all.
    shrinkage : "auto" or a share from 0 to 1
        0 takes each class's sample covariance. "auto" lends each class `k` rows' worth of the pooled one.
    categorical : list, optional
        Columns whose numbers are codes.
    random_state : int, RandomState or None
        Seeds the folds, and the draws that fill gaps.

    Attributes
    ----------
    subsets_ : dict
        For each size that the search passed, up to `k`, the names in its best subset.
    scores_ : dict
        Their criterion values. They were used to choose, so they are optimistic: see `accuracy_by_size`.
    support_ : array of shape (features,)
        True for each selected feature.
    n_features_in_ : int
        The count of columns.
    feature_names_in_ : array
        Their names, if the table had any.

    Examples
    --------
    >>> suffice.SubsetSelector(1, criterion="bhattacharyya").fit(X, y).transform(X).shape
    (150, 1)
    """

    k: int = 1
    criterion: str = "accuracy"
    _: KW_ONLY
    search: str = "forward"
    keep: Any = None
    together: Any = None
    shrinkage: float | str = "auto"
    categorical: Any = None
    random_state: Any = 0

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Search for the subset.

        Parameters
        ----------
        X : DataFrame or array of shape (rows, features)
            The table. An empty cell is filled by a draw, given its row and class.
        y : array of shape (rows,)
            Each row's class.
        groups : array of shape (rows,), optional
            Rows that are not independent, such as one patient's, share a value. No split parts them.

        Returns
        -------
        self
            Fitted.

        Examples
        --------
        >>> suffice.SubsetSelector(1, "bhattacharyya").fit(X, y).subsets_
        {1: ['petal_length']}
        """
        columns, classes, rows, rng = self._read(X, y, groups)
        found = self._search(columns, classes, _standardised(thinned(rows, rng)[0], columns, rng), rng)
        self.subsets_ = {size: [columns.names[feature] for feature in own] for size, (_, own) in found.items()}
        self.scores_ = {size: score for size, (score, _) in found.items()}
        self.n_features_in_ = len(columns.names)
        self.support_ = np.isin(np.arange(self.n_features_in_), found[self.k][1])
        self.__dict__.pop("feature_names_in_", None)
        if columns.named and all(isinstance(name, str) for name in pd.DataFrame(as_table(X)).columns):
            self.feature_names_in_ = np.array(columns.names, dtype=object)
        return self

    def accuracy_by_size(self, X: Any, y: Any, groups: Any = None) -> pd.DataFrame:
        """For each size up to `k`: the best subset, and the accuracy of Gaussians on rows that had no say in theirs.

        The whole search runs again in each of five folds. The selector itself is left as it was.

        Parameters
        ----------
        X : DataFrame or array of shape (rows, features)
            The table. An empty cell is filled by a draw, given its row and class.
        y : array of shape (rows,)
            Each row's class.
        groups : array of shape (rows,), optional
            Rows that are not independent, such as one patient's, share a value. No split parts them.

        Returns
        -------
        DataFrame
            Indexed by `k`: the `accuracy`, the `rows` behind it, the criterion's `score`, and the `features`.

        Examples
        --------
        >>> (suffice.SubsetSelector(2).accuracy_by_size(X, y).accuracy > 0.9).tolist()
        [True, True]
        """
        columns, classes, rows, rng = self._read(X, y, groups)
        shares = rows.prior
        rows = thinned(rows, rng)[0]
        shift = shares / rows.prior
        found = self._search(columns, classes, _standardised(rows, columns, rng), rng, every_size=True)
        weight = 0.0
        right = np.zeros(self.k + 1)
        judged = 0
        for fitted, held in _folds(rows, rng):
            own = rows.take(fitted)
            scaling, values = standardise(own.values, own.truth, columns.levels, rng)
            densities = self._densities(Moments.of(values, own.truth))._replace(prior=own.prior * shift)
            new = rows.values[held]
            coded = columns.levels > 0
            scaled = (new - scaling.centre) / scaling.spread
            if coded.any():
                scaled[:, coded] = scaling.take(np.flatnonzero(coded)).scale_table(new[:, coded])
            for size, (_, subset) in self._search(columns, classes, replace(own, values=values), rng, True).items():
                label = _classify(densities.take(subset), scaled[:, subset])
                right[size] += shift[label] @ (label == rows.truth[held])
            judged += held.size
            weight += shift[rows.truth[held]].sum()
        figures = {
            size: (right[size] / weight, judged, score, [columns.names[feature] for feature in subset])
            for size, (score, subset) in found.items()
        }
        table = pd.DataFrame.from_dict(figures, orient="index", columns=["accuracy", "rows", "score", "features"])
        return table.rename_axis("k")

    def _read(self, X: Any, y: Any, groups: Any) -> tuple[Columns, Labels, Rows, np.random.Generator]:
        for name, value, known in (("criterion", self.criterion, CRITERIA), ("search", self.search, SEARCHES)):
            if value not in known:
                raise SufficeError(f"{name} is {value!r}.{did_you_mean(value, known)} Choose from {listed(known)}.")
        if self.search == "exact" and self.criterion not in DISTANCES:
            raise SufficeError(
                f"Exact search needs a criterion that no added feature can lower. Choose from {listed(DISTANCES)}."
            )
        columns, classes, rows = read_training(X, y, groups, self.categorical)
        paired = self.criterion in ("bhattacharyya", "jeffries-matusita")
        check_size(len(columns.names), classes.size * (classes.size + 1) // 2 if paired else classes.size)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        return columns, classes, rows, rng

    def _search(
        self, columns: Columns, classes: Labels, rows: Rows, rng: np.random.Generator, every_size: bool = False
    ) -> dict[int, tuple[float, Ints]]:
        units, kept = self._units(columns)
        sizes = sorted((unit.size for unit in units), reverse=True)
        widest = sum(sizes[: self.k] if self.search in ("forward", "floating") else sizes)
        if checked_shrinkage(self.shrinkage) == 0 and (few := np.bincount(rows.truth) <= widest).any():
            raise SufficeError(
                f"Class {listed(classes[few])} has too few rows for a covariance of {widest} features. "
                "Use shrinkage='auto'."
            )
        criterion: Criterion
        if self.criterion in DISTANCES:
            criterion = Distance(self.criterion, self._densities(Moments.of(rows.values, rows.truth)))
        else:
            folds = ((rows.take(fitted), rows.take(held)) for fitted, held in _folds(rows, rng))
            criterion = Accuracy(
                [(self._densities(Moments.of(own.values, own.truth)), held.values, held.truth) for own, held in folds]
            )
        search = Search(criterion, units, kept)
        best: Best = {}
        for size in range(max(1, len(kept)), self.k + 1)[::-1] if every_size and self.search == "exact" else [self.k]:
            best |= getattr(search, self.search)(size)
        return {size: (criterion.shown(best[size][0]), search.features(best[size][1])) for size in sorted(best)}

    def _densities(self, moments: Moments) -> Densities:
        if (share := checked_shrinkage(self.shrinkage)) is None:
            return moments.densities(self.k, usual_diagonal(self.k, moments.size.sum()))
        return moments.densities(0.0, share)

    def _units(self, columns: Columns) -> tuple[list[Ints], frozenset[int]]:
        """What can be selected, and which of it must be."""
        given = self.together.values() if isinstance(self.together, Mapping) else self.together
        if given is not None and not (
            np.iterable(given) and all(np.iterable(own) and not isinstance(own, str) for own in given)
        ):
            raise SufficeError(f"together is {self.together!r}. Give a list of groups, each a list of features.")
        bundles = [find_columns("together", own, columns.names) for own in (() if given is None else given)]
        members = [columns.names[feature] for own in bundles for feature in own]
        alone = np.setdiff1d(np.arange(len(columns.names)), find_columns("together", members, columns.names))
        units = [np.array(own) for own in bundles if own] + list(alone[:, None])
        forced = set(find_columns("keep", () if self.keep is None else self.keep, columns.names))
        kept = frozenset(index for index, unit in enumerate(units) if not forced.isdisjoint(unit))
        if not isinstance(self.k, Integral) or not max(1, len(kept)) <= self.k <= len(units):
            raise SufficeError(
                f"k is {self.k!r}, with {len(kept)} to keep and {len(units)} feature(s) or groups in all. "
                f"Give a whole number from {max(1, len(kept))} to {len(units)}."
            )
        return units, kept

    def _get_support_mask(self) -> Flags:
        check_is_fitted(self, "support_")
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _standardised(rows: Rows, columns: Columns, rng: np.random.Generator) -> Rows:
    return replace(rows, values=standardise(rows.values, rows.truth, columns.levels, rng)[1])


def _folds(rows: Rows, rng: np.random.Generator) -> list[tuple[Ints, Ints]]:
    if folds := inner_folds(rows.truth, rows.group, _JUDGED_ROWS, rng):
        return folds
    raise SufficeError("No row can be held out to measure accuracy. Add rows, or check the label and group columns.")


def _classify(densities: Densities, values: Floats) -> Ints:
    """Each row from the cells that it has."""
    label = np.full(len(values), densities.prior.argmax())
    patterns, which = np.unique(~np.isnan(values), axis=0, return_inverse=True)
    for index, known in enumerate(map(np.flatnonzero, patterns)):
        if known.size:
            rows = np.flatnonzero(which == index)
            label[rows] = densities.take(known).paths(values[np.ix_(rows, known)])[:, :, -1].argmax(axis=0)
    return label
