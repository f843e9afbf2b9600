"""The plan that reads a series or a sound until it knows enough."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from suffice.arrays import Flags, Floats, Labels
from suffice.engine.decision_loss import least_risk
from suffice.engine.stopping.protocol import Stopping
from suffice.engine.stopping.value_of_information import ValueOfInformation
from suffice.engine.trace import Trace
from suffice.errors import SufficeError
from suffice.goals.frontier import Frontier
from suffice.goals.goal import Goal
from suffice.goals.intervals import compute_count_interval
from suffice.goals.operating_point import OperatingPoint
from suffice.goals.point_statistics import PointStatistics
from suffice.goals.promises import Promise
from suffice.goals.row_outcomes import RowOutcomes
from suffice.goals.trace_frontier import TraceFrontier
from suffice.goals.trial import RuleOnly, Trial
from suffice.models.series.endpoints import Endpointer, Piece, Uncut, words_in
from suffice.models.series.reader import BLOCK, Reader, Reading
from suffice.models.series.series import Series, as_cases
from suffice.models.series.speech import MOST_TRACKS, BandMeter, Describer, Front, checked_rate
from suffice.plans.decisions import Baseline, Decisions, Estimate, is_sure, reasons
from suffice.plans.listening import Listener, SoundStream, Word
from suffice.plans.plan import Plan
from suffice.plans.stream import Stream
from suffice.runtime.stored import stored
from suffice.runtime.threads import in_threads, thread_count

# The first rule weighs the risk by what waiting usually gains, and so sits out a lull. All cases then stop before
# the lull or after it, so the second, which goes by the risk alone, serves the budgets in between.
RULES = ValueOfInformation(trust=0.5), ValueOfInformation(trust=0.0)


@stored("SeriesFit", "reader frontier hasty_frontier", since=3)
@dataclass(frozen=True, eq=False)
class SeriesFit:
    """What one fit learned. Its plans for all goals share it."""

    reader: Reader
    frontier: Frontier
    hasty_frontier: Frontier | None  # with a vocabulary: of the plans that do not wait to confirm a word

    @classmethod
    def from_traces(
        cls,
        reader: Reader,
        classes: Labels,
        traces: tuple[Trace, Trace | None],
        rules: Sequence[ValueOfInformation] = RULES,
        is_migrated: bool = False,
    ) -> SeriesFit:
        """`traces` are those of the held-out cases, and of any that were set aside for promises."""

        def build_frontier(is_hasty: bool) -> TraceFrontier:
            held_out, certification = traces
            held_out = prepare_trace(reader, held_out, is_hasty)
            certification = certification and prepare_trace(reader, certification, is_hasty)
            # No training trace: the readouts are too sure of their own training cases for those to show the cost.
            trials = [Trial(RuleOnly(rule), held_out, None, certification) for rule in rules]
            return TraceFrontier(classes, reader.prior, trials, np.arange(reader.looks.size + 1), is_migrated)

        return cls(reader, build_frontier(False), None if reader.vocabulary is None else build_frontier(True))

    def aggregate(self, goal: Goal) -> SeriesFit:
        goals = limit_steps(goal, self.reader), Goal(class_prior=goal.population)  # the second gives `everything_`
        return SeriesFit(
            self.reader, self.frontier.aggregate(*goals), self.hasty_frontier and self.hasty_frontier.aggregate(*goals)
        )

    def frontier_for(self, goal: Goal) -> Frontier:
        return self.frontier if goal.budget is None or self.hasty_frontier is None else self.hasty_frontier


def prepare_trace(reader: Reader, trace: Trace, is_hasty: bool) -> Trace:
    """Return a reader's trace as a frontier takes it. If it `is_hasty`, no case waits to confirm a word."""
    hasty_worth = np.where(trace.feature < 0, 0, reader.worth[trace.feature.clip(0)])
    # A case that ends between two looks has not used the later one.
    is_partial = (trace.feature >= 0) & (np.roll(trace.spent, -1) < trace.reach)
    feature = np.where(is_partial, reader.looks.size, trace.feature).astype(np.int32)
    return replace(trace, worth=hasty_worth if is_hasty else trace.worth, feature=feature)


def limit_steps(goal: Goal, reader: Reader) -> Goal:
    """Return the goal as a frontier of series takes it. Raises if `reader` cannot serve it."""
    if goal.audit:
        raise SufficeError("audit is for tables. Leave it out.")
    goal = replace(goal, max_cost=step_limit(goal))
    goal.refuse_too_little(reader.looks[0], "costs are in time steps, and the first look takes")
    return goal


