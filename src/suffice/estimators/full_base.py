"""What the estimators that measure every feature share: tables, prices, held-out rows and the plan."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from threadpoolctl import threadpool_limits

from suffice.arrays import Floats, Ints
from suffice.data.columns import Columns
from suffice.data.prices import cost_model_of
from suffice.errors import SufficeError
from suffice.estimators.mixins import PlanMixin
from suffice.goals.goal import Goal
from suffice.io.prices import as_prices
from suffice.plans.full import Classifier, FullPlan, HeldOut
from suffice.plans.notebook import Viewable
from suffice.training.column_metadata import finalize_columns
from suffice.training.dataset import Rows, by_first_appearance, read_training, usable_features
from suffice.training.sampling import Table, blurred, completed, thinned
from suffice.training.splits import Splits, fold_splits


@dataclass(eq=False, repr=False)
class FullEstimator(Viewable, PlanMixin, ABC):
    """A subclass says how to fit a classifier.

    Parameters
    ----------
    prices : mapping, path or DataFrame, optional
        What each feature costs. It sets the cost that is reported, and not the answers.
    categorical : list, optional
        Columns whose numbers are codes. Text columns are categories anyway.
    gaps : {"not ordered", "unavailable"}, default "not ordered"
        What an empty training cell means: a test that new cases can have, or one that they too would lack.
    (as in PlanMixin)

    Attributes
    ----------
    (as in PlanMixin)
    n_features_in_ : int
        The count of columns.
    feature_names_in_ : array
        Their names, if the table had any.
    """

    prices: Any = None
    _: KW_ONLY
    categorical: Any = None
    gaps: str = "not ordered"

    @abstractmethod
    def _named(self, columns: Columns) -> list[Ints] | None:
        """Check the settings. If they name sets of features, return those; no other feature is then measured."""

    @abstractmethod
    def _learn(
        self, rows: Rows, levels: Ints, named: list[Ints] | None, splits: Splits, seed: int
    ) -> tuple[Classifier, Floats]:
        """The model, and the beliefs about each split's judged rows of a model that was fitted without them."""

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn the classes.

        Parameters
        ----------
        X : DataFrame or array of shape (rows, features)
            The table. `gaps` says what an empty cell means.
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
        >>> suffice.DAIDClassifier().fit(X, y).estimate_.cost
        4.0
        """
        seed = self._seed()
        columns, classes, whole = read_training(X, y, groups, self.categorical)
        named = self._named(columns)
        costs = cost_model_of(as_prices(self.prices), columns.names)
        rng = np.random.default_rng(seed)
        rows, uneven = thinned(whole, rng)
        rows, _, columns, _ = completed(Table(rows, None, columns, costs), classes, self.gaps, rng, sequential=False)
        rows = blurred(rows, columns.levels)
        if named is None:
            features = usable_features(rows.values, columns, costs, np.inf)
        else:
            features = np.unique(np.concatenate(named))
            named = [np.searchsorted(features, own) for own in named]
        if features.size == 0:
            raise SufficeError("No feature varies from row to row, so there is nothing to learn from. Add one.")
        splits = fold_splits(rows, seed)
        own, places = by_first_appearance(Rows(rows.values[:, features], rows.truth, rows.group))
        with threadpool_limits(1):
            model, beliefs = self._learn(own, columns.levels[features], named, splits, seed)
        judged = rows.take(np.concatenate([held for _, held in splits]))
        measured = ~np.isnan(judged.values) & np.isin(np.arange(len(columns.names)), features)
        beliefs = np.where(measured.any(axis=1, keepdims=True), beliefs[:, places], rows.prior)
        held_out = HeldOut(judged.truth, judged.group, beliefs.astype(np.float32), measured)
        columns = finalize_columns(columns, whole, costs, [features], with_spreads=False)
        goal = Goal(shares=whole.prior if uneven else None)
        plan = FullPlan(
            model, columns, features, places, costs, goal, *held_out.summarize(classes, rows.prior, costs, goal)
        )
        return self._hold(plan, columns)
