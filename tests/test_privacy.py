"""No training row can be rebuilt from what a model stores."""

import numpy as np
import pytest
from samples import blobs
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

from suffice import GaussianBayes, SequentialClassifier


def rebuilt(guesses, rows):
    """The count of rows that a guess misses by under a quarter of the distance to their nearest other row."""
    apart = cdist(rows, rows)
    return int((cdist(guesses, rows).min(axis=0) < np.where(apart > 0, apart, np.inf).min(axis=0) / 4).sum())


@pytest.mark.filterwarnings("ignore::suffice.SufficeWarning")
@pytest.mark.parametrize("copies", [1, 12])
@pytest.mark.parametrize("kind", ["wide mixture", "mixture"])
def test_a_clusters_mean_and_leading_direction_rebuild_no_row(kind, copies):
    values, truth = (own[: 500 // copies].repeat(copies, axis=0) for own in load_digits(return_X_y=True))
    policy = SequentialClassifier(evidence=kind).fit(values, truth).plan_.policy
    mixture = policy.parts.evidence
    real = mixture.log_weight.ravel() > -1e8
    label = np.repeat(mixture.label, mixture.log_weight.shape[1])[real]
    mean, covariance = mixture.mean.T[real], mixture.covariance[real]
    guesses = list(mean)
    for centre, own, its_label in zip(mean, covariance, label, strict=True):
        variance, axes = np.linalg.eigh(own - np.median(covariance[label == its_label], axis=0))
        guesses += [centre + step * np.sqrt(abs(variance[-1])) * axes[:, -1] for step in np.linspace(-3, 3, 25)]
    assert rebuilt(np.array(guesses), mixture.scaling.scale_table(values[:, policy.features])) == 0


@pytest.mark.filterwarnings("ignore::suffice.SufficeWarning")
@pytest.mark.parametrize(
    "model", [GaussianBayes(), *(SequentialClassifier(evidence=own) for own in ("linear", "quadratic"))]
)
def test_the_mean_of_a_class_of_one_is_not_its_row(model):
    table, labels = blobs(200, 12)
    labels[0] = "lonely"
    policy = model.fit(table, labels).plan_.policy
    evidence = policy.parts.evidence
    scaled = evidence.scaling.scale_table(table.to_numpy()[:, policy.features])
    assert rebuilt(evidence.mean[:, : policy.features.size], scaled) == 0
