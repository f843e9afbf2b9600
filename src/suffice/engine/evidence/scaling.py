"""Turns raw values into numbers of about unit spread: categories get a score, and long tails a logarithm."""

from typing import NamedTuple

import numpy as np

from suffice.arrays import Floats, Ints
from suffice.data.privacy import MIN_CELL_ROWS
from suffice.engine.evidence.quantiles import compute_pooled_quantile
from suffice.runtime.compiled import kernel, method
from suffice.runtime.stored import stored
from suffice.runtime.validation import Sizes, demand, demand_within

FARTHEST = 50.0  # in standard deviations; keeps single precision finite
_SKEWED = 3.0


@stored("Scaling", "centre spread knee first_score scores")
class Scaling(NamedTuple):
    centre: Floats
    spread: Floats
    knee: Floats  # where positive, values are about linear below it and logarithmic above
    first_score: Ints  # where a feature's category scores begin, or -1 for a number
    scores: Floats

    @method
    def scale(self, feature: int, value: float) -> float:
        if self.first_score[feature] >= 0:
            return self.scores[self.first_score[feature] + int(value)]
        standard = (value - self.centre[feature]) / self.spread[feature]
        knee = self.knee[feature]
        if knee > 0:
            standard = np.arcsinh(standard / knee) * knee
        return min(max(standard, -FARTHEST), FARTHEST)

    def scale_table(self, values: Floats) -> Floats:
        scaled = np.empty(values.shape)
        _scale_table(self, np.ascontiguousarray(values), scaled)
        return scaled

    def unscale_numbers(self, feature: int, scaled: Floats) -> Floats:
        """Invert `scale` for a numeric feature."""
        knee = self.knee[feature]
        standard = np.sinh(scaled / knee) * knee if knee > 0 else scaled
        return self.centre[feature] + self.spread[feature] * standard

    def take(self, features: Ints) -> Scaling:
        """The scores of the other features are left behind, so that a plan holds none of a column that it ignores."""
        first_score = self.first_score[features]
        starts = np.append(np.unique(self.first_score), self.scores.size)
        counts = np.where(first_score < 0, 0, starts[np.searchsorted(starts[:-1], first_score) + 1] - first_score)
        scores = np.concatenate(
            [[], *(self.scores[start : start + count] for start, count in zip(first_score, counts, strict=True))]
        )
        first_score = np.where(first_score < 0, -1, np.cumsum(counts) - counts)
        return Scaling(self.centre[features], self.spread[features], self.knee[features], first_score, scores)

    def validate(self, sizes: Sizes, levels: Ints) -> None:
        numbers = dict.fromkeys(("centre", "spread", "knee"), "f8 features")
        sizes.of(self, **numbers, first_score="i8 features", scores="f8 scores")
        demand(np.array_equal(self.first_score >= 0, levels > 0) and (self.spread > 0).all(), "scaling")
        demand_within(self.first_score, -1, sizes["scores"] - levels + 1, "scaling")


@kernel
def _scale_table(scaling: Scaling, values: Floats, scaled: Floats) -> None:
    for row in range(values.shape[0]):
        for feature in range(values.shape[1]):
            value = values[row, feature]
            scaled[row, feature] = value if np.isnan(value) else scaling.scale(feature, value)


def fit_scaling(values: Floats, labels: Ints, levels: Ints) -> Scaling:
    """`levels` counts each feature's categories, and is 0 for a number."""
    numeric = np.array([_fit_number(column[~np.isnan(column)]) for column in values.T]).T.copy()
    scores = [_score_categories(values[:, feature], labels, levels[feature]) for feature in np.flatnonzero(levels)]
    first_score = np.where(levels > 0, np.cumsum(levels) - levels, -1)
    return Scaling(numeric[0], numeric[1], numeric[2], first_score, np.concatenate([[], *scores]))


def _fit_number(column: Floats) -> tuple[float, float, float]:
    if column.size == 0 or column.min() == column.max():
        return (column[0] if column.size else 0.0), 1.0, 0.0
    centre = compute_pooled_quantile(column, 0.5)
    offset = column - centre
    reach = np.abs(offset).max()  # dividing first keeps the squares of huge and tiny units in range
    offset /= reach
    spread = offset.std()
    if np.mean(np.abs((offset - offset.mean()) / spread) ** 3) < _SKEWED + 1.6:  # 1.6 is a Gaussian's value
        return centre, spread * reach, 0.0
    bend = compute_pooled_quantile(np.abs(offset[offset != 0]), 0.4)
    bent_spread = np.arcsinh(offset / bend).std()
    return centre, bend * bent_spread * reach, 1 / bent_spread


def _score_categories(codes: Floats, labels: Ints, levels: int) -> Floats:
    """Place the categories along the direction in which their class shares differ most."""
    known = ~np.isnan(codes)
    counts = np.zeros((levels, labels.max() + 1))
    np.add.at(counts, (codes[known].astype(np.int64), labels[known]), 1)
    size = counts.sum(axis=1)
    prior = (counts.sum(axis=0) + 1e-9) / (known.sum() + 1e-9)
    is_common = size >= MIN_CELL_ROWS  # the score of a rarer category would describe its few rows
    profile = (counts - np.outer(size, prior)) / (size[:, None] + 2) / np.sqrt(prior) * is_common[:, None]
    direction = np.linalg.svd(profile * np.sqrt(size)[:, None], full_matrices=False)[2][0]
    # Categories with equal shares may still matter together with another feature, so they are kept apart.
    score = profile @ direction * np.sign(direction[0] or 1) + 1e-4 * np.arange(levels) / levels * is_common
    if not known.any():
        return score
    score -= np.average(score, weights=size)
    return np.clip(score / (np.sqrt(np.average(score**2, weights=size)) + 1e-12), -FARTHEST, FARTHEST)
