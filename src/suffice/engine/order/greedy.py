"""Each case's own order: next comes the feature with the most expected gain for its price."""

from typing import Any, NamedTuple

import numpy as np

from suffice.arrays import Floats, Ints
from suffice.data.cost_model import SLACK, UNCHOSEN, CostModel, Ledger
from suffice.data.links import PANEL
from suffice.engine.evidence.protocol import Evidence
from suffice.engine.order.choice_cache import UNCACHED, ChoiceCache
from suffice.engine.order.loss_weights import LossWeights
from suffice.runtime.compiled import inlined, inner, method
from suffice.runtime.stored import stored
from suffice.runtime.validation import Sizes, demand, demand_within

_FREE = 1e-6  # stands in for a price of zero, relative to `unit`
_SUBSTITUTE = 0.2  # a test can stand in for a failed one if it has this share of its gain
MEAN_WEIGHT, UNCERTAINTY, _GAINS_KNOWN, _LAST_WORTH, _LOST_GAIN, _LOST_WORTH, _OWED = range(7)
_NODE, _LAST = range(2)


class Workspace(NamedTuple):
    focus: Floats
    gain: Floats
    worth: Floats
    notes: Floats
    node: Ints  # in the cache, and the last feature that was chosen


@stored("Greedy", "stakes=loss_weights book=cache unit cheapest afford most_steps least_gain", added="substitutes")
class Greedy(NamedTuple):
    loss_weights: LossWeights
    cache: ChoiceCache
    unit: float  # a typical price; worth is gain per this much, so it does not depend on the currency
    cheapest: float
    afford: float  # no feature is chosen that would take a case's cost past this
    most_steps: int
    least_gain: float  # under this much uncertainty, nothing is worth having
    substitutes: bool = False  # whether a case makes up for a failed test with others, whatever their price

    def workspace(self) -> Workspace:
        features = self.cache.gain.shape[1]
        gain, worth = np.empty(features, np.float32), np.empty(features)
        return Workspace(np.empty(self.loss_weights.weight.size), gain, worth, np.zeros(7), np.zeros(2, np.int64))

    @method
    def reset(self, order_work: Workspace) -> None:
        order_work.node[_NODE] = 0 if self.cache.feature.size else UNCACHED
        order_work.node[_LAST] = -1
        order_work.notes[_OWED] = order_work.notes[_LOST_GAIN] = 0

    @method
    def observe(self, order_work: Workspace, feature: int, value: float) -> None:
        order_work.node[_NODE] = self.cache.follow(order_work.node[_NODE], feature, value)
        order_work.node[_LAST] = -1
        if order_work.notes[_OWED] > 0:
            order_work.notes[_OWED] -= max(order_work.gain[feature], 0.0)

    @method
    def lose(self, order_work: Workspace, ledger: Ledger) -> None:
        last = order_work.node[_LAST]
        notes = order_work.notes
        if self.substitutes and last >= 0 and not ledger.open[last]:
            gain = min(order_work.gain[last], notes[UNCERTAINTY])
            if notes[_OWED] <= 0 or gain > notes[_LOST_GAIN]:
                notes[_LOST_GAIN] = gain
                notes[_LOST_WORTH] = notes[_LAST_WORTH]
                notes[_OWED] = 2 / 3 * gain

    @method
    def consider(self, order_work: Workspace, belief: Floats) -> float:
        mean_weight, uncertainty = self.loss_weights.tilt(belief, order_work.focus)
        order_work.notes[MEAN_WEIGHT] = mean_weight
        order_work.notes[UNCERTAINTY] = uncertainty
        order_work.notes[_GAINS_KNOWN] = 0
        most = mean_weight * uncertainty
        return most / (self.cheapest / self.unit + _FREE) if most > self.least_gain else 0.0

    @method
    def choose(
        self, order_work: Workspace, evidence: Evidence, work: Any, costs: CostModel, ledger: Ledger
    ) -> tuple[int, float, float]:
        if ledger.steps[0] - ledger.steps[UNCHOSEN] >= self.most_steps:
            return 0, 0.0, 0.0  # features are left, but this evidence can make nothing of more
        gain = order_work.gain
        worth = order_work.worth
        node = order_work.node[_NODE]
        if node != UNCACHED:
            for feature in range(gain.size):
                gain[feature] = self.cache.gain[node, feature] * order_work.notes[UNCERTAINTY]
        elif not order_work.notes[_GAINS_KNOWN]:  # an unavailable feature changes no gain
            evidence.expected_gain(work, order_work.focus, self.loss_weights.likeness, gain)
            order_work.notes[_GAINS_KNOWN] = 1
        room = self.afford * SLACK - ledger.spent[0]
        free = _FREE * self.unit
        for feature in range(worth.size):
            worth[feature] = gain[feature] / (ledger.quote[feature] + free)
        for setup in range(costs.fee.size):
            if not ledger.paid[setup]:
                _share_setup(gain, worth, order_work.notes[UNCERTAINTY], setup, costs, ledger, room, free)
        if costs.links.size:
            _share_panels(gain, worth, order_work.notes[UNCERTAINTY], costs, ledger, free)
        best = -1
        most = -np.inf
        unaffordable = 0.0
        for feature in range(worth.size):
            if worth[feature] > most and ledger.open[feature]:
                if ledger.quote[feature] <= room:
                    best = feature
                    most = worth[feature]
                else:
                    unaffordable = max(unaffordable, worth[feature])
        advised = -1 if node == UNCACHED else self.cache.feature[node]
        if advised >= 0 and ledger.open[advised] and ledger.quote[advised] <= room:
            best = advised  # it was found to do at least as well in the end, so it keeps the worth of the best
        substitute = _substitute(order_work, ledger, room) if order_work.notes[_OWED] > 0 else -1
        if substitute >= 0:
            best = substitute
            most = max(worth[best], order_work.notes[_LOST_WORTH])
        order_work.node[_LAST] = best
        order_work.notes[_LAST_WORTH] = most
        scale = order_work.notes[MEAN_WEIGHT] * self.unit
        bound = order_work.notes[UNCERTAINTY] / (self.cheapest + free)
        return best, scale * min(max(most, 1e-30), bound), scale * min(unaffordable, bound)

    @method
    def write_gains(self, order_work: Workspace, gain: Floats) -> None:
        for feature in range(order_work.gain.size):
            gain[feature] = order_work.gain[feature]
        gain[-1] = order_work.notes[UNCERTAINTY]

    def validate(self, sizes: Sizes) -> None:
        cache = self.cache
        sizes.of(self.loss_weights, weight="f8 classes", likeness="f4 classes? classes")
        sizes.of(cache, gain="f4 nodes features", feature="i8 nodes", upper="f8! nodes")
        sizes.of(cache, first_child=f"i8 {sizes['nodes'] + 1}")
        demand_within(cache.feature, -1, sizes["features"], "cache")
        demand_within(cache.first_child, 0, sizes["nodes"] + 1, "cache")
        demand(0 < self.unit < np.inf and self.cheapest >= 0 and (self.loss_weights.weight > 0).all(), "order")


