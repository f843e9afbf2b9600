"""Fits the Student-t mixture: for each class, several clusterings of different fineness, side by side."""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import pdist
from scipy.special import softmax

from suffice.arrays import Floats, Ints
from suffice.data.privacy import MIN_CELL_ROWS
from suffice.engine.evidence.mixture import StudentMixture
from suffice.models.gaps import class_means, fill_gaps
from suffice.runtime.simd import WIDTH, padded
from suffice.training.dependence import originals
from suffice.training.screening import FitInput
from suffice.training.splits import balanced_sample

_MOST_ROWS = 30_000
_CLUSTERINGS = 4  # of each class; the coarsest has half the clusters of the finest
_MOST_CLUSTERS = 32
_CLUSTERED_FEATURES = 20  # clusters sought among more would part by noise, which would then look like evidence
_PRIOR_ROWS = 4  # the weight of the class's usual covariance in each cluster's own
_EM_ROUNDS = 3
_DRAWS = 28
_MINOR = 0.01
_FARTHEST = 0.15  # the most of a cluster's scatter that one row may give, or the leading direction would point at it


class MixtureSettings(NamedTuple):
    rows_per_cluster: float
    most_components: int
    blur: float  # added to each component's variances, as a share of those within a class
    negligible: float  # the weight under which components are dropped from a case
    tails: float = 14.0


SHARP = MixtureSettings(12, 1024, 0.0, 1e-5)
# For long paths through many features, where a small cluster's own correlations are mostly chance.
SMOOTH = MixtureSettings(3, 400, 0.2, 1e-9)
WHOLE = MixtureSettings(1e12, 1024, 0.0, 1e-9, 100.0)  # one component for each class, all but Gaussian


def fit_mixture(given: FitInput, pool: Ints, rng: np.random.Generator, settings: MixtureSettings) -> StudentMixture:
    """`pool` lists the features, best first. A class of more weight is kept in view for longer."""
    screening = given.screening
    rows = balanced_sample(screening.labels, _MOST_ROWS, rng)
    labels = screening.labels[rows]
    values = fill_gaps(screening.scaled[np.ix_(rows, pool)], labels, rng)
    # A feature with tied values needs a wider ridge, or a component collapses onto the tie.
    ties = np.array([np.sum((np.unique(column, return_counts=True)[1] / len(column)) ** 2) for column in values.T])
    within = _scatter(values - class_means(values, labels)[labels]) / len(values)
    finest = np.minimum(np.bincount(labels) / settings.rows_per_cluster, _MOST_CLUSTERS)
    finest *= min(1.0, settings.most_components / (0.7 * _CLUSTERINGS * finest.sum()))
    prior = np.bincount(screening.labels) / screening.labels.size
    original = originals(screening.scaled[np.ix_(rows, pool)])
    parts = []
    for label, most in enumerate(finest):
        own = values[labels == label]
        whole = (_scatter(own - own.mean(axis=0)) + 5 * within) / (len(own) + 5)
        ridge = np.diag(1e-5 + 0.25 * ties + settings.blur * np.diag(whole + within) / 2)
        sizes = np.geomspace(most, most / 2, _CLUSTERINGS) if most >= 1.5 else [1]
        clusterings = [
            _cluster(own, original[labels == label], max(1, round(clusters)), whole, ridge, rng) for clusters in sizes
        ]
        mean, covariance, weight = map(np.concatenate, zip(*clusterings, strict=True))
        parts.append(_in_blocks(mean, covariance, np.log(prior[label] * weight / weight.sum())))
    mean, covariance, log_weight = map(np.concatenate, zip(*parts, strict=True))
    if settings.blur:  # it is hundreds of times the rounding error, and half precision halves the file
        covariance = covariance.astype(np.float16).astype(np.float32)
    label_of_block = np.repeat(np.arange(len(parts)), [len(part[2]) for part in parts])
    negligible = float(settings.negligible * min(1 / given.loss_weights.weight.max(), 100 * prior.min()))
    scaling = screening.scaling.take(pool)
    return StudentMixture.of(
        scaling,
        mean,
        covariance,
        log_weight=log_weight,
        label=label_of_block,
        tails=settings.tails,
        draws=_DRAWS,
        negligible=negligible,
        minor=_MINOR,
    )


