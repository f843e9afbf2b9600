"""Makes a model's probabilities honest by weakening or sharpening its evidence, by the number of features known."""

from typing import NamedTuple

import numpy as np
from numpy import float32

from suffice.arrays import Floats, Ints
from suffice.runtime.compiled import kernel, method
from suffice.runtime.simd import at_most
from suffice.runtime.stored import stored
from suffice.runtime.validation import Sizes
from suffice.runtime.vector_math import quick_exp, quick_log


@stored("Calibration", "log_prior power", added="bias")
class Calibration(NamedTuple):
    log_prior: Floats
    power: Floats  # of the likelihood, after each number of steps; empty to leave the model's word as it is
    bias: Floats = np.empty(0)  # of two classes, added to the second's log-odds; laid out like `power`, or empty

    @method
    def temper(self, raw: Floats, steps: int, belief: Floats) -> None:
        if self.power.size == 0:
            for label in range(raw.size):
                belief[label] = raw[label]
            return
        power = self.power[min(steps, self.power.size - 1)]
        if self.bias.size:  # two classes, which need only their log-odds
            odds = power * quick_log(float32(raw[1] + FLOOR) / float32(raw[0] + FLOOR))
            odds += (1 - power) * (self.log_prior[1] - self.log_prior[0]) + self.bias[min(steps, self.bias.size - 1)]
            ratio = quick_exp(at_most(odds, 60))
            belief[0] = 1.0 / (1.0 + ratio)
            belief[1] = ratio * belief[0]
            return
        top = -np.inf
        total = 0.0
        for label in range(raw.size):
            belief[label] = power * quick_log(raw[label] + FLOOR) + (1 - power) * self.log_prior[label]
            top = max(top, belief[label])
        for label in range(raw.size):
            belief[label] = quick_exp(float32(belief[label] - top))
            total += belief[label]
        for label in range(raw.size):
            belief[label] /= total

    def validate(self, sizes: Sizes) -> None:
        sizes.of(self, power="f8 steps", bias="f8 steps?", log_prior="f8 classes" if self.power.size else "f8 0")


FLOOR = 1e-7  # no model's word is worth more than this
UNCALIBRATED = Calibration(np.empty(0), np.empty(0))


def tempered(calibration: Calibration, raw: Floats, steps: Ints) -> Floats:
    belief = np.empty(raw.shape)
    _temper_all(calibration, np.ascontiguousarray(raw, np.float64), steps.astype(np.int64), belief)
    return belief


@kernel
def _temper_all(calibration: Calibration, raw: Floats, steps: Ints, belief: Floats) -> None:
    for state in range(steps.size):
        calibration.temper(raw[state], steps[state], belief[state])
