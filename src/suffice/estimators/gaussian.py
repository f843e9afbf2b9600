"""After Newman and Reisine, "Practical Applications of Sequential Pattern Recognition Techniques" (1970)."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from suffice.arrays import Floats, Ints
from suffice.data.columns import as_table
from suffice.data.names import find_columns
from suffice.engine.evidence.components import Components, count_components
from suffice.engine.stopping.boundary import KNOTS
from suffice.engine.stopping.shapes import Closing, Wald
from suffice.errors import SufficeError, check_count, did_you_mean, listed
from suffice.estimators.table_base import TableEstimator
from suffice.models.densities import Densities
from suffice.training.candidates import FitContext
from suffice.training.dataset import Rows
from suffice.training.gaussian_learner import EVERYTHING, INDUCTION, GaussianLearner
from suffice.training.known_densities import checked_densities

ORDERS = ("divergence", "given", "dispersion")
_DRAWN_ROWS = 4000


@dataclass(eq=False, repr=False, kw_only=True)
class _GaussianEstimator(TableEstimator):
    """One Gaussian for each class, and one order for all cases.

    Parameters
    ----------
    (as in TableEstimator)
    order : "divergence", "given", "dispersion" or a list of features
        By backward elimination, with prices taken into account; as in the table; or Karhunen-Loeve components.
    shrinkage : "auto" or a share from 0 to 1
        0 takes each class's sample covariance, as the paper does. A share moves it towards the diagonal of the pooled
        covariance. "auto" also borrows from the pooled covariance itself, and sets both amounts on held-out rows.

    Attributes
    ----------
    (as in TableEstimator)
    order_ : list of str
        The features that the plan can ask for, first to last.
    """

    order: Any = "divergence"
    shrinkage: float | str = "auto"

    _known = cast(Densities | None, None)

    @classmethod
    def from_densities(
        cls,
        means: Any,
        covariances: Any,
        priors: Any = None,
        *,
        classes: Any = None,
        names: Any = None,
        **settings: Any,
    ) -> Self:
        """A fitted model of known Gaussians. Its curve, estimates and promises come from rows drawn from them.

        Parameters
        ----------
        means : array of shape (classes, features)
            Each class's mean.
        covariances : array
            A matrix for each class, or one for all.
        priors : array of shape (classes,), optional
            Equal if not given.
        classes, names : lists, optional
            The classes' labels and the features' names.
        **settings
            For the constructor.

        Returns
        -------
        estimator
            Fitted, and of the class that it was called on.

        Examples
        --------
        >>> known = suffice.GaussianBayes.from_densities([[0], [2]], [[1]], classes=["low", "high"])
        >>> known.predict([[0.5], [1.5]]).tolist()
        ['low', 'high']
        """
        known = checked_densities(means, covariances, priors)
        labels = np.arange(known.prior.size) if classes is None else np.asarray(classes)
        if labels.shape != known.prior.shape or np.unique(labels).size < labels.size:
            raise SufficeError(f"classes must be {known.prior.size} different labels, one for each row of means.")
        if names is not None and np.shape(names) != known.mean.shape[1:]:
            raise SufficeError(f"names must be {known.mean.shape[1]} names, one for each column of means.")
        if settings.get("categorical") is not None:
            raise SufficeError("Known Gaussians have no categories. Leave out categorical.")
        ranked = np.argsort(labels)
        model = cls(**settings)
        model._known = known = Densities(*(array[ranked] for array in known))
        values, truth = known.draw(_DRAWN_ROWS, np.random.default_rng(0))
        model.fit(values if names is None else pd.DataFrame(values, columns=list(names)), labels[ranked][truth])
        del model._known  # a later fit learns from its own rows
        return model

    def _get_prior(self, rows: Rows) -> Floats:
        return rows.prior if self._known is None else self._known.prior

    @property
    def order_(self) -> list[str]:
        """The features that the plan can ask for, first to last."""
        return [self._plan.columns.names[feature] for feature in self._plan.policy.features]

    def _learner_with(
        self, context: FitContext, boundary: Wald | Closing | str | None, truncate: int | None
    ) -> GaussianLearner:
        order = self.order
        if order not in ORDERS if isinstance(order, str) else not np.iterable(order):
            raise SufficeError(
                f"order is {order!r}.{did_you_mean(order, ORDERS)} Give {listed(ORDERS)} or a list of features."
            )
        if not isinstance(order, str):
            order = tuple(find_columns("order", order, context.columns.names))
        return GaussianLearner(context, order, boundary, truncate, checked_shrinkage(self.shrinkage), self._known)


class GaussianBayes(_GaussianEstimator):
    """The fixed-sample classifier: one Gaussian per class, and the same features for every case.

    With no goal it measures every feature. A goal picks how many to measure from the front of the order.

    Parameters
    ----------
    (as in _GaussianEstimator)

    Attributes
    ----------
    (as in _GaussianEstimator)

    Examples
    --------
    >>> suffice.GaussianBayes.from_densities([[0], [2]], [[1]]).predict_proba([[1]]).tolist()
    [[0.5, 0.5]]
    """

    def _learner(self, context: FitContext) -> GaussianLearner:
        return self._learner_with(context, EVERYTHING, None)


@dataclass(eq=False, repr=False, kw_only=True)
class SPRTClassifier(_GaussianEstimator):
    """The sequential probability ratio test, on the joint Gaussian density of the features so far.

    Parameters
    ----------
    (as in _GaussianEstimator)
    boundary : Wald, Closing or "induction", optional
        If not given, several shapes compete on held-out rows and the goal sets the height. A stated height holds
        while there is no goal; a goal keeps the shape and moves the height.
    truncate : int, optional
        N, the count of features or components at which a decision is forced. If not given, it is all of them for
        Wald and Closing, and is otherwise fitted, up to 64.

    Attributes
    ----------
    (as in _GaussianEstimator)
    boundary_ : DataFrame
        After each step, the log ratio by which each class must lead to stop a case.

    Examples
    --------
    >>> wald = suffice.Wald(0.05, 0.05)
    >>> test = suffice.SPRTClassifier.from_densities([[0, 0], [2, 2]], np.eye(2), order="given", boundary=wald)
    >>> test.decide([[3, 0], [1, 1]]).reason.tolist()
    ['settled', 'exhausted']
    """

    boundary: Wald | Closing | str | None = None
    truncate: int | None = None

    def _learner(self, context: FitContext) -> GaussianLearner:
        if not (isinstance(self.boundary, Wald | Closing | None) or str(self.boundary) == INDUCTION):
            raise SufficeError(
                f"boundary is {self.boundary!r}. Give Wald(alpha, beta), Closing(height, r), 'induction' or None."
            )
        check_count("truncate", self.truncate, 1, optional=True)
        return self._learner_with(context, self.boundary, self.truncate)

    @property
    def boundary_(self) -> pd.DataFrame:
        """After each count of features or components, the log ratio by which each class must lead to stop a case."""
        parts: Any = self._plan.decision_policy.parts
        on_components = isinstance(parts.evidence, Components)
        rule = parts.evidence.rule if on_components else parts.stopping
        threshold = parts.evidence.threshold if on_components else parts.threshold
        bounds = np.array([min(_ratio_at(-threshold, height), rule.surest) for height in rule.height[1:]])
        bounds[-1] *= rule.height[-1].any()
        steps = pd.RangeIndex(1, bounds.size + 1, name="step")
        return pd.DataFrame(bounds[:, None] / rule.stretch, steps, self.classes_)

    def count_components(self, X: Any) -> Ints:
        """With order="dispersion", how many components each row's test took.

        Parameters
        ----------
        X : DataFrame or array of shape (rows, features)
            The table. An empty cell is a value that cannot be had.

        Returns
        -------
        array of shape (rows,)
            0 for a row with a gap.

        Examples
        --------
        >>> test = suffice.SPRTClassifier(order="dispersion", boundary=suffice.Wald()).fit(X, y)
        >>> test.count_components(X[:2]).tolist()
        [1, 1]
        """
        plan = self._plan
        if not isinstance(evidence := plan.policy.parts.evidence, Components):
            raise SufficeError("Only order='dispersion' has components. decide(X).measured counts the features.")
        table = as_table(X)
        used = np.zeros(len(table), np.int64)
        for span, values in plan.columns.blocks(table, plan.policy.features):
            count_components(evidence, evidence.workspace(), values, used[span])
        return used


def _ratio_at(level: float, height: Floats) -> float:
    if not height.any():
        return 0.0
    beyond = max(level - height[-1], 0) * (KNOTS[-1] - KNOTS[-2]) / (height[-1] - height[-2])
    return float(np.interp(level, height, KNOTS) + beyond)


def checked_shrinkage(shrinkage: Any) -> float | None:
    if isinstance(shrinkage, str) and shrinkage == "auto":
        return None
    if not isinstance(shrinkage, Real) or not 0 <= float(shrinkage) <= 1:
        raise SufficeError(f"shrinkage is {shrinkage!r}. Give 'auto', or a share from 0 to 1.")
    return float(shrinkage)
