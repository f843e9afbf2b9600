"""Words in a room: their ends, noise, and words that the model does not know."""

import math
import tracemalloc
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pytest
import soundfile
from signal_samples import assert_alike, word, words

import suffice
from suffice import EarlyClassifier, SpeechFrontEnd, SufficeError
from suffice.models.series.endpoints import PAUSE, Endpointer, words_in

DIGITS = Path(__file__).parents[2] / "shared" / "data" / "audio" / "fsdd"
RATE = 8000
NEW, TRUTH = words(12, seed=1, rate=RATE)


@pytest.fixture(scope="module")
def model():
    return EarlyClassifier(SpeechFrontEnd(RATE)).fit(*words(240, rate=RATE))


def noise(kind, size, seed=0):
    hiss = np.random.default_rng(seed).normal(size=size)
    hum = np.sin(2 * np.pi * np.outer(np.arange(size) / RATE, [50, 100, 150])).sum(axis=1) + 0.03 * hiss
    sound = {"hiss": hiss, "rumble": np.convolve(hiss, 0.9 ** np.arange(80), "same"), "hum": hum}[kind]
    return sound / sound.std()


def spoken(sounds, pause=0.7):
    return np.concatenate(
        [own for sound in sounds for own in (np.zeros(round(pause * RATE)), sound)] + [np.zeros(RATE)]
    )


@pytest.mark.parametrize("kind", ["hiss", "rumble", "hum"])
def test_each_word_is_given_with_its_times_however_the_sound_is_cut(model, kind):
    sound = spoken(NEW)
    sound += 0.002 * noise(kind, sound.size)
    heard = list(model.listen(sound))
    assert len(heard) == 12
    assert all(own.label in (truth, None) for own, truth in zip(heard, TRUTH, strict=True))
    assert sum(own.label is None for own in heard) <= 2
    np.testing.assert_allclose([own.start for own in heard], 0.7 + 1.3 * np.arange(12), atol=0.09)
    assert np.mean([own.end - own.start for own in heard]) < 0.4
    cut = list(model.listen(np.split(sound, range(333, sound.size, 333))))
    assert [(own.label, own.start, own.end) for own in cut] == [(own.label, own.start, own.end) for own in heard]


