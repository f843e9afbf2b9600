"""A causal front end. Every 10 ms it gives a frame, from the 25 ms of sound that have just ended."""

from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from suffice.arrays import Floats
from suffice.errors import SufficeError
from suffice.models.series.series import as_numbers
from suffice.runtime.stored import stored

FRAMES_A_SECOND = 100
RATES = 4_000, 384_000
MOST_TRACKS = 64  # channels of a sound
MOST_SECONDS = 600  # of a clip that is given whole
# Newman and Reisine (1970), Table 4.
CENTRES_1970 = (
    *(286, 317, 368, 428, 473, 526, 585, 643, 707, 780, 864, 966),
    *(1070, 1157, 1290, 1425, 1560, 1713, 1901, 2087, 2316, 2550, 2814),
)
_WINDOW, _PADDED = 0.025, 0.064  # seconds; the padding puts two bins or more in the narrowest band
_LOWEST, _TILT = 60.0, 300.0  # Hz
_FLOOR = 1e-2  # of a band, relative to its frame's mean
_QUIET = 1e-3  # of a band, relative to the loudest frame so far. Below it lies noise that does not follow the gain
_BLOCK = 500  # frames worked on at once


def mel_edges(bands: int, highest: float) -> Floats:
    return np.geomspace(700 + _LOWEST, 700 + highest, bands + 2) - 700


def edges_1970() -> Floats:
    """The paper gives only the centres. Each filter here reaches to its neighbours' centres."""
    centres = np.array(CENTRES_1970, np.float64)
    return np.array([2 * centres[0] - centres[1], *centres, 2 * centres[-1] - centres[-2]])


def checked_rate(rate: Any) -> int:
    if not isinstance(rate, Real) or not RATES[0] <= float(rate) <= RATES[1] or not float(rate).is_integer():
        raise SufficeError(f"The sample rate is {rate!r}. Give a whole number of Hz from {RATES[0]:,} to {RATES[1]:,}.")
    return int(float(rate))


def as_mono(samples: Any, name: str) -> Floats:
    sound = as_numbers(samples, name)
    if sound.ndim == 2 and 0 < sound.shape[1] <= MOST_TRACKS:
        # A channel that is wired the wrong way round would cancel the first.
        power = np.einsum("sc,sc->c", sound, sound)
        is_inverted = sound[:, 0] @ sound < -0.9 * np.sqrt(power * power[0])
        sound = sound @ np.where(is_inverted, -1, 1) / sound.shape[1]
    if sound.ndim != 1:
        raise SufficeError(f"{name} has the shape {sound.shape}. Give samples, or samples x channels.")
    if not (np.abs(sound) < 1e100).all():
        raise SufficeError(f"{name} holds NaN or an absurd value, which is no sound. Replace it with 0.")
    return sound


def as_clips(X: Any, rate: int | None) -> list[tuple[Floats, int]]:
    """Each clip's samples and rate. A clip is samples at `rate`, or a pair such as soundfile.read returns."""
    if isinstance(X, str) or not hasattr(X, "__len__") or len(X) == 0:
        raise SufficeError("X holds no clips. Give a list of arrays of samples, or of (samples, rate) pairs.")
    clips = []
    for number, clip in enumerate(X.to_numpy() if hasattr(X, "to_numpy") else X, 1):
        samples, own = clip if isinstance(clip, tuple) and len(clip) == 2 and np.ndim(clip[0]) else (clip, rate)
        if own is None:
            raise SufficeError(f"Clip {number} has no sample rate. Give rate=, or (samples, rate) pairs.")
        clips.append((as_mono(samples, f"Clip {number}"), checked_rate(own)))
        if clips[-1][0].size > MOST_SECONDS * own:
            raise SufficeError(f"Clip {number} is longer than {MOST_SECONDS} s, the limit. Cut it, or stream it.")
    return clips


@stored("Front", "edges rate wake", added="pause")
@dataclass(frozen=True, eq=False)
class Front:
    """Filters are set in Hz and frames in seconds, so any rate that reaches the top band gives like frames."""

    edges: Floats  # in Hz. Band b is a triangle over edges b, b + 1 and b + 2
    rate: int | None  # of samples that come without one
    wake: float | None = None  # frames are dropped until a sample is further than this from zero
    pause: int = 0  # frames of quiet that end a word; 0 if a clip is read whole, with no search for its word

    @property
    def names(self) -> list[str]:
        return [*(f"{hz:.0f} Hz" for hz in self.edges[1:-1]), "change in log energy", "log energy below peak"]

    def bands(self, X: Any) -> list[Floats]:
        """Each clip's energies, as frames x bands."""
        return [BandMeter(self, rate).hear(samples) for samples, rate in as_clips(X, self.rate)]

    def frames(self, X: Any) -> list[Floats]:
        """Each whole clip as frames x features."""
        return [Describer().frames(bands) for bands in self.bands(X)]


