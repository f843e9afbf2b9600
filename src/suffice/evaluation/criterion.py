"""The figure by which a goal judges answers: accuracy, the cost of mistakes, or net benefit."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from suffice.arrays import Floats, Ints
from suffice.engine.decision_loss import least_risk
from suffice.goals.intervals import Interval, grouped_share_interval, mean_interval
from suffice.plans.plan import Plan

ACCURACY, MISTAKES, NET_BENEFIT = "accuracy", "mistake cost", "net benefit"


class Score(NamedTuple):
    """Of one way to measure and decide."""

    accuracy: Interval
    figure: Interval  # by the criterion
    rows: int


@dataclass(frozen=True, eq=False)
class Criterion:
    name: str = ACCURACY
    gain: Floats | None = None  # true x answer: what a case adds to the figure, unless that is the accuracy

    @classmethod
    def of(cls, plan: Plan | None) -> Criterion:
        if plan is None or (plan.goal.mistake_costs is None and plan.goal.threshold is None):
            return cls()
        if (threshold := plan.goal.threshold) is None:
            return cls(MISTAKES, plan.goal.mistake_costs)
        acted_on, risk = threshold.argmax(), threshold.max()
        gain = np.zeros((2, 2))
        gain[:, acted_on] = np.where(np.arange(2) == acted_on, 1, -risk / (1 - risk))
        return cls(NET_BENEFIT, gain)

    @property
    def sign(self) -> int:
        """1 if more is better."""
        return -1 if self.name == MISTAKES else 1

    def answers(self, proba: Floats) -> Ints:
        return proba.argmax(axis=1) if self.gain is None else least_risk(-self.sign * proba @ self.gain)[0]

    def score(self, truth: Ints, answer: Ints, group: Ints | None = None, design_effect: float = 1.0) -> Score:
        """A class that the model lacks is numbered after its own, and counts as the worst mistake."""
        group = np.arange(truth.size) if group is None else group
        accuracy = grouped_share_interval(truth == answer, group, 0.95, design_effect)
        if self.gain is None:
            return Score(accuracy, accuracy, truth.size)
        worst = self.sign * (self.sign * self.gain).min(axis=0)
        each = np.vstack([self.gain, worst])[np.minimum(truth, len(self.gain)), answer]
        lowest = min(0.0, float(self.gain.min()))  # the interval is one of amounts, which are never below 0
        return Score(
            accuracy,
            Interval(*(end + lowest for end in mean_interval(each - lowest, group, 0.95, design_effect))),
            truth.size,
        )

    def verdict(self, other: Interval, chosen: Interval) -> str:
        """Whether the difference is more than the two intervals allow."""
        better = self.sign * (other.value - chosen.value) > 0
        upper, lower = (other, chosen) if other.value > chosen.value else (chosen, other)
        if not upper.value - lower.value > np.hypot(upper.value - upper.low, lower.high - lower.value):
            return "no clear difference"
        return "better" if better else "worse"
