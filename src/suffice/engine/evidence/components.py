"""Dispersion analysis: a sequential test on components, each of which needs every raw feature."""

from typing import Any, NamedTuple

import numpy as np

from suffice.arrays import Floats, Ints
from suffice.engine.evidence.gaussian import Gaussians, standard
from suffice.engine.stopping.boundary import Boundary, continuation_of
from suffice.runtime.compiled import kernel, method
from suffice.runtime.stored import stored
from suffice.runtime.validation import Sizes

USED, CROSSED = range(2)


class Workspace(NamedTuple):
    raw: Any
    rotated: Any
    values: Floats
    notes: Ints


@stored("Components", "raw axes rotated rule threshold")
class Components(NamedTuple):
    """Evidence that runs its test once the last raw feature is in. A case with a gap is judged on the raw features."""

    raw: Gaussians
    axes: Floats  # component x feature, for features in standard units
    rotated: Gaussians
    rule: Boundary
    threshold: float

    def workspace(self) -> Workspace:
        values = np.empty(self.axes.shape[1])
        notes = np.zeros(2, np.int64)
        return Workspace(self.raw.workspace(), self.rotated.workspace(), values, notes)

    @method
    def reset(self, work: Workspace) -> None:
        self.raw.reset(work.raw)
        self.rotated.reset(work.rotated)
        work.notes[USED], work.notes[CROSSED] = 0, 0

    @method
    def observe(self, work: Workspace, feature: int, value: float) -> None:
        self.raw.observe(work.raw, feature, value)
        work.values[feature] = standard(self.raw.scaling, feature, value)
        while work.raw.counts[0] == work.values.size and work.notes[USED] < len(self.axes) and not work.notes[CROSSED]:
            axis = work.notes[USED]
            along = 0.0
            for column in range(work.values.size):
                along += self.axes[axis, column] * work.values[column]
            self.rotated.observe(work.rotated, axis, along)
            work.notes[USED] = axis + 1
            work.notes[CROSSED] = continuation_of(self.rule, work.rotated.score, True, axis + 1) <= self.threshold

    @method
    def believe(self, work: Workspace, belief: Floats) -> None:
        if work.notes[USED]:
            self.rotated.believe(work.rotated, belief)
        else:
            self.raw.believe(work.raw, belief)

    @method
    def expected_gain(self, work: Workspace, focus: Floats, likeness: Floats, gain: Floats) -> None:
        self.raw.expected_gain(work.raw, focus, likeness, gain)

    @method
    def concluded(self, work: Workspace) -> bool:
        return work.notes[CROSSED] > 0

    def validate(self, sizes: Sizes, levels: Ints) -> None:
        sizes.of(self, axes="f8 axes features")
        self.raw.validate(sizes.copy(), levels)
        rotated = Sizes(classes=sizes["classes"], features=sizes["axes"])
        self.rotated.validate(rotated, np.zeros(sizes["axes"], np.int64))
        self.rule.validate(sizes)


@kernel
def count_components(components: Components, work: Workspace, values: Floats, used: Ints) -> None:
    for row in range(len(values)):
        components.reset(work)
        for feature in range(values.shape[1]):
            if not np.isnan(values[row, feature]):
                components.observe(work, feature, values[row, feature])
        used[row] = work.notes[USED]
