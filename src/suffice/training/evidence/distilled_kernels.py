"""The kernels that train the distilled evidence's network, on its own walks through the teacher's rows."""

from typing import NamedTuple

import numpy as np
from numpy import float32

from suffice.arrays import Floats, Ints
from suffice.engine.evidence.distilled import MEAN, RISK, VARIANCE, Distilled, Weights, Workspace, risk_of
from suffice.runtime.compiled import inlined, kernel
from suffice.runtime.simd import WIDTH, at_least, at_most, load, root, store, total, zeros
from suffice.training.evidence.adam import adam_step


class Examples(NamedTuple):
    knot: Ints  # row x feature: the knot under the value, or -1 for a gap
    share: Floats  # of the way to the next knot
    risk: Floats  # the teacher's
    weight: Floats
    thrift: Floats  # for each feature, one over its price


class Walks(NamedTuple):
    """Round x walk."""

    row: Ints
    steps: Ints
    seed: Ints
    rate: Floats  # for each round
    explore: float  # the share of steps that are taken at random
    withhold: float  # the most features that a walk lacks, as a share
    taught: int  # walks of a round that teach the gains, as that is the expensive part
    decay: float


class Scratch(NamedTuple):
    values: Floats  # all the weights, end to end
    slope: Floats
    moments: Floats
    slopes: Weights  # views of `slope`
    belief: Floats
    gain: Floats
    open: Floats  # 1 or 0, padded like the next three
    seen: Floats  # one row's transformed values
    rows: Floats  # unit x feature: what each of its values adds to the network
    error: Floats  # of each gain
    taken: Ints
    to_total: Floats  # step x unit: the slope of that step's losses


@kernel
def train(student: Distilled, work: Workspace, examples: Examples, walks: Walks, scratch: Scratch) -> None:
    for done in range(walks.rate.size):
        for index in range(scratch.slope.size):
            scratch.slope[index] = 0
        for walk in range(walks.row.shape[1]):
            add_slopes(student, work, examples, walks, scratch, done, walk)
        rate = walks.rate[done]
        warm = np.sqrt(1 - 0.99 ** (done + 1))
        adam_step(scratch.values, scratch.slope, scratch.moments, float32(rate * warm), float32(rate * walks.decay))


@inlined
def add_slopes(
    student: Distilled, work: Workspace, examples: Examples, walks: Walks, scratch: Scratch, done: int, walk: int
) -> None:
    """Walk one row, and add the slopes of the losses at each of its steps."""
    row = walks.row[done, walk]
    knot = examples.knot[row]
    seed, draw = _draw(walks.seed[done, walk])
    withheld = walks.withhold * draw * draw
    for feature in range(knot.size):
        seed, draw = _draw(seed)
        scratch.open[feature] = knot[feature] >= 0 and draw >= withheld
    if walk < walks.taught:
        _gather(student, knot, examples.share[row], scratch)
    student.reset(work)
    steps = 0
    while True:
        student.believe(work, scratch.belief)
        error = examples.weight[row] * (work.score[RISK] - examples.risk[row])
        _slope_of_risk(student.weights, work, scratch, steps, error)
        feature = -1
        if steps < walks.steps[done, walk]:
            student.expected_gain(work, scratch.belief, scratch.belief, scratch.gain)
            if walk < walks.taught:
                _slope_of_gains(student, work, scratch, steps, examples.weight[row])
            seed, draw = _draw(seed)
            feature = _choose(scratch, examples.thrift, draw / walks.explore)
        _through_units(student, work, scratch, steps)
        if feature < 0:
            break
        scratch.open[feature] = 0
        scratch.taken[steps] = feature
        steps += 1
        student.condition(work, feature, knot[feature], examples.share[row, feature])
    _back_propagate(knot, examples.share[row], steps, scratch)


@inlined
def _draw(seed: int) -> tuple[int, float]:
    """Lehmer's generator: the next seed, and a number from 0 to 1."""
    seed = seed * 48271 % 2147483647
    return seed, seed / 2147483647


@inlined
def _choose(scratch: Scratch, thrift: Floats, draw: float) -> int:
    """The open feature with most gain for its price. If `draw` is under 1, it picks one at random instead."""
    best = -1
    most = float32(0)
    for feature in range(thrift.size):
        worth = (scratch.gain[feature] * thrift[feature] + float32(1e-30)) * scratch.open[feature]
        if worth > most:
            best, most = feature, worth
    if draw < 1 and scratch.open[int(draw * thrift.size)]:
        return int(draw * thrift.size)
    return best


