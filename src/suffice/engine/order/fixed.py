"""The same order for every case: next comes the first feature that is still open."""

from typing import Any, NamedTuple

import numpy as np

from suffice.arrays import Floats, Ints
from suffice.data.cost_model import CostModel, Ledger
from suffice.runtime.compiled import method
from suffice.runtime.stored import stored
from suffice.runtime.validation import Sizes, demand_within


@stored("Fixed", "steps")
class Fixed(NamedTuple):
    steps: int  # the features that it may ask for

    def workspace(self) -> Ints:
        """Empty: the ledger says all that there is to know."""
        return np.empty(0, np.int64)

    @method
    def reset(self, order_work: Ints) -> None:
        pass

    @method
    def observe(self, order_work: Ints, feature: int, value: float) -> None:
        pass

    @method
    def lose(self, order_work: Ints, ledger: Ledger) -> None:
        pass

    @method
    def consider(self, order_work: Ints, belief: Floats) -> float:
        return 1.0

    @method
    def choose(
        self, order_work: Ints, evidence: Any, work: Any, costs: CostModel, ledger: Ledger
    ) -> tuple[int, float, float]:
        if evidence.concluded(work):
            return 0, 0.0, 0.0
        for feature in range(self.steps):
            if ledger.open[feature]:
                return feature, 1.0, 0.0
        return -1, 1.0, 0.0

    @method
    def write_gains(self, order_work: Ints, gain: Floats) -> None:
        pass

    def validate(self, sizes: Sizes) -> None:
        demand_within(self.steps, 0, sizes["features"] + 1, "count of steps")
