"""What it matters to tell apart: a matrix of mistake costs, in the form that choosing a feature needs."""

from typing import NamedTuple

import numpy as np

from suffice.arrays import Floats
from suffice.runtime.compiled import method
from suffice.runtime.stored import stored
from suffice.runtime.vector_math import quick_log


@stored("Stakes", "weight likeness")
class LossWeights(NamedTuple):
    weight: Floats  # for each class, what its worst mistake costs; the mean case has weight 1
    likeness: Floats  # true x predicted: 1 for a free mistake, 0 for the worst; empty if all are the worst

    @classmethod
    def of(cls, loss: Floats, prior: Floats) -> LossWeights:
        regret = np.maximum(loss - np.diag(loss)[:, None], 0)
        worst = np.maximum(regret.max(axis=1), 1e-6 * regret.max())
        likeness = (1 - regret / worst[:, None]).astype(np.float32)
        plain = np.allclose(likeness, np.eye(len(loss)))
        return cls(worst / (worst @ prior), likeness[:0] if plain else likeness)

    @method
    def tilt(self, belief: Floats, focus: Floats) -> tuple[float, float]:
        """Write the focus, which is the belief reweighted by loss. Return the mean weight and the focus's uncertainty.

        The uncertainty is Leinster and Cobbold's similarity-sensitive entropy: Shannon's, if all mistakes are alike.
        """
        mean_weight, uncertainty = 0.0, 0.0
        for label in range(belief.size):
            mean_weight += belief[label] * self.weight[label]
        for label in range(belief.size):
            focus[label] = belief[label] * self.weight[label] / mean_weight
        for label in range(belief.size):
            alike = 0.0 if self.likeness.size else focus[label]
            for other in range(self.likeness.shape[0]):
                alike += self.likeness[label, other] * focus[other]
            uncertainty -= focus[label] * quick_log(alike + 1e-30)
        return mean_weight, max(uncertainty, 0.0)
