"""Every plan that a fit can give, with its figures on held-out rows."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from suffice.arrays import Flags, Floats, Ints
from suffice.engine.decision_loss import DecisionLoss, least_risk
from suffice.engine.trace import Trace
from suffice.goals.auc import areas, memberships
from suffice.goals.merits import Figures, compute_merits, projected, recalls, smoothed
from suffice.goals.operating_point import Curve, OperatingPoint
from suffice.goals.tallies import Outcome, tally
from suffice.goals.trial import Trial

ONE_STEP = float(np.finfo(float).max)  # a threshold that only a case's first step can pass
THRESHOLD_COUNT = 200
_MAX_SORTED_STATES = 10_000  # for a few thresholds
_CHANCE = 0.6  # standard errors by which a more expensive plan may look worse
_FURTHER = 1.1
_LARGE_EFFECT = 4  # below it, the two plans of a comparison share most of what their groups add
_HESITATION = 0.15  # of a soft answer, as a share of a typical mistake's loss
_SURE = 0.02  # a case with less risk than this share of a typical mistake is never left undecided


class KnownRates(NamedTuple):
    """What has been counted at each threshold of a query."""

    cost: Floats
    shift: Floats  # of the classes, by which `cost` was weighted
    recall: Floats | None = None  # x class
    undecided: Floats | None = None


class CurveQuery(NamedTuple):
    decision_loss: DecisionLoss
    undecided: float = 0.0  # the fraction of cases to leave undecided
    scored_by: Floats | None = None  # the user's matrix, where that of `decision_loss` favours a class
    thresholds: Floats | None = None  # falling; by default they follow from the trace
    max_risk: Floats | None = None  # by threshold; by default it follows from `undecided`
    is_stated: bool = False  # the user stated the one threshold, so it has no selection bias
    known: KnownRates | None = None  # a simulation takes these as they are


def all_points(trials: Iterable[Trial], decision_loss: DecisionLoss, min_rows: int = 1) -> list[OperatingPoint]:
    curves = (compute_curve(trial, CurveQuery(decision_loss), min_rows) for trial in trials)
    return [point for index, curve in enumerate(curves) for point in curve.to_points(index, decision_loss)]


def compute_curve(trial: Trial, query: CurveQuery, min_rows: int) -> Curve:
    """Return one policy's curve, cheapest first. Neighbouring thresholds differ in at least `min_rows` rows."""
    trace, decision_loss = trial.held_out, query.decision_loss
    scored_by = decision_loss.matrix if query.scored_by is None else query.scored_by
    stopping = decision_loss.stopping_of(trial.policy.stopping)
    continuations = trace.continuations(stopping, decision_loss.cap)
    thresholds = select_thresholds(trace, continuations, min_rows) if query.thresholds is None else query.thresholds
    on_training = np.zeros(thresholds.size)
    found_in_training = np.ones((thresholds.size, 1))
    if (training := trial.training) is not None:
        ends = training.stops(training.continuations(stopping, decision_loss.cap), thresholds)
        on_training = np.average(training.spent[ends], axis=1, weights=decision_loss.shift[training.truth])
        found_in_training = recalls(training, ends, decision_loss)
    stops = trace.stops(continuations, thresholds)
    weight = decision_loss.shift[trace.truth]
    proba, risks = decision_loss.weigh(trace.answer)
    label, risk = least_risk(risks)
    most_risk = query.max_risk
    if most_risk is None:
        most_risk = compute_max_risk(risk[stops], trace.truth, decision_loss, np.array([query.undecided]))[0]
    abstains = bool(np.isfinite(most_risk).any())
    loss = steady_loss(trace.answer, trace.truth[trace.row], decision_loss, scored_by)
    sums = tally(Outcome(proba, label, risk, trace.spent, loss), stops, most_risk, trace.truth, weight)
    cases = np.bincount(trace.truth, weight, decision_loss.shift.size)
    everyone = weight.sum()
    cost = sums.spent / everyone
    accuracy = sums.right.sum(axis=1) / sums.decided
    recall = sums.right / np.where(cases > 0, cases, np.nan)
    discount = compute_discount(cost, accuracy, trace.optimism) * (not query.is_stated)
    steady_error = 1 - 0.75 * accuracy - 0.25 * sums.expected_right.sum(axis=1) / sums.decided
    expected_recall = sums.expected_right / (sums.expected_cases + 1e-300)
    steady_recall = 0.75 * recall + 0.25 * expected_recall
    effective = effective_rows(label[stops[-1]] == trace.truth, trace.group)
    auc = np.full(thresholds.size, np.nan)
    if decision_loss.ranking:
        auc = np.nan_to_num(areas(proba, stops, memberships(trace.truth, weight, cases.size)), nan=0.5)
    seen = steady = Figures(sums.loss / everyone, accuracy, recall[:, cases > 0].mean(axis=1), auc)
    if trial.policy.converges and not abstains:
        on_own_rows = None if training is None else projected(training, ends, decision_loss, scored_by)
        steady = smoothed(seen, projected(trace, stops, decision_loss, scored_by), on_own_rows)
    losses, *spreads = compute_merits(seen, steady, steady_error, trace.truth, decision_loss.ranking)
    changes = steady.accuracy - seen.accuracy, steady.mean_recall - seen.mean_recall
    return Curve(
        thresholds,
        most_risk,
        cost,
        cautious_cost=np.maximum(cost, on_training),
        accuracy=accuracy,
        undecided=(1 - sums.decided / everyone).clip(0) * abstains,
        recall=recall,
        discount=discount,
        steady_loss=losses.astype(np.float32),
        steady_error=steady_error.astype(np.float32),
        steady_recall=steady_recall.astype(np.float32),
        cautious_recall=(expected_recall * found_in_training).astype(np.float32),
        merits=np.column_stack([*changes, steady.auc, *spreads]).astype(np.float32),
        is_smooth=steady is not seen,
        independent_rows=float(min(independent_rows(trace.group), effective)),
        effective_rows=float(effective),
    )


