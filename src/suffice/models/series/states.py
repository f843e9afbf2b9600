"""Soft decisions on frames, joined over time: each class is a chain of states that a case passes left to right.

A frame is the last few steps. Its soft decision is a probability for every state of every class, and the forward
recursion sums these over all the ways through each chain. No chain has an end, so no length is evidence.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32

from suffice.arrays import Floats, Ints
from suffice.models.series.series import Series
from suffice.runtime.compiled import inlined, kernel
from suffice.runtime.stored import stored
from suffice.runtime.vector_math import quick_exp

_SHARPNESS = float32(0.5)  # of a soft decision; the Gaussians are too sure of themselves
_DOUBT = float32(1e-5)  # the least that a frame gives a state, relative to the best: no one frame can veto a class
_ECHO = 3.0


@stored("Framing", "stride lag projection centre")
class Framing(NamedTuple):
    stride: int  # steps from one frame to the next
    lag: Ints
    projection: Floats  # lag x channel x dimension
    centre: Floats  # by dimension

    def frames(self, series: Series) -> Series:
        length = -(-series.length // self.stride)
        frames = Series(np.empty((length.sum(), self.centre.size), float32), np.cumsum(length) - length, length)
        _frame_all(self, series, frames)
        return frames


@stored("States", "framing mean whiten log_height start move")
class States(NamedTuple):
    """A Gaussian for each state. States are numbered class after class."""

    framing: Framing
    mean: Floats  # dimension x state
    whiten: Floats  # the rows of a lower triangle, end to end, x state
    log_height: Floats  # by state
    start: Floats  # by place in a chain
    move: float  # the chance of passing to the next state; the same for all classes

    @property
    def classes(self) -> int:
        return self.log_height.size // self.start.size

    def begin(self, cases: int) -> tuple[Floats, Floats]:
        """Where each case is in each chain, and each class's log likelihood."""
        return np.tile(self.start, (cases, self.classes, 1)), np.zeros((cases, self.classes))

    def advance(
        self, work: tuple[Floats, Floats], series: Series, rows: Ints, look: int, begin: int, end: int
    ) -> Floats:
        scratch = np.empty(len(self.mean), float32), *np.empty((2, self.log_height.size), float32)
        _join(self, series, rows, begin, end, *work, scratch)
        # Frames overlap and echo each other, so a lead in the sum counts for much less than its face value.
        lead = work[1][rows].max(axis=1, keepdims=True) - work[1][rows]
        return -np.log1p(lead / (_ECHO * np.sqrt(1 + end / self.framing.stride)))


@inlined
def _frame(framing: Framing, series: Series, row: int, step: int, frame: Floats) -> None:
    for dimension in range(frame.size):
        frame[dimension] = -framing.centre[dimension]
    for tap in range(framing.lag.size):
        at = series.start[row] + max(step - framing.lag[tap], 0)
        for channel in range(series.values.shape[1]):
            value = series.values[at, channel]
            for dimension in range(frame.size):
                frame[dimension] += framing.projection[tap, channel, dimension] * value


@kernel
def _frame_all(framing: Framing, series: Series, frames: Series) -> None:
    for row in range(series.length.size):
        for index in range(frames.length[row]):
            _frame(framing, series, row, index * framing.stride, frames.values[frames.start[row] + index])


@inlined
def _decide_softly(states: States, frame: Floats, soft: Floats, apart: Floats) -> None:
    for state in range(soft.size):
        soft[state] = states.log_height[state]
    cell = 0
    for dimension in range(frame.size):
        for state in range(soft.size):
            apart[state] = -states.mean[dimension, state]
        for other in range(dimension + 1):
            value = frame[other]
            for state in range(soft.size):
                apart[state] += states.whiten[cell, state] * value
            cell += 1
        for state in range(soft.size):
            soft[state] -= float32(0.5) * apart[state] * apart[state]
    top = float32(-np.inf)
    for state in range(soft.size):
        top = max(top, soft[state])
    for state in range(soft.size):
        soft[state] = quick_exp(_SHARPNESS * (soft[state] - top)) + _DOUBT


@kernel
def _join(
    states: States, series: Series, rows: Ints, begin: int, end: int, place: Floats, total: Floats, scratch: tuple
) -> None:
    frame, soft, apart = scratch
    links = states.start.size
    stride = states.framing.stride
    for row in rows:
        for step in range(-(-begin // stride) * stride, end, stride):
            _frame(states.framing, series, row, step, frame)
            _decide_softly(states, frame, soft, apart)
            for label in range(total.shape[1]):
                arriving, likelihood = 0.0, 0.0
                for link in range(links):
                    here = place[row, label, link]
                    leaving = states.move * here if link < links - 1 else 0.0
                    place[row, label, link] = (here - leaving + arriving) * soft[label * links + link] + 1e-30
                    arriving = leaving
                    likelihood = likelihood + place[row, label, link]
                for link in range(links):
                    place[row, label, link] /= likelihood
                total[row, label] += np.log(likelihood)


@kernel
def align(fit: Floats, frames: Series, link: Ints) -> None:
    """Viterbi's best way through a chain, from its first state. `fit` is frame x state in logs, and is used up."""
    for row in range(frames.length.size):
        first = frames.start[row]
        last = frames.start[row] + frames.length[row] - 1
        for state in range(1, fit.shape[1]):
            fit[first, state] = -np.inf
        for index in range(first + 1, last + 1):
            for state in range(fit.shape[1]):
                fit[index, state] += max(fit[index - 1, state], fit[index - 1, max(state - 1, 0)])
        state = min(fit.shape[1] - 1, last - first)
        for index in range(last, first - 1, -1):
            link[index] = state
            if index > first and state and fit[index - 1, state - 1] > fit[index - 1, state]:
                state -= 1