class BandMeter:
    """The energy in each band, for one sound under way. However it is cut into chunks, the frames are the same."""

    def __init__(self, front: Front, rate: int) -> None:
        if 2 * front.edges[-1] > rate:
            raise SufficeError(
                f"Sound at {rate:,} Hz holds nothing above {rate // 2:,} Hz, but the bands reach "
                f"{front.edges[-1]:,.0f} Hz. Record at a higher rate, or fit on clips of this one."
            )
        self.slept = 0  # frames
        self._rate = rate
        self._wake = front.wake
        self._window, self._filters = _analysis(rate, tuple(front.edges))
        self._recent = np.empty(0)
        self._heard = 0
        self._made = 0

    def hear(self, samples: Floats) -> Floats:
        """Frames x bands, for the frames that these samples complete."""
        width = self._window.size
        before = self._recent if self._heard else np.repeat(samples[:1], width)
        sound = np.concatenate([before, samples])
        self._recent = sound[-width:].copy()
        self._heard = self._heard + samples.size
        due = self._heard * FRAMES_A_SECOND // self._rate
        ends = -(-np.arange(self._made + 1, due + 1) * self._rate // FRAMES_A_SECOND) - self._heard + sound.size
        self._made = due
        frames = [np.empty((0, self._filters.shape[1]))]
        for first in range(0, ends.size, _BLOCK):
            windows = self._awake(sliding_window_view(sound, width)[ends[first : first + _BLOCK] - width])
            if len(windows):
                frames.append(self._measure(windows))
        return np.concatenate(frames)

    @property
    def awake(self) -> int:
        """The count of frames given."""
        return self._made - self.slept

    def _awake(self, windows: Floats) -> Floats:
        if self._wake is None:
            return windows
        asleep = int(np.append(np.abs(windows).max(axis=1) > self._wake, True).argmax())
        self.slept = self.slept + asleep
        self._wake = self._wake if asleep == len(windows) else None
        return windows[asleep:]

    def _measure(self, windows: Floats) -> Floats:
        centred = windows - (windows @ self._window / self._window.sum())[:, None]
        spectrum = scipy.fft.rfft(centred * self._window, round(_PADDED * self._rate))[:, : len(self._filters)]
        bands = (spectrum.real**2 + spectrum.imag**2) @ self._filters
        bands[np.ptp(windows, axis=1) == 0] = 0  # or the rounding of a constant would pass for sound
        return bands


class Describer:
    """The features of one word under way. Each is the log of a ratio of energies, so a gain cancels."""

    def __init__(self) -> None:
        self._peak = 0.0
        self._level = np.empty(0)

    def frames(self, bands: Floats) -> Floats:
        if not len(bands):
            return np.empty((0, bands.shape[1] + 2))
        energy = bands.mean(axis=1)
        peak = np.maximum.accumulate(np.maximum(energy, self._peak))
        floor = _QUIET * peak + 1e-290
        shape = np.log(bands + (_FLOOR * energy + floor)[:, None])
        level = np.log(energy + floor)
        shape -= shape.mean(axis=1, keepdims=True)
        change = np.diff(level, prepend=self._level if self._level.size else level[0])
        self._peak = peak[-1]
        self._level = level[-1:]
        return np.column_stack([shape, change.clip(np.log(_QUIET), -np.log(_QUIET)), level - np.log(peak + floor)])


@lru_cache(16)
def _analysis(rate: int, edges: tuple[float, ...]) -> tuple[Floats, Floats]:
    """The window, and the filters as bins x bands."""
    width, padded = round(_WINDOW * rate), round(_PADDED * rate)
    hertz = np.arange(int(edges[-1] * padded / rate) + 1) * rate / padded
    filters = np.column_stack([np.interp(hertz, edges[band : band + 3], [0, 1, 0]) for band in range(len(edges) - 2)])
    # Speech falls by about 6 dB an octave. Undoing that keeps the high bands above the floor.
    return np.sin(np.pi * (np.arange(width) + 0.5) / width) ** 2, filters * (1 + (hertz[:, None] / _TILT) ** 2)
