"""The lecture's minimum-distance and linear classifiers, as models that can be saved."""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
from scipy.special import softmax

from suffice.arrays import Floats, Ints
from suffice.data.columns import Columns
from suffice.data.names import pick_names
from suffice.estimators.full_base import FullEstimator
from suffice.plans.full import Classifier
from suffice.training.calibration import sharpness_of
from suffice.training.dataset import Rows
from suffice.training.linear_baselines import LINEAR, fit_hyperplanes
from suffice.training.splits import Splits


@dataclass(eq=False, repr=False)
class LinearClassifier(FullEstimator):
    """One of the classifiers of `compare` whose borders are flat. It measures every feature.

    Parameters
    ----------
    (as in FullEstimator)
    method : {"fisher", "euclidean", "mahalanobis", "perceptron"}, default "fisher"
        The linear discriminant; the nearest class mean, plain or under the pooled covariance; or Rosenblatt's rule.

    Attributes
    ----------
    (as in FullEstimator)

    Examples
    --------
    >>> suffice.LinearClassifier(method="mahalanobis").fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    _: KW_ONLY
    method: str = "fisher"

    def _named(self, columns: Columns) -> None:
        pick_names("method", [self.method], list(LINEAR))

    def _learn(
        self, rows: Rows, levels: Ints, named: list[Ints] | None, splits: Splits, seed: int
    ) -> tuple[Classifier, Floats]:
        method = list(LINEAR)[pick_names("method", [self.method], list(LINEAR))[0]]
        scores = np.vstack(
            [fit_hyperplanes(method, rows.take(own), levels, seed).scores(rows.values[held]) for own, held in splits]
        )
        sharpness = sharpness_of(scores, np.concatenate([rows.truth[held] for _, held in splits]))
        model = replace(fit_hyperplanes(method, rows, levels, seed), sharpness=sharpness)
        return model, softmax(sharpness * scores, axis=1)
