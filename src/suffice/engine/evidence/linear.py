"""One Student-t per class, all with the same covariance: the evidence for few rows, or for many weak features."""

from typing import NamedTuple

import numpy as np
from numpy import float32

from suffice.arrays import Floats, Ints
from suffice.engine.evidence.gaussian import normalise
from suffice.engine.evidence.scaling import Scaling
from suffice.runtime.compiled import method
from suffice.runtime.simd import at_least
from suffice.runtime.stored import stored
from suffice.runtime.validation import Sizes

TAILS = 20.0


class Workspace(NamedTuple):
    steps: Ints
    mean: Floats  # class x feature, given what is known
    variance: Floats
    loading: Floats  # step x feature: the columns of the Cholesky factor
    distance: Floats


@stored("Linear", "scaling mean covariance log_prior")
class Linear(NamedTuple):
    scaling: Scaling
    mean: Floats  # class x feature
    covariance: Floats
    log_prior: Floats

    def with_classes(self, order: Ints) -> Linear:
        return self._replace(mean=self.mean[order], log_prior=self.log_prior[order])

    def workspace(self) -> Workspace:
        variance, distance = np.empty(len(self.covariance), float32), np.empty(len(self.mean))
        return Workspace(np.zeros(1, np.int64), self.mean.copy(), variance, np.empty_like(self.covariance), distance)

    @method
    def reset(self, work: Workspace) -> None:
        work.steps[0] = 0
        for label in range(self.log_prior.size):
            work.distance[label] = 0
            for feature in range(work.variance.size):
                work.mean[label, feature] = self.mean[label, feature]
        for feature in range(work.variance.size):
            work.variance[feature] = self.covariance[feature, feature]

    @method
    def observe(self, work: Workspace, feature: int, value: float) -> None:
        step = work.steps[0]
        variance = work.variance
        work.steps[0] = step + 1
        seen = self.scaling.scale(feature, value)
        pivot = float32(1) / np.sqrt(variance[feature])
        loading = work.loading[step]
        shared = self.covariance[feature]
        for other in range(loading.size):
            loading[other] = shared[other] * pivot
        for earlier in range(step):
            before = work.loading[earlier]
            entry = before[feature] * pivot
            for other in range(loading.size):
                loading[other] -= entry * before[other]
        for other in range(loading.size):
            variance[other] = at_least(variance[other] - loading[other] * loading[other], float32(1e-7))
        for label in range(self.log_prior.size):
            mean = work.mean[label]
            surprise = float32(seen - mean[feature]) * pivot
            work.distance[label] += surprise * surprise
            for other in range(loading.size):
                mean[other] += surprise * loading[other]

    @method
    def believe(self, work: Workspace, belief: Floats) -> None:
        for label in range(belief.size):
            belief[label] = self.log_prior[label] - (TAILS + work.steps[0]) / 2 * np.log1p(work.distance[label] / TAILS)
        normalise(belief, belief)

    @method
    def expected_gain(self, work: Workspace, focus: Floats, likeness: Floats, gain: Floats) -> None:
        """Half the variance between the classes over that within them, bent to stay under the uncertainty."""
        top, uncertainty = 0.0, 1e-12
        for label in range(focus.size):
            top = max(top, focus[label])
            uncertainty -= focus[label] * np.log(focus[label] + 1e-30)
        for feature in range(gain.size):
            gain[feature] = 0
        for first in range(focus.size):
            for second in range(first):
                unlike = 1 - (likeness[first, second] + likeness[second, first]) / 2 if likeness.size else 1.0
                pair = float32(focus[first] * focus[second] * unlike / 2)
                if pair > 1e-3 * top * (1 - top):
                    for feature in range(gain.size):
                        apart = work.mean[first, feature] - work.mean[second, feature]
                        gain[feature] += pair * apart * apart
        for feature in range(gain.size):
            gain[feature] /= work.variance[feature] + gain[feature] * float32(1 / uncertainty)

    def validate(self, sizes: Sizes, levels: Ints) -> None:
        self.scaling.validate(sizes, levels)
        sizes.of(self, mean="f4 classes features", covariance="f4 features features", log_prior="f8 classes")
