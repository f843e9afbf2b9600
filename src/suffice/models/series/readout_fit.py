"""Fits a readout by ridge regression: in the dual form for few cases, and for many in the primal, which is linear."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce

import numpy as np
from scipy.linalg import blas, cho_factor, cho_solve, lapack

from suffice.arrays import Flags, Floats, Ints
from suffice.models.series.convolutions import Convolutions
from suffice.models.series.noise import LateNoise, compute_secret_seed
from suffice.models.series.outline import Outline
from suffice.models.series.readout import Readout, as_shares
from suffice.models.series.series import Series

_PENALTY = 0.1  # relative to a case's squared length in standardised features
_ROUNDING = 2e-6  # for each case: what single precision may take off the scatter's least eigenvalue
_MASK_STD = 0.15  # of each weight's prior mean, for standardised features
MOST_DUAL = 2500  # cases
_BLOCK = 2000


def fit_readout(
    source: Convolutions | Outline,
    series: Series,
    truth: Ints,
    group: Ints,
    held: Sequence[Ints],
    looks: Ints,
    late_noise: LateNoise,
) -> tuple[Readout, Floats]:
    """Also return the held-out scores of the cases in these folds, in rising order, as look x case x class."""
    prior = np.bincount(truth) / truth.size
    judged = np.sort(np.concatenate(held))
    fold = np.full(truth.size, len(held))  # the last is never held out
    for index, rows in enumerate(held):
        fold[np.isin(group, group[rows])] = index
    running = source.begin(truth.size), source.begin(late_noise.rows.size)
    weight = np.zeros((looks.size, source.size, prior.size), np.float32)
    offset = np.zeros((looks.size, prior.size))
    held_out = np.zeros((looks.size, judged.size, prior.size))
    rng = np.random.default_rng([compute_secret_seed(series, b"mask"), source.size])
    class_rank = np.argsort(np.argsort(np.unique(truth, return_index=True)[1]))  # so renaming classes changes no fit
    for look, (begin, end) in enumerate(zip([0, *looks[:-1]], looks, strict=True)):
        rows = np.flatnonzero(series.length >= end)
        features = partial(_advance_features, source, running, series, late_noise, begin, end)
        targets, shown = np.eye(prior.size)[truth[rows]], np.isin(rows, judged)
        if rows.size <= MOST_DUAL:
            # The few cases could be solved for from weights that are an exact combination of their features.
            mask = rng.normal(0, _MASK_STD, (source.size, prior.size))[:, class_rank]
            mask -= mask.mean(axis=1, keepdims=True)
            weight[look], offset[look], scores = ridge(features(rows), targets, group[rows], mask.astype(np.float32))
            scores = scores[shown]
        else:
            weight[look], offset[look], scores = primal_ridge(features, rows, targets, fold[rows], shown)
        held_out[look, series.length[judged] >= end] = scores
    # Not the classes' shares among the cases that last so long: those say only how long each class tends to be.
    return Readout(source, weight, offset + prior), as_shares(held_out + prior)


def _advance_features(
    source: Convolutions | Outline,
    running: tuple[Floats, Floats],
    series: Series,
    late_noise: LateNoise,
    begin: int,
    end: int,
    rows: Ints,
) -> Floats:
    """Return the features of `rows` at step `end`. A case past its cutoff gets those of its noisy version."""
    features = source.advance(running[0], series, rows, begin, end)
    if (positions := np.flatnonzero(np.isin(rows, late_noise.rows))).size:
        indices = np.searchsorted(late_noise.rows, rows[positions])
        noisy_features = source.advance(running[1], late_noise.series, indices, begin, end)
        is_late = end > late_noise.cutoff[indices]
        features[positions[is_late]] = noisy_features[is_late]
    return features


def primal_ridge(
    features_of: Callable[[Ints], Floats], cases: Ints, targets: Floats, fold: Ints, shown: Flags
) -> tuple[Floats, Floats, Floats]:
    """As `ridge`, with the scores of the `shown` rows had their fold been left out. It asks for each row's features
    once, a block at a time, and the first block sets their scale."""
    order = np.random.default_rng(0).permutation(len(targets))
    sums = dict[int, Floats]()  # by fold: the products of the features, a 1 and the targets, in the upper triangle
    kept = []
    for first in range(0, order.size, _BLOCK):
        rows = order[first : first + _BLOCK]
        features = features_of(cases[rows])
        if not first:
            centre, gain = _scale(features)
        block = np.hstack([(features - centre) * gain, np.ones((rows.size, 1)), targets[rows]], dtype=np.float32)
        kept.append(block[shown[rows], : gain.size])
        for own in np.unique(fold[rows]).tolist():
            before = {"c": sums[own], "beta": 1, "overwrite_c": True} if own in sums else {}
            sums[own] = blas.ssyrk(1, block[fold[rows] == own].T, **before)

    def solved(folds: Iterable[int]) -> tuple[Floats, Floats]:
        total, size = reduce(np.add, (sums[own] for own in folds)), gain.size
        count, mean = total[size, size], total[:size, size] / total[size, size]
        scatter = blas.ssyr(-count, mean, a=total[:size, :size])
        scatter[np.diag_indices(size)] += _PENALTY + _ROUNDING * count
        across = total[:size, size + 1 :] - np.outer(mean, total[size, size + 1 :])
        weight = cho_solve(cho_factor(scatter, overwrite_a=True, check_finite=False), across, check_finite=False)
        return weight, -mean @ weight

    standard = np.concatenate(kept)[np.argsort(order[shown[order]])]
    scores = np.zeros((len(standard), targets.shape[1]))
    for own in np.unique(fold[shown]).tolist() if len(sums) > 1 else ():
        weight, offset = solved(sums.keys() - {own})
        scores[fold[shown] == own] = standard[fold[shown] == own] @ weight + offset
    weight, offset = solved(sums)
    return gain[:, None] * weight, offset - (centre * gain) @ weight, scores


def _scale(features: Floats) -> tuple[Floats, Floats]:
    """The centre, and the gain that gives a typical case the length 1. It is 0 for a feature that does not vary."""
    centre, spread = features.mean(axis=0, dtype=np.float64), features.std(axis=0)
    gain = (spread > 1e-5 * np.abs(centre) + 1e-12) / (spread + np.float32(1e-12))
    return centre.astype(np.float32), gain / np.float32(np.sqrt(max(1, int(np.count_nonzero(gain)))))


def ridge(
    features: Floats, targets: Floats, group: Ints, prior_mean: Floats | None = None
) -> tuple[Floats, Floats, Floats]:
    """Weights, offset, and each row's scores had its group been left out. All predict targets less their mean.

    The penalty shrinks the weights of the standardised features towards `prior_mean`, or else towards 0.
    """
    rows = len(features)
    centre, gain = _scale(features)
    group = np.unique(group, return_inverse=True)[1]
    size = np.bincount(group)
    if size.size < 2 or not gain.any():
        return np.zeros((gain.size, targets.shape[1])), np.zeros(targets.shape[1]), np.zeros(targets.shape)
    standard = (features - centre) * gain
    inverse = lapack.dpotri(lapack.dpotrf(standard @ standard.T + _PENALTY * np.eye(rows))[0])[0]
    inverse += np.triu(inverse, 1).T
    inverse -= np.outer(total := inverse.sum(axis=0), total / total.sum())  # the intercept bears no penalty
    if prior_mean is None:
        prior_mean = np.zeros((gain.size, targets.shape[1]), np.float32)
    dual = inverse @ (targets - standard @ prior_mean)
    residual = dual / np.diag(inverse)[:, None]
    alone = targets.copy()
    for own in np.flatnonzero(size > 1):
        members = np.flatnonzero(group == own)
        residual[members] = np.linalg.solve(inverse[np.ix_(members, members)], dual[members])
        alone[members] = targets[members].sum(axis=0)
    others = (targets.sum(axis=0) - alone) / (rows - size[group])[:, None]
    weight = gain[:, None] * (prior_mean + standard.T @ dual.astype(np.float32))
    return weight, -centre.astype(np.float64) @ weight, targets - residual - others
