"""How far to trust a case that lacks a measurement, by what the held-out rows made of it."""

from dataclasses import dataclass

import numpy as np

from suffice.arrays import Flags, Floats, Ints
from suffice.data.cost_model import CostModel

_MATERIAL = 0.05  # the share of the plan's evidence that a case must lose to be in doubt
_RARE = 0.01  # gaps as rare as this in training say little about the cases that have them
_MARGIN = 0.5  # the probabilities were calibrated on paths with no such failure, so they get half the plan's error
_LEAST_ERROR = 1e-3
_SEVERAL = 3.0
_LEAST_LEFT = 0.003


@dataclass(frozen=True, eq=False)
class Failures:
    # For each of the policy's features:
    reliance: Floats  # its share of what moves the plan's beliefs, with every class weighted alike
    left: Floats  # the mean doubt in which the cases that bought it ended
    gaps: Floats
    prior: Floats
    error: float

    @classmethod
    def from_influence(cls, influence: Floats, costs: CostModel, gaps: Floats, prior: Floats, error: float) -> Failures:
        """`influence` is (reliance, doubt) x the policy's features, as `compute_influence` gives it."""
        reliance = influence[0].copy()
        for asker, need in costs.needs[costs.needs[:, 1] >= 0]:  # losing a feature loses all that needs it
            reliance[need] += reliance[asker]
        return cls(reliance, influence[1], gaps, prior, max(error, _LEAST_ERROR))

    @property
    def unforeseen(self) -> Flags:
        return self.gaps == 0

    def judge(self, failed: Flags, has_result: Flags, belief: Floats, answer: Ints) -> tuple[Flags, Flags]:
        """Which cases may not be called settled, and which are undecided.

        `failed` is case x feature, and `has_result` says whether any of a case's tests gave one.
        A high probability is not enough: the prior alone gives one to a common class. By Wald's inequality, a class
        gets another's label at most as often as the likelihood ratio at which that label is given.
        """
        likelihood = belief / self.prior
        rows = np.arange(answer.size)
        own = likelihood[rows, answer]
        likelihood[rows, answer] = 0
        doubtful = likelihood.max(axis=1) > _MARGIN * self.error * own
        lost = failed * self.reliance
        share = lost.sum(axis=1)
        left = np.maximum(lost @ self.left / (share + 1e-300), _LEAST_LEFT)
        others = likelihood.sum(axis=1)
        # Where even the lost tests would have left much doubt, no case is several times worse off.
        undecided = (share >= _MATERIAL) & (others > _SEVERAL * left * (own + others)) & (_SEVERAL * left < 0.5)
        undecided |= failed.any(axis=1) & ~has_result & doubtful
        return doubtful & (lost[:, self.gaps < _RARE].sum(axis=1) >= _MATERIAL), undecided
