"""Sets the test of a known word, on held-out words. No unknown word is at hand, so altered known ones stand in."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from suffice.arrays import Flags, Floats, Ints
from suffice.models.series.noise import draw_late_noise
from suffice.models.series.reader import Reader
from suffice.models.series.reader_fit import Judged
from suffice.models.series.series import Series
from suffice.models.series.speech import Describer
from suffice.models.series.states_fit import fit_chains, fit_framing, score_held
from suffice.models.series.vocabulary import Vocabulary, leads_of

_REFUSED = 0.05  # the share of held-out words that are not confirmed
_EARLY, _UNTIL = 1.0, 0.4  # the hurdle starts this many spreads higher, and falls over this share of a word
_WEIGHTS = np.array([2 / 3, 1 / 3])
_LINKS, _ROUNDS = 14, 4  # finer chains than tell the classes apart, since a near miss must not fit
_SHIFT = 1 / 8  # of the bands, which is more than between a man's voice and a woman's


def fit_vocabulary(
    reader: Reader,
    judged: Judged,
    words: list[Floats],
    bands: list[Floats],
    truth: Ints,
    original: Ints,
    splits: Sequence[tuple[Ints, Ints]],
) -> tuple[Reader, Judged]:
    """`words` are the reader's cases, and `bands` their energies, less any pause at the end.

    Copies of one clip share a value of `original`.
    """
    looks, classes = reader.looks, reader.prior.size
    others = [
        Describer().frames(own)
        for altered in zip(*map(_altered, range(len(bands)), bands, strict=True), strict=True)
        for own in altered
    ]
    series = Series.of([reader.scale.apply(own[: looks[-1]]) for own in (*words, *others)])
    noisy_series = draw_late_noise(series.take(slice(len(words))), truth, original).apply_to_tails(series)
    framing = fit_framing(noisy_series.take(slice(len(words))))
    frames = framing.frames(noisy_series)
    label = np.append(truth, np.full(len(others), classes))
    source = np.arange(label.size) % len(words)

    scores = np.zeros((looks.size, len(words), classes + 1))
    for fitted, held in splits:
        own = np.isin(source, fitted)
        score_held(fit_chains(framing, frames.take(own), label[own], _LINKS, _ROUNDS), series, held, looks, scores)
    leading = judged.belief.argmax(axis=2)
    leads = leads_of(scores[:, judged.case], judged.of_convolutions, leading)

    lasts = judged.length >= looks[:, None]
    vocabulary = Vocabulary(
        fit_chains(framing, frames, label, _LINKS, _ROUNDS),
        *_hurdles(leads, leading, lasts, truth[judged.case], reader),
    )
    passed = vocabulary.passes(leads, np.arange(looks.size)[:, None], leading)
    so_far = np.logical_or.accumulate(passed[..., None] & (leading[..., None] == np.arange(classes)))
    confirmed = np.take_along_axis(so_far, leading[..., None], 2)[..., 0]
    return replace(reader, vocabulary=vocabulary), judged._replace(confirmed=confirmed)


def _altered(number: int, bands: Floats) -> tuple[Floats, ...]:
    """Backwards; with its formants moved; and without its beginning."""
    width = bands.shape[1]
    shift = max(1, round(_SHIFT * width)) * (-1) ** number
    return (
        bands[::-1],
        bands[:, (np.arange(width) + shift).clip(0, width - 1)],
        bands[len(bands) * (2 + number % 3) // 8 :],
    )


def _hurdles(leads: Floats, leading: Ints, lasts: Flags, truth: Ints, reader: Reader) -> tuple[Floats, Floats]:
    looks, classes = reader.looks, reader.prior.size
    usual = np.median(looks[lasts.sum(axis=0) - 1])
    right = lasts & (leading == truth)
    late = right & (looks[:, None] >= usual / 2)
    if late.sum() < 2:
        return _WEIGHTS, np.full((looks.size, classes), -np.finfo(float).max)
    # Some words are plainer than others, so each has its own centre. One that was not judged gets the mean.
    member = leading[late][:, None] == np.arange(classes)
    centre = (member.T @ leads[late] + leads[late].mean(axis=0)) / (member.sum(axis=0) + 1)[:, None]
    weight = _WEIGHTS / ((leads - centre[leading])[late].std(axis=0) + 1e-6)
    hurdle = centre @ weight + _EARLY * np.maximum(0, 1 - looks / (_UNTIL * usual))[:, None]
    best = np.where(right, leads @ weight - np.take_along_axis(hurdle, leading, 1), -np.inf).max(axis=0)
    return weight, hurdle + np.quantile(best[best > -np.inf], _REFUSED, method="lower")