@inlined
def _gather(student: Distilled, knot: Ints, share: Floats, scratch: Scratch) -> None:
    table = student.weights.table
    for feature in range(knot.size):
        low, part = max(knot[feature], 0), share[feature]
        scratch.seen[feature] = student.transform[low] + part * (student.transform[low + 1] - student.transform[low])
        for unit in range(scratch.rows.shape[0]):
            scratch.rows[unit, feature] = table[low, unit] + part * (table[low + 1, unit] - table[low, unit])


@inlined
def _slope_of_risk(weights: Weights, work: Workspace, scratch: Scratch, step: int, error: float32) -> None:
    to_odds = scratch.slopes.to_odds
    for unit in range(0, to_odds.size, WIDTH):
        store(to_odds, (unit,), load(to_odds, (unit,)) + error * load(work.hidden, (unit,)))
        store(scratch.to_total, (step, unit), error * load(weights.to_odds, (unit,)))
    for unit in range(to_odds.size, work.hidden.size, WIDTH):
        store(scratch.to_total, (step, unit), zeros())


@inlined
def _slope_of_gains(student: Distilled, work: Workspace, scratch: Scratch, step: int, weight: float32) -> None:
    """The row has every value, so how far each would move the risk can be read off at once."""
    weights = student.weights
    own = weights.to_odds.size
    risk = work.score[RISK]
    spread = risk * (float32(1) - risk)
    for feature in range(0, scratch.open.size, WIDTH):
        pull = load(work.pull, (feature,))
        slope = pull / load(work.variance, (feature,))
        mean = work.score[MEAN] + slope * (load(scratch.seen, (feature,)) - load(work.mean, (feature,)))
        moved = mean - student.score[MEAN]
        correction = zeros()
        for unit in range(own):
            added = load(scratch.rows, (unit, feature)) + moved * weights.from_mean[unit]
            correction += weights.to_odds[unit] * at_least(work.total[unit] + added, 0)
        after = risk_of(mean, work.score[VARIANCE] - slope * pull, correction)
        middle = (after + after + risk * float32(4)) * float32(1 / 6)
        # Twice the divergence of the two risks, very nearly.
        gained = (after - risk) * (after - risk) / (middle * (1 - middle))
        expected = spread * load(work.change, (feature,))
        # The slope of a Poisson loss, scaled so that small gains are learned nearly as soon as large ones.
        error = (expected - gained) / root(load(work.change, (feature,)) + 1e-6)
        store(scratch.error, (feature,), at_most(at_least(error, -3), 3) * weight * load(scratch.open, (feature,)))
    to_gain = scratch.slopes.to_gain
    units = to_gain.shape[0] - 1
    for unit in range(units + 1):
        hidden = work.hidden[own + unit] if unit < units else float32(1)
        if hidden > 0:
            back = zeros()
            for feature in range(0, scratch.open.size, WIDTH):
                error = load(scratch.error, (feature,))
                back += error * load(weights.to_gain, (unit, feature))
                store(to_gain, (unit, feature), load(to_gain, (unit, feature)) + hidden * error)
            if unit < units:
                scratch.to_total[step, own + unit] = total(back)


@inlined
def _through_units(student: Distilled, work: Workspace, scratch: Scratch, step: int) -> None:
    moved = work.score[MEAN] - student.score[MEAN]
    from_mean = scratch.slopes.from_mean
    for unit in range(0, work.hidden.size, WIDTH):
        active = at_most(load(work.hidden, (unit,)) * 1e30, 1)
        slope = load(scratch.to_total, (step, unit)) * active
        store(scratch.to_total, (step, unit), slope)
        store(from_mean, (unit,), load(from_mean, (unit,)) + moved * slope)


@inlined
def _back_propagate(knot: Ints, share: Floats, steps: int, scratch: Scratch) -> None:
    """A value answers for every step after it."""
    table, start = scratch.slopes.table, scratch.slopes.start
    for unit in range(0, start.size, WIDTH):
        running = zeros()
        for step in range(steps, 0, -1):
            running += load(scratch.to_total, (step, unit))
            feature = scratch.taken[step - 1]
            low, upper = knot[feature], share[feature] * running
            store(table, (low, unit), load(table, (low, unit)) + running - upper)
            store(table, (low + 1, unit), load(table, (low + 1, unit)) + upper)
        store(start, (unit,), load(start, (unit,)) + running + load(scratch.to_total, (0, unit)))
