"""What the user asks of a plan, checked once for every estimator."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from suffice.arrays import Floats, Labels
from suffice.data.cost_model import SLACK
from suffice.data.names import Finder
from suffice.engine.decision_loss import DecisionLoss
from suffice.errors import SufficeError, did_you_mean, listed
from suffice.runtime.stored import stored

AIMS = ("tolerance", "budget", "error", "mistake_costs")
OBJECTIVES = ("accuracy", "auc")
_WAYS_TO_ANSWER = ("mistake_costs", "threshold")
DEFAULT_TOLERANCE = 0.01


@stored(
    "Goal",
    "tolerance budget error mistake_costs confidence max_cost max_features min_recall abstain class_prior",
    added="objective threshold audit shares",
)
@dataclass(frozen=True, eq=False)
class Goal:
    """One aim, and any limits. Classes are numbered as in `classes_`."""

    tolerance: float | None = None
    budget: float | None = None
    error: float | None = None
    mistake_costs: Floats | None = None
    confidence: float = 0.95
    max_cost: float | None = None
    max_features: int | None = None
    min_recall: Floats | None = None  # 0 for a class with no limit
    abstain: float | None = None
    class_prior: Floats | None = None
    objective: str = "accuracy"
    threshold: Floats | None = None  # the risk from which a class is the answer; 0 for the other class
    audit: float | None = None  # the share of cases that measure everything once they are decided
    shares: Floats | None = None  # no setting: the classes' shares of the table, if the fit sampled them unevenly

    @property
    def promises(self) -> bool:
        return self.error is not None or self.min_recall is not None

    @property
    def answers_plainly(self) -> bool:
        """Whether the answer is just the likeliest class."""
        return self.mistake_costs is None and self.threshold is None and self.min_recall is None

    @property
    def population(self) -> Floats | None:
        """The classes' shares of the cases to come, unless they are those of the fitted rows."""
        return self.shares if self.class_prior is None else self.class_prior

    @property
    def cap(self) -> float:
        return np.inf if self.max_cost is None else self.max_cost

    def decision_loss(self, prior: Floats) -> DecisionLoss:
        matrix = 1 - np.eye(prior.size) if self.mistake_costs is None else self.mistake_costs
        shift = np.ones(prior.size) if self.population is None else self.population / prior
        if self.threshold is not None:
            # The loss is 1 less the net benefit per case of that class (Vickers and Elkin, 2006).
            acted_on, risk = self.threshold.argmax(), self.threshold.max()
            matrix[1 - acted_on, acted_on] = risk / (1 - risk) * (1 - 1e-12)  # a risk at the threshold is acted on
            matrix /= (prior * shift)[acted_on]
        return DecisionLoss(matrix, shift, self.cap, self._ranking(prior.size))

    def _ranking(self, classes: int) -> float:
        if self.error is not None or (self.mistake_costs is not None and self.budget is None):
            return 0.0
        if self.objective == "auc":
            return 1.0
        # Where one class is rare, always guessing is about as accurate as any plan, and only the AUC shows the gain.
        return 0.5 if classes == 2 and self.answers_plainly else 0.0

    def selects_same_point(self, other: Goal) -> bool:
        """Return whether the two differ at most in an audit that no budget has to pay for."""
        names = (name for name in SETTINGS if name != "audit" or self.budget is not None)
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in names)

    def without_aims(self) -> Goal:
        """Return the default goal in the same population, under the same limit on cost."""
        return Goal(max_cost=self.max_cost, class_prior=self.class_prior, shares=self.shares)

    def refuse_too_little(self, least: float, cause: str = "the cheapest feature costs") -> None:
        for name, amount in (("budget", self.budget), ("max_cost", self.max_cost)):
            if amount is not None and amount * SLACK < least:
                raise SufficeError(f"A {name} of {amount:g} buys nothing: {cause} {least:g}. Raise it.")

    def changed(self, changes: Mapping[str, Any], classes: Labels) -> Goal:
        """A new aim replaces the old one. A limit stays unless it is named."""
        if unknown := [name for name in changes if name not in SETTINGS]:
            raise SufficeError(
                f"There is no goal or limit {listed(unknown)}.{did_you_mean(unknown[0], SETTINGS)} "
                f"Choose from {listed(SETTINGS, len(SETTINGS))}."
            )
        aims = [name for name in AIMS if changes.get(name) is not None]
        if len(aims) > 1 and aims != ["budget", "mistake_costs"]:
            raise SufficeError(
                f"{' and '.join(aims)} are different goals. Give one of them; only mistake_costs combines with budget."
            )
        if all(changes.get(name) is not None for name in _WAYS_TO_ANSWER):
            raise SufficeError("mistake_costs and threshold both say when to give each answer. Give one of them.")
        checked = {name: _checked(name, value, classes) for name, value in changes.items()}
        goal = replace(self, **replaced_by(changes) | checked)
        if goal.class_prior is not None and goal.abstain and goal.promises:
            raise SufficeError("abstain cannot be promised under a class_prior. Drop one of the two.")
        return goal


SETTINGS = tuple(setting.name for setting in fields(Goal) if setting.name != "shares")


