"""One Gaussian per class, each with a covariance of its own, in double precision: the evidence of the 1970 paper."""

from typing import NamedTuple

import numpy as np

from suffice.arrays import Floats, Ints
from suffice.engine.evidence.scaling import Scaling
from suffice.runtime.compiled import inlined, inner, method
from suffice.runtime.stored import stored
from suffice.runtime.validation import Sizes

_FARTHEST = 1e100  # in standard deviations; keeps the squares finite


class Workspace(NamedTuple):
    counts: Ints  # the values known, and how many of them came in the fitted order
    seen: Ints  # the feature of each step
    surprise: Floats  # class x step: the value less its forecast, in standard deviations
    detour: Floats  # class x step x step: the Cholesky factor of the steps that left the order
    score: Floats  # log prior plus log density, up to a constant


@stored("Gaussians", "scaling mean factor log_prior")
class Gaussians(NamedTuple):
    """Features are numbered in the order of measuring, so the factor's rows are the forecasts that the steps need."""

    scaling: Scaling
    mean: Floats  # class x feature
    factor: Floats  # class x feature x feature: lower Cholesky factors
    log_prior: Floats

    def workspace(self) -> Workspace:
        classes, features = self.mean.shape
        counts = np.zeros(2, np.int64)
        seen = np.empty(features, np.int64)
        return Workspace(counts, seen, np.empty_like(self.mean), np.empty_like(self.factor), np.empty(classes))

    @method
    def reset(self, work: Workspace) -> None:
        work.counts[0], work.counts[1] = 0, 0
        for label in range(work.score.size):
            work.score[label] = self.log_prior[label]

    @method
    def observe(self, work: Workspace, feature: int, value: float) -> None:
        step, ordered = work.counts[0], work.counts[1]
        in_order = step == ordered == feature
        seen = standard(self.scaling, feature, value)
        for label in range(work.score.size):
            mean, spread = _forecast(self, work, label, feature, in_order)
            work.surprise[label, step] = (seen - mean) / spread
            work.score[label] -= work.surprise[label, step] ** 2 / 2 + np.log(spread)
        work.counts[0], work.counts[1] = step + 1, ordered + in_order

    @method
    def believe(self, work: Workspace, belief: Floats) -> None:
        normalise(work.score, belief)

    @method
    def expected_gain(self, work: Workspace, focus: Floats, likeness: Floats, gain: Floats) -> None:
        """Only live cases show these gains. They take the mixed forecast for a Gaussian, and so are a little high."""
        for feature in range(gain.size):
            centre = 0.0
            square = 0.0
            log_spread = 0.0
            known = False
            for earlier in work.seen[: work.counts[0]]:
                known |= earlier == feature
            for label in range(0 if known else focus.size):
                mean, spread = _forecast(self, work, label, feature, False)
                centre = centre + focus[label] * mean
                square = square + focus[label] * (mean**2 + spread**2)
                log_spread += focus[label] * np.log(spread)
            gain[feature] = 0.0 if known else np.log(max(square - centre**2, 1e-300)) / 2 - log_spread

    @method
    def concluded(self, work: Workspace) -> bool:
        """Whether the evidence has run a test of its own, and that has crossed a boundary."""
        return False

    def validate(self, sizes: Sizes, levels: Ints) -> None:
        self.scaling.validate(sizes, levels)
        sizes.of(self, mean="f8 classes features", factor="f8 classes features features", log_prior="f8 classes")


@inlined
def standard(scaling: Scaling, feature: int, value: float) -> float:
    """A category's score, or a number in standard units. Long tails are left as they are: the densities are exact."""
    if not value < np.inf:
        return np.nan
    if scaling.first_score[feature] >= 0:
        return scaling.scores[scaling.first_score[feature] + int(value)]
    value = (value - scaling.centre[feature]) / scaling.spread[feature]
    return np.copysign(_FARTHEST, value) if abs(value) > _FARTHEST else value


@inlined
def normalise(score: Floats, belief: Floats) -> None:
    top = -np.inf
    total = 0.0
    for label in range(belief.size):
        top = max(top, score[label])
    for label in range(belief.size):
        belief[label] = np.exp(score[label] - top)
        total += belief[label]
    for label in range(belief.size):
        belief[label] /= total


@inlined
def _forecast(model: Gaussians, work: Workspace, label: int, feature: int, in_order: bool) -> tuple[float, float]:
    """One class's mean and standard deviation of a feature, were it the next."""
    step = work.counts[0]
    ordered = work.counts[1]
    row = model.factor[label, feature]
    work.seen[step] = feature
    mean = model.mean[label, feature]
    spread = row[feature]
    for earlier in range(ordered):
        mean += row[earlier] * work.surprise[label, earlier]
    if not in_order:
        spread = _extend(model.factor[label], work.detour[label], work.seen, ordered, step)
        for earlier in range(ordered, step):
            mean += work.detour[label, step, earlier] * work.surprise[label, earlier]
    return mean, spread


@inner
def _extend(factor: Floats, detour: Floats, seen: Ints, ordered: int, step: int) -> float:
    """Add this step's row to the factor of the covariance that the ordered steps leave. Return its diagonal."""
    feature = seen[step]
    for earlier in range(ordered, step + 1):
        other = seen[earlier]
        shared = 0.0
        for column in range(ordered, min(feature, other) + 1):
            shared += factor[feature, column] * factor[other, column]
        for column in range(ordered, earlier):
            shared -= detour[step, column] * detour[earlier, column]
        detour[step, earlier] = shared / detour[earlier, earlier] if earlier < step else np.sqrt(max(shared, 1e-30))
    return detour[step, step]
