"""A small network over binned values: the evidence for counts, flags, categories and sharp cut-offs.

Each known value adds one row of a table to a running sum, so a step costs the same however much is known. One half
of the sum gives the class. The other gives what each feature is worth, alone and as the way to a better one.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32

from suffice.arrays import Floats, Ints
from suffice.engine.evidence.scaling import Scaling
from suffice.runtime.compiled import inner, method
from suffice.runtime.simd import WIDTH, at_least, load, padded, root, store
from suffice.runtime.stored import stored
from suffice.runtime.validation import Sizes
from suffice.runtime.vector_math import quick_exp

_SOFTNESS = 0.002


class Workspace(NamedTuple):
    total: Floats  # the running sum
    heads: Floats  # each feature's gain alone, then with the best one after it; both relative to `gain_unit`
    gain: Floats


@stored("Network", "scaling edges table start to_class class_bias to_gain gain_bias")
class Network(NamedTuple):
    scaling: Scaling
    edges: Floats  # feature x edge, padded with infinity
    table: Floats  # feature x bin x unit
    start: Floats
    to_class: Floats  # class x unit
    class_bias: Floats
    to_gain: Floats  # unit x head; each half is padded to whole vectors
    gain_bias: Floats

    def with_classes(self, order: Ints) -> Network:
        return self._replace(to_class=self.to_class[order], class_bias=self.class_bias[order])

    def workspace(self) -> Workspace:
        return Workspace(self.start.copy(), self.gain_bias.copy(), np.empty(self.gain_bias.size // 2, float32))

    @method
    def reset(self, work: Workspace) -> None:
        for unit in range(self.start.size):
            work.total[unit] = self.start[unit]

    @method
    def observe(self, work: Workspace, feature: int, value: float) -> None:
        seen = float32(self.scaling.scale(feature, value))
        place = 0
        for edge in range(self.edges.shape[1]):
            place += seen > self.edges[feature, edge]
        self.add(work, feature, place)

    @method
    def add(self, work: Workspace, feature: int, place: int) -> None:
        row = self.table[feature, place]
        for unit in range(row.size):
            work.total[unit] += row[unit]

    @method
    def believe(self, work: Workspace, belief: Floats) -> None:
        top = -np.inf
        total = 0.0
        for label in range(belief.size):
            weights, logit = self.to_class[label], self.class_bias[label]
            for unit in range(weights.size):
                logit += weights[unit] * at_least(work.total[unit], float32(0))
            belief[label] = logit
            top = max(top, logit)
        for label in range(belief.size):
            belief[label] = quick_exp(float32(belief[label] - top))
            total += belief[label]
        for label in range(belief.size):
            belief[label] /= total

    @method
    def expected_gain(self, work: Workspace, focus: Floats, likeness: Floats, gain: Floats) -> None:
        heads = work.heads
        hidden = work.total[self.to_class.shape[1] :]
        unit_gain = gain_unit(focus, likeness)
        half = heads.size // 2
        for head in range(0, half, WIDTH):
            alone, ahead = load(self.gain_bias, (head,)), load(self.gain_bias, (half + head,))
            for unit in range(hidden.size):
                active = at_least(hidden[unit], 0)
                alone += active * load(self.to_gain, (unit, head))
                ahead += active * load(self.to_gain, (unit, half + head))
            store(heads, (head,), alone)
            store(heads, (half + head,), ahead)
            # A soft floor at zero keeps an order among the features that seem worthless.
            best = at_least(alone, ahead)
            store(work.gain, (head,), unit_gain * (best + root(best * best + _SOFTNESS * _SOFTNESS)) * 0.5)
        for feature in range(gain.size):
            gain[feature] = work.gain[feature]

    def validate(self, sizes: Sizes, levels: Ints) -> None:
        self.scaling.validate(sizes, levels)
        sizes.of(self, edges="f4! features edges", start="f4 units", to_class="f4 classes own", class_bias="f4 classes")
        heads = 2 * padded(sizes["features"])
        sizes.of(self, table=f"f4 features {sizes['edges'] + 1} units", gain_bias=f"f4 {heads}")
        sizes.of(self, to_gain=f"f4 {sizes['units'] - sizes['own']} {heads}")


@inner
def gain_unit(focus: Floats, likeness: Floats) -> Any:
    """Gains shrink with the doubt that is left. Learning them relative to it spares the network learning that."""
    agreement = 0.0
    for label in range(focus.size):
        alike = 0.0 if likeness.size else focus[label]
        for other in range(likeness.shape[0]):
            alike += likeness[label, other] * focus[other]
        agreement += focus[label] * alike
    return float32(0.4 * (1.01 - agreement))
