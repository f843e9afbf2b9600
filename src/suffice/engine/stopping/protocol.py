"""What the loop and the goals ask of any stopping rule."""

from typing import Protocol, runtime_checkable

import numpy as np

from suffice.arrays import Floats
from suffice.runtime.compiled import kernel
from suffice.runtime.validation import Sizes


@runtime_checkable
class Stopping(Protocol):
    """A NamedTuple that rates a case's state. The case goes on while that continuation is above the plan's threshold.

    One number thus spans every plan from the cheapest to the most expensive, and a goal only has to pick it.
    """

    def stake(self, belief: Floats, steps: int) -> float:
        """Compiled. The part of the continuation that is known before a feature is chosen."""

    def continuation(self, stake: float, worth: float) -> float:
        """Compiled. `worth` is the order's figure for the next feature; the continuation must not fall as it rises."""

    def with_loss(self, loss: Floats, ranking: float = 0.0) -> Stopping:
        """The same rule when mistakes cost `loss` (true x predicted), and the AUC has the weight `ranking`."""

    def validate(self, sizes: Sizes) -> None:
        """Check a loaded part for all that its kernels assume. `sizes` has the counts of "classes" and "features"."""


def continuations_of(stopping: Stopping, belief: Floats, worth: float, steps: int) -> Floats:
    """The continuation value of each row of `belief`, after the same count of steps."""
    continuations = np.empty(len(belief))
    _fill_continuations(stopping, belief, worth, steps, continuations)
    return continuations


@kernel
def _fill_continuations(stopping: Stopping, belief: Floats, worth: float, steps: int, continuations: Floats) -> None:
    for row in range(continuations.size):
        continuations[row] = stopping.continuation(stopping.stake(belief[row], steps), worth)