def step_limit(goal: Goal) -> float:
    """Every case starts at the first step, so a limit on distinct steps is a limit on each case."""
    return min(goal.cap, goal.max_features or np.inf)


@stored("SeriesPlan", "fitted goal point promise_ channels front layout counted_statistics", since=3)
@dataclass(frozen=True, eq=False, repr=False)
class EarlyPlan(Plan):
    """When to stop reading a series or a sound, for one goal. `suffice.load` returns one.

    It comes from a fit or a file, and is not built by hand.

    Attributes
    ----------
    (as in Plan)
    fitted, goal, point, counted_statistics
        What the fit learned, the goal, the operating point that meets it, and that point's held-out statistics.
    channels : tuple of str or None
        The channels' names, if they had any.
    front : Front or None
        The speech front end. With one, a case is a sound.
    layout : dict
        The roles of the columns of the table that the training series were read from.
    n_jobs : int or None
        Threads; None for one on each core.

    Examples
    --------
    >>> labels = np.arange(40) % 2
    >>> series = np.random.default_rng(0).normal(size=(40, 1, 20)) + 3 * labels[:, None, None]
    >>> early = suffice.EarlyClassifier().fit(series, labels)
    >>> suffice.save(early, "early.suffice")
    >>> suffice.load("early.suffice").predict(series[:2]).tolist()
    [0, 1]
    """

    fitted: SeriesFit
    goal: Goal
    point: OperatingPoint
    promise_: Promise | None
    channels: tuple[str, ...] | None = None
    front: Front | None = None
    layout: dict[str, str] = field(default_factory=dict)
    counted_statistics: PointStatistics | None = None
    n_jobs: int | None = None

    _refusal = "This is a model of series or speech, and that is for tables. Use decide, stream, curve_ or estimate_."

    def _decide(self, X: Any) -> Decisions:
        reader = self.fitted.reader
        if self.front is None:
            cases = as_cases(X, reader.scale.centre.size, self.channels)
            return self._read(cases, list(map(reader.earliest, cases)))[0]
        if not self.front.pause:
            return self._read(self.front.frames(X))[0]
        # As a stream does. An empty word stands for a clip that has none.
        nothing = [Piece(0, 0, np.empty((0, self.front.edges.size - 2)), 0)]
        found = [words_in(bands, self.front.pause) or nothing for bands in self.front.bands(X)]
        words = list(chain.from_iterable(found))
        each, unknown = self._read(
            [Describer().frames(word.bands) for word in words], [word.earliest for word in words]
        )
        steady = np.array([not word.sure_at for word in words])
        clip = np.repeat(np.arange(len(found)), [len(own) for own in found])
        ranked = np.lexsort((-each.cost * (unknown | steady), unknown | steady, clip))
        taken = ranked[np.searchsorted(clip[ranked], np.arange(len(found)))]
        silent = np.array([own is nothing for own in found])
        label = np.where(silent, np.array(None), each.label[taken]) if silent.any() else each.label[taken]
        reason = np.where(steady, "undecided", each.reason)[taken]
        return Decisions(label, each.proba[taken], each.cost[taken], reason, each.measured[taken])

    def _read(self, cases: list[Floats], earliest: Any = 0) -> tuple[Decisions, Flags]:
        """Also return which cases ended without passing for a known word."""
        reader = self.fitted.reader

        def read(block: tuple[Series, Floats]) -> tuple[Any, ...]:
            series, own = block
            reading = self._reading(own)
            reading.advance(series)
            reading.finish()
            return *self._concluded(reading), reading.cost, reading.unknown

        parts = np.split(np.broadcast_to(earliest, len(cases)), range(BLOCK, len(cases), BLOCK))
        pieces = in_threads(read, list(zip(reader.blocks(cases), parts, strict=True)), thread_count(self.n_jobs))
        label, proba, reason, cost, unknown = map(np.concatenate, zip(*pieces, strict=True))
        steps = np.arange(min(max(map(len, cases)), reader.looks[-1]))
        return Decisions(label, proba, cost, reason, steps < cost[:, None]), unknown

    def _concluded(self, reading: Reading) -> tuple[Labels, Floats, Labels]:
        proba, risks = self.point.decision_loss.weigh(reading.belief)
        answer, risk = least_risk(risks)
        label = self.classes_[answer]
        reason = reasons(reading.stop, is_sure(proba, answer, self.point.accuracy), risk > self.point.most_risk)
        if not reading.confirmed.all():
            undecided = (reason == "undecided") | (reading.unknown & self._refuses) | (self.front is None)
            reason = np.where(reading.confirmed, reason, reasons(reading.stop, reading.confirmed, undecided))
        return label, proba, reason

    @property
    def _refuses(self) -> bool:
        """Whether an unknown word is undecided. A promise was certified with an answer for each, so it gets one."""
        return self.promise_ is None

    def stream(self, rate: int | None = None, wake: float | None = None) -> Stream:
        if self.front is None:
            if rate is not None or wake is not None:
                raise SufficeError("rate and wake are for sound, and this model has no front end. Leave them out.")
            return self._stream()
        bands, pause = self.front.edges.size - 2, self.front.pause
        return SoundStream(self._listener(rate, wake, Endpointer(bands, pause) if pause else Uncut(bands)), pause > 0)

    def listen(self, chunks: Iterable[Any], rate: int | None = None) -> Iterator[Word]:
        if self.front is None:
            raise SufficeError("listen is for sound, and this model has no front end. Use stream.")
        if isinstance(chunks, str | bytes | os.PathLike) or not np.iterable(chunks):
            raise SufficeError(
                "chunks are arrays of samples. For a file, give soundfile.blocks(path, 1600) and its rate."
            )
        listener = self._listener(rate, None, Endpointer(self.front.edges.size - 2, self.front.pause))
        is_whole = isinstance(chunks, np.ndarray) and (chunks.ndim == 1 or chunks.shape[1] <= MOST_TRACKS)
        return listener.words([chunks] if is_whole else chunks, self.classes_.tolist())

    def _listener(self, rate: int | None, wake: float | None, cutter: Endpointer | Uncut) -> Listener:
        assert self.front is not None
        if wake is not None and not wake >= 0:
            raise SufficeError(f"wake is {wake!r}. Give the size of a sample, such as 0.01.")
        front = self.front if wake is None else replace(self.front, wake=wake)
        return Listener(BandMeter(front, checked_rate(front.rate if rate is None else rate)), cutter, self._stream)

    def _stream(self, earliest: float = 0) -> Stream:
        return Stream(self._reading(np.array([earliest], float)), self._concluded, self.channels)

    def _reading(self, earliest: Floats) -> Reading:
        cap, waits = self.point.decision_loss.cap, self.frontier is self.fitted.frontier
        return Reading(self.fitted.reader, earliest, self.stopping, self.point.threshold, cap, waits)

    @cached_property
    def stopping(self) -> Stopping:
        return self.point.decision_loss.stopping_of(self.frontier.rules[self.point.policy].stopping)

    @cached_property
    def estimate_(self) -> Estimate:
        """This plan's figures on cases that it was not fitted on."""
        estimate = super().estimate_
        if self.fitted.hasty_frontier is None or self.frontier is self.fitted.hasty_frontier or not self._refuses:
            return estimate
        undecided, decided = self.point_statistics.outcomes.confusion.astype(float)
        class_counts, shift = self.frontier.class_counts, self.point.decision_loss.shift
        fraction = float(undecided.sum(axis=1) @ shift / (class_counts @ shift))
        if fraction <= estimate.undecided + 1e-9:  # no word was unknown
            return estimate
        rates = decided.diagonal() / np.where(class_counts > 0, class_counts, np.nan)
        intervals = list(map(compute_count_interval, rates, self.point_metrics.recall_counts[0], strict=True))
        recall = pd.DataFrame(intervals, self.classes_, ["value", "low", "high"])
        return replace(estimate, undecided=fraction, recall=recall["value"], recall_interval=recall[["low", "high"]])

    def _adjust_outcomes(self, outcomes: RowOutcomes) -> RowOutcomes:
        is_decided = outcomes.is_decided & ~(outcomes.is_unconfirmed & self._refuses)
        return outcomes._replace(is_decided=is_decided, is_deferred=~is_decided)

    def _chosen(self, goal: Goal) -> tuple[OperatingPoint, Promise | None]:
        return self.fitted.frontier_for(goal).choose(self._checked(goal))

    def _checked(self, goal: Goal) -> Goal:
        return limit_steps(goal, self.fitted.reader)

    def _label_usage(self, usage: Floats) -> pd.Series:
        return pd.Series(usage[:-1], self.fitted.reader.looks)

    @property
    def reads(self) -> str:
        return "series" if self.front is None else "speech"

    @property
    def frontier(self) -> Frontier:
        return self.fitted.frontier_for(self.goal)

    @property
    def everything_(self) -> Baseline:
        whole = self.frontier.compute_points(Goal(class_prior=self.goal.population))[-1]
        return Baseline(whole.cost, whole.accuracy + whole.discount)  # it was not picked, so it has no selection bias
