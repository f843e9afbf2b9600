"""Counted statistics at a few thresholds of a few decision losses. They correct those that are simulated for others."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import numpy as np

from suffice.arrays import Floats, Ints
from suffice.data.privacy import MIN_CELL_ROWS
from suffice.engine.decision_loss import DecisionLoss
from suffice.engine.trace import Trace
from suffice.goals.auc import areas, memberships
from suffice.goals.curves import compute_answers, compute_max_risk, count_by_class
from suffice.goals.intervals import compute_log_losses
from suffice.goals.operating_point import OperatingPoint
from suffice.goals.path_model import FRACTION_SCALE
from suffice.goals.reference_rates import ReferenceRates, build_binary_rates
from suffice.goals.row_outcomes import MARK_COUNT
from suffice.runtime.stored import stored
from suffice.runtime.validation import Sizes, demand

UNDECIDED_LEVELS = np.array([0.005, 0.03, 0.08, 0.17, 0.3, 0.6])
TRAINING_STRIDE = 2  # the training rows' usage is kept at every so many thresholds
# ROOT_RISK is the root of `max_risk` over the worst loss, which fits half precision.
ROOT_RISK, UNDECIDED, DECIDED_ERROR, FIRST_MISS_RATE = range(4)
_RANKING_DISTANCE, _CAP_DISTANCE = 4.0, 2.0  # of one unit of the AUC's weight and of the log cap, in log weights


@stored("ProbeRates", "cost recall auc log_loss abstention", since=3)
@dataclass(frozen=True, eq=False)
class ProbeRates:
    """By threshold, and in `Probes` first by probe."""

    cost: Floats
    recall: Floats  # x class; 0 for a class without rows
    auc: Floats  # NaN where it was not computed
    log_loss: Floats
    # x `UNDECIDED_LEVELS` x (ROOT_RISK, UNDECIDED, DECIDED_ERROR, then each class's miss rate)
    abstention: Floats

    @classmethod
    def from_trace(cls, trace: Trace, loss: DecisionLoss, stops: Ints, with_auc: bool) -> ProbeRates:
        class_count, weight = loss.shift.size, loss.shift[trace.truth]
        class_counts = np.bincount(trace.truth, minlength=class_count).clip(1)
        fraction = weight / weight.sum()
        proba, reached, label, risk = compute_answers(trace, loss, stops)
        is_right = label == trace.truth
        max_risk = compute_max_risk(risk, trace.truth, loss, UNDECIDED_LEVELS).T
        is_decided = risk[:, None] <= max_risk[:, :, None]
        decided = is_decided @ fraction
        decided_error = (is_decided & ~is_right[:, None]) @ fraction / decided
        miss_rates = count_by_class(~(is_decided & is_right[:, None]), trace.truth, class_count) / class_counts
        abstention = np.dstack([np.sqrt(max_risk / loss.matrix.max()), 1 - decided, decided_error, miss_rates])
        auc = areas(proba, reached, memberships(trace.truth, weight, class_count)) if with_auc else np.nan
        return cls(
            trace.spent[stops] @ fraction,
            count_by_class(is_right, trace.truth, class_count) / class_counts,
            np.broadcast_to(auc, len(stops)),
            compute_log_losses(proba, reached, trace.truth) @ fraction,
            abstention.clip(0),
        )

    def take(self, index: int) -> ProbeRates:
        return ProbeRates(*(getattr(self, field.name)[index].astype(float) for field in fields(self)))


@stored("TrainingRates", "row_count independence cost usage values", since=3)
@dataclass(frozen=True, eq=False)
class TrainingRates:
    """Of the training rows under the final model, whose paths may differ from the folds'. By probe and threshold."""

    row_count: int
    independence: float  # the independent rows that each is worth
    cost: Floats  # x (mean, standard deviation)
    # These are at every `TRAINING_STRIDE` thresholds.
    usage: Ints  # x feature: the count of rows that acquire it
    values: Ints  # x feature x mark: the fraction of those with the mark; 0 if they are too few


