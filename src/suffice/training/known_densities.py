"""Checks the Gaussians that a user states in place of training rows."""

from typing import Any

import numpy as np
import pandas as pd

from suffice.errors import SufficeError
from suffice.models.densities import Densities, check_size


def checked_densities(means: Any, covariances: Any, priors: Any) -> Densities:
    try:
        mean = np.array(means, np.float64)
        classes, features = (mean := mean[:, None] if mean.ndim == 1 else mean).shape
        covariance = np.array(covariances, np.float64)
        if features == 1:
            covariance = covariance.reshape(-1, 1, 1)
        if covariance.shape[-2:] != (features, features) or classes < 2 or not np.isfinite(mean).all():
            raise ValueError
        covariance = np.broadcast_to(covariance, (classes, features, features))
    except TypeError, ValueError:
        raise SufficeError(
            "means must be finite numbers, a row for each of two or more classes and a column for each feature; and "
            "covariances a features x features matrix for each class, or one for all."
        ) from None
    check_size(features, classes)
    for label, own in enumerate(covariance):
        with np.errstate(all="ignore"):
            scaled = own / np.sqrt(np.outer(own.diagonal(), own.diagonal()))
        if not (np.isfinite(scaled).all() and np.allclose(scaled, scaled.T) and np.linalg.eigvalsh(scaled)[0] > 1e-13):
            raise SufficeError(
                f"Covariance {label + 1} is not symmetric and positive definite. Correct it, or drop a feature that "
                "the others determine."
            )
    prior = pd.to_numeric(np.ravel(np.ones(classes) / classes if priors is None else priors), errors="coerce")
    if prior.shape != (classes,) or not (prior > 0).all() or abs(prior.sum() - 1) > 0.011:
        raise SufficeError(f"priors is {priors!r}. Give {classes} shares above 0 that sum to 1.")
    return Densities(mean, covariance, prior / prior.sum())
