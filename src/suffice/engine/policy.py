"""One fitted way to measure and decide, and how it runs over many rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable
from weakref import WeakKeyDictionary

import numpy as np

from suffice.arrays import Flags, Floats, Ints
from suffice.engine import loop
from suffice.engine.calibration import UNCALIBRATED, Calibration, tempered
from suffice.engine.decision_loss import DecisionLoss, least_risk
from suffice.engine.loop import Log, Outcomes, Parts, State
from suffice.engine.stopping.protocol import Stopping
from suffice.engine.trace import Trace
from suffice.runtime.stored import stored
from suffice.runtime.threads import in_threads

_LEAST_SHARE = 128  # rows; fewer are not worth a thread
_LOG_CELLS = 2**22
_MOST_IDLE = 64
# Fresh memory costs more than a small batch does, so states are kept for reuse. They are no part of a model.
_IDLE: WeakKeyDictionary[Policy, list[State]] = WeakKeyDictionary()


def spans_for(rows: int, threads: int) -> list[slice]:
    pieces = 1 if threads == 1 else max(1, min(4 * threads, rows // _LEAST_SHARE))
    return [slice(rows * piece // pieces, rows * (piece + 1) // pieces) for piece in range(pieces)]


@runtime_checkable
class FinalEstimator(Protocol):
    """Gives the answer in the evidence's place, once the measuring is over."""

    @property
    def calibration(self) -> Calibration: ...
    def believe(self, values: Floats, measured: Flags) -> Floats: ...
    def calibrated(self, calibration: Calibration) -> FinalEstimator: ...


@stored("Strategy", "name features classes parts judge=final")
@dataclass(frozen=True, eq=False)
class Policy:
    name: str
    features: Ints  # the table's columns that it can ask for, in the order in which its parts number them
    classes: int
    parts: Parts
    final: FinalEstimator | None = None

    @property
    def stated(self) -> float | None:
        return None

    @property
    def converges(self) -> bool:
        return self.final is None and getattr(self.parts.evidence, "converges", False)

    @property
    def stopping(self) -> Stopping:
        return self.parts.stopping

    def settled(self, stop: Ints, sure: Flags, threshold: float) -> Flags:
        """Which stopped cases count as settled."""
        return sure

    def decide(self, values: Floats, parts: Parts, threads: int) -> Outcomes:
        """`values` holds this policy's features. `parts` is `self.parts` with a goal's threshold."""
        outcomes = self._blank(values)

        def run(span: slice) -> None:
            self._walk(parts, values[span], Outcomes(*(array[span] for array in outcomes)), loop.NO_LOG)

        in_threads(run, spans_for(len(values), threads), threads)
        if self.final is not None:
            return outcomes._replace(belief=self.final.believe(values, outcomes.measured))
        return outcomes

    def answer(self, values: Floats, parts: Parts, decision_loss: DecisionLoss, threads: int) -> Ints:
        """Only each row's class, which some policies can find faster."""
        return least_risk(decision_loss.weigh(self.decide(values, parts, threads).belief)[1])[0]

    def trace(self, values: Floats, truth: Ints, group: Ints) -> Trace:
        """Follow each row as far as any threshold would let it go."""
        longest = self.features.size + 1
        rows = max(1, min(len(values), _LOG_CELLS // (longest * (self.classes + 7))))
        room = rows * longest
        log = Log(np.empty((room, self.classes), np.float32), np.empty((room, 3)), np.empty(room, np.int32))
        pieces = []
        for start in range(0, max(1, len(values)), rows):
            block = np.ascontiguousarray(values[start : start + rows])
            logged = self._walk(self.parts, block, self._blank(block), log)
            raw, figures, feature = (array[:logged].copy() for array in (log.raw, log.figures, log.feature))
            length = np.diff(np.flatnonzero(feature < 0), prepend=-1)
            final_proba = raw[:, :0] if self.final is None else self._final_proba(self.final, block, length, feature)
            column = np.where(feature < 0, feature, self.features[np.maximum(feature, 0)]).astype(np.int32)
            worth, reach, spent = (figures[:, kind].copy() for kind in (loop.WORTH, loop.REACH, loop.SPENT))
            span = slice(start, start + rows)
            pieces.append(Trace(length, truth[span], group[span], raw, worth, reach, spent, column, final_proba))
        return Trace.join(pieces)

    def gains(self, values: Floats, depth: int) -> tuple[Ints, Floats, Floats]:
        """After `depth` steps: the feature that each row would take next, its gains, and its uncertainty."""
        outcomes, gain = self._blank(values), np.zeros((len(values), values.shape[1] + 1), np.float32)
        self._walk(self.parts, np.ascontiguousarray(values), outcomes, loop.NO_LOG._replace(gain=gain, depth=depth))
        return outcomes.stop, gain[:, :-1], gain[:, -1]

    def _final_proba(self, final: FinalEstimator, values: Floats, length: Ints, feature: Ints) -> Floats:
        first = np.cumsum(length) - length
        proba = np.empty((feature.size, self.classes), np.float32)
        measured = np.zeros(values.shape, bool)
        for step in range(length.max(initial=0)):
            rows = np.flatnonzero(length > step)
            if step:
                measured[rows, feature[first[rows] + step - 1]] = True
            proba[first[rows] + step] = final.believe(values[rows], measured[rows])
        return proba

    @contextmanager
    def state(self) -> Iterator[State]:
        state = self.borrow()
        yield state
        self.give_back(state)

    def borrow(self) -> State:
        try:
            return _IDLE.setdefault(self, []).pop()
        except IndexError:
            return self.parts.workspace(self.classes)

    def give_back(self, state: State) -> None:
        if len(idle := _IDLE.setdefault(self, [])) < _MOST_IDLE:
            idle.append(state)

    def _walk(self, parts: Parts, values: Floats, outcomes: Outcomes, log: Log) -> int:
        with self.state() as state:
            return loop.walk(parts, state, values, outcomes, log)

    def _blank(self, values: Floats) -> Outcomes:
        rows = len(values)
        flags = (np.zeros(values.shape, bool), np.zeros(values.shape, bool))
        return Outcomes(np.empty((rows, self.classes)), np.empty(rows), np.empty(rows, np.int32), *flags)

    def calibrated_as(self, other: Policy) -> Policy:
        final = self.final and other.final and self.final.calibrated(other.final.calibration)
        return replace(self, parts=self.parts._replace(calibration=other.parts.calibration), final=final)

    def calibrated(self, trace: Trace) -> Trace:
        """A trace holds the evidence's own probabilities until it has been through this."""
        belief = tempered(self.parts.calibration, trace.belief, trace.steps)
        final = tempered(self.final.calibration if self.final else UNCALIBRATED, trace.final_proba, trace.steps)
        return replace(trace, belief=belief.astype(np.float32), final_proba=final.astype(np.float32))
