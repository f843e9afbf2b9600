"""The stopping rule for two classes: information is worth most where it can change an answer or a case's rank."""

from typing import NamedTuple

import numpy as np
from numpy import float32

from suffice.arrays import Floats
from suffice.runtime.compiled import method
from suffice.runtime.stored import stored
from suffice.runtime.validation import Sizes, demand
from suffice.runtime.vector_math import quick_exp, quick_log

_REACH = 10.0
_PLACES = 81
_NEAR = 0.1  # log-odds within which all cases are equally close to the boundary
_REACH_OF_MISTAKES = 0.4  # where only the answer counts, the few values that a case will still buy move it less
_GRID = np.linspace(-_REACH, _REACH, _PLACES)  # log-odds of class 1


@stored("RiskRule", "density reach ranking boundary", since=2)
class RiskRule(NamedTuple):
    """A move in a case's score adds to the AUC in proportion to the density of the other cases' scores there."""

    density: Floats = np.ones(_PLACES)  # over the grid, per pair of cases of different classes
    reach: float = 1.0  # the log-odds by which further values can well move a case
    ranking: float = 0.0  # the weight of the AUC; the rest goes to the mistakes
    boundary: float = 0.0  # the log-odds at which the answer changes

    @classmethod
    def of(cls, belief: Floats) -> RiskRule:
        """From the probabilities of some cases that measured all they could."""
        odds = np.log(belief[:, 1] + 1e-9) - np.log(belief[:, 0] + 1e-9)
        width = max(0.2 * odds.std(), 0.2)
        # Long tails, since a case far from all others may yet move among them.
        apart = np.abs(_GRID[:, None] - odds) / width
        density = (np.exp(-apart) * (1 + apart)).mean(axis=1) / (4 * width)
        return cls(density / max(belief.mean(axis=0).prod(), 1e-6), max(1.0, float(0.75 * odds.std())))

    def with_loss(self, loss: Floats, ranking: float = 0.0) -> RiskRule:
        false_alarm, miss = np.maximum([loss[0, 1] - loss[0, 0], loss[1, 0] - loss[1, 1]], 1e-9 * loss.max())
        reach = self.reach * (1 if ranking else _REACH_OF_MISTAKES)
        return self._replace(reach=reach, ranking=float(ranking), boundary=float(np.log(false_alarm / miss)))

    @method
    def stake(self, belief: Floats, steps: int) -> float:
        if steps == 0:
            return np.inf  # all cases are alike here, so only the plan that measures nothing stops
        odds = quick_log(float32(belief[1] + 1e-12) / float32(belief[0] + 1e-12))
        place = (odds + _REACH) * ((_PLACES - 1) / (2 * _REACH))
        place = min(place, _PLACES - 1.001) if place > 0 else 0.0
        low = int(place)
        density = self.density[low] + (place - low) * (self.density[low + 1] - self.density[low])
        # A random walk is worth following while its distance from the boundary is under its variance per price.
        apart = abs(odds - self.boundary)
        closeness = quick_exp(float32(-apart / self.reach)) / (apart + _NEAR)
        return self.ranking * density + (1 - self.ranking) * closeness

    @method
    def continuation(self, stake: float, worth: float) -> float:
        return stake * worth if worth > 0 else -np.inf

    def validate(self, sizes: Sizes) -> None:
        sizes.of(self, density=f"f8 {_PLACES}")
        demand(sizes["classes"] == 2 and (self.density >= 0).all() and self.reach > 0, "stopping rule")
