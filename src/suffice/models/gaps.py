"""Fills the gaps in training rows, for the evidence that is fitted on whole rows."""

import numpy as np

from suffice.arrays import Floats, Ints

_GIBBS_PASSES = 6


def fill_gaps(values: Floats, labels: Ints, rng: np.random.Generator) -> Floats:
    """Draw each gap given its row and class, by Gibbs sampling. Filling in means would understate the spread."""
    gaps = np.isnan(values)
    if not gaps.any():
        return values
    rows, features = values.shape
    filled = np.where(gaps, 0, values).astype(np.float64)
    # The means come from the known cells alone, so the draws cannot invent a difference between the classes.
    size = np.bincount(labels)[:, None]
    overall = filled.sum(axis=0) / np.maximum((~gaps).sum(axis=0), 1)
    means = (class_means(filled, labels) * size + overall) / (class_means(1.0 - gaps, labels) * size + 1)
    residual = np.where(gaps, 0, filled - means[labels])
    spread = np.sqrt(((residual**2).sum(axis=0) + 1) / ((~gaps).sum(axis=0) + 1))
    residual += gaps * spread * rng.standard_normal(gaps.shape)
    for _ in range(_GIBBS_PASSES):
        precision = np.linalg.inv((residual.T @ residual + features * np.diag(spread**2)) / (rows + features))
        for feature in np.flatnonzero(gaps.any(axis=0)):
            missing = np.flatnonzero(gaps[:, feature])
            own = precision[feature, feature]
            noise = rng.standard_normal(missing.size) / np.sqrt(own)
            residual[missing, feature] += noise - residual[missing] @ precision[feature] / own
    return np.where(gaps, residual + means[labels], values).astype(values.dtype)


def class_means(values: Floats, labels: Ints) -> Floats:
    members = labels == np.arange(labels.max() + 1)[:, None]
    return (
        members.astype(values.dtype) @ values / np.maximum(members.sum(axis=1, keepdims=True), 1).astype(values.dtype)
    )
