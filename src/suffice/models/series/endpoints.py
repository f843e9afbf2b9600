"""Finds where words start and end in a room's sound, from the energy in each band.

Noise is whatever stays steady for longer than a word does. Its level in each band is the floor, and a word is a
stretch that rises above the floor and changes as it goes. Only ratios of energies count, so a gain cancels.
"""

import math
from typing import NamedTuple

import numpy as np

from suffice.arrays import Floats, Ints
from suffice.runtime.compiled import inlined, kernel

PAUSE = 18  # frames of quiet that end a word; the closure before a stop consonant is shorter
_LEAD = 8  # the most frames before the onset that go with a word, for its weak first sounds
_LEAST = 7  # loud frames of a word; a click has fewer
_SHORT_RUN, _LONG_RUN = 20, 50  # frames of steady sound that make a new floor, if it is no louder, and if it is
_MEMORY = 100  # frames over which the floor is averaged
_LONGEST = 400  # frames. A sound that goes on for longer is taken for the new floor, although it is not steady
# Mean squares over the bands, of differences in log energy. In steady Gaussian noise they stay under the first.
_LOUD, _CHANGE, _AUDIBLE, _FAINT = 0.8, 0.6, 0.4, 0.15
_FADED = 10**-3.5  # of a word's peak energy
_SEEN, _RUN, _KNOWN, _AGE, _HEARD, _QUIET, _SURE, _PEAK, _RISE = range(9)
_LEVEL, _MEAN, _FLOOR, _SLOW = range(3, 7)  # the first three rows are the last frames


class Piece(NamedTuple):
    """Part of a word. Frames are counted from the start of the sound."""

    start: int  # the word's first frame
    sure_at: int  # the count of frames after which it was known to be no noise; 0 if it never was
    bands: Floats  # its next frames
    end: int | None  # if it is over, the frame after its last loud one

    @property
    def earliest(self) -> float:
        """The count of its frames before which it cannot be confirmed."""
        return self.sure_at - self.start if self.sure_at else np.inf


class Endpointer:
    """One sound under way. However it is cut into chunks, the words are the same."""

    def __init__(self, bands: int, pause: int) -> None:
        """With a `pause` of 0, the model knows steady sounds, so a word need not change as it goes."""
        self._settings = pause or PAUSE, pause > 0
        self._counts, self._levels = np.zeros(9), np.zeros((7, bands))
        self._kept = np.empty((0, bands))  # the last frames, which may prove to begin a word
        self._frames = 0
        self._given = 0  # frames up to which the words have been passed on
        self._word: tuple[int, int] | None = None

    def push(self, bands: Floats) -> list[Piece]:
        marks = np.zeros(len(bands), np.int64)
        _mark(bands, *self._settings, self._counts, self._levels, marks)
        self._kept = np.concatenate([self._kept[-_LEAD - _LONGEST :], bands])
        before = self._frames
        self._frames += len(bands)
        pieces = []
        for place in np.flatnonzero(marks).tolist():
            now = before + place + 1
            if marks[place] > 0:
                self._begin(now, marks.item(place))
            else:
                pieces.append(self._piece(now, now + marks.item(place) + 1))
        return pieces + ([self._piece(self._frames, None)] if self._word and len(bands) else [])

    def close(self) -> list[Piece]:
        if self._word is None and self._counts[_AGE] and self._counts[_HEARD] >= _LEAST:
            self._begin(self._frames, int(self._counts[_AGE] + self._counts[_RISE]))
        if not self._given and 0 < self._frames < _LONG_RUN and self._word is None:  # too short to call it noise
            self._word = 0, 0
        return [self._piece(self._frames, self._frames - int(self._counts[_QUIET]))] if self._word else []

    def _begin(self, now: int, age: int) -> None:
        start = max(now - age, self._given)
        lead = self._kept[start - self._frames :][:_LEAD]
        self._given = start + int(np.flatnonzero(~lead.any(axis=1)).max(initial=-1)) + 1  # zeros are padding
        self._word = self._given, now

    def _piece(self, now: int, end: int | None) -> Piece:
        assert self._word is not None
        first = len(self._kept) - self._frames
        piece = Piece(*self._word, self._kept[first + self._given : first + now], end)
        self._given = now
        self._word = self._word if end is None else None
        return piece


class Uncut:
    """In place of an endpointer, where the whole sound is the case."""

    def __init__(self, bands: int) -> None:
        self._none = np.empty((0, bands))

    def push(self, bands: Floats) -> list[Piece]:
        return [Piece(0, 1, bands, None)] if len(bands) else []

    def close(self) -> list[Piece]:
        return [Piece(0, 1, self._none, 0)]


