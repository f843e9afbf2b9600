"""Certifies a plan on rows that were kept from fitting, by Learn then Test (Angelopoulos and others, 2021).

The out-of-fold figures put the plans in a sequence, safest first. Each is then tested on the rows set aside, and the
last to pass before any fails is taken. A plan that breaks a promise is passed with at most the chance
1 - confidence, however long the sequence and however many promises must hold at once.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from suffice.arrays import Floats, Ints, Labels
from suffice.errors import SufficeError, listed, note
from suffice.goals.bounds import Sample
from suffice.goals.choice import affordable, choose
from suffice.goals.failure_counts import CertificationSet, FailureCounts
from suffice.goals.goal import DEFAULT_TOLERANCE, Goal
from suffice.goals.operating_point import OperatingPoint
from suffice.runtime.stored import stored

SET_ASIDE = 1 / 3
_LEANINGS = 9  # times that a class's weight may double
_LEVELS = 40
_NOTABLE_EFFECT = 1.2  # a design effect that a refusal names
_FURTHER = 4.0  # standard errors by which a plan may look too bad, and still be tested
_STEP = 0.5  # between the margins of two plans in the sequence, in standard errors
_GAPS_HINT = (
    " A row that needs an empty cell counts as a failure, since new cases may or may not have such gaps. To say which, "
    "fit with gaps='not ordered' or gaps='unavailable' (--gaps)."
)


@stored("Promise", "error min_recall abstain confidence grouped units left_out", added="class_prior of_model")
@dataclass(frozen=True)
class Promise:
    error: float | None
    min_recall: dict[Any, float]
    abstain: float | None
    confidence: float
    grouped: bool
    units: int  # the independent rows or groups that it was tested on
    left_out: tuple[Any, ...]  # classes that were not among them
    class_prior: dict[Any, float] | None = None  # the shares that the promised error assumes
    of_model: bool = False  # whether the labels are the decisions of a model that the plan imitates

    def __str__(self) -> str:
        claims = [f"finds at least {_percent(share)} of {str(name)!r}" for name, share in self.min_recall.items()]
        if self.of_model:
            claims = [
                f"keeps at least {_percent(share)} of the model's answers {str(name)!r}"
                for name, share in self.min_recall.items()
            ]
            if self.error is not None:
                claims.insert(0, f"gives the model's decision in at least {_percent(1 - self.error)} of new cases")
        elif self.error is not None:
            claims.insert(0, f"errs on at most {_percent(self.error)} of {'decided' if self.abstain else 'new'} cases")
        if self.class_prior is not None:
            shares = ", ".join(f"{_percent(share)} {str(name)!r}" for name, share in self.class_prior.items())
            claims[0] += f", if they are {shares},"[: None if len(claims) > 1 else -1]
        if self.abstain:
            claims.append(f"leaves at most {_percent(self.abstain)} undecided")
        unit = "groups" if self.grouped else "rows"
        return (
            f"With {_percent(self.confidence)} confidence, the plan {' and '.join(claims)}"
            f"{', on average over new groups, each weighted alike' if self.grouped else ''} "
            f"(tested on {self.units:,} {unit} kept from fitting)."
            + (f" Nothing is promised for {listed(self.left_out)}." if self.left_out else "")
        )


@dataclass(frozen=True)
class _Finding:
    """What the rows set aside say about one promise."""

    name: str
    unit: str
    allowed: float
    bound: float
    seen: float
    sample: Sample | None  # None if the bound is a sum over the classes
    trials: int
    is_recall: bool = False

    def refusal(self, confidence: float, is_external: bool) -> str:
        def shown(rate: float) -> str:
            return f"{1 - rate if self.is_recall else rate:.4g}"

        best = f"the best that can be promised is {shown(np.ceil(self.bound * 1000) / 1000)}"
        rows = f"{self.trials:,} {self.unit} {'to certify on' if is_external else 'set aside'}"
        text = f"{self.name}={shown(self.allowed)} cannot be promised: with {rows}, {best}."
        if self.sample is not None and self.sample.design_effect > _NOTABLE_EFFECT:
            worth = round(self.trials / self.sample.design_effect)
            text += f" They count as {worth:,} independent ones, since some are copies, in runs, or have filled gaps."
        needed = self.sample and self.seen < self.allowed and self.sample.needed(self.allowed, confidence)
        if self.sample is None and self.seen < self.allowed:
            return f"{text} The safest plan reached {shown(self.seen)} on them, so more rows of each class would help."
        if not needed:
            return f"{text} The safest plan reached {shown(self.seen)} on them, so ask for less or add better features."
        needed = max(needed, self.trials + 1)
        if is_external:
            return f"{text} It would take at least {needed:,}."
        more = int(np.ceil((needed - self.trials) / SET_ASIDE))
        return f"{text} It would take at least {needed:,} set aside: about {more:,} more {self.unit} in the table."


class Candidates(NamedTuple):
    """The points that can be tested for a goal."""

    points: list[OperatingPoint]
    count_failures: Callable[[OperatingPoint], FailureCounts]
    refusal_hint: str = ""  # a sentence, with a space before it, for when none passes


def certify(
    candidates: Candidates,
    units: CertificationSet,
    goal: Goal,
    classes: Labels,
    class_counts: Ints,
    exact: OperatingPoint | None,
) -> tuple[OperatingPoint, Promise]:
    """`class_counts` is of the held-out rows. If no candidate passes, take the `exact` point or raise."""
    if goal.abstain and units.has_unexplained_gaps:
        raise SufficeError(f"abstain cannot be promised while the table's empty cells are unexplained.{_GAPS_HINT}")
    passed = exact
    pool = affordable(candidates.points, goal)
    # With an exact plan, errors only grow as cases stop sooner, so it costs nothing to test every step of the way.
    nested = exact is not None and goal.min_recall is None
    for point in pool[::-1] if nested else _safest_first(pool, goal, class_counts, exact is not None):
        findings = _test(candidates.count_failures(point), units, point, goal, classes)
        failed = [finding for finding in findings if finding.bound > finding.allowed]
        if failed and passed is None:
            refusals = " ".join(finding.refusal(goal.confidence, units.is_external) for finding in failed)
            raise SufficeError(refusals + _GAPS_HINT * units.has_unexplained_gaps + candidates.refusal_hint)
        if failed:
            break
        passed = point
    assert passed is not None  # the plan that measures nothing is always in reach, so the sequence is never empty
    labels = classes.tolist()
    recalls = {labels[index]: float(limit) for index, limit in _recall_limits(goal)}
    left_out = tuple(classes[units.row_counts[1:] == 0].tolist())
    assumed = None if goal.class_prior is None or goal.error is None else goal.class_prior.tolist()
    shares = assumed and dict(zip(labels, assumed, strict=True))
    claims = goal.error, recalls, goal.abstain or None, goal.confidence
    return passed, Promise(*claims, units.is_grouped, units.group_count, left_out, shares)


def warn_of_promise_cost(promised: OperatingPoint, unconstrained: OperatingPoint, goal: Goal) -> None:
    """Warn if `min_recall` has cost more accuracy than the goal allows. `unconstrained` is the choice without it."""
    tolerance = DEFAULT_TOLERANCE if goal.tolerance is None else goal.tolerance
    is_about_accuracy = goal.objective == "accuracy" and goal.mistake_costs is None and goal.threshold is None
    if is_about_accuracy and unconstrained.accuracy - promised.accuracy > tolerance + 2 * unconstrained.noise:
        aim = f"tolerance={tolerance:g}" if goal.budget is None else f"budget={goal.budget:g}"
        figures = [f"{point.accuracy:.1%} at a mean cost of {point.cost:.4g}" for point in (promised, unconstrained)]
        note(f"min_recall overrides {aim}: the accuracy is {figures[0]}, and without it {figures[1]}.", depth=4)


def _recall_limits(goal: Goal) -> list[tuple[int, float]]:
    return [] if goal.min_recall is None else [(index, limit) for index, limit in enumerate(goal.min_recall) if limit]


def _safest_first(pool: list[OperatingPoint], goal: Goal, count: Ints, further: bool) -> Iterator[OperatingPoint]:
    """The goal's own choice among the plans that keep a margin, for ever smaller margins, or `further`."""
    safety = np.array([_margins(point, goal, count).min() for point in pool])
    # Where no plan looks good enough, the safest still gets its test, and is the one that the refusal describes.
    most = safety.max()
    least = min(-_FURTHER * further, safety.max())
    last = None
    # Plans that are about as safe get one test between them: any that fails by chance would end the sequence.
    for level in np.linspace(most, least, int(np.clip((most - least) / _STEP, 0, _LEVELS)) + 1 + (most > least)):
        point = choose([point for point, own in zip(pool, safety, strict=True) if own >= level], goal, count)
        if point is not last:
            yield (last := point)