@stored(
    "Probes",
    "goal_loss class_weights caps rankings typical_max_cost thresholds held_out influence projected training",
    since=3,
)
@dataclass(frozen=True, eq=False)
class Probes:
    """The first probe has `goal_loss`; the others weight the 0-1 loss. A short list of thresholds repeats its last."""

    goal_loss: DecisionLoss
    class_weights: Floats
    caps: Floats
    rankings: Floats
    typical_max_cost: float  # a cap above it seldom stops a case
    thresholds: Floats  # probe x threshold
    held_out: ProbeRates
    influence: Floats  # of the first probe, as `compute_influence` gives it
    # If the policy converges: probe x threshold x (held-out, training) x (each class's recall, AUC), as `projected`.
    projected: Floats | None
    training: TrainingRates | None  # None for series

    def get_loss(self, index: int) -> DecisionLoss:
        return build_probe_loss(
            self.goal_loss, index, self.class_weights[index], self.caps[index], self.rankings[index]
        )

    def find_nearest(self, loss: DecisionLoss) -> dict[int, float]:
        """Return the one or two probes that are most like `loss`, with weights that sum to 1."""
        rule = loss.stopping_loss or loss
        log_weights = np.log(self.class_weights * self.goal_loss.shift)
        log_weights -= log_weights.mean(axis=1, keepdims=True)
        log_weights[0] = self.goal_loss.log_weights
        log_caps = np.log(np.minimum([*self.caps, rule.cap], self.typical_max_cost) + 1e-300)
        distance = np.sum((log_weights - loss.log_weights) ** 2, axis=1)
        distance += (_RANKING_DISTANCE * (self.rankings - rule.ranking)) ** 2
        distance += (_CAP_DISTANCE * (log_caps[:-1] - log_caps[-1])) ** 2
        distance[0] += 1e-9 * (not np.allclose(loss.matrix, self.goal_loss.matrix))  # its weights may hide a difference
        nearest = np.argsort(distance, stable=True)[: 1 if distance.min() < 1e-12 else 2]
        weights = 1 / np.sqrt(distance[nearest] + 1e-12)
        return dict(zip(nearest.tolist(), (weights / weights.sum()).tolist(), strict=True))

    def get_influence(self, cost: float) -> Floats:
        # The first threshold acquires nothing, which says nothing of a plan that does.
        return interpolate(np.array([cost]), self.held_out.cost[0, 1:], self.influence[1:].astype(float))[0]

    def list_training_rates(self, point: OperatingPoint) -> Iterator[ReferenceRates]:
        """Yield the rates of the probes on each side of `point`, moved as far as another class prior could."""
        max_factor = np.exp(np.ptp(np.log(point.decision_loss.shift / self.goal_loss.shift)))
        for index in self.find_nearest(point.decision_loss) if self.training else ():
            costs = self.held_out.cost[index, ::TRAINING_STRIDE]
            lower = np.searchsorted(costs, point.cost * (1 + 1e-9), "right") - 1
            upper = min(int(np.searchsorted(costs, point.cost * (1 - 1e-9))), costs.size - 1)
            for level in {int(lower), upper}:
                for odds_factor in {max_factor, 1 / max_factor}:
                    yield self._build_training_rates(index, level, point.cost, odds_factor)

    def _build_training_rates(self, index: int, level: int, cost: float, odds_factor: float) -> ReferenceRates:
        def move_odds(rate: Floats) -> Floats:
            return rate * odds_factor / (1 - rate + rate * odds_factor)

        training = self.training
        assert training is not None
        row_counts, count = training.usage[index, level], training.row_count * training.independence
        value_counts = (row_counts * (row_counts >= MIN_CELL_ROWS) * training.independence)[:, None]
        values = build_binary_rates(move_odds(training.values[index, level] / FRACTION_SCALE), value_counts)
        usage = build_binary_rates(move_odds(row_counts / training.row_count), count)
        held_out_cost = self.held_out.cost[index, level * TRAINING_STRIDE]
        mean, std = training.cost[index, level * TRAINING_STRIDE] * cost / (held_out_cost or np.inf)
        cost_rate = np.array([mean, std**2, count * (held_out_cost > 0)])
        unknown, unknown_by_class = np.zeros(3), np.zeros((self.goal_loss.shift.size, 3))
        return ReferenceRates(values, unknown, cost_rate, usage, unknown_by_class, unknown_by_class, unknown)

    def validate(self, sizes: Sizes) -> None:
        """`sizes` has the counts of "classes" and "features"."""
        rates = self.held_out
        sizes.of(self, class_weights="f8 probes classes", caps="f8! probes", rankings="f8 probes")
        sizes.of(self, thresholds="f8! probes levels", influence="f2 levels 2 features")
        sizes.of(self, projected=f"f4 probes levels 2 {sizes['classes'] + 1}")
        sizes.of(rates, cost="f8 probes levels", recall="f4 probes levels classes", auc="f4! probes levels")
        sizes.of(
            rates,
            log_loss="f4 probes levels",
            abstention=f"f2 probes levels {UNDECIDED_LEVELS.size} {FIRST_MISS_RATE + sizes['classes']}",
        )
        demand(sizes["probes"] and sizes["levels"] > 1 and self.typical_max_cost >= 0, "probes")
        demand((self.class_weights > 0).all() and (self.caps >= 0).all(), "probes")
        demand((rates.cost >= 0).all() and not rates.cost[:, 0].any() and (rates.abstention >= 0).all(), "probes")
        demand((self.thresholds[:, 1:] <= self.thresholds[:, :-1]).all(), "order of thresholds")
        if (training := self.training) is not None:
            sizes["kept"] = -(-sizes["levels"] // TRAINING_STRIDE)
            sizes.of(training, cost="f4 probes levels 2", usage="u2 probes kept features")
            sizes.of(training, values=f"u1 probes kept features {MARK_COUNT}")
            demand(max(1, training.usage.max(initial=0)) <= training.row_count and training.independence > 0, "probes")


def build_probe_loss(
    goal_loss: DecisionLoss, index: int, class_weights: Floats, cap: float, ranking: float
) -> DecisionLoss:
    if index == 0:
        return goal_loss
    matrix = (1 - np.eye(class_weights.size)) * class_weights[:, None]
    return replace(goal_loss, matrix=matrix, cap=float(cap), ranking=float(ranking))


def interpolate(x: Floats, knots: Floats, values: Floats) -> Floats:
    """As `np.interp`, along the first axis of `values`."""
    position = np.interp(x, knots, np.arange(knots.size))
    lower = np.floor(position).astype(int)
    fraction = (position - lower).reshape(-1, *[1] * (values.ndim - 1))
    return (1 - fraction) * values[lower] + fraction * values[np.minimum(lower + 1, knots.size - 1)]
