"""A policy with the traces by which it is judged."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from suffice.engine.stopping.protocol import Stopping
from suffice.engine.trace import Trace
from suffice.runtime.stored import stored


class Stops(Protocol):
    """All that the goals need to know of a policy, for tables or for series."""

    @property
    def stopping(self) -> Stopping: ...
    @property
    def stated(self) -> float | None:
        """The threshold that holds while the user sets no goal, if the user stated one."""

    @property
    def converges(self) -> bool:
        """Whether each further value can only bring a case's belief closer to that of the best model."""


@stored("Rule", "stopping stated converges", since=3)
class RuleOnly(NamedTuple):
    """The stopping side of a policy, without its evidence and order."""

    stopping: Stopping
    stated: float | None = None
    converges: bool = False


@dataclass(frozen=True, eq=False)
class Trial[AnyPolicy: Stops]:
    policy: AnyPolicy  # fitted on all the training rows
    held_out: Trace  # of rows that the same candidate, fitted without them, had never seen
    training: Trace | None = None  # of the policy's own training rows; no figure that users see comes from it
    certification: Trace | None = None  # of rows set aside for promises
