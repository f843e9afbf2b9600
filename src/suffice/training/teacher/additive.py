"""Additive logistic models whose shrinkage is set by the marginal likelihood (MacKay, 1992)."""

import numpy as np
from numpy import float32
from scipy.linalg import lapack
from scipy.special import expit, logit

from suffice.arrays import Floats, Ints
from suffice.training.teacher.encoding import Encoding

_NEWTON_STEPS = 4
_SPARSE_STEPS = 4
_FLAT = 100.0  # the intercept's prior variance


def additive_scores(table: Encoding, fitted: Ints, labels: Floats) -> Floats:
    """Every row's log-odds by two models: one shrinks all features alike, and the other lets a few stand out."""
    design = np.column_stack([table.terms[fitted], np.ones(fitted.size, float32)])
    truth = labels[fitted].astype(float32)
    weights = np.append(np.zeros(table.kind.size), logit(truth.mean()))
    usual = np.array([2.0, 1.0, 2.0]) / (np.unique(table.feature).size + 10)
    variance = usual[table.kind]
    for _ in range(_NEWTON_STEPS):
        proba = expit(design @ weights.astype(float32))
        weighted = design * np.sqrt(proba * (1 - proba) + float32(1e-3))[:, None]
        curvature = (weighted.T @ weighted).astype(float)
        pull = curvature @ weights + (truth - proba) @ design
        weights, determined = _posterior(curvature, pull, variance)
        variance = _variances(weights, determined, table.kind, usual[table.kind], 1.0)
    common = variance
    sparse = weights
    for _ in range(_SPARSE_STEPS):
        variance = _variances(sparse, determined, 3 * table.feature + table.kind, 0.1 * common, 0.2)
        sparse, determined = _posterior(curvature, pull, variance)
    both = np.column_stack([weights, sparse]).astype(float32)
    return table.terms @ both[:-1] + both[-1]


def _posterior(curvature: Floats, pull: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """The weights' mode, and for each term the share of it that the rows determine."""
    variance = np.append(variance, _FLAT)
    # The small term covers the rounding of single-precision sums.
    factor = np.linalg.cholesky(curvature + np.diag(1 / variance + 1e-5 * curvature.diagonal()))
    inverse = lapack.dtrtri(factor.T)[0]
    return inverse @ (pull @ inverse), np.maximum(1 - np.einsum("ij,ij->i", inverse, inverse) / variance, 0)[:-1]


def _variances(weights: Floats, determined: Floats, group: Ints, prior: Floats, strength: float) -> Floats:
    """Each term's prior variance, shared within its group, with `strength` terms' worth of `prior` added."""
    squares, count = (np.bincount(group, own)[group] for own in (weights[:-1] ** 2, determined))
    return (squares + strength * prior) / (count + strength)
