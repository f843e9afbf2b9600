"""From a stopped case's belief to its answer. Held-out figures and real decisions both come through here."""

from dataclasses import dataclass, replace

import numpy as np

from suffice.arrays import Floats, Ints
from suffice.engine.stopping.protocol import Stopping
from suffice.runtime.stored import stored


@stored("Terms", "loss=matrix shift cap", added="ranking stopping_loss answer_loss")
@dataclass(frozen=True, eq=False)
class DecisionLoss:
    """What mistakes cost, in which population, and the most that a case may spend."""

    matrix: Floats  # true x predicted
    shift: Floats  # each class's share of the user's population over its share of the training rows
    cap: float
    ranking: float = 0.0  # the weight of the AUC in judging a plan; the rest goes to its mistakes
    # A promise holds only for the very rule that was certified. These then stop and answer in this loss's place.
    stopping_loss: DecisionLoss | None = None
    answer_loss: DecisionLoss | None = None

    @property
    def key(self) -> bytes:
        """Equal for two losses if and only if they stop, answer and are scored alike."""
        numbers = np.concatenate([self.matrix.ravel(), self.shift, [self.cap, self.ranking]]).tobytes()
        return numbers + b"/".join(loss.key if loss else b"" for loss in (self.stopping_loss, self.answer_loss))

    @property
    def log_weights(self) -> Floats:
        """The centred log of each class's `misses` in the training population, by which losses are compared."""
        misses = self.misses * self.shift
        log_misses = np.log(np.maximum(misses, 1e-6 * misses.max()))
        return log_misses - log_misses.mean()

    def with_weights(self, class_weights: Floats) -> DecisionLoss:
        return replace(self, matrix=self.matrix * class_weights[:, None])

    @property
    def shifted(self) -> Floats:
        """The loss that leads to the same answers from beliefs about the training population."""
        return self.matrix * self.shift[:, None]

    @property
    def misses(self) -> Floats:
        """For each class, what its worst mistake costs beyond the right answer."""
        return self.matrix.max(axis=1) - self.matrix.diagonal()

    def stopping_of(self, rule: Stopping) -> Stopping:
        loss = self.stopping_loss or self
        return rule.with_loss(loss.shifted, loss.ranking)

    def weigh(self, belief: Floats) -> tuple[Floats, Floats]:
        """Each class's probability, and the expected loss of answering with it."""
        proba = belief * self.shift
        proba /= proba.sum(axis=1, keepdims=True)
        if self.answer_loss is not None:
            return proba, self.answer_loss.weigh(belief)[1]
        if np.array_equal(self.matrix, 1 - np.eye(self.shift.size)):
            return proba, 1 - proba
        return proba, np.einsum("ct,tp->cp", proba, self.matrix)  # not BLAS, whose rounding depends on the batch


def least_risk(risks: Floats) -> tuple[Ints, Floats]:
    """The answer and its risk. A tie goes to the class that comes first."""
    label = risks.argmin(axis=1)
    return label, risks[np.arange(label.size), label]