def test_a_word_is_given_before_the_next_chunk_is_asked_for(model):
    chunks = iter(np.split(sound := spoken(NEW[:2]), sound.size // 80))
    first = next(model.listen(chunks))
    assert sound.size // 80 - len(list(chunks)) == round(100 * first.end)


@pytest.mark.parametrize("kind", ["hiss", "rumble", "hum"])
def test_noise_gives_nothing_even_as_its_level_jumps_and_drifts(model, kind):
    sound = noise(kind, 60 * RATE)
    jumps = np.repeat(10 ** np.random.default_rng(1).uniform(-3, 0, 20), 3 * RATE)
    for own in (sound, sound * jumps, sound * np.geomspace(1e-3, 1, sound.size), 0 * sound):
        assert list(model.listen(own)) == []
    decisions = model.decide([sound[:RATE], NEW[0], sound[: RATE // 5]])
    assert decisions.label[:2].tolist() == [None, TRUTH[0]]
    assert decisions.reason[[0, 2]].tolist() == ["undecided", "undecided"]
    assert model.score([sound[:RATE], NEW[0]], TRUTH[[0, 0]]) == 0.5


def test_words_are_found_after_the_room_gets_louder(model):
    sound = spoken(NEW[:4], pause=2)
    sound += noise("hiss", sound.size) * np.where(np.arange(sound.size) < 6 * RATE, 1e-5, 3e-3)
    assert [own.label for own in model.listen(sound)] == TRUTH[:4].tolist()


def test_a_clip_with_noise_and_a_click_before_its_word_is_decided_by_the_word(model):
    clips = [np.append(np.zeros(RATE), own) + 0.001 * noise("hiss", RATE + own.size) for own in NEW]
    for clip in clips:
        clip[RATE // 2] = 0.5
    decisions = model.decide(clips)
    assert np.sum(decisions.label == TRUTH) >= 11
    for clip, label, cost, reason in zip(clips, decisions.label, decisions.cost, decisions.reason, strict=True):
        stream = model.stream()
        streamed = stream.push(clip) or stream.close()
        assert (streamed.label, streamed.cost, streamed.reason) == (label, cost, reason)


def test_a_sound_outside_the_vocabulary_is_none_of_these(model, tmp_path):
    time = np.arange(4000) / RATE
    warble = 0.03 * np.sin(2 * np.pi * 2500 * time + 60 * np.sin(2 * np.pi * 7 * time))
    suffice.save(model, tmp_path / "model")
    plan = suffice.load(tmp_path / "model")
    unknown, known = plan.listen(spoken([warble, NEW[0]]))
    assert (unknown.label, unknown.probability, known.label) == (None, None, TRUTH[0])
    assert (unknown.start, unknown.end) == (pytest.approx(0.7, abs=0.09), pytest.approx(1.2, abs=0.05))
    assert plan.decide([warble]).reason.tolist() == ["undecided"]
    assert plan.at(budget=5).decide([warble]).reason[0] != "settled"
    assert_alike(plan.decide(NEW), model.decide(NEW), atol=0)


def test_the_estimates_count_the_wait_and_the_refusals(model):
    new, truth = words(150, seed=2, rate=RATE)
    for plan in (model, model.at(budget=6)):
        decisions = plan.decide(new)
        assert decisions.cost.mean() == pytest.approx(plan.estimate_.cost, rel=0.25)
        assert np.mean(decisions.reason == "undecided") == pytest.approx(plan.estimate_.undecided, abs=0.1)
    assert model.at(budget=6).estimate_.cost <= 6 < model.estimate_.cost
    assert np.mean(model.predict(new) == truth) > 0.9


def test_a_phrase_with_a_pause_in_it_stays_whole():
    def phrase(name, seed):
        return np.concatenate([word("dip", seed, RATE, 0.4), np.zeros(2400), word(name, seed + 500, RATE)])

    names = ["rise", "fall"] * 20
    model = EarlyClassifier(SpeechFrontEnd(RATE)).fit([phrase(name, seed) for seed, name in enumerate(names)], names)
    assert model.plan_.front.pause > 30
    assert [own.label for own in model.listen(spoken([phrase("fall", 90), phrase("rise", 91)], 1))] == ["fall", "rise"]


def test_memory_does_not_grow_with_the_sound(model):
    chunks = np.split(sound := spoken(NEW[:2]) + 0.001 * noise("hiss", 28_800), sound.size // 800)
    peaks = []
    for count in (100, 100, 1500):
        tracemalloc.start()
        assert sum(1 for _ in model.listen(islice(cycle(chunks), count))) >= count // 20
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_what_is_no_sound_is_refused(model):
    with pytest.raises(SufficeError, match=r"soundfile\.blocks"):
        model.listen("talk.wav")
    with pytest.raises(SufficeError, match="NaN"):
        list(model.listen([[0.0, np.nan]]))


def plain_words(bands):
    """The start and end of each loud stretch, over a floor that is known and that never changes."""
    smooth = np.array([bands[max(0, frame - 2) : frame + 1].mean(axis=0) for frame in range(len(bands))])
    loud = np.flatnonzero((np.log(smooth).clip(0) ** 2).mean(axis=1) > 0.8)
    stretches = np.split(loud, np.flatnonzero(np.diff(loud) > PAUSE) + 1)
    return [(own[0], own[-1] + 1) for own in stretches if own.size >= 7]


@pytest.mark.parametrize("seed", range(10))
def test_the_endpointer_matches_a_plain_threshold(seed):
    rng, parts = np.random.default_rng(seed), []
    for _ in range(8):
        parts += [np.ones((rng.integers(25, 70), 6)), rng.choice([30.0, 900], (rng.choice([1, 3, 20, 45]), 6))]
    bands = np.vstack([*parts, np.ones((30, 6))])
    found = words_in(bands * 1e-7, PAUSE)
    assert [(own.start + 1, own.end) for own in found] == plain_words(bands)
    endpointer = Endpointer(6, PAUSE)
    pieces = [piece for part in np.array_split(bands, math.ceil(len(bands) / 7)) for piece in endpointer.push(part)]
    np.testing.assert_allclose(*(np.vstack([own.bands for own in each]) / each[0].bands[0] for each in (pieces, found)))


@pytest.mark.skipif(not DIGITS.is_dir(), reason="needs the spoken digits in ../shared")
@pytest.mark.filterwarnings("ignore::suffice.SufficeWarning")
def test_spoken_digits_under_noise_and_outside_the_vocabulary():
    def clips(pattern):
        files = sorted(DIGITS.glob(pattern))
        return [(sound := soundfile.read(file)[0]) / sound.std() for file in files], [file.name[0] for file in files]

    model = EarlyClassifier(SpeechFrontEnd(RATE)).fit(*clips("[0-4]_*_[0-6].wav"))
    (known, truth), unknown = clips("[0-4]_*_[7-9].wav"), clips("[5-9]_*_[7-9].wav")[0]
    in_room = [np.append(np.zeros(RATE), own) + 0.1 * noise("rumble", RATE + own.size, 1) for own in known]
    decisions = model.decide(in_room)
    assert np.mean((decisions.label == truth) & (decisions.reason != "undecided")) >= 0.9
    sound = spoken(unknown)
    heard = [own.label for own in model.listen(sound + 0.1 * noise("hiss", sound.size))]
    assert len(heard) == pytest.approx(90, abs=3)
    assert heard.count(None) >= 0.85 * len(heard)
