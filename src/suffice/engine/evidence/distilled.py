"""The evidence for two classes with noisy labels: what a model of every feature would say, given some of them.

That model's log-odds, the score, is taken to be jointly Gaussian with a transform of each feature, which gives its
mean and variance for any set of known values. A small network corrects the answer, and each feature's gain.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32

from suffice.arrays import Floats, Ints
from suffice.engine.evidence.scaling import Scaling
from suffice.runtime.compiled import inlined, method
from suffice.runtime.simd import WIDTH, at_least, at_most, load, padded, root, store, total, zeros
from suffice.runtime.stored import stored
from suffice.runtime.validation import Sizes, demand, demand_within
from suffice.runtime.vector_math import quick_exp

MOST_KNOTS = 2 * WIDTH
MEAN, VARIANCE, RISK = range(3)  # of `Workspace.score`
_LEAST_VARIANCE = 1e-4
_LEAST_GAIN = 0.01  # as a share of the score's variance per feature: the Gaussian cannot see what only interacts


class Workspace(NamedTuple):
    steps: Ints
    score: Floats
    # For each feature, given what is known; all are padded to whole vectors:
    mean: Floats
    variance: Floats
    pull: Floats  # its covariance with the score
    loading: Floats  # step x feature: the columns of the Cholesky factor
    change: Floats  # the square of the change in log-odds that it is expected to bring
    # For each unit of the network:
    total: Floats
    hidden: Floats


class Weights(NamedTuple):
    """The network. Its first units give the correction, and the rest the gains."""

    table: Floats  # knot x unit
    start: Floats
    from_mean: Floats
    to_odds: Floats
    to_gain: Floats  # unit x feature, and last the biases


@stored("Distilled", "scaling knots first_knot transform covariance pull score weights positive", since=2)
class Distilled(NamedTuple):
    scaling: Scaling
    knots: Floats  # feature x knot, padded with infinity; between two knots, all is linear in the value
    first_knot: Ints  # where each feature's knots begin in `transform` and the table, and last their count
    transform: Floats
    covariance: Floats
    pull: Floats
    score: Floats  # its MEAN and VARIANCE when nothing is known
    weights: Weights
    positive: int  # the class whose log-odds the score is

    @property
    def converges(self) -> bool:
        return True

    def with_classes(self, order: Ints) -> Distilled:
        return self._replace(positive=int(np.argmax(order == self.positive)))

    def workspace(self) -> Workspace:
        mean, variance, pull, change = np.zeros((4, self.pull.size), float32)
        units = np.zeros((2, self.weights.start.size), float32)
        loading = np.zeros_like(self.covariance)
        return Workspace(np.zeros(1, np.int64), np.zeros(3, float32), mean, variance, pull, loading, change, *units)

    @method
    def reset(self, work: Workspace) -> None:
        work.steps[0] = 0
        work.score[MEAN] = self.score[MEAN]
        work.score[VARIANCE] = self.score[VARIANCE]
        for feature in range(0, self.pull.size, WIDTH):
            store(work.mean, (feature,), zeros())
            store(work.variance, (feature,), zeros() + 1)
            store(work.pull, (feature,), load(self.pull, (feature,)))
        for unit in range(0, work.total.size, WIDTH):
            store(work.total, (unit,), load(self.weights.start, (unit,)))

    @method
    def observe(self, work: Workspace, feature: int, value: float) -> None:
        seen = float32(self.scaling.scale(feature, value))
        knots = self.knots[feature]
        below = 0
        for knot in range(1, MOST_KNOTS):
            below += seen > knots[knot]
        below = min(below, self.first_knot[feature + 1] - self.first_knot[feature] - 2)
        share = at_most(at_least((seen - knots[below]) / (knots[below + 1] - knots[below]), 0), 1)
        self.condition(work, feature, self.first_knot[feature] + below, share)

    @method
    def condition(self, work: Workspace, feature: int, knot: int, share: float32) -> None:
        """Take in a value that lies `share` of the way from this knot to the next."""
        step = work.steps[0]
        work.steps[0] = step + 1
        pivot = float32(1) / root(work.variance[feature])
        seen = self.transform[knot] + share * (self.transform[knot + 1] - self.transform[knot])
        surprise = (seen - work.mean[feature]) * pivot
        pull = work.pull[feature] * pivot
        work.score[MEAN] += pull * surprise
        work.score[VARIANCE] -= pull * pull
        for other in range(0, self.pull.size, WIDTH):
            loading = load(self.covariance, (feature, other))
            for earlier in range(step):
                loading -= work.loading[earlier, feature] * load(work.loading, (earlier, other))
            store(work.change, (other,), loading * pivot)
        for other in range(0, self.pull.size, WIDTH):
            loading = load(work.change, (other,))
            store(work.loading, (step, other), loading)
            store(work.mean, (other,), load(work.mean, (other,)) + surprise * loading)
            store(work.pull, (other,), load(work.pull, (other,)) - pull * loading)
            store(work.variance, (other,), at_least(load(work.variance, (other,)) - loading * loading, _LEAST_VARIANCE))
        for unit in range(0, work.total.size, WIDTH):
            store(work.total, (unit,), load(work.total, (unit,)) + between(self.weights.table, knot, share, unit))

    @method
    def believe(self, work: Workspace, belief: Floats) -> None:
        weights = self.weights
        moved = work.score[MEAN] - self.score[MEAN]
        correction = zeros()
        for unit in range(0, work.total.size, WIDTH):
            hidden = at_least(load(work.total, (unit,)) + moved * load(weights.from_mean, (unit,)), 0)
            store(work.hidden, (unit,), hidden)
            if unit < weights.to_odds.size:
                correction += hidden * load(weights.to_odds, (unit,))
        work.score[RISK] = risk_of(work.score[MEAN], work.score[VARIANCE], total(correction))
        belief[self.positive] = work.score[RISK]
        belief[1 - self.positive] = 1.0 - work.score[RISK]

    @method
    def expected_gain(self, work: Workspace, focus: Floats, likeness: Floats, gain: Floats) -> None:
        """Which mistakes matter is left to the stopping rule: with two classes it hardly changes the best feature."""
        to_gain = self.weights.to_gain
        hidden = work.hidden[self.weights.to_odds.size :]
        least = float32(_LEAST_GAIN / gain.size) * self.score[VARIANCE]
        for feature in range(0, self.pull.size, WIDTH):
            even, odd = load(to_gain, (hidden.size, feature)), zeros()
            for unit in range(0, hidden.size, 2):
                even += hidden[unit] * load(to_gain, (unit, feature))
                odd += hidden[unit + 1] * load(to_gain, (unit + 1, feature))
            pull = load(work.pull, (feature,))
            gaussian = pull * pull / load(work.variance, (feature,))
            store(work.change, (feature,), (gaussian + least) * quick_exp(at_most(even + odd, 8)))
        slope = work.score[RISK] * (float32(1) - work.score[RISK]) / float32(2)
        for feature in range(gain.size):
            gain[feature] = slope * work.change[feature]

    def validate(self, sizes: Sizes, levels: Ints) -> None:
        self.scaling.validate(sizes, levels)
        lanes = padded(sizes["features"])
        sizes.of(self, knots=f"f4! features {MOST_KNOTS}", first_knot=f"i8 {sizes['features'] + 1}", score="f4 2")
        sizes.of(self, transform="f4 knots", covariance=f"f4 features {lanes}", pull=f"f4 {lanes}")
        sizes.of(self.weights, table="f4 knots units", start="f4 units", from_mean="f4 units", to_odds="f4 own")
        sizes.of(self.weights, to_gain=f"f4 {sizes['units'] - sizes['own'] + 1} {lanes}")
        demand(sizes["classes"] == 2 and self.positive in (0, 1), "classes")
        demand(sizes["own"] <= sizes["units"] and sizes["units"] % WIDTH == sizes["own"] % WIDTH == 0, "units")
        demand_within(self.first_knot, 0, sizes["knots"] + 1, "knots")
        demand_within(np.diff(self.first_knot), 2, MOST_KNOTS + 1, "knots")


stored("DistilledWeights", "table start from_mean to_odds to_gain", since=2)(Weights)


@inlined
def between(table: Floats, knot: int, share: float32, unit: int) -> Any:
    low = load(table, (knot, unit))
    return low + share * (load(table, (knot + 1, unit)) - low)


@inlined
def risk_of(mean: Any, variance: Any, correction: Any) -> Any:
    """The mean probability of a Gaussian score, by MacKay's approximation, with its log-odds corrected."""
    odds = mean / root(float32(1) + float32(np.pi / 8) * at_least(variance, 0)) + correction
    return float32(1) / (float32(1) + quick_exp(at_most(at_least(float32(0) - odds, -14), 14)))
