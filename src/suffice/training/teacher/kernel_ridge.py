"""Kernel ridge regression, for classes that lie in smooth clusters of many features."""

import numpy as np
from numpy import float32
from scipy.linalg import solve

from suffice.arrays import Floats
from suffice.training.splits import Splits
from suffice.training.teacher.encoding import CURVED, Encoding

_LANDMARKS = 400
_WIDTH = 0.7  # the kernel's variance, as a share of the rows' own
_RIDGE = 0.3


def kernel_scores(table: Encoding, splits: Splits, labels: Floats, rng: np.random.Generator) -> Floats:
    """Split x row, on about the scale of log-odds. Many rows are stood for by a sample of them (Nystrom's method)."""
    points = table.terms[:, table.kind != CURVED]
    points = points / np.sqrt(_WIDTH * points[: labels.size].var(axis=0).sum() + 1e-6, dtype=float32)
    landmarks = rng.permutation(labels.size)[:_LANDMARKS]
    half_square = np.einsum("rt,rt->r", points, points) / 2
    likeness = points @ points[landmarks].T
    likeness -= half_square[:, None]
    likeness -= half_square[landmarks]
    np.exp(np.maximum(2 * likeness, -30, out=likeness), out=likeness)
    weights = np.zeros((landmarks.size, len(splits)), float32)
    real = likeness[: labels.size].astype(float)
    gram = real.T @ real
    for index, (fitted, _) in enumerate(splits):
        is_fitted = np.isin(np.arange(labels.size), fitted)
        own = np.flatnonzero(is_fitted[landmarks])
        target = np.where(is_fitted, labels - labels[fitted].mean(), 0) / labels[fitted].var()
        left_out = real[~is_fitted]
        penalty = _RIDGE * real[landmarks] + 1e-4 * np.eye(landmarks.size)
        matrix = (gram - left_out.T @ left_out + penalty)[np.ix_(own, own)]
        weights[own, index] = solve(matrix, (target @ real)[own], assume_a="pos")
    return (likeness @ weights).T
