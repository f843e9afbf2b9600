"""Sound as it arrives: every word of a long recording, or the one answer of a clip."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from suffice.arrays import Floats
from suffice.models.series.endpoints import Endpointer, Piece, Uncut
from suffice.models.series.speech import FRAMES_A_SECOND, BandMeter, Describer, as_mono
from suffice.plans.decisions import Decision
from suffice.plans.stream import Stream

_SAMPLES = 2**14  # heard at once, so that the rest of a long chunk is spared


@dataclass(frozen=True)
class Word:
    """What `listen` gives.

    Attributes
    ----------
    label : object
        None for a sound that is none of the model's words.
    start, end : float
        In seconds from the start of the sound. A word is given as soon as it is sure, and `end` is that time, or
        the word's own end if that came first.
    probability : float or None
        Of the label, among the model's words.
    reason : str
        As in `Decisions`.

    Examples
    --------
    >>> suffice.Word("yes", 1.2, 1.45, 0.98, "settled").label
    'yes'
    """

    label: Any
    start: float
    end: float
    probability: float | None
    reason: str


class Listener:
    """Gives each word that it finds a stream of its own."""

    def __init__(self, meter: BandMeter, cutter: Endpointer | Uncut, new_stream: Callable[[float], Stream]) -> None:
        self.meter = meter
        self.stream = new_stream(0)  # of the last word
        self.piece: Piece | None = None  # the last of that word
        self._cutter = cutter
        self._new_stream = new_stream
        self._describer = Describer()
        self._answered = False

    def hear(self, chunk: Any) -> Iterator[Decision]:
        sound = as_mono(chunk if np.iterable(chunk) else [chunk], "The chunk")
        for first in range(0, sound.size, _SAMPLES):
            yield from self._read(self._cutter.push(self.meter.hear(sound[first : first + _SAMPLES])))

    def close(self) -> Iterator[Decision]:
        return self._read(self._cutter.close())

    def _read(self, pieces: list[Piece]) -> Iterator[Decision]:
        for piece in pieces:
            if self.piece is None or self.piece.end is not None:
                self.stream, self._describer, self._answered = self._new_stream(piece.earliest), Describer(), False
            self.piece = piece
            if self._answered:
                continue
            self.stream.push(self._describer.frames(piece.bands).T)
            if decision := self.stream.decision if piece.end is None else self.stream.close():
                self._answered = True
                yield decision

    @property
    def seconds(self) -> float:
        """Up to the last sample that the last word has needed."""
        frames = (
            self.meter.awake if self.piece is None else max(self.piece.start + self.stream.cost, self.piece.sure_at)
        )
        return (self.meter.slept + frames) / FRAMES_A_SECOND

    def words(self, chunks: Any, classes: list[Any]) -> Iterator[Word]:
        def decisions() -> Iterator[Decision]:
            for chunk in chunks:
                yield from self.hear(chunk)
            yield from self.close()

        for decision in decisions():
            assert self.piece is not None
            if not self.piece.sure_at:
                continue
            start = (self.meter.slept + self.piece.start) / FRAMES_A_SECOND
            ended = self.piece.end is not None and self.stream.ran_out
            end = (self.meter.slept + (self.piece.end or 0)) / FRAMES_A_SECOND if ended else self.seconds
            if self.stream.is_unknown or decision.reason == "undecided":
                yield Word(None, start, end, None, "undecided")
            else:
                yield Word(
                    decision.label, start, end, decision.proba.item(classes.index(decision.label)), decision.reason
                )


class SoundStream(Stream):
    """Its answer is the first known word; failing that, the best guess at the longest sound."""

    def __init__(self, listener: Listener, seeks_words: bool) -> None:
        self._listener = listener
        self._seeks_words = seeks_words
        self._decision = None
        self._longest: Decision | None = None

    def push(self, chunk: Any) -> Decision | None:
        return self._decision or self._first_known(self._listener.hear(chunk))

    def close(self) -> Decision:
        if self._decision is None and self._first_known(self._listener.close()) is None:
            self._decision = self._longest or replace(self._listener.stream.close(), label=None, reason="undecided")
        assert self._decision is not None
        return self._decision

    def _first_known(self, decisions: Iterator[Decision]) -> Decision | None:
        listener = self._listener
        for decision in decisions:
            assert listener.piece is not None
            if not self._seeks_words or (listener.piece.sure_at and not listener.stream.is_unknown):
                self._decision = decision
                break
            if self._longest is None or decision.cost > self._longest.cost:
                self._longest = decision if listener.piece.sure_at else replace(decision, reason="undecided")
        return self._decision

    @property
    def decision(self) -> Decision | None:
        return self._decision

    @property
    def proba(self) -> Floats:
        return (self._decision or self._listener.stream).proba

    @property
    def cost(self) -> float:
        return (self._decision or self._listener.stream).cost

    @property
    def seconds(self) -> float:
        return self._listener.seconds