def words_in(bands: Floats, pause: int) -> list[Piece]:
    """Each word of a whole sound, in one piece."""
    endpointer = Endpointer(bands.shape[1], pause)
    words = endpointer.push(bands)
    open_ended = [words.pop().bands] if words and words[-1].end is None else []
    return words + [last._replace(bands=np.concatenate([*open_ended, last.bands])) for last in endpointer.close()]


@kernel
def _mark(bands: Floats, pause: int, holds: bool, counts: Floats, levels: Floats, marks: Ints) -> None:
    """A mark of n says that the last n frames began a word. One of -n says that it ended n - 1 frames ago."""
    for frame in range(marks.size):
        energy = _smooth(bands[frame], counts, levels)
        changed = energy > 0 and _follow(energy, counts, levels)
        excess = _excess(levels[_LEVEL], levels[_FLOOR]) if counts[_KNOWN] else np.inf
        if energy <= 0:
            loud = False
        elif counts[_KNOWN]:
            loud = excess > (_AUDIBLE if counts[_AGE] else _LOUD)
        else:  # the sound began with the word, or too soon before it to show a floor
            loud = changed or counts[_AGE] > 0
        if loud and not counts[_AGE]:
            counts[_QUIET] = counts[_SURE] = counts[_PEAK] = 0
            counts[_HEARD] = 0 if counts[_KNOWN] else counts[_SEEN] - 3  # those frames may well be the word's
        elif not counts[_AGE]:
            counts[_RISE] = min(counts[_RISE] + 1, _LEAD) if excess > _FAINT else 1
            continue
        counts[_AGE] += 1
        counts[_PEAK] = max(counts[_PEAK], energy)
        loud = loud and energy > _FADED * counts[_PEAK]
        counts[_HEARD] += loud
        counts[_QUIET] = 0 if loud else max(counts[_QUIET] + 1, min(counts[_RUN], counts[_AGE]) * (counts[_KNOWN] == 2))
        if not counts[_SURE] and counts[_HEARD] >= _LEAST and (changed or not holds):
            counts[_SURE] = 1
            marks[frame] = counts[_AGE] + counts[_RISE]
        elif (
            counts[_QUIET] >= (pause if counts[_SURE] or counts[_HEARD] >= _LEAST else _LEAST)
            or counts[_AGE] >= _LONGEST
        ):
            marks[frame] = -counts[_SURE] * (counts[_QUIET] + 1)
            if counts[_AGE] >= _LONGEST:
                for band in range(levels.shape[1]):
                    levels[_FLOOR, band] = levels[_SLOW, band]
                counts[_KNOWN] = 1
            counts[_AGE] = 0


@inlined
def _smooth(bands: Floats, counts: Floats, levels: Floats) -> float:
    """Set the log energies of the last three frames, and return their mean energy; 0 while there is none."""
    energy = 0.0
    for band in range(bands.size):
        energy += bands[band]
        levels[int(counts[_SEEN]) % 3, band] = bands[band]
    if energy == 0:  # what follows digital silence is another recording, with a floor of its own
        counts[_SEEN] = counts[_RUN] = counts[_KNOWN] = 0
        return 0.0
    counts[_SEEN] += 1
    if counts[_SEEN] < 5:  # the first two windows are not full
        return 0.0
    energy = 0.0
    for band in range(bands.size):
        levels[_LEVEL, band] = (levels[0, band] + levels[1, band] + levels[2, band]) / 3
        energy += levels[_LEVEL, band] / bands.size
    for band in range(bands.size):
        levels[_LEVEL, band] = math.log(levels[_LEVEL, band] + 1e-3 * energy)
        levels[_SLOW, band] += (levels[_LEVEL, band] - levels[_SLOW, band]) / min(counts[_SEEN] - 4, _MEMORY)
    return energy


@inlined
def _follow(energy: float, counts: Floats, levels: Floats) -> bool:
    """Extend the run of steady frames, or begin another and say so. A long enough run is the floor."""
    level, mean, floor = levels[_LEVEL], levels[_MEAN], levels[_FLOOR]
    changed = counts[_RUN] > 0 and _excess(level, mean) + _excess(mean, level) > _CHANGE
    counts[_RUN] = 1 if changed else counts[_RUN] + 1
    for band in range(level.size):
        mean[band] += (level[band] - mean[band]) / min(counts[_RUN], _MEMORY)
    is_low = _excess(mean, floor) < _AUDIBLE if counts[_KNOWN] else not counts[_AGE] or energy < counts[_PEAK] / 10
    counts[_KNOWN] = min(counts[_KNOWN], 1)
    if counts[_RUN] >= (_SHORT_RUN if is_low else _LONG_RUN):
        counts[_KNOWN] = 2  # and this very run is it
        for band in range(level.size):
            floor[band] = mean[band]
    return changed


@inlined
def _excess(level: Floats, floor: Floats) -> float:
    total = 0.0
    for band in range(level.size):
        total += max(level[band] - floor[band], 0.0) ** 2
    return total / level.size
