"""One plan's held-out statistics, and those of all the thresholds of one policy under one decision loss."""

from dataclasses import dataclass, fields, replace

import numpy as np

from suffice.arrays import Floats, Ints
from suffice.engine.decision_loss import DecisionLoss
from suffice.engine.stopping.protocol import Stopping
from suffice.engine.trace import Trace
from suffice.goals.merits import Merits
from suffice.runtime.stored import stored
from suffice.runtime.validation import Sizes, demand

_NO_MERITS = Merits()


@stored(
    "Point",
    "strategy=policy terms=decision_loss threshold most_risk cost cautious_cost accuracy undecided "
    "recall discount steady_loss steady_error steady_recall noise",
)
@dataclass(frozen=True, eq=False)
class OperatingPoint:
    policy: int
    decision_loss: DecisionLoss
    threshold: float
    most_risk: float  # above it, a case is undecided
    cost: float
    cautious_cost: float  # no less than what the final model spends on its own training rows
    accuracy: float  # of the decided cases
    undecided: float
    recall: Floats  # NaN for a class that was not judged
    discount: float  # taken off the accuracy and each recall, for selection bias
    # For choosing between plans, never shown: the realised figure blended with the expected one, which has less noise.
    steady_loss: float
    steady_error: float
    steady_recall: Floats
    noise: float  # about the standard error of the difference between its accuracy and a like plan's
    merits: Merits = _NO_MERITS  # not stored: a choice always starts from a `Curve`

    @property
    def mean_recall(self) -> float:
        return float(self.recall[~np.isnan(self.recall)].mean())

    @property
    def counted_recall(self) -> Floats:
        """Before the `discount`."""
        return np.minimum(self.recall + self.discount * (self.recall > 0), 1)

    @property
    def key(self) -> tuple[int, bytes, float, float]:
        """Equal for two points of one fit that run every case alike."""
        return self.policy, self.decision_loss.key, self.threshold, self.most_risk

    def find_stops(self, trace: Trace, rule: Stopping) -> Ints:
        """Return the state at which each row of `trace` stops. `rule` is the policy's own."""
        continuations = trace.continuations(self.decision_loss.stopping_of(rule), self.decision_loss.cap)
        return trace.stops(continuations, np.array([self.threshold]))[0]


@stored(
    "Curve",
    "thresholds max_risk cost cautious_cost accuracy undecided recall discount steady_loss steady_error steady_recall "
    "cautious_recall merits is_smooth independent_rows effective_rows",
    since=3,
)
@dataclass(frozen=True, eq=False)
class Curve:
    """The fields of `OperatingPoint` by falling threshold. `accuracy` and `recall` are before the `discount`."""

    thresholds: Floats
    max_risk: Floats
    cost: Floats
    cautious_cost: Floats
    accuracy: Floats
    undecided: Floats
    recall: Floats
    discount: Floats
    # These only choose among points, so they have single precision.
    steady_loss: Floats
    steady_error: Floats
    steady_recall: Floats
    cautious_recall: Floats
    merits: Floats  # threshold x the first five fields of `Merits`
    is_smooth: bool
    independent_rows: float
    effective_rows: float

    def take(self, indices: Ints) -> Curve:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{name: array[indices] for name, array in values.items() if np.ndim(array)})

    def to_points(self, policy: int, decision_loss: DecisionLoss) -> list[OperatingPoint]:
        accuracy = np.maximum(self.accuracy - self.discount, 0)
        recall = np.maximum(self.recall - self.discount[:, None], 0)
        noise = np.sqrt(np.maximum(1 - self.accuracy, 0) / 2 / self.independent_rows)
        steady_recall = self.steady_recall.astype(float)
        return [
            OperatingPoint(
                policy,
                decision_loss,
                self.thresholds.item(index),
                self.max_risk.item(index),
                self.cost.item(index),
                self.cautious_cost.item(index),
                accuracy.item(index),
                self.undecided.item(index),
                recall[index],
                self.discount.item(index),
                self.steady_loss.item(index),
                self.steady_error.item(index),
                steady_recall[index],
                noise.item(index),
                Merits._make([*merits, self.is_smooth, self.cautious_recall[index], self.effective_rows]),
            )
            for index, merits in enumerate(self.merits.tolist())
        ]

    def validate(self, sizes: Sizes) -> None:
        """Set the length of the axis "points" in `sizes`."""
        sizes.of(self, **dict.fromkeys(("cost", "cautious_cost", "accuracy", "undecided", "discount"), "f8 points"))
        sizes.of(self, thresholds="f8! points", max_risk="f8! points", recall="f8! points classes")
        sizes.of(self, steady_loss="f4 points", steady_error="f4 points", merits="f4! points 5")
        sizes.of(self, steady_recall="f4 points classes", cautious_recall="f4 points classes")
        demand(sizes["points"] and (self.thresholds[1:] <= self.thresholds[:-1]).all(), "order of thresholds")
        demand((self.cost >= 0).all() and (self.cautious_cost >= 0).all(), "cost")
        demand(self.independent_rows > 0 and self.effective_rows > 0, "count of rows")
        demand(np.isfinite(self.merits[:, [0, 1, 3]]).all() and not np.isnan(self.recall).all(axis=1).any(), "curve")
