"""What the loop asks of any order."""

from typing import Any, Protocol, runtime_checkable

from suffice.arrays import Floats
from suffice.data.cost_model import CostModel, Ledger
from suffice.engine.evidence.protocol import Evidence
from suffice.runtime.validation import Sizes


@runtime_checkable
class Order(Protocol):
    """A NamedTuple, never changed after fitting. Every method but `workspace` and `validate` is compiled."""

    def workspace(self) -> Any:
        """Scratch arrays for one case at a time."""

    def reset(self, order_work: Any) -> None:
        """Begin a case about which nothing is known."""

    def observe(self, order_work: Any, feature: int, value: float) -> None:
        """Take note of a value, whether or not it was asked for."""

    def lose(self, order_work: Any, ledger: Ledger) -> None:
        """A measurement has failed, and the ledger has closed it with all that needed it."""

    def consider(self, order_work: Any, belief: Floats) -> float:
        """Take in a new belief, and return a bound on any feature's worth. This must be quick.

        Most cases stop on that bound alone, and so skip their last call to `choose`.
        """

    def choose(
        self, order_work: Any, evidence: Evidence, work: Any, costs: CostModel, ledger: Ledger
    ) -> tuple[int, float, float]:
        """Return the next open feature or -1, its worth, and the worth of the best one that is too expensive, or 0."""

    def write_gains(self, order_work: Any, gain: Floats) -> None:
        """After `choose`, write each feature's gain and then the uncertainty, if the order goes by them."""

    def validate(self, sizes: Sizes) -> None:
        """Check a loaded part for all that its kernels assume. `sizes` has the counts of "classes" and "features"."""
