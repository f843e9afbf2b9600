"""Fits a reader on clips as it will hear them: cut where their words start and end, and also under a room's noise."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft, rfftfreq

from suffice.arrays import Floats, Ints
from suffice.data.privacy import MIN_CELL_ROWS
from suffice.models.series.endpoints import PAUSE, Piece, words_in
from suffice.models.series.noise import add_small_class_noise, find_sources
from suffice.models.series.reader import Reader
from suffice.models.series.reader_fit import Judged, fit_experts, sampled
from suffice.models.series.speech import BandMeter, Describer, Front
from suffice.models.series.vocabulary_fit import fit_vocabulary

Clip = tuple[Floats, int]
_COPIES = 2  # of each clip
_MOST_CASES = 2500  # with the copies, but for a quarter as many as there are clips
_AROUND = 0.4  # seconds of noise on each side of a copy
_DECIBELS = 14, 40  # of the noise, below the clip
_SLOPES = -2, 12  # of its spectrum, in dB down an octave
_KNOTS = 8
_LONGEST_PAUSE = 100  # frames


def with_pause(front: Front, bands: list[Floats], truth: Ints) -> Front:
    """Long enough to keep a phrase whole; or none, if some class is a steady sound, such as silence or a hum."""
    found = [[word for word in words_in(own, PAUSE) if word.sure_at] for own in bands]
    if (np.bincount(truth, [bool(own) for own in found]) <= np.bincount(truth) / 2).any():
        return front
    gaps = np.array([_longest_gap(own) for own in found])
    pauses = 1.25 * np.array([np.quantile(gaps[truth == label], 0.8) for label in range(truth.max() + 1)])
    # In a small class the quantile is one clip's gap, so it is rounded up to a multiple of PAUSE.
    pauses = np.where(np.bincount(truth) < MIN_CELL_ROWS, np.ceil(pauses / PAUSE) * PAUSE, pauses)
    return replace(front, pause=int(np.clip(pauses.max(), PAUSE, _LONGEST_PAUSE)))


def _longest_gap(words: list[Piece]) -> int:
    loudest = max((word.bands.max() for word in words), default=0)
    loud = [word for word in words if word.bands.max() > loudest / 30]
    return max((after.start - (before.end or 0) for before, after in pairwise(loud)), default=0)


def main_word(bands: Floats, pause: int) -> Piece:
    """The loudest word of a clip; failing that, all of it."""
    words = words_in(bands, pause) if pause else []
    return max(words, key=lambda word: word.bands.sum(), default=Piece(0, int(not pause), bands, len(bands)))


def fit_on_words(
    front: Front,
    clips: list[tuple[Clip, Piece]],
    truth: Ints,
    group: Ints,
    splits: Sequence[tuple[Ints, Ints]],
    cap: float,
    seed: int,
    threads: int,
) -> tuple[Reader, Judged]:
    """Each clip comes with its word. Its copies are held out with it, and are not among those judged."""
    rng = np.random.default_rng(seed)
    count = len(clips)
    words, source = [word for _, word in clips], list(range(count))
    for clip in np.resize(rng.permutation(count), min(_COPIES * count, max(_MOST_CASES - count, count // 4))):
        samples, rate = clips[clip][0]
        if heard := words_in(BandMeter(front, rate).hear(in_noise(samples, rate, rng)), front.pause):
            words.append(max(heard, key=lambda word: word.bands.sum()))
            source.append(int(clip))
    splits = [(np.flatnonzero(np.isin(source, own)), np.flatnonzero(np.isin(source, held))) for own, held in splits]
    cases = [Describer().frames(word.bands) for word in words]
    original = find_sources(cases[:count])[source]
    cases = add_small_class_noise(cases, truth[source], original)
    reader, judged = fit_experts(cases, truth[source], group[source], original, splits, cap, seed, threads)
    some, splits = sampled(splits, truth[source])
    bands = [
        word.bands[: max(1, (word.end or 0) - word.start)][: reader.looks[-1]] for word in (words[at] for at in some)
    ]
    within = judged._replace(case=np.searchsorted(some, judged.case))
    reader, within = fit_vocabulary(
        reader, within, [cases[at] for at in some], bands, truth[source][some], original[some], splits
    )
    judged = within._replace(case=judged.case)
    in_time = reader.looks[:, None] >= np.array([word.earliest for word in words])[judged.case]
    return reader, judged._replace(confirmed=judged.confirmed & in_time).only(judged.case < count)


def in_noise(samples: Floats, rate: int, rng: np.random.Generator) -> Floats:
    """The noise has a random spectrum, from hiss to rumble, with a few bumps."""
    margin = round(_AROUND * rate)
    size = next_fast_len(samples.size + 2 * margin, real=True)
    octave = np.log2(rfftfreq(size, 1 / rate).clip(50) / 50)
    bumps = np.interp(octave, np.linspace(0, octave[-1], _KNOTS), rng.normal(0, 3, _KNOTS))
    noise = irfft(rfft(rng.normal(size=size)) * 10 ** ((bumps - rng.uniform(*_SLOPES) * octave) / 20), size)
    noise *= samples.std() / noise.std() * 10 ** (-rng.uniform(*_DECIBELS) / 20)
    noise[margin : margin + samples.size] += samples - samples.mean()
    return noise
