"""The two orders of the 1970 paper: by divergence, and by dispersion analysis."""

import numpy as np
from scipy.special import logsumexp

from suffice.arrays import Floats, Ints
from suffice.data.cost_model import CostModel

_MOST_PAIRS = 2000


def by_divergence(mean: Floats, covariance: Floats, weight: Floats, costs: CostModel) -> Ints:
    """Backward elimination: the feature that gives least for its price goes last, and so on. Best first.

    The divergence of two classes is J = d' P d, for their difference of means d and the inverse P of the averaged
    `covariance`. Dropping feature f lowers it by (P d)[f]^2 / P[f, f], and changes P by a matrix of rank one.
    More classes are scored by the log of Bhattacharyya's bound on the error, which for two is linear in J.
    """
    first, second = np.triu_indices(len(mean), 1)
    precision = np.linalg.inv(covariance)
    apart = mean[first] - mean[second]
    pull = apart @ precision
    log_error = np.log(weight[first] * weight[second]) / 2 - np.einsum("pf,pf->p", pull, apart) / 8
    closest = np.argsort(-log_error, kind="stable")[:_MOST_PAIRS]
    pull, log_error = pull[closest], log_error[closest]
    left = np.arange(mean.shape[1])
    free = 1e-6 * (costs.shared().mean() or 1.0)
    for size in range(left.size, 1, -1):
        rise = pull[:, :size] ** 2 / precision.diagonal()[:size] / 8
        harm = rise[0] if len(rise) == 1 else _log_mean_exp(rise, log_error - logsumexp(log_error))
        worst = int((harm / (costs.take(left[:size]).shared() + free)).argmin())
        last = size - 1
        log_error = log_error + rise[:, worst]
        for array in (left, pull.T, precision, precision.T):
            array[[worst, last]] = array[[last, worst]]
        share = precision[last, :last] / precision[last, last]
        pull[:, :last] -= np.outer(pull[:, last], share)
        precision[:last, :last] -= np.outer(precision[:last, last], share)
    return left


def _log_mean_exp(rise: Floats, log_share: Floats) -> Floats:
    terms = rise + log_share[:, None]
    top = terms.max(axis=0)
    return top + np.log(np.exp(terms - top).sum(axis=0))


def by_dispersion(mean: Floats, covariance: Floats, prior: Floats) -> Floats:
    """The Karhunen-Loeve axes of all classes together, as rows, widest first. Axes with no spread are left out."""
    offset = mean - prior @ mean
    variance, axes = np.linalg.eigh(np.einsum("c,cfg->fg", prior, covariance) + offset.T * prior @ offset)
    return axes.T[variance >= 1e-12 * variance[-1]][::-1]