def _margins(point: OperatingPoint, goal: Goal, count: Any) -> Floats:
    """By how many standard errors each class's recall, and last the error, looks better than promised."""
    margins = np.full(count.size + 1, 1e9)
    for index, limit in _recall_limits(goal):
        if count[index]:
            margins[index] = (point.steady_recall[index] - limit) * np.sqrt(count[index] / limit / (1 - limit))
    if goal.error is not None:
        margins[-1] = (goal.error - point.steady_error) * np.sqrt(count.sum() / goal.error / (1 - goal.error))
    return margins


def list_leaning_points(
    points: list[OperatingPoint],
    goal: Goal,
    class_counts: Ints,
    compute_points: Callable[[Floats], list[OperatingPoint]],
) -> list[OperatingPoint]:
    """Return more plans, which lean ever further towards the classes whose promised recall is most in doubt.

    `compute_points` gives the points under some weights of the classes.
    """
    if goal.min_recall is None or goal.threshold is not None:
        return []
    class_weights = np.ones(class_counts.size)
    leaning_points = []
    for _ in range(_LEANINGS):
        best = min(affordable(points, goal), key=lambda point: point.steady_loss)
        margins = _margins(best, goal, class_counts)[:-1]
        doubtful = (goal.min_recall > 0) & (margins <= margins.min() + 1)
        if doubtful.all():
            doubtful = margins < margins.max()
        class_weights = class_weights * np.where(doubtful, 2, 1)
        points = compute_points(class_weights)
        leaning_points += points
    return leaning_points


