"""The first choices of a case, worked out at fit with more care than a case has time for."""

from typing import NamedTuple

import numpy as np

from suffice.arrays import Floats, Ints
from suffice.runtime.compiled import method
from suffice.runtime.stored import stored

UNCACHED = -1


@stored("Book", "gain feature first_child upper")
class ChoiceCache(NamedTuple):
    """A tree whose root is node 0. A case that measures anything but its node's feature leaves it for good."""

    gain: Floats  # node x feature, as a share of the uncertainty at that node
    feature: Ints  # the node's choice, or -1 to go by the gains
    first_child: Ints  # a node's children end where the next node's begin; the last cell ends the last node's
    upper: Floats  # for each node, the largest value of its parent's feature that leads to it

    @classmethod
    def blank(cls, features: int) -> ChoiceCache:
        return cls(np.empty((0, features), np.float32), np.empty(0, np.int64), np.zeros(1, np.int64), np.empty(0))

    @method
    def follow(self, node: int, feature: int, value: float) -> int:
        if node == UNCACHED or feature != self.feature[node]:
            return UNCACHED
        for child in range(self.first_child[node], self.first_child[node + 1]):
            if value <= self.upper[child]:
                return child
        return UNCACHED
