"""Which candidates stay in the running, going by their held-out paths so far."""

from collections.abc import Mapping
from enum import Enum
from typing import Any

import numpy as np

from suffice.arrays import Floats
from suffice.engine.decision_loss import DecisionLoss
from suffice.engine.policy import Policy
from suffice.goals.curves import (
    OperatingPoint,
    all_points,
    efficient,
    extended,
    independent_rows,
    least_totals,
    loss_noise,
    ranking,
)
from suffice.goals.trial import Trial
from suffice.training.candidates import Candidate

_LARGE_BYTES = 2**21
# Standard errors by which a candidate must beat a steadier one in the end. The best point of a noisy curve owes about
# one to chance. With few rows, a fluke is likelier than a real gain, and would change the plan most.
_STEADIER_MARGINS = {300: 3.5, 2000: 2.25, 5000: 1.25}  # by the count of rows
_MANY_ROWS = 2000  # with fewer, chance would let almost any model match another


class Stage(Enum):
    """Its value is the margin, in standard errors, by which another candidate must beat the leader to stay."""

    FIRST = -1.0  # the benefit of the doubt
    MIDDLE = 0.0
    LAST = 0.5


_SHARE_OF_MARGIN = {Stage.FIRST: 0.6, Stage.MIDDLE: 0.85, Stage.LAST: 1.0}


def survivors(
    trials: Mapping[Candidate, Trial[Policy]], decision_loss: DecisionLoss, stage: Stage, rows: int
) -> list[Candidate]:
    """The leader, and a few candidates with a place on the frontier. The table has this many `rows`."""
    candidates = list(trials)
    if len(candidates) == 1:
        return candidates
    points = all_points(trials.values(), decision_loss)
    group = trials[candidates[0]].held_out.group
    chance = loss_noise(points, independent_rows(group))
    losses = _losses(points, len(candidates))
    out = _no_better_for_being_larger(candidates, losses, chance)
    usual = np.interp(rows, list(_STEADIER_MARGINS), list(_STEADIER_MARGINS.values()))
    margin = np.array([own.margin or usual for own in candidates]) * _SHARE_OF_MARGIN[stage]
    out |= _no_better_than_a_steadier(candidates, points, losses, margin * chance)
    if stage is Stage.LAST and group.size >= _MANY_ROWS:
        out |= _matched_by_a_smaller(list(trials.values()), losses, chance)
    points = [point for point in points if point.policy not in out]
    first, *others = ranking(points)
    front = efficient(points, group.size, stage.value)
    # All candidates are much alike while they know next to nothing, so that part of the curve keeps none of them.
    useful = front[-1].steady_loss + 0.25 * (front[0].steady_loss - front[-1].steady_loss)
    placed = {point.policy for point in front if point.steady_loss <= useful}
    frugal = {point.policy for point in front if _is_frugal(point, points, first)}
    most_accurate = min(front, key=lambda point: point.steady_loss).policy
    # Candidates that tie are as good as each other, so few need stay: one more while the rows are few.
    runners_up = [own for own in others if own in placed][: 2 if stage is Stage.FIRST else 1]
    kept = {first, most_accurate, *runners_up, *[own for own in others if own in frugal][:1]}
    if stage is Stage.LAST:
        kept.add(extended(front, points, group.size)[-1].policy)
    else:  # or one that led by luck on a few rows would have nothing left to beat on them all
        steadier = {candidates[index].yields_to for index in kept}
        kept.update([own for own in (first, *others) if candidates[own].fit in steadier][:1])
    return [candidate for index, candidate in enumerate(candidates) if index in kept]


def _losses(points: list[OperatingPoint], candidates: int) -> Floats:
    """Candidate x cost: the least loss within each cost that any plan has."""
    policy, cost, loss = np.array([(point.policy, point.cost, point.steady_loss) for point in points]).T
    each = (policy == index for index in range(candidates))
    return np.array([np.interp(np.unique(cost), cost[own], np.minimum.accumulate(loss[own])) for own in each])


def _no_better_for_being_larger(candidates: list[Candidate], losses: Floats, chance: float) -> set[int]:
    """These get no benefit of the doubt, since keeping them in would take most of the fit's time."""
    return {
        index
        for index, candidate in enumerate(candidates)
        if (losses[[own.fit == candidate.must_beat for own in candidates], -1] <= losses[index, -1] + chance).any()
    }


def _no_better_than_a_steadier(
    candidates: list[Candidate], points: list[OperatingPoint], losses: Floats, margin: Floats
) -> set[int]:
    """Were ties broken by the held-out rows, the plan would change with the seed."""
    totals = least_totals(points)
    figures = np.array([(totals[index].mean(), own[-1]) for index, own in enumerate(losses)])
    steadier = (figures[[own.fit == candidate.yields_to for own in candidates]] for candidate in candidates)
    return {at for at, own in enumerate(steadier) if own.size and (own.min(axis=0) <= figures[at] + margin[at]).all()}


def _matched_by_a_smaller(trials: list[Trial], losses: Floats, chance: float) -> set[int]:
    """Large models that a far smaller, and so quicker, one matches at every cost, give or take chance."""
    evidence: list[Any] = [trial.policy.parts.evidence for trial in trials]
    size = np.array([sum(getattr(field, "nbytes", 0) for field in own) for own in evidence])
    return {
        int(index)
        for index in np.flatnonzero(size >= _LARGE_BYTES)
        if (losses[4 * size <= size[index]] <= losses[index] + chance / 2).all(axis=1).any()
    }


def _is_frugal(point: OperatingPoint, points: list[OperatingPoint], first: int) -> bool:
    """Whether this plan serves a budget too small for any of the leader's."""
    return 0 < point.cost < 0.9 * min((own.cost for own in points if own.policy == first and own.cost > 0), default=0)
