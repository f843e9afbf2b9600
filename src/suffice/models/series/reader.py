"""The one update step for series. A batch, a live stream and the rows kept for a promise all take it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import scipy

from suffice.arrays import Flags, Floats, Ints
from suffice.data.cost_model import SLACK
from suffice.engine.loop import CAP, ENOUGH, EXHAUSTED
from suffice.engine.stopping.protocol import Stopping, continuations_of
from suffice.engine.trace import Trace
from suffice.models.series.series import Scale, Series
from suffice.models.series.vocabulary import Vocabulary, leads_of
from suffice.runtime.stored import stored

READING = 0  # in place of a reason to stop
_PACE = 0.6
_MOST_LOST = 0.05
BLOCK = 512  # cases under way at once


@runtime_checkable
class Expert(Protocol):
    """A kind of evidence. All that belongs to the cases under way lives in `work`."""

    def begin(self, cases: int) -> Any: ...

    def advance(self, work: Any, series: Series, rows: Ints, look: int, begin: int, end: int) -> Floats:
        """Take in steps `begin` to `end` of these rows, and no later one. Return a score for each class."""


class Work(NamedTuple):
    """Of some cases under way."""

    of_experts: list[Any]
    scores: Floats  # expert x case x class
    of_vocabulary: Any
    passed: Flags  # case x class: whether it has passed for that word


@stored("Reader", "scale looks experts taught prior weight worth", added="vocabulary reliance")
@dataclass(frozen=True, eq=False)
class Reader:
    scale: Scale
    looks: Ints  # the counts of steps after which a case is judged, and may stop
    experts: tuple[Expert, ...]
    taught: Flags  # look x class: whether training cases of the class lasted that long
    prior: Floats
    weight: Floats  # look x expert, and last the weight of the log prior
    worth: Floats  # by count of looks taken: the share of the risk that a further step removes
    vocabulary: Vocabulary | None = None
    # By channel: the share of answers that change without it. If empty, each has an equal share.
    reliance: Floats = field(default_factory=lambda: np.empty(0))

    def earliest(self, steps: Floats) -> float:
        """The count of steps by which the channels that matter have had a value; infinite if they never do."""
        if not len(steps) or not np.isnan(steps[0]).any():
            return 0
        reliance = self.reliance if self.reliance.size else np.full(steps.shape[1], 1 / steps.shape[1])
        enough = np.logical_and.accumulate(np.isnan(steps[: self.looks[-1]])) @ reliance < _MOST_LOST
        return float(enough.argmax() + 1) if enough.any() else np.inf

    def believe(self, scores: Floats, look: int) -> Floats:
        """`scores` is expert x case x class."""
        weight = self.weight[look]
        logits = np.einsum("e,eck->ck", weight[:-1], scores) + weight[-1] * np.log(self.prior)
        # Traces keep single precision. A decision must see the very numbers that its threshold was set on.
        return scipy.special.softmax(logits, axis=1).astype(np.float32)

    def blocks(self, cases: list[Floats]) -> Iterator[Series]:
        for first in range(0, len(cases), BLOCK):
            yield Series.of([self.scale.apply(case[: self.looks[-1]]) for case in cases[first : first + BLOCK]])

    def trace(self, cases: list[Floats], truth: Ints, group: Ints, earliest: Any = 0) -> Trace:
        """Follow each case to its end. None is confirmed before its `earliest` step."""
        beliefs, confirmed, lengths = [], [], []
        for series in self.blocks(cases):
            work = self.begin(series.length.size)
            shape = (self.looks.size, series.length.size, self.prior.size)
            beliefs.append(np.zeros(shape, np.float32))
            confirmed.append(np.zeros(shape[:2], bool))
            lengths.append(series.length)
            for look, end in enumerate(self.looks):
                if (rows := np.flatnonzero(series.length >= end)).size:
                    beliefs[-1][look, rows], confirmed[-1][look, rows] = self.update(work, series, rows, look)
        return self.trace_of(
            np.concatenate(beliefs, axis=1),
            np.hstack(confirmed) & (self.looks[:, None] >= earliest),
            np.concatenate(lengths),
            truth,
            group,
        )

    def begin(self, cases: int) -> Work:
        size = cases, self.prior.size
        chains = self.vocabulary and self.vocabulary.states.begin(cases)
        experts = [expert.begin(cases) for expert in self.experts]
        return Work(experts, np.zeros((len(experts), *size)), chains, np.full(size, chains is None))

    def update(self, work: Work, series: Series, rows: Ints, look: int) -> tuple[Floats, Flags]:
        """The beliefs, and whether each one's leading class is confirmed."""
        of_experts, scores, chains, passed = work
        span = int(self.looks[look - 1]) if look else 0, int(self.looks[look])
        each = zip(self.experts, of_experts, strict=True)
        now = np.array([expert.advance(own, series, rows, look, *span) for expert, own in each])
        scores[:, rows] = carried(scores[:, rows], now, self.taught[look])
        belief = self.believe(scores[:, rows], look)
        leading = belief.argmax(axis=1)
        if self.vocabulary is not None:
            leads = leads_of(
                self.vocabulary.states.advance(chains, series, rows, look, *span), scores[0, rows], leading
            )
            passed[rows, leading] |= self.vocabulary.passes(leads, look, leading)
        return belief, passed[rows, leading]

    def trace_of(self, belief: Floats, confirmed: Flags, length: Ints, truth: Ints, group: Ints) -> Trace:
        """`belief` is look x case x class. A case that ends between looks pays for its last steps in vain.

        One that is not confirmed has no choice but to go on, which a worth of NaN says.
        """
        edges = np.append(0, self.looks)
        taken = np.searchsorted(self.looks, length, side="right")
        states = 1 + taken + (length > edges[taken])
        row = np.repeat(np.arange(length.size), states)
        state = np.arange(row.size) - (np.cumsum(states) - states)[row]
        look = np.minimum(state, taken[row])
        last = state == states[row] - 1
        beliefs = np.where(look[:, None] > 0, belief[look - 1, row], self.prior).astype(np.float32)
        spent = np.where(last, length[row], edges[look]).astype(np.float64)
        reach = edges[np.minimum(look + 1, self.looks.size)].astype(np.float64)
        worth = np.where((look > 0) & ~confirmed[look - 1, row], np.nan, np.where(last, 0, self.worth[look]))
        feature = np.where(last, EXHAUSTED, look).astype(np.int32)
        return Trace(states, truth, group, beliefs, worth, reach, spent, feature, beliefs[:, :0])


