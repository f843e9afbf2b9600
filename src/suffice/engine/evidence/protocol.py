"""What the loop asks of any kind of evidence."""

from typing import Any, Protocol, runtime_checkable

from suffice.arrays import Floats, Ints
from suffice.runtime.validation import Sizes


@runtime_checkable
class Evidence(Protocol):
    """A NamedTuple of arrays, never changed after fitting. All that belongs to one case lives in its workspace.

    Features are numbered within the policy that holds the evidence. All methods but `workspace` and
    `validate` are compiled.
    """

    def workspace(self) -> Any:
        """Scratch arrays for one case at a time."""

    def reset(self, work: Any) -> None:
        """Begin a case about which nothing is known."""

    def observe(self, work: Any, feature: int, value: float) -> None:
        """Take in one value, in the table's own units. A category comes as its code."""

    def believe(self, work: Any, belief: Floats) -> None:
        """Write each class's probability."""

    def expected_gain(self, work: Any, focus: Floats, likeness: Floats, gain: Floats) -> None:
        """Write how far each feature is expected to lower the uncertainty, in nats. Called after `believe`.

        `focus` is the belief, tilted towards the classes that matter. `likeness[a, b]` is 1 where taking a for b
        costs nothing and 0 where it costs most; it is empty when all mistakes cost the same.
        """

    def validate(self, sizes: Sizes, levels: Ints) -> None:
        """Check a loaded part for all that its kernels assume. `sizes` has the counts of "classes" and "features"."""
