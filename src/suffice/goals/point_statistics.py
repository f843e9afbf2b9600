"""All the held-out statistics of one operating point. A plan keeps those that were counted for its own."""

from dataclasses import dataclass

from suffice.arrays import Floats
from suffice.goals.metrics import Metrics
from suffice.goals.outcome_counts import OutcomeCounts, SubgroupCounts
from suffice.goals.reference_rates import ReferenceRates
from suffice.runtime.stored import stored
from suffice.runtime.validation import Sizes


@stored("PointStatistics", "metrics influence outcomes reference_rates fingerprint subgroups", since=3)
@dataclass(frozen=True, eq=False)
class PointStatistics:
    metrics: Metrics  # of one point
    influence: Floats  # as `compute_influence` gives it for one threshold
    outcomes: OutcomeCounts
    reference_rates: tuple[ReferenceRates, ...]  # any of them may be off, so a monitor allows for all
    fingerprint: str  # of the point, in logs
    subgroups: tuple[SubgroupCounts, ...] = ()

    def validate(self, sizes: Sizes) -> None:
        """`sizes` has the counts of "classes" and "features"."""
        self.metrics.validate(Sizes(sizes, points=1))
        sizes.of(self, influence="f8 2 features")
        self.outcomes.validate(sizes.copy())
        for rates in self.reference_rates:
            rates.validate(sizes)
        for subgroup in self.subgroups:
            subgroup.validate(sizes)