def compute_answers(trace: Trace, loss: DecisionLoss, stops: Ints) -> tuple[Floats, Ints, Ints, Floats]:
    """Return the probabilities of the states in `stops`, and for each stop its row among those, its label and risk.

    Only those states are weighed, which are few.
    """
    is_reached = np.zeros(trace.worth.size, bool)
    is_reached[stops] = True
    proba, risks = loss.weigh(trace.answer[is_reached])
    label, risk = least_risk(risks)
    reached = (np.cumsum(is_reached) - 1)[stops]
    return proba, reached, label[reached], risk[reached]


def count_by_class(mask: Flags, y_encoded: Ints, class_count: int) -> Ints:
    """Return the counts of `mask`, with its last axis, of rows, replaced by one of classes."""
    order = np.argsort(y_encoded, stable=True)
    parts = np.split(mask[..., order], np.searchsorted(y_encoded[order], np.arange(1, class_count)), axis=-1)
    return np.stack([np.count_nonzero(part, axis=-1) for part in parts], axis=-1)


def compute_discount(cost: Floats, accuracy: Floats, optimism: Floats) -> Floats:
    """The bias is that of the best plan within each cost. One that already scores below it has that much less."""
    return (np.interp(cost, *optimism[:2]) - (np.maximum.accumulate(accuracy) - accuracy)).clip(0)


def compute_max_risk(risk: Floats, truth: Ints, decision_loss: DecisionLoss, undecided: Floats) -> Floats:
    """Return fraction x threshold: the least risk that at most each `undecided` fraction of the cases exceeds.

    `risk` is threshold x row.
    """
    if not undecided.any():
        return np.full((undecided.size, len(risk)), np.inf)
    weight = decision_loss.shift[truth]
    min_risk = _SURE * np.average(decision_loss.matrix.max(axis=1)[truth], weights=weight)
    weights = weight if np.ptp(weight) else None
    quantiles = np.quantile(risk, 1 - undecided, axis=1, weights=weights, method="inverted_cdf")
    return np.where(undecided[:, None] > 0, np.maximum(quantiles, min_risk), np.inf)


def independent_rows(group: Ints) -> float:
    """A rough count: the rows of a group are worth more than one row, and fewer than they are."""
    return float(np.sqrt(np.unique(group).size * group.size))


def effective_rows(right: Flags, group: Ints) -> float:
    """The rows over their design effect, where whole groups are right or wrong together; else infinity."""
    by_group = np.bincount(np.unique(group, return_inverse=True)[1], right - right.mean())
    effect = np.sum(by_group**2) / max(right.var() * right.size, 1e-9)
    return max(right.size / effect, by_group.size) if effect > _LARGE_EFFECT else np.inf