def sample_rows(mixture: StudentMixture, values: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Rows drawn from the mixture. They are in the table's units.

    A cell takes the nearest value in `values` if that is a category or common to `MIN_CELL_ROWS` rows. Any other keeps
    its drawn value, since the choice cache stores thresholds between these cells.
    """
    sizes = rng.multinomial(count, softmax(mixture.log_weight.ravel().astype(np.float64)))
    features = values.shape[1]
    drawn = np.flatnonzero(sizes)
    covariance = mixture.covariance[drawn].astype(np.float64)
    roots = np.linalg.cholesky(covariance + 1e-4 * np.eye(features))
    offsets = [rng.standard_normal((sizes[part], features)) @ root.T for part, root in zip(drawn, roots, strict=True)]
    rows = mixture.mean.T[np.repeat(drawn, sizes[drawn])] + np.concatenate(offsets)
    for feature, column in enumerate(mixture.scaling.scale_table(values).T):
        scaled, example, tie_count = np.unique(column, return_index=True, return_counts=True)
        known = max(1, int(np.sum(~np.isnan(scaled))))
        between = (scaled[: known - 1] + scaled[1:known]) / 2
        nearest = np.searchsorted(between, rows[:, feature])
        is_discrete = (tie_count[nearest] >= MIN_CELL_ROWS) | (mixture.scaling.first_score[feature] >= 0)
        unscaled = mixture.scaling.unscale_numbers(feature, rows[:, feature])
        rows[:, feature] = np.where(is_discrete, values[example[nearest], feature], unscaled)
    return rng.permutation(rows)


def _scatter(offsets: Floats) -> Floats:
    offsets = offsets.astype(np.float64)
    return offsets.T @ offsets


def _cluster(
    rows: Floats, original: Ints, clusters: int, whole: Floats, ridge: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """Means, covariances and sizes, after a few EM rounds on a random choice among the better features."""
    features = rows.shape[1]
    view = np.argsort(np.arange(features) + rng.normal(0, 12, features))[:_CLUSTERED_FEATURES]
    seen = rows[:, view]
    square = np.ix_(view, view)
    start = _k_means(seen[:, : int(np.ceil(0.8 * view.size))], clusters, rng)
    share = np.eye(clusters, dtype=np.float32)[:, start]
    for _ in range(_EM_ROUNDS if clusters > 1 else 0):
        mean, covariance, size = _moments(seen, share, whole[square], ridge[square])
        root = np.linalg.cholesky(covariance)
        whitened = (seen - mean[:, None]) @ np.linalg.inv(root).astype(np.float32).transpose(0, 2, 1)
        height = np.log(size) - np.log(np.diagonal(root, axis1=1, axis2=2)).sum(axis=1)
        fit = height[:, None] - np.einsum("crf,crf->cr", whitened, whitened) / 2
        share = softmax(fit / max(1, view.size / 15), axis=0).astype(np.float32)  # tempered, or no row would move
    share = share[share.sum(axis=1) > 0.5]
    mean, covariance, _ = _moments(rows, _widened(seen, share.copy(), original), whole, ridge, _FARTHEST)
    return mean, covariance, share.sum(axis=1)


def _widened(rows: Floats, share: Floats, original: Ints) -> Floats:
    """A cluster of a few rows takes in their nearest neighbours, or its mean and spread would give those rows away."""
    distinct = np.unique(original, return_index=True)[1]
    for own in share:
        mass = np.bincount(original, own)
        if mass.sum() ** 2 < MIN_CELL_ROWS * (mass @ mass):
            apart = ((rows[distinct] - own @ rows / own.sum()) ** 2).sum(axis=1)
            own[:] = 0
            own[distinct[np.argsort(apart, kind="stable")[:MIN_CELL_ROWS]]] = 1
    return share


def _nearest(rows: Floats, centres: Floats) -> Ints:
    return (rows @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)


def _moments(
    rows: Floats, share: Floats, whole: Floats, ridge: Floats, farthest: float = np.inf
) -> tuple[Floats, Floats, Floats]:
    share = share[share.sum(axis=1) > 0.5]
    size = share.sum(axis=1)
    mean = share @ rows / size[:, None]
    scatter = np.empty((size.size, *whole.shape))
    for cluster, own in enumerate(share):
        members = own > 1e-3
        offsets = (rows[members] - mean[cluster]) * np.sqrt(own[members, None])
        if farthest < np.inf:
            square = np.einsum("rf,rf->r", offsets, offsets) + 1e-30
            most = farthest * np.minimum(square, farthest * square.sum()).sum()
            offsets *= np.sqrt(np.minimum(1, max(most, np.median(square)) / square))[:, None]
        scatter[cluster] = _scatter(offsets)
    usual = 0.9 * scatter.sum(axis=0) / len(rows) + 0.1 * whole
    return mean, (scatter + _PRIOR_ROWS * usual) / (size + _PRIOR_ROWS)[:, None, None] + ridge, size


def _k_means(rows: Floats, clusters: int, rng: np.random.Generator) -> Ints:
    """A few of Lloyd's rounds from a random start: clusterings that differ make the better ensemble."""
    centres = rows[rng.choice(len(rows), clusters, replace=False)]
    for _ in range(8):
        nearest = np.unique(_nearest(rows, centres), return_inverse=True)[1]
        centres = class_means(rows, nearest)
    return nearest


def _in_blocks(mean: Floats, covariance: Floats, log_weight: Floats) -> tuple[Floats, Floats, Floats]:
    """Pad one class to whole vectors. Like components go side by side, so that blocks die whole and draws spread."""
    order = leaves_list(linkage(pdist(mean), "ward")) if len(mean) > 2 else np.arange(len(mean))
    spare = padded(len(mean)) - len(mean)
    mean = np.pad(mean[order], ((0, spare), (0, 0)))
    covariance = np.pad(covariance[order], ((0, spare), (0, 0), (0, 0)))
    log_weight = np.pad(log_weight[order], (0, spare), constant_values=-1e9).reshape(-1, WIDTH)
    return mean.astype(np.float32), covariance.astype(np.float32), log_weight.astype(np.float32)