def replaced_by(changes: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that these changes lift, unless they give them anew."""
    rivals = (names for names in (AIMS, _WAYS_TO_ANSWER) if any(changes.get(name) is not None for name in names))
    return dict.fromkeys(name for names in rivals for name in names)


def _checked(name: str, value: Any, classes: Labels) -> Any:
    if value is None:
        return getattr(Goal, name)
    if name == "objective":
        if not isinstance(value, str) or value.lower() not in OBJECTIVES:
            raise SufficeError(f"objective is {value!r}. Give one of {listed(OBJECTIVES)}.")
        return value.lower()
    if name == "threshold":
        return _threshold(value, classes)
    if name == "mistake_costs":
        return _mistake_costs(value, classes)
    if name == "min_recall":
        recalls = _by_class(name, value, classes)
        return (
            np.array([checked_share(name, recall) if recall else 0.0 for recall in recalls]) if any(recalls) else None
        )
    if name == "class_prior":
        return _class_prior(value, classes)
    if name in ("error", "confidence"):
        return checked_share(name, value)
    if name == "audit" and _amount(name, value) in (0, 1):
        return float(value) or None
    if name in ("tolerance", "abstain", "audit"):
        return 0.0 if _amount(name, value) == 0 else checked_share(name, value)
    if name == "max_features":
        if _amount(name, value) < 1 or not float(value).is_integer():
            raise SufficeError(f"max_features is {value!r}. Give a whole number of 1 or more.")
        return int(value)
    return _amount(name, value)


def _amount(name: str, value: Any) -> float:
    if not isinstance(value, Real) or isinstance(value, bool) or not float(value) >= 0:
        raise SufficeError(f"{name} is {value!r}. Give a number of 0 or more.")
    return float(value)


def checked_share(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise SufficeError(f"{name} is {value!r}. Give a share above 0 and below 1, such as 0.05 for 5%.")
    return float(value)


def _class_index(name: str, label: object, classes: Labels) -> int:
    if (index := Finder(classes).find(label)) is None:
        raise SufficeError(
            f"{name} names {str(label)!r}, which is no class.{did_you_mean(label, classes)} "
            f"The classes are {listed(classes, 10)}."
        )
    return index


def _by_class(name: str, given: Any, classes: Labels) -> list[Any]:
    if not isinstance(given, Mapping | pd.Series):
        if np.ndim(given) == 1 and len(given) == len(classes):
            return list(given)
        raise SufficeError(f"{name} is {given!r}. Give a share for each class, as in {{{str(classes[0])!r}: 0.9}}.")
    values: list[Any] = [None] * len(classes)
    for label, value in given.items():
        values[_class_index(name, label, classes)] = value
    return values


def _threshold(given: Any, classes: Labels) -> Floats:
    if len(classes) != 2:
        raise SufficeError(f"threshold is for two classes, and there are {len(classes)}. Give mistake_costs instead.")
    cure = f"Name one class and the risk from which it is the answer, as in {{{str(classes[1])!r}: 0.1}}."
    if not isinstance(given, Mapping | pd.Series | np.ndarray):
        raise SufficeError(f"threshold is {given!r}. {cure}")
    risks = _by_class("threshold", given, classes)
    named = [index for index, risk in enumerate(risks) if (risk if isinstance(given, np.ndarray) else risk is not None)]
    if len(named) != 1:
        raise SufficeError(f"threshold names {len(named)} classes. {cure}")
    return np.eye(2)[named[0]] * checked_share("threshold", risks[named[0]])


def _class_prior(given: Any, classes: Labels) -> Floats:
    shares = _by_class("class_prior", given, classes)
    missing = [index for index, share in enumerate(shares) if share is None]
    prior = np.array([0.0 if share is None else checked_share("class_prior", share) for share in shares])
    if len(missing) == 1 and prior.sum() < 1:
        prior[missing] = 1 - prior.sum()
    elif missing:
        raise SufficeError(f"class_prior leaves no share for {listed(classes[missing])}. Give shares that sum to 1.")
    if abs(prior.sum() - 1) > 0.011:
        raise SufficeError(f"The shares in class_prior sum to {prior.sum():g}. Make them sum to 1.")
    return prior / prior.sum()


def _mistake_costs(given: Any, classes: Labels) -> Floats:
    size = len(classes)
    if isinstance(given, Mapping):
        given = pd.DataFrame.from_dict(dict(given), orient="index").fillna(0)
    try:
        matrix = np.array(given, dtype=np.float64)
    except TypeError, ValueError:
        matrix = np.empty(0)
    if matrix.shape != (size, size) or not (np.isfinite(matrix) & (matrix >= 0)).all():
        raise SufficeError(
            f"mistake_costs must be {size} x {size} numbers of 0 or more: a row for each true class and a column for "
            f"each predicted one, in the order {listed(classes, 10)}."
        )
    if isinstance(given, pd.DataFrame) and not all(isinstance(axis, pd.RangeIndex) for axis in given.axes):
        rows, columns = ([_class_index("mistake_costs", label, classes) for label in axis] for axis in given.axes)
        if len(set(rows)) < size or len(set(columns)) < size:
            raise SufficeError("mistake_costs names a class twice. Give each class one row and one column.")
        matrix = np.ascontiguousarray(matrix[np.ix_(np.argsort(rows), np.argsort(columns))])
    if not (matrix > np.diag(matrix)[:, None]).any():
        raise SufficeError("In mistake_costs no mistake costs more than the right answer. Rows are the true classes.")
    return matrix
