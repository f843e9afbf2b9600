"""Stops a case when the log ratio of its two likeliest classes crosses a boundary."""

from typing import NamedTuple

import numpy as np

from suffice.arrays import Floats
from suffice.runtime.compiled import inlined, method
from suffice.runtime.stored import stored
from suffice.runtime.validation import Sizes, demand

KNOTS = (np.arange(33) / 4) ** 2
_WIDEST = 700.0  # about the largest log ratio of two probabilities in double precision
TRACED = 2.0  # a fixed order's worth is 1. A trace holds this plus the height under its own fold's boundaries
SUREST = 60.0  # held-out paths are kept in single precision, so a fitted boundary is never wider


@stored("Boundary", "height stretch lean offset of_likelihood least_steps surest as_fitted")
class Boundary(NamedTuple):
    """A whole family of boundaries, one inside the other. The plan's threshold is minus the height of its own."""

    height: Floats  # steps x KNOTS: the highest boundary that a log ratio crosses; linear between and beyond the knots
    stretch: Floats  # of the log ratio, by the class that leads
    lean: Floats  # the log of what each class's worst mistake costs
    offset: Floats  # added to the log probabilities before the ratio is taken
    of_likelihood: bool  # the offset takes the prior out, as in Wald's test; if not, it is the lean
    least_steps: int = 1
    surest: float = np.inf  # a log ratio that ends a case under any threshold
    as_fitted: bool = False  # the shape was fitted for this very lean, so the heights in a trace hold

    @classmethod
    def of(cls, height: Floats, prior: Floats, of_likelihood: bool = False) -> Boundary:
        offset = -np.log(prior) if of_likelihood else np.zeros(prior.size)
        return cls(np.ascontiguousarray(height), np.ones(prior.size), np.zeros(prior.size), offset, of_likelihood)

    def with_loss(self, loss: Floats, ranking: float = 0.0) -> Boundary:
        worst = (loss - np.diag(loss)[:, None]).max(axis=1)
        lean = np.log(np.maximum(worst / worst.max(), 1e-6))
        as_fitted = self.as_fitted and np.allclose(lean, self.lean)
        return self._replace(lean=lean, offset=self.offset if self.of_likelihood else lean, as_fitted=as_fitted)

    @method
    def stake(self, belief: Floats, steps: int) -> float:
        return continuation_of(self, belief, False, steps)

    @method
    def continuation(self, stake: float, worth: float) -> float:
        if worth >= TRACED and self.as_fitted:
            return TRACED - worth
        return -np.inf if worth <= 0 else stake

    def validate(self, sizes: Sizes) -> None:
        sizes.of(self, height=f"f8 steps {KNOTS.size}", **dict.fromkeys(("stretch", "lean", "offset"), "f8 classes"))
        demand(sizes["steps"] > 0 and (self.stretch > 0).all(), "boundary")


@inlined
def continuation_of(rule: Boundary, score: Floats, in_logs: bool, steps: int) -> float:
    """`score` is the belief or, `in_logs`, its log plus any constant."""
    if steps < rule.least_steps:
        return np.inf
    leader = 0
    top = -np.inf
    second = -np.inf
    answer = 0
    best = -np.inf
    for label in range(rule.offset.size):
        own = score[label] if in_logs else np.log(score[label])
        moved, weighted = own + rule.offset[label], own + rule.lean[label]
        leader, answer = label if moved > top else leader, label if weighted > best else answer
        lower, best = moved if moved < top else top, weighted if weighted > best else best
        top, second = moved if moved > top else top, lower if lower > second else second
    # A crossing for one class must not end in the answer of another, which a lopsided prior could bring about.
    return continuation_at(rule, (top - second) * rule.stretch[leader] if leader == answer else 0.0, steps)


@inlined
def continuation_at(rule: Boundary, ratio: float, steps: int) -> float:
    ratio = min(ratio, _WIDEST)
    last = len(rule.height) - 1
    if ratio >= rule.surest and steps < last:
        return -np.inf
    knot = min(int(4 * np.sqrt(ratio)) if ratio > 0 else 0, KNOTS.size - 2)  # NaN too
    steps = min(steps, last)
    low, high = rule.height[steps, knot], rule.height[steps, knot + 1]
    return -(low + (high - low) * (16 * ratio - knot * knot) / (2 * knot + 1))
