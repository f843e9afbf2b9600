"""The scikit-learn side of an estimator that holds a plan. A subclass is a dataclass of its arguments, and fits."""

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Concatenate, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from suffice.arrays import Labels
from suffice.data.columns import Columns
from suffice.goals.goal import SETTINGS, Goal, replaced_by
from suffice.plans.plan import KEEP, Plan
from suffice.runtime.docstrings import SharesDocs
from suffice.training.dataset import Rows
from suffice.training.sampling import MOST_ROWS, SetAside, set_aside, thinned
from suffice.training.splits import warn_of_unjudged


def delegated[**Arguments, Result](
    method: Callable[Concatenate[Any, Arguments], Result],
) -> Callable[Concatenate[Any, Arguments], Result]:
    """The plan's method as the estimator's own, with its signature and docstring."""

    @functools.wraps(method, updated=())
    def call(self: PlanMixin, /, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        return getattr(self._plan, method.__name__)(*arguments, **keywords)

    return call


def _of_plan(name: str) -> Any:
    return property(lambda self: getattr(self._plan, name), doc=f"The `{name}` of `plan_`.")


@dataclass(eq=False, repr=False, kw_only=True)
class PlanMixin(SharesDocs, ClassifierMixin, BaseEstimator):
    """An estimator that answers through its plan.

    Parameters
    ----------
    random_state : int, RandomState or None, default 0
        Seeds the splits and the fitting.

    Attributes
    ----------
    plan_ : Plan
        All that was learned, and what `suffice.save` writes.
    (as in Plan)
    """

    random_state: Any = 0

    __metadata_request__fit = {"groups": True}  # noqa: RUF012 - with routing on, a search passes them unasked

    predict = delegated(Plan.predict)
    predict_proba = delegated(Plan.predict_proba)
    decide = delegated(Plan.decide)
    curve_ = _of_plan("curve_")
    estimate_ = _of_plan("estimate_")
    everything_ = _of_plan("everything_")
    unjudged_ = _of_plan("unjudged_")
    promise_ = _of_plan("promise_")

    @property
    def _plan(self) -> Any:
        check_is_fitted(self, "plan_")
        return self.plan_.with_threads(getattr(self, "n_jobs", None))

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31))

    def _hold(self, plan: Any, columns: Columns | None = None) -> Self:
        """End a fit."""
        self.plan_ = plan
        self.classes_ = plan.classes_
        if columns is not None:
            self.n_features_in_ = len(columns.names)
            self.__dict__.pop("feature_names_in_", None)
            if columns.named:
                self.feature_names_in_ = np.array(columns.names, dtype=object)
        warn_of_unjudged(plan.unjudged_)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class GoalMixin(PlanMixin):
    """An estimator whose plan is chosen for a goal.

    Parameters
    ----------
    (as in Plan.at)
    certify : bool, default False
        Set rows aside even with no promise, so that `at` can make one later.
    n_jobs : int, optional
        Threads; one on each core if not given. Results do not depend on it.
    (as in PlanMixin)

    Attributes
    ----------
    (as in PlanMixin)
    """

    tolerance: float | None = None
    budget: float | None = None
    error: float | None = None
    mistake_costs: Any = None
    confidence: float = 0.95
    max_cost: float | None = None
    max_features: int | None = None
    min_recall: Any = None
    abstain: float | None = None
    class_prior: Any = None
    objective: str = "accuracy"
    threshold: Any = None
    audit: float | None = None
    certify: bool = False
    n_jobs: int | None = None

    @functools.wraps(Plan.at)
    def at(self, **goal: Any) -> Self:
        goal = {name: value for name, value in goal.items() if value is not KEEP}
        other = copy.copy(self)
        other.plan_ = self._plan.at(**goal)
        return other.set_params(**replaced_by(goal) | goal)

    def _goal(self, classes: Labels) -> Goal:
        return Goal().changed({name: getattr(self, name) for name in SETTINGS}, classes)

    def _sampled(
        self, rows: Rows, goal: Goal, rng: np.random.Generator, most: int = MOST_ROWS
    ) -> tuple[Rows, SetAside | None, Goal]:
        """The rows to fit on, any that are kept for testing promises, and the goal with the table's own shares."""
        rest, aside = set_aside(rows, rng) if self.certify or goal.promises or goal.abstain else (rows, None)
        fitted, uneven = thinned(rest, rng, most)
        uneven |= aside is not None and bool(aside.extra.any())
        return fitted, aside, replace(goal, shares=rows.prior if uneven else None)
