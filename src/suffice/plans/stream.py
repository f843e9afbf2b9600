"""One series or sound, decided as it arrives."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from suffice.arrays import Flags, Floats, Labels
from suffice.engine.loop import EXHAUSTED
from suffice.models.series.reader import READING, Reading
from suffice.models.series.series import Series, as_numbers, as_steps, filled_length
from suffice.plans.decisions import Decision


class Stream:
    """Takes chunks of any size. Its decision, and the step at which it falls, are those of `decide` on the whole.

    A model's `stream` method makes one.

    Attributes
    ----------
    decision : Decision or None
        The answer, once there is one.
    proba : array of shape (classes,)
        The probabilities so far.
    cost : float
        The steps read so far.
    seconds : float or None
        Of a sound, the time up to the last sample that was read.

    Examples
    --------
    >>> labels = np.arange(40) % 2
    >>> series = np.random.default_rng(0).normal(size=(40, 1, 20)) + 3 * labels[:, None, None]
    >>> early = suffice.EarlyClassifier().fit(series, labels)
    >>> stream = early.stream()
    >>> for step in series[1].T:
    ...     if stream.push(step):
    ...         break
    >>> stream.cost < 20
    True
    """

    def __init__(
        self,
        reading: Reading,
        conclude: Callable[[Reading], tuple[Labels, Floats, Labels]],
        channels: tuple[str, ...] | None,
    ) -> None:
        self._reading = reading
        self._conclude = conclude
        self._channels = channels
        self._steps = np.zeros((reading.reader.looks[-1], reading.reader.scale.centre.size), np.float32)
        self._given = 0
        self._empty: Flags | None = np.ones(self._steps.shape[1], bool)  # the channels that have had no value
        self._least = reading.earliest[0]
        self._decision: Decision | None = None

    def push(self, chunk: Any) -> Decision | None:
        """Take in more. Once there is a decision, chunks are ignored.

        Parameters
        ----------
        chunk : array or DataFrame
            Channels x time, one step's channels, one channel's steps, or samples of sound.

        Returns
        -------
        Decision or None
            None while the stream needs more.

        Examples
        --------
        >>> labels = np.arange(40) % 2
        >>> series = np.random.default_rng(0).normal(size=(40, 1, 20)) + 3 * labels[:, None, None]
        >>> early = suffice.EarlyClassifier().fit(series, labels)
        >>> early.stream().push(series[0]).label
        0
        """
        if self.decision is not None:
            return self.decision
        channels = self._steps.shape[1]
        if not isinstance(chunk, pd.DataFrame):
            chunk = np.atleast_1d(as_numbers(chunk, "The chunk"))
            chunk = chunk.reshape(channels, -1) if chunk.shape in ((channels,), (0,)) else chunk
        self._take(as_steps(chunk, "The chunk", channels, self._channels))
        return self.decision

    def close(self) -> Decision:
        """Say that no more will come.

        Returns
        -------
        Decision
            Forced from what was read, if need be.

        Examples
        --------
        >>> labels = np.arange(40) % 2
        >>> series = np.random.default_rng(0).normal(size=(40, 1, 20)) + 3 * labels[:, None, None]
        >>> early = suffice.EarlyClassifier().fit(series, labels)
        >>> early.stream().close().reason
        'exhausted'
        """
        self._reading.finish()
        assert self.decision is not None
        return self.decision

    def _take(self, steps: Floats) -> None:
        # Steps that hold nothing may prove to be padding, so they are read only once a value follows them.
        first = self._given
        filled = filled_length(steps)
        steps = steps[: len(self._steps) - first]
        self._given += len(steps)
        if self._empty is not None and len(steps):  # until the channels that matter have had a value
            earliest = self._reading.reader.earliest(np.where(self._empty, steps, 0))
            self._reading.earliest[0] = max(self._least, first + earliest)
            self._empty = self._empty & np.isnan(steps).all(axis=0) if earliest == np.inf else None
        previous = self._steps[first - 1] if first else 0.0
        self._steps[first : self._given] = self._reading.reader.scale.apply(steps, previous)
        if filled:
            length = np.array([min(first + filled, self._given)])
            self._reading.advance(Series(self._steps, np.zeros(1, np.int64), length))

    @property
    def decision(self) -> Decision | None:
        if self._decision is None and self._reading.stop[0] != READING:
            label, proba, reason = self._conclude(self._reading)
            self._decision = Decision(label.tolist()[0], proba[0], self.cost, reason[0], (), ())
        return self._decision

    @property
    def proba(self) -> Floats:
        """The probabilities so far, in the order of `classes_`."""
        return self._conclude(self._reading)[1][0]

    @property
    def cost(self) -> float:
        """The steps read so far."""
        return float(self._reading.cost[0])

    @property
    def seconds(self) -> float | None:
        """Of a sound: the time from its first sample to the last that was read, with any wait for it to start."""
        return None

    @property
    def ran_out(self) -> bool:
        """Whether the steps ended before it was sure."""
        return bool(self._reading.stop[0] == EXHAUSTED)

    @property
    def is_unknown(self) -> bool:
        """Of a sound, whether it ended without passing for a known word."""
        return bool(self._reading.unknown[0])