def select_thresholds(trace: Trace, continuations: Floats, min_rows: int, max_count: int = THRESHOLD_COUNT) -> Floats:
    """Return falling thresholds between which at least `min_rows` rows change their stop.

    With fewer, the difference between two points' statistics would describe those rows.
    """
    stride = 1 + continuations.size // _MAX_SORTED_STATES if max_count < THRESHOLD_COUNT else 1
    thresholds = thresholds_of(continuations[::stride], -(-trace.length.size // stride), max_count)
    if min_rows == 1:
        return thresholds
    stops = trace.stops(continuations, thresholds)
    selected = [0, 1]
    for index in range(2, thresholds.size - 1):
        if min(np.count_nonzero(stops[index] != stops[other]) for other in (selected[-1], -1)) >= min_rows:
            selected.append(index)
    return thresholds[np.union1d(selected, thresholds.size - 1)]


def thresholds_of(continuations: Floats, rows: int, max_count: int = THRESHOLD_COUNT) -> Floats:
    """Spaced so that each adds about the same share to the cost, and midway between the continuations seen."""
    seen = np.sort(continuations[np.isfinite(continuations)])[::-1]
    if seen.size == 0:
        return np.array([np.inf, -np.inf])
    passed = seen[np.geomspace(rows, rows + seen.size - 1, max_count).round().astype(np.int64) - rows]
    distinct = np.unique(seen)
    above = np.unique(np.searchsorted(distinct, passed))
    between = (distinct[above] + distinct[np.maximum(above - 1, 0)])[above > 0] / 2
    return np.concatenate([[np.inf, ONE_STEP], between[::-1], [-np.inf]])


def steady_loss(
    belief: Floats, truth: Ints, decision_loss: DecisionLoss, scored_by: Floats, expected: float = 0.25
) -> Floats:
    """Each case's loss with less noise: a close call is partly wrong, and the `expected` share goes by the belief."""
    proba, risks = decision_loss.weigh(belief)
    label, risk = least_risk(risks)
    soft = np.exp((risk[:, None] - risks) / (_HESITATION * np.mean(decision_loss.matrix.max(axis=1))))
    realised = np.einsum("sp,sp->s", soft, scored_by[truth]) / soft.sum(axis=1)
    return (1 - expected) * realised + expected * np.einsum("st,st->s", proba, scored_by.T[label])


def efficient(points: Sequence[OperatingPoint], rows: int, margin: float = 0.5) -> list[OperatingPoint]:
    """The plans that no cheaper plan beats, cheapest first.

    The best of several noisy curves looks too good, so the others must beat the leader by `margin` standard errors.
    Within one policy, a rise in the loss that chance could explain does not count against measuring more.
    Where the AUC counts, no plan ranks worse than a cheaper one, beyond chance.
    """
    first = ranking(points)[0]
    noise = loss_noise(points, rows)
    front: list[OperatingPoint] = []
    best = np.inf
    least_auc = -np.inf
    for point in sorted(points, key=lambda point: (point.cost, point.policy != first, point.steady_loss)):
        loss = point.steady_loss + (margin * noise if point.policy != first else 0)
        goes_on = front and front[-1].policy == point.policy and 0 < front[-1].cost < point.cost
        if loss < best + (_CHANCE * noise if goes_on else 0) and not point.merits.auc < least_auc:
            front.append(point)
            least_auc = max(least_auc, _least_auc(point, rows))
            best = min(best, loss)
    return front


def extended(front: list[OperatingPoint], points: Sequence[OperatingPoint], rows: int) -> list[OperatingPoint]:
    """The frontier, and past its end the plans of the policy that measures most and may be as good.

    Where the held-out rows cannot tell two plans apart, a budget is better spent than left.
    """
    bar = min(point.steady_loss for point in front) + _CHANCE * loss_noise(points, rows)
    beyond = [point for point in points if point.cost > _FURTHER * front[-1].cost > 0 and point.steady_loss < bar]
    beyond = [point for point in beyond if not point.merits.auc < _least_auc(front[-1], rows)]
    furthest = max(beyond, key=lambda point: point.cost, default=front[-1]).policy
    return front + sorted((point for point in beyond if point.policy == furthest), key=lambda point: point.cost)


def _least_auc(point: OperatingPoint, rows: int) -> float:
    return point.merits.auc - _CHANCE * point.merits.auc_spread / np.sqrt(rows)


def curve_points(points: Sequence[OperatingPoint], rows: int) -> list[OperatingPoint]:
    """The points of `curve_`."""
    return extended(efficient(points, rows), points, rows)


def loss_noise(points: Sequence[OperatingPoint], rows: float) -> float:
    """About the standard error of the difference between two good plans' losses on the same rows."""
    best = min(points, key=lambda point: point.steady_loss)
    return best.merits.loss_spread / np.sqrt(min(rows, best.merits.effective_rows))


def ranking(points: Sequence[OperatingPoint]) -> list[int]:
    """The policies, from the least loss plus cost to the most, on average over a wide range of exchange rates."""
    merit = {index: np.log(np.maximum(own, 0) + 1e-12).mean() for index, own in least_totals(points).items()}
    return sorted(merit, key=lambda index: merit[index])


def least_totals(points: Sequence[OperatingPoint]) -> dict[int, Floats]:
    """Each policy's least loss plus cost, at each of some exchange rates."""
    policy, cost, loss = np.array([(point.policy, point.cost, point.steady_loss) for point in points]).T
    # Rates are set by the cost of getting most of the way, so that they suit any table and currency. Lower
    # ones would rank by the flat end of the curve, which is mostly noise.
    span = loss.max() - loss.min()
    usual = max(cost[loss <= loss.min() + 0.1 * span].min(), 1e-3 * cost.max(), 1e-300)
    totals = loss + np.geomspace(0.02, 0.3, 9)[:, None] * span / usual * cost
    return {int(index): totals[:, policy == index].min(axis=1) for index in np.unique(policy)}
