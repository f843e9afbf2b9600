"""The main estimator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from suffice.estimators.table_base import TableEstimator
from suffice.training.candidates import FitContext, Learner
from suffice.training.final_estimator import FinalEstimatorLearner
from suffice.training.greedy_learner import GreedyLearner
from suffice.training.registry import candidates_for


@dataclass(eq=False, repr=False, kw_only=True)
class SequentialClassifier(TableEstimator):
    """Learns, for each case, what to measure next and when to stop.

    Give at most one goal: `tolerance`, `budget`, `error` or `mistake_costs` (which also combines with `budget`).

    Parameters
    ----------
    (as in TableEstimator)
    evidence : str or list of str, optional
        The kinds of evidence to try, by their names in the manual. If not given, all that suit the table.
    estimator : scikit-learn classifier, optional
        Your own model, to give the answer from the features that were measured.

    Attributes
    ----------
    (as in TableEstimator)

    Examples
    --------
    >>> prices = {"sepal_length": 1, "sepal_width": 1, "petal_length": 2, "petal_width": 5}
    >>> priced = suffice.SequentialClassifier(prices, budget=4).fit(X, y)
    >>> priced.estimate_.cost <= 4
    True
    """

    evidence: str | Sequence[str] | None = None
    estimator: Any = None

    def _learner(self, context: FitContext) -> Learner:
        learner = GreedyLearner(
            context, candidates_for(self.evidence, context.rows, context.groups, context.classes.size)
        )
        return learner if self.estimator is None else FinalEstimatorLearner(learner, self.estimator, context)
