"""What a plan answers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from suffice.arrays import Flags, Floats, Ints, Labels
from suffice.engine import loop
from suffice.goals.intervals import Guessing
from suffice.runtime.stored import stored

REASONS = np.array(["settled", "not worth more", "cap", "exhausted", "undecided", "model"], dtype=object)
_SETTLED, _UNDECIDED = 0, 4
BY_MODEL = REASONS[-1]
# A case is settled when its chance of being wrong is at most three times the plan's error, within these bounds.
_SETTLED_DOUBT = 0.01, 0.05


@dataclass(frozen=True, eq=False)
class Decisions:
    """One entry for each row of the table that was decided.

    Attributes
    ----------
    label : array of shape (rows,)
        The best guess, even for an undecided row.
    proba : array of shape (rows, classes)
        The probabilities where the row stopped.
    cost : array of shape (rows,)
        What it paid.
    reason : array of shape (rows,)
        How far to trust the label: "settled", "not worth more", "cap", "exhausted" or "undecided". It is "model"
        where an imitated model gave the answer itself.
    measured : array of shape (rows, features)
        True for each value that it took.
    covered : array of shape (rows,) or None
        False where the plan's figures and promise do not apply, for a failed measurement or an unfamiliar value.
    failed : array of shape (rows, features) or None
        True for each value that it asked for and could not have.
    unfamiliar : array of shape (rows, features) or None
        True for each value that it took and that lies far outside the training range.
    audited : array of shape (rows,) or None
        True for each row that measured everything once it was decided. That is in its cost, and not in its answer.
    score, score_interval : arrays of shape (rows,) and (rows, 2), or None
        Of an imitation: an estimate of the model's score, and its 95% interval.

    Examples
    --------
    >>> decisions = model.decide(X[:2])
    >>> decisions.label.tolist(), decisions.measured.shape
    (['setosa', 'setosa'], (2, 4))
    """

    label: Labels
    proba: Floats
    cost: Floats
    reason: Labels
    measured: Flags
    covered: Flags | None = None
    failed: Flags | None = None
    unfamiliar: Flags | None = None
    audited: Flags | None = None
    score: Floats | None = None
    score_interval: Floats | None = None


@dataclass(frozen=True, eq=False)
class Step:
    """One line of a case's audit trail."""

    feature: str
    value: float | str | None  # None if it was unavailable
    price: float
    proba: Floats  # after this step, in the order of `classes_`
    source: (
        str  # "asked", "unasked", "known" from the start, "derived", or after the stop for an "audit" or the "model"
    )
    used: bool  # False if there is no value, or the plan makes no use of this feature
    warning: str | None


@dataclass(frozen=True, eq=False)
class Decision:
    """The answer for one case.

    Attributes
    ----------
    label : object
        The best guess, even for an undecided case.
    proba : array of shape (classes,)
        The probabilities where it stopped.
    cost : float
        What it paid.
    reason : str
        As in `Decisions`.
    steps : tuple of Step
        The audit trail: each value, its price, and the probabilities after it.
    caveats : tuple of str
        Why the plan's held-out figures and promise do not apply to this case.
    audited : bool
        Whether it measures everything once it is decided.
    score, score_interval : float and pair of floats, or None
        As in `Decisions`.
    covered : bool
        Whether there is no caveat.

    Examples
    --------
    >>> decision = model.run(lambda feature: X.loc[0, feature])
    >>> decision.label, decision.covered
    ('setosa', True)
    """

    label: Any
    proba: Floats
    cost: float
    reason: str
    steps: tuple[Step, ...]
    caveats: tuple[str, ...]
    audited: bool = False
    score: float | None = None
    score_interval: tuple[float, float] | None = None

    @property
    def covered(self) -> bool:
        return not self.caveats


@dataclass(frozen=True)
class Option:
    """A measurement that a case could take next."""

    feature: str
    price: float  # with any set-up and prerequisites that are still unpaid
    gain: float  # the expected fall in uncertainty about the class, in bits


@dataclass(frozen=True, eq=False)
class Estimate:
    """A plan's figures on rows that it was not fitted on. They are estimates, not promises."""

    cost: float
    accuracy: float  # of the decided cases
    undecided: float
    rows: int
    recall: pd.Series  # by class; NaN for a class that was not judged
    usage: pd.Series  # by feature: the share of cases that buy it
    auc: float  # with more than two classes, the mean of each one's against the rest
    auc_interval: tuple[float, float]  # at 95%
    log_loss: float  # in nats
    log_loss_interval: tuple[float, float]
    guessing: Guessing
    accuracy_interval: tuple[float, float]
    cost_interval: tuple[float, float]
    recall_interval: pd.DataFrame  # each class's `low` and `high`

    @property
    def beats_guessing(self) -> bool:
        """Whether the held-out rows show that it ranks cases better than chance."""
        return not self.auc_interval[0] <= self.guessing.auc


@stored("Baseline", "cost accuracy")
@dataclass(frozen=True)
class Baseline:
    """The price of every feature, and the best held-out accuracy when cost is no object."""

    cost: float
    accuracy: float


def is_sure(proba: Floats, answer: Ints, accuracy: float) -> Flags:
    most_doubt = min(max(3 * (1 - accuracy), _SETTLED_DOUBT[0]), _SETTLED_DOUBT[1])
    return 1 - proba[np.arange(answer.size), answer] <= most_doubt


def reasons(stop: Ints, sure: Flags, undecided: Flags) -> Labels:
    """`stop` is the loop's word. A case that is sure is settled, whatever else ended it."""
    assert (loop.ENOUGH, loop.CAP, loop.EXHAUSTED) == (-1, -2, -3)
    return REASONS[np.where(undecided, _UNDECIDED, np.where(sure, _SETTLED, -stop))]
