"""The teacher: additive, boosted and kernel models, each averaged over folds, and weighted by held-out rows."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import expit

from suffice.arrays import Flags, Floats, Ints
from suffice.training.splits import Splits, balanced_sample, inner_folds
from suffice.training.teacher.additive import additive_scores
from suffice.training.teacher.boosting import BoostSettings, boosted_scores
from suffice.training.teacher.encoding import Encoding, encode
from suffice.training.teacher.kernel_ridge import kernel_scores
from suffice.training.teacher.synthetic import synthetic_rows

MOST_ROWS = 20_000
_LEAST_ROWS = 3000
_PER_RARE_ROW = 8  # rows in all; more of the common class add next to nothing
_SCORED_ROWS = 16_000
_ENOUGH_JUDGED = 1500
_RESTRAINT = 10.0
_FEW_ROWS = 2000
_FARTHEST = 9.0  # log-odds
# One for sharp cut-offs, and one of deep trees with nearly random cuts.
_BOOSTERS = BoostSettings(4, 0.1, 5.0, 0.3, 2, 400), BoostSettings(6, 0.15, 3.0, 0.15, 16, 300)


class Lesson(NamedTuple):
    """Rows with a teacher's log-odds of class 1."""

    scaled: Floats
    score: Floats
    weight: Floats  # with a mean of 1
    decay: float  # of the student's weights
    sharpness: float = 1.0  # the risk to learn has this multiple of the score as its log-odds
    real_row_count: int | None = None  # the rows after these are synthetic; None if there are no synthetic rows


def teach(
    scaled: Floats,
    labels: Ints,
    target: Floats,
    group: Ints,
    categorical: Flags,
    effort: float,
    rng: np.random.Generator,
) -> Lesson:
    """The table's rows and some synthetic ones, scored so that their mean risk is that of the `target`.

    That is each row's label, or else its probability of class 1.
    """
    count = np.bincount(labels)
    kept = balanced_sample(labels, int(np.clip(_PER_RARE_ROW * count.min(), _LEAST_ROWS, MOST_ROWS)), rng)
    truth = target[kept].astype(float)
    shown = scaled[rng.permutation(len(scaled))[:MOST_ROWS]]
    relevance = np.sqrt(np.abs((truth - truth.mean()) @ np.nan_to_num(scaled[kept])))
    relevance /= relevance.max() + 1e-30
    more = max(_SCORED_ROWS - len(shown), len(shown) // 4)
    rows = np.concatenate(
        [shown, synthetic_rows(shown, categorical, np.nan_to_num(shown) * relevance.astype(np.float32), more, rng)]
    )
    table = encode(np.concatenate([scaled[kept], rows]), categorical, kept.size)
    splits = _splits(labels[kept], group[kept], effort, rng)
    scores = _member_scores(table, splits, truth, rng)
    held_out = np.concatenate([own[held] for own, (_, held) in zip(scores, splits, strict=True)])
    weights = _blend_weights(held_out, truth[np.concatenate([held for _, held in splits])], truth.size)
    score = scores[:, kept.size :].mean(axis=0) @ weights
    weight = np.where(np.arange(len(rows)) < len(shown), max(1, 0.5 * more / len(shown)), 1.0)
    weight /= weight.mean()
    score = np.clip(score - np.median(score), -3 * _FARTHEST, 3 * _FARTHEST)
    shift = brentq(lambda shift: weight @ expit(score + shift) / weight.size - target.mean(), -60, 60, xtol=1e-4)
    # The fine detail of a teacher that saw few rows is mostly noise.
    decay = float(np.interp(len(scaled), [500, 3000], [0.25, 0.05]))
    return Lesson(rows, np.clip(score + shift, -_FARTHEST, _FARTHEST), weight, decay, real_row_count=len(shown))


def _splits(truth: Ints, group: Ints, effort: float, rng: np.random.Generator) -> Splits:
    """Few rows are dealt out more than once, which steadies the teacher. With less effort, three folds serve."""
    enough = max(_ENOUGH_JUDGED, int(max(effort, 0.59) * truth.size))
    dealings = range(int(np.clip(effort * _FEW_ROWS // truth.size, 1, 3)))
    splits = [split for _ in dealings for split in inner_folds(truth, group, enough, rng)]
    return splits or [(np.arange(truth.size),) * 2]


def _member_scores(table: Encoding, splits: Splits, truth: Floats, rng: np.random.Generator) -> Floats:
    """Split x row x member."""
    smooth = kernel_scores(table, splits, truth, rng)
    scores = []
    for own, (fitted, held) in zip(smooth, splits, strict=True):
        boosted = [boosted_scores(table, fitted, held, truth, settings, rng) for settings in _BOOSTERS]
        scores.append(np.column_stack([additive_scores(table, fitted, truth), *boosted, own]))
    return np.array(scores)


def _blend_weights(held_out: Floats, truth: Floats, rows: int) -> Floats:
    """By logistic regression, with no weight below zero. With few rows they stay near equal."""
    design = np.column_stack([held_out - held_out.mean(axis=0), np.ones(truth.size)])
    members = held_out.shape[1]
    once = min(1, rows / truth.size)  # a row that was held out twice counts once

    def misfit(theta: Floats) -> tuple[float, Floats]:
        odds = design @ theta
        pull = np.append(_RESTRAINT * (theta[:-1] - theta[:-1].mean()) + 0.1 * theta[:-1], 0)
        loss = np.logaddexp(0, odds).sum() - truth @ odds
        return once * loss + pull @ theta / 2, once * (expit(odds) - truth) @ design + pull

    start = np.append(np.full(members, 1 / members), 0)
    return minimize(misfit, start, jac=True, method="L-BFGS-B", bounds=[*[(0, None)] * members, (None, None)]).x[:-1]
