"""The default stopping rule: go on while the next feature is worth its price and a mistake is still likely."""

from typing import NamedTuple

import numpy as np

from suffice.arrays import Floats
from suffice.runtime.compiled import method
from suffice.runtime.stored import stored
from suffice.runtime.validation import Sizes, demand
from suffice.runtime.vector_math import quick_log

NO_LOSS = np.empty((0, 0))


@stored("Worthwhile", "trust loss")
class ValueOfInformation(NamedTuple):
    trust: float  # the weight of the feature's worth; the rest goes to the risk of deciding now
    loss: Floats = NO_LOSS  # empty when all mistakes cost the same

    def with_loss(self, loss: Floats, ranking: float = 0.0) -> ValueOfInformation:
        plain = np.array_equal(loss, loss.max() * (1 - np.eye(len(loss))))
        return self._replace(loss=NO_LOSS if plain else np.ascontiguousarray(loss - loss.min(axis=1, keepdims=True)))

    @method
    def stake(self, belief: Floats, steps: int) -> float:
        if steps == 0:
            return np.inf  # all cases are alike here, so only the plan that measures nothing stops
        risk = np.inf
        for guess in range(belief.size):
            expected = 0.0 if self.loss.size else 1 - belief[guess]
            for truth in range(self.loss.shape[0]):
                expected += belief[truth] * self.loss[truth, guess]
            risk = min(risk, expected)
        return (1 - self.trust) * quick_log(max(risk, 0.0) + 1e-12)

    @method
    def continuation(self, stake: float, worth: float) -> float:
        return self.trust * quick_log(worth + 1e-30) + stake if worth > 0 else -np.inf

    def validate(self, sizes: Sizes) -> None:
        sizes.of(self, loss="f8 classes? classes?")
        demand(self.loss.shape[0] == self.loss.shape[1] and 0 <= self.trust <= 1, "stopping rule")