def carried(before: Floats, now: Floats, taught: Flags) -> Floats:
    """Scores move only part of the way at each look, so that one odd look ends no case.

    A class whose training cases have all ended keeps its standing, so that outlasting them is no evidence.
    """
    if not taught.any():
        return before
    move = now - before
    return before + _PACE * taught * (move - move[..., taught].mean(axis=-1, keepdims=True))


class Reading:
    """Some cases under way. They advance together, as far as their steps have arrived."""

    def __init__(
        self, reader: Reader, earliest: Floats, stopping: Stopping, threshold: float, cap: float, waits: bool
    ) -> None:
        """If it `waits`, no case has had enough until it is confirmed, and none is before its `earliest` step."""
        cases = earliest.size
        self.earliest = earliest
        self.reader = reader
        self._stopping = stopping
        self._threshold = threshold
        self._cap = cap
        self._waits = waits
        self._work = reader.begin(cases)
        self._look = 0
        self.belief = np.tile(reader.prior.astype(np.float32), (cases, 1)).astype(np.float64)
        self.confirmed = np.ones(cases, bool)
        self.cost = np.zeros(cases)
        self.stop = np.full(cases, READING)
        self._test_for_stop(np.arange(cases))

    def advance(self, series: Series) -> None:
        looks = self.reader.looks
        while self._look < looks.size:
            rows = np.flatnonzero((self.stop == READING) & (series.length >= looks[self._look]))
            if rows.size == 0:
                break
            self.belief[rows], self.confirmed[rows] = self.reader.update(self._work, series, rows, self._look)
            self.confirmed &= self.earliest <= looks[self._look]
            self.cost[rows] = looks[self._look]
            self._look += 1
            self._test_for_stop(rows)
        self.cost = np.where(self.stop == READING, series.length, self.cost)

    def finish(self) -> None:
        """No more steps will come."""
        self.stop[self.stop == READING] = EXHAUSTED

    @property
    def unknown(self) -> Flags:
        """Which cases ended without passing for a known word."""
        return (self.stop == EXHAUSTED) & ~self.confirmed

    def _test_for_stop(self, rows: Ints) -> None:
        if self._look == self.reader.looks.size:
            self.stop[rows] = EXHAUSTED
            return
        continuations = continuations_of(self._stopping, self.belief[rows], self.reader.worth[self._look], self._look)
        continuations[self._waits & ~self.confirmed[rows]] = np.inf
        otherwise = CAP if self.reader.looks[self._look] > self._cap * SLACK else READING
        self.stop[rows] = np.where(continuations <= self._threshold, ENOUGH, otherwise)
