"""The paths of some rows, each followed as far as any plan would go. Any plan's figures can be read off it.

A row's values can be reconstructed from its probabilities, so a trace is never saved.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields

import numpy as np

from suffice.arrays import Flags, Floats, Ints
from suffice.data.cost_model import SLACK
from suffice.engine.stopping.protocol import Stopping
from suffice.runtime.compiled import kernel


@dataclass(frozen=True, eq=False)
class Trace:
    # For each row:
    length: Ints  # its count of states: one more than the features it bought
    truth: Ints
    group: Ints
    # For each state, row after row:
    belief: Floats
    worth: Floats  # of going on; 0 at a row's end, and NaN where the next value comes with no choice
    reach: Floats  # the cost that going on may come to
    spent: Floats
    feature: Ints  # the column bought next; negative at a row's end
    final_proba: Floats  # the belief of the user's own estimator, which then gives the label; else it has no columns
    # Mean costs, and the accuracy and any AUC to take off a plan of that cost for having been picked:
    optimism: Floats = field(default_factory=lambda: np.zeros((2, 1)))
    # Only rows that are set aside for promises have these, and only where some are not 0.
    reuse: Floats = field(
        default_factory=lambda: np.empty(0, np.float32)
    )  # by state: others that rest on its new value
    extra: Flags = field(default_factory=lambda: np.empty(0, bool))  # by row: counts only for its own class's recall
    place: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # of each row in its table
    marks: Ints = field(default_factory=lambda: np.empty(0, np.uint8))  # by state: `value_marks` of the next value

    @classmethod
    def join(cls, traces: Sequence[Trace]) -> Trace:
        names = [own.name for own in fields(cls) if own.name != "optimism"]
        return cls(**{name: np.concatenate([getattr(trace, name) for trace in traces]) for name in names})

    @property
    def first(self) -> Ints:
        return np.cumsum(self.length) - self.length

    @property
    def row(self) -> Ints:
        return np.repeat(np.arange(self.length.size), self.length)

    @property
    def steps(self) -> Ints:
        return np.arange(self.worth.size) - np.repeat(self.first, self.length)

    @property
    def answer(self) -> Floats:
        return self.final_proba if self.final_proba.shape[1] else self.belief

    def continuations(self, stopping: Stopping, cap: float) -> Floats:
        """For each state, the threshold under which its row goes on from it: the least continuation so far."""
        continuations = np.empty(self.worth.size)
        capped = self.reach > cap * SLACK
        _least_continuations(stopping, self.length, self.belief.astype(np.float64), self.worth, capped, continuations)
        return continuations

    def stops(self, continuations: Floats, thresholds: Floats) -> Ints:
        """The state at which each row stops, for each of some falling thresholds: thresholds x rows."""
        stops = np.empty((thresholds.size, self.length.size), np.int64)
        _find_stops(continuations, self.first, np.array(thresholds, np.float64), stops)
        return stops


@kernel
def _least_continuations(
    stopping: Stopping, length: Ints, belief: Floats, worth: Floats, capped: Flags, continuations: Floats
) -> None:
    state = 0
    for states in length:
        least = np.inf
        for steps in range(states):
            ends = capped[state] or steps == states - 1
            stake = stopping.stake(belief[state], steps)
            value = np.inf if np.isnan(worth[state]) else stopping.continuation(stake, worth[state])
            least = -np.inf if ends else min(least, value)
            continuations[state] = least
            state += 1


@kernel
def _find_stops(continuations: Floats, first: Ints, thresholds: Floats, stops: Ints) -> None:
    for index in range(thresholds.size):
        for row in range(first.size):
            state = stops[index - 1, row] if index else first[row]
            while continuations[state] > thresholds[index]:
                state += 1
            stops[index, row] = state
