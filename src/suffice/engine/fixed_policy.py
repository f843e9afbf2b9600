"""A policy whose cases all share one order, so that a batch can take its steps side by side."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from suffice.arrays import Flags, Floats, Ints
from suffice.data.cost_model import CostModel
from suffice.engine.batched_sprt import AGAIN, Blocks, Ends, rounding_blur, run_to_end, run_to_stop
from suffice.engine.decision_loss import DecisionLoss
from suffice.engine.evidence.gaussian_simd import ROWS, blank_blocks
from suffice.engine.loop import ENOUGH, EXHAUSTED, PENDING, Log, Outcomes, Parts
from suffice.engine.policy import Policy, spans_for
from suffice.engine.stopping.boundary import TRACED
from suffice.engine.trace import Trace
from suffice.runtime.stored import stored
from suffice.runtime.threads import in_threads

_BLOCKS = 16
_TRACED_CELLS = 2**20
_LEAST_TRACED = 400
_NO_BELIEF = np.empty((0, 0))
_NO_CELLS = np.empty((0, 0), bool)
_NO_BLUR = np.zeros(4)


@stored("FixedStrategy", "name features classes parts judge=final weights spent stated=stated_threshold crosses")
@dataclass(frozen=True, eq=False, kw_only=True)
class FixedPolicy(Policy):
    weights: Floats  # of `take_step`; empty if the evidence is not Gaussians
    spent: Floats  # after each step
    stated_threshold: float | None  # it holds while the user sets no goal
    crosses: bool  # whether a stop before the end is always a crossing

    @property
    def stated(self) -> float | None:
        return self.stated_threshold

    def settled(self, stop: Ints, sure: Flags, threshold: float) -> Flags:
        """A crossing is settled, and a decision that the end of the features forces is not."""
        if self.crosses:
            return (stop == ENOUGH) & (threshold < 0)
        return sure if self.stated is not None and self.weights.size else sure & (stop == ENOUGH)

    def trace(self, values: Floats, truth: Ints, group: Ints) -> Trace:
        """Of many long paths only a sample is kept: they would fill the memory."""
        most = max(_LEAST_TRACED, _TRACED_CELLS // (self.features.size * self.classes))
        kept = np.random.default_rng(0).permutation(truth.size) < most
        kept[np.unique(truth, return_index=True)[1]] = True
        trace = super().trace(values[kept], truth[kept], group[kept])
        # Each fold fits a shape of its own. The final one has seen every row, so its figures would be optimistic.
        rule: Any = self.parts.stopping
        height = -trace.continuations(rule, np.inf)
        own = np.where(height == np.inf, 0.0, TRACED + height.clip(0))
        is_traced = (trace.worth == 1) & (height > -np.inf) & rule.as_fitted
        return replace(trace, worth=np.where(is_traced, own, trace.worth))

    def answer(self, values: Floats, parts: Parts, decision_loss: DecisionLoss, threads: int) -> Ints:
        is_plain = decision_loss.stopping_loss is None and np.array_equal(
            decision_loss.matrix, 1 - np.eye(self.classes)
        )
        if not (self._can_batch(parts) and is_plain):
            return super().answer(values, parts, decision_loss, threads)
        answer = np.empty(len(values), np.int64)

        def run(span: slice) -> None:
            ends = Ends(answer[span], np.empty_like(answer[span]), _NO_BELIEF, _NO_CELLS)
            self._run_batched(parts, values[span], ends)

        in_threads(run, spans_for(len(values), threads), threads)
        if (again := np.flatnonzero(answer == AGAIN)).size:
            answer[again] = super().answer(values[again], parts, decision_loss, threads)
        return answer

    def _walk(self, parts: Parts, values: Floats, outcomes: Outcomes, log: Log) -> int:
        if log.feature.size or not self._can_batch(parts) or (values == PENDING).any():
            return super()._walk(parts, values, outcomes, log)
        answer, steps = np.empty((2, len(values)), np.int64)
        ends = Ends(answer, steps, outcomes.belief, outcomes.measured)
        self._run_batched(parts, values, ends)
        outcomes.cost[:] = self.spent[np.abs(ends.steps)]
        outcomes.stop[:] = np.where(ends.steps > 0, ENOUGH, EXHAUSTED)
        if (again := np.flatnonzero(ends.answer == AGAIN)).size:
            looped = self._blank(values[again])
            super()._walk(parts, values[again], looped, log)
            for array, own in zip(outcomes, looped, strict=True):
                array[again] = own
        return 0

    def _can_batch(self, parts: Parts) -> bool:
        plain_prices = not (parts.costs.links.size or parts.costs.rounds)
        return bool(self.weights.size and plain_prices and parts.cap == np.inf and parts.threshold < np.inf)

    def _run_batched(self, parts: Any, values: Floats, ends: Ends) -> None:
        scaling = parts.evidence.scaling
        log_prior = parts.evidence.log_prior
        rule = parts.stopping
        lines = *self.weights.shape[:2], 2
        if parts.threshold > -np.inf or rule.surest < np.inf:
            blocks = Blocks(*blank_blocks(min(_BLOCKS, len(values) // ROWS) + 2, lines, np.float64))
            run_to_stop(scaling, log_prior, self.weights, rule, parts.threshold, values, blocks, ends)
        else:
            # Single precision is twice as fast, and enough for a label unless the call is close.
            weights, blur = (self.weights, _NO_BLUR) if len(ends.belief) else self._rough
            blocks = Blocks(*blank_blocks(1, lines, weights.dtype))
            run_to_end(scaling, log_prior, weights, rule.lean, blur, values, blocks, ends)

    @cached_property
    def _rough(self) -> tuple[Floats, Floats]:
        evidence: Any = self.parts.evidence
        return self.weights.astype(np.float32), rounding_blur(self.weights, evidence.log_prior)


def running_cost(costs: CostModel) -> Floats:
    """What the first 0, 1, 2... features cost together."""
    opens = np.zeros(costs.price.size, bool)
    opens[np.unique(costs.setup, return_index=True)[1]] = True
    return np.append(0.0, np.cumsum(np.where(opens, costs.alone(), costs.price)))