def _test(
    counts: FailureCounts, units: CertificationSet, point: OperatingPoint, goal: Goal, classes: Labels
) -> Iterator[_Finding]:
    unit = "groups" if units.is_grouped else "rows"

    def find(name: str, allowed: float, sample: Sample, confidence: float) -> _Finding:
        trials = round(sample.counted) if sample.group_moments is None else sample.unit_count
        return _Finding(name, unit, allowed, sample.bound(confidence), sample.rate, sample, trials)

    def misses(index: int, allowed: float, confidence: float) -> _Finding:
        name = repr(str(classes[index]))
        finding = find(f"min_recall[{name}]", allowed, counts.get_miss_sample(units, index), confidence)
        return replace(finding, unit=f"{unit} of {name}", is_recall=True)

    if goal.error is not None:
        overall = find("error", goal.error, counts.get_error_sample(units), goal.confidence)
        if goal.class_prior is not None:
            # The rows are not drawn from that population, so each class is bounded alone and the chances add up.
            each = [misses(index, 1, 1 - (1 - goal.confidence) / classes.size) for index in range(classes.size)]
            bound, seen = goal.class_prior @ np.array([(finding.bound, finding.seen) for finding in each])
            overall = replace(overall, bound=bound, seen=seen, sample=None)
        yield overall
    for index, limit in _recall_limits(goal):
        yield misses(index, 1 - limit, goal.confidence)
    if goal.abstain and np.isfinite(point.most_risk):
        yield find("abstain", goal.abstain, counts.get_undecided_sample(units), goal.confidence)


def _percent(share: float) -> str:
    return f"{share * 100:.{4 if share < 0.999 else 8}g}%"
