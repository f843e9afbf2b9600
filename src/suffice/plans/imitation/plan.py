"""The plan that gives an existing model's decisions, and hands the cases that stay in doubt over to it."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from suffice.arrays import Labels
from suffice.errors import SufficeError, listed
from suffice.goals.goal import Goal, checked_share
from suffice.goals.operating_point import OperatingPoint
from suffice.goals.promises import Promise
from suffice.goals.row_outcomes import RowOutcomes
from suffice.plans.imitation.original import Original
from suffice.plans.imitation.policy import ImitationPolicy
from suffice.plans.imitation.score_bands import ScoreBands
from suffice.plans.imitation.scorer import is_model
from suffice.plans.lazy import is_lazy
from suffice.plans.plan import KEEP, Plan  # noqa: F401 - the docstring draws on it
from suffice.plans.table import TableFit, TablePlan
from suffice.runtime.stored import stored

_NOT_FOR_IMITATIONS = ("mistake_costs", "max_cost", "max_features", "abstain", "class_prior", "threshold")


@stored("ImitatingPlan", "fitted goal point promise_ counted_statistics original score_bands", since=3)
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ImitationPlan(TablePlan):
    """What `suffice.imitate` returns. Its figures treat the model's decisions as the labels.

    It comes from `imitate` or a file, and is not built by hand.

    Attributes
    ----------
    (as in Plan)
    fitted, goal, point, counted_statistics
        What the fit learned, the goal, the operating point that meets it, and that point's held-out statistics.
    original : Original
        The model's threshold and fingerprint, and the columns that it needs.
    score_bands : tuple of ScoreBands
        The spread of the model's scores among the held-out rows, at some operating points.
    model : object or None
        The model itself, which is never saved.
    n_jobs : int or None
        Threads; None for one on each core.

    Examples
    --------
    >>> plan = suffice.imitate(X.petal_length / 7, X, threshold=0.4, agreement=0.9)
    >>> plan.with_model(lambda table: table.petal_length / 7).predict(X[:1]).tolist()
    [0]
    """

    original: Original
    score_bands: tuple[ScoreBands, ...]
    model: Any = None

    def at(self, *, agreement: float = KEEP, **goal: Any) -> Self:
        """The same fit with another goal. Nothing is fitted again.

        Parameters
        ----------
        agreement : float, optional
            Promise the model's decision for at least this share of cases.
        **goal
            `min_recall`, `confidence`, `budget`, `tolerance` or `audit`, as for any plan.

        Returns
        -------
        ImitationPlan
            With the same model, if it had one.

        Examples
        --------
        >>> plan = suffice.imitate(X.petal_length / 7, X, threshold=0.4, agreement=0.9)
        >>> plan.at(agreement=0.999).estimate_.cost > plan.estimate_.cost
        True
        """
        return super().at(**in_goal_terms(self.original, agreement, goal))

    def with_model(self, model: Any) -> Self:
        """The same plan, in which this model answers the cases that stay in doubt.

        Parameters
        ----------
        model : classifier, booster, function or None
            The one that was imitated: a model with other scores is refused, unless the plan has no fingerprint.
            With None, such cases end undecided.

        Returns
        -------
        ImitationPlan
            It buys the same values.

        Examples
        --------
        >>> plan = suffice.imitate(X.petal_length / 7, X, threshold=0.4, agreement=0.999)
        >>> plan.with_model(lambda table: table.petal_length / 7).decide(X[:1]).reason.tolist()
        ['model']
        """
        if model is not None and not is_model(model):
            raise SufficeError(f"The model is a {type(model).__name__}. Give a fitted model or a function.")
        if model is not None:
            self.original.check_model(model, self.fitted.columns)
        return replace(self, model=model)

    def predict(self, X: Any, *, keys: Any = None, log: Any = None) -> Labels:
        """Each case's label. Raises `SufficeError` if a case is undecided, whose label would be a guess.

        Parameters
        ----------
        X : DataFrame, array or list
            The cases, laid out as in `imitate`.
        keys : list, optional
            A key for each row, which decides whether it is audited. If not given, they are random.
        log : path, optional
            A CSV file to which each row is added, even if a case is undecided.

        Returns
        -------
        array of shape (cases,)
            The model's decisions, as often as the promise says.

        Examples
        --------
        >>> plan = suffice.imitate(lambda table: table.petal_length / 7, X, threshold=0.4, agreement=0.9)
        >>> plan.predict(X[:1]).tolist()
        [0]
        """
        decisions: Any = self.decide(X, keys=keys, log=log)
        label, reason, has_model = decisions.label, decisions.reason, self.model is not None
        if not is_lazy(label):
            return _require_decided(label, reason, has_model)
        map_chunks = label.map_partitions if hasattr(label, "map_partitions") else label.map_blocks
        return map_chunks(_require_decided, reason, has_model, meta=label._meta)

    def _build_decision_policy(self) -> ImitationPolicy:
        base = super()._build_decision_policy()
        score_bands = min(self.score_bands, key=lambda bands: round(abs(bands.cost - self.point.cost), 9))
        base_fields = {field.name: getattr(base, field.name) for field in fields(base)}
        return ImitationPolicy(**base_fields, original=self.original, score_bands=score_bands, model=self.model)

    def _chosen(self, goal: Goal) -> tuple[OperatingPoint, Promise | None]:
        return choose(self.fitted, goal)

    def _adjust_outcomes(self, outcomes: RowOutcomes) -> RowOutcomes:
        """A traced path ends with the model's own answer."""
        return outcomes._replace(is_deferred=outcomes.is_at_end)


def _require_decided(label: Labels, reason: Labels, has_model: bool) -> Labels:
    if undecided_count := np.count_nonzero(np.asarray(reason) == "undecided"):
        cause = (
            "they lack a value that the model needs. Supply it"
            if has_model
            else "the plan has no model to score them. Attach it with plan.with_model(model)"
        )
        raise SufficeError(
            f"{undecided_count:,} of {len(label):,} cases are undecided: {cause}, or call plan.decide, whose "
            "reason marks these cases."
        )
    return label


def in_goal_terms(original: Original, agreement: Any, goal: dict[str, Any]) -> dict[str, Any]:
    if given := [name for name in _NOT_FOR_IMITATIONS if goal.get(name) is not None]:
        raise SufficeError(
            f"{listed(given)} does not apply to an imitation, whose answers are the model's. "
            "Give agreement, min_recall or budget; for another threshold, imitate again."
        )
    if agreement is not KEEP:
        goal = goal | {"error": None if agreement is None else round(1 - checked_share("agreement", agreement), 12)}
    cutoff = original.cutoff
    if isinstance(goal.get("min_recall"), float) and cutoff.flagged >= 0:
        goal = goal | {"min_recall": {cutoff.classes[cutoff.flagged]: goal["min_recall"]}}
    return goal


def choose(fitted: TableFit, goal: Goal) -> tuple[OperatingPoint, Promise | None]:
    """Handing every case over keeps any promise, so only a budget can lead to a refusal."""
    goal = fitted.checked(goal)
    always = fitted.frontier.compute_points(goal)[-1]
    point, promise = fitted.frontier.choose(goal, always if goal.budget is None or goal.budget >= always.cost else None)
    return point, promise and replace(promise, of_model=True)