@inlined
def _substitute(order_work: Workspace, ledger: Ledger, room: float) -> int:
    """The best for its price of the tests that can stand in for a failed one, or -1."""
    best = -1
    least = _SUBSTITUTE * order_work.notes[_LOST_GAIN]
    for feature in range(order_work.gain.size):
        can = ledger.open[feature] and ledger.quote[feature] <= room and order_work.gain[feature] >= least
        if can and (best < 0 or order_work.worth[feature] > order_work.worth[best]):
            best = feature
    return best


@inner
def _share_panels(
    gain: Floats, worth: Floats, uncertainty: float, costs: CostModel, ledger: Ledger, free: float
) -> None:
    """Rate a panel's best feature at the worth of all that comes with it."""
    for panel in range(costs.fee.size):
        leader, left = -1, 1.0
        for feature in range(gain.size):
            if costs.links[feature, PANEL] == panel and ledger.open[feature]:
                left *= 1 - min(max(gain[feature], 0.0) / (uncertainty + 1e-30), 1.0)
                leader = feature if leader < 0 or gain[feature] > gain[leader] else leader
        if leader >= 0:
            worth[leader] = max(worth[leader], uncertainty * (1 - left) / (ledger.quote[leader] + free))


@inlined
def _share_setup(
    gain: Floats,
    worth: Floats,
    uncertainty: float,
    setup: int,
    costs: CostModel,
    ledger: Ledger,
    room: float,
    free: float,
) -> None:
    """Rate a set-up's best feature at the worth of the best bundle that it opens: one step would never pay the fee."""
    leader = -1
    price = costs.fee[setup] + free
    left = 1.0
    bundle = 0.0
    bar = np.inf
    while True:
        member, most = -1, 0.0
        for feature in range(gain.size):
            own = gain[feature] / (costs.price[feature] + free) * (1 - 1e-9 * feature)  # the factor parts ties
            if costs.setup[feature] == setup and ledger.open[feature] and most < own < bar:
                member, most = feature, own
        if member < 0 or price + costs.price[member] - free > room:
            break
        # Gains overlap: each member removes its share of what the others leave.
        left *= 1 - min(gain[member] / (uncertainty + 1e-30), 1.0)
        price = price + costs.price[member]
        bar = most
        leader = member if leader < 0 else leader
        bundle = max(bundle, uncertainty * (1 - left) / price)
    if leader >= 0:
        worth[leader] = max(worth[leader], bundle)
