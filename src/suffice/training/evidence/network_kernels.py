"""The kernels that train the network: walk a batch of rows, and say what each head should have answered."""

from typing import NamedTuple

import numpy as np
from numpy import float32

from suffice.arrays import Floats, Ints
from suffice.engine.evidence.network import Network, Workspace, gain_unit
from suffice.runtime.compiled import inlined, inner, kernel
from suffice.runtime.simd import WIDTH, at_least, load, store, zeros
from suffice.runtime.vector_math import quick_exp, quick_log

_DISCOUNT = 0.8  # of a two-step gain, so that noise in it does not outbid a sure one-step gain
_AHEAD_WEIGHT = 3.0  # a two-step head is taught only when its feature is taken, so its error counts more


class Batch(NamedTuple):
    places: Ints  # row x feature: the bin, or -1 for a gap or a feature withheld from this walk
    label: Ints
    weight: Floats
    forced: Floats  # row x step: a draw from [0, 1) that picks the feature at random, or -1 to let the network pick
    # What the walks fill in, for each row and step:
    taken: Ints
    hidden: Floats
    class_error: Floats
    gain_error: Floats


class Scratch(NamedTuple):
    price: Floats
    class_weight: Floats
    likeness: Floats
    # Scratch:
    belief: Floats
    focus: Floats
    gain: Floats
    open: Floats  # 1 or 0; like `rows`, padded to whole vectors
    rows: Floats  # unit x feature: the table's rows for one case's values
    logits: Floats  # class x lane
    active: Floats  # unit x lane


@kernel
def walk_batch(network: Network, work: Workspace, batch: Batch, scratch: Scratch, teach_gains: int) -> None:
    """Fill in the batch. The gain heads are taught on its first `teach_gains` rows, as that is the expensive part."""
    features = scratch.price.size
    steps = batch.taken.shape[1]
    for row in range(batch.label.size):
        network.reset(work)
        for feature in range(features):
            scratch.open[feature] = batch.places[row, feature] >= 0
        if row < teach_gains:
            _gather_rows(network, batch.places[row], scratch.rows)
        last = -1
        last_gain = 0.0
        last_unit = 1.0
        last_ahead = 0.0
        for step in range(steps):
            mean_weight = _note_state(network, work, batch, scratch, row, step)
            network.expected_gain(work, scratch.focus, scratch.likeness, scratch.gain)
            unit = gain_unit(scratch.focus, scratch.likeness) * mean_weight
            if row < teach_gains:
                _teach_gains(network, work, batch, scratch, row, step, mean_weight)
                follower = _best_open(work.heads, scratch)
                if last >= 0 and follower >= 0:
                    share = scratch.price[last] / (scratch.price[last] + scratch.price[follower])
                    both = _DISCOUNT * share * (last_gain + unit * work.heads[follower]) / last_unit
                    error = _AHEAD_WEIGHT * batch.weight[row] * last_unit * (last_ahead - both)
                    batch.gain_error[row, step - 1, scratch.open.size + last] = error
            forced = batch.forced[row, step]
            last = _best_open(scratch.gain, scratch) if forced < 0 else _any_open(forced, scratch)
            batch.taken[row, step] = last
            if last < 0:
                break
            last_gain = unit * work.heads[last]
            last_unit = unit
            last_ahead = work.heads[scratch.open.size + last]
            scratch.open[last] = 0
            network.add(work, last, batch.places[row, last])


@inner
def _note_state(network: Network, work: Workspace, batch: Batch, scratch: Scratch, row: int, step: int) -> float:
    network.believe(work, scratch.belief)
    for unit in range(work.total.size):
        batch.hidden[row, step, unit] = at_least(work.total[unit], float32(0))
    mean_weight = 0.0
    for label in range(scratch.belief.size):
        batch.class_error[row, step, label] = batch.weight[row] * (scratch.belief[label] - (label == batch.label[row]))
        mean_weight += scratch.belief[label] * scratch.class_weight[label]
    for label in range(scratch.belief.size):
        scratch.focus[label] = scratch.belief[label] * scratch.class_weight[label] / mean_weight
    return mean_weight


@inner
def _gather_rows(network: Network, places: Ints, rows: Floats) -> None:
    for feature in range(places.size):
        for unit in range(rows.shape[0]):
            rows[unit, feature] = network.table[feature, max(places[feature], 0), unit]


@inner
def _teach_gains(
    network: Network, work: Workspace, batch: Batch, scratch: Scratch, row: int, step: int, mean_weight: float
) -> None:
    """A training row has every value, so each open feature's gain on the true class can be read off at once."""
    truth = batch.label[row]
    logits = scratch.logits
    active = scratch.active
    unit = gain_unit(scratch.focus, scratch.likeness) * mean_weight
    before = 1e-6
    for label in range(scratch.focus.size):
        before += _likeness(scratch, truth, label) * scratch.focus[label]
    for feature in range(0, scratch.open.size, WIDTH):
        for hidden in range(active.shape[0]):
            store(active, (hidden, 0), at_least(work.total[hidden] + load(scratch.rows, (hidden, feature)), 0))
        top = zeros() - np.inf
        total = zeros()
        alike = zeros()
        for label in range(scratch.focus.size):
            # Two sums, so that neither waits on itself.
            even = zeros() + network.class_bias[label]
            odd = zeros()
            for hidden in range(0, active.shape[0], 2):
                even += network.to_class[label, hidden] * load(active, (hidden, 0))
                odd += network.to_class[label, hidden + 1] * load(active, (hidden + 1, 0))
            store(logits, (label, 0), even + odd)
            top = at_least(top, even + odd)
        for label in range(scratch.focus.size):
            odds = scratch.class_weight[label] * quick_exp(load(logits, (label, 0)) - top)
            total += odds
            alike += _likeness(scratch, truth, label) * odds
        gained = scratch.class_weight[truth] * (quick_log(alike / total + 1e-6) - quick_log(before))
        error = batch.weight[row] * (unit * load(work.heads, (feature,)) - gained) * load(scratch.open, (feature,))
        store(batch.gain_error, (row, step, feature), error)


@inlined
def _likeness(scratch: Scratch, truth: int, label: int) -> float32:
    return scratch.likeness[truth, label] if scratch.likeness.size else float32(label == truth)


@inner
def _best_open(gain: Floats, scratch: Scratch) -> int:
    best = -1
    most = -np.inf
    for feature in range(scratch.price.size):
        if gain[feature] > most * scratch.price[feature] and scratch.open[feature]:
            best = feature
            most = gain[feature] / scratch.price[feature]
    return best


@inner
def _any_open(draw: float, scratch: Scratch) -> int:
    left = 0.0
    for is_open in scratch.open:
        left += is_open
    skip = min(np.floor(draw * left), left - 1)
    for feature in range(scratch.price.size):
        skip -= scratch.open[feature]
        if skip < 0 and left:
            return feature
    return -1


@kernel
def back_propagate(batch: Batch, gradient: Floats, to_table: Floats, to_start: Floats, running: Floats) -> None:
    """Back-propagate through the running sum: a value answers for every step after it."""
    for row in range(gradient.shape[0]):
        for unit in range(running.size):
            running[unit] = 0
        for step in range(gradient.shape[1] - 1, -1, -1):
            feature = batch.taken[row, step - 1] if step else 0
            if feature < 0:
                continue
            target = to_table[feature, batch.places[row, feature]] if step else to_start
            hidden = batch.hidden[row, step]
            own = gradient[row, step]
            for unit in range(running.size):
                running[unit] += own[unit] if hidden[unit] > 0 else float32(0)
                target[unit] += running[unit]
