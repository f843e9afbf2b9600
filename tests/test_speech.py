import wave

import numpy as np
import pytest
import soundfile
from signal_samples import assert_alike, word, words
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import suffice
from suffice import EarlyClassifier, SpeechFrontEnd, SufficeError
from suffice.io.audio import read_clip
from suffice.models.series.speech import CENTRES_1970, BandMeter

NEW, TRUTH = words(30, seed=1)


@pytest.fixture(scope="module")
def model():
    return EarlyClassifier(SpeechFrontEnd(16_000, highest=3800)).fit(*words(45))


@pytest.fixture(scope="module", params=["mel", "1970"])
def front(request):
    return SpeechFrontEnd(16_000, bank=request.param).fit(NEW)


def test_words_are_told_apart_early(model):
    decisions = model.decide(NEW)
    assert (decisions.label == TRUTH).mean() >= 0.9
    assert decisions.cost.mean() < 30


def test_a_tone_at_each_centre_of_table_4_peaks_in_its_own_filter():
    tones = np.sin(2 * np.pi * np.outer(CENTRES_1970, np.arange(800) / 8000))
    front = SpeechFrontEnd(8000, bank="1970").fit(tones)
    peaks = np.array([frames[:23, -1].argmax() for frames in front.transform(tones)])
    assert np.abs(peaks - np.arange(23)).max() <= 1 and (peaks == np.arange(23)).sum() >= 21
    assert front.get_feature_names_out()[[0, 22, 23]].tolist() == ["286 Hz", "2814 Hz", "change in log energy"]


def test_the_change_in_log_energy_is_its_slope(front):
    time = np.arange(8000) / 16_000
    frames = front.transform([np.exp(6 * time) * np.sin(2 * np.pi * 1000 * time)])[0]
    np.testing.assert_allclose(frames[-2, 5:], 2 * 6 / 100, atol=1e-3)


@pytest.mark.parametrize("gain", [1e-6, 0.1, 10, 32768])
def test_the_gain_cancels(front, gain):
    sound = np.concatenate([np.zeros(500), NEW[0], np.zeros(900), NEW[1]])
    np.testing.assert_allclose(*front.transform([sound * gain, sound]), atol=1e-8)


def test_stereo_is_as_mono(front, tmp_path):
    soundfile.write(tmp_path / "one.wav", NEW[0][:8000], 16_000)
    soundfile.write(tmp_path / "two.wav", np.column_stack([NEW[0][:8000]] * 2), 16_000)
    one, two = read_clip(tmp_path / "one.wav"), read_clip(tmp_path / "two.wav")
    assert two[0].shape == (8000,) and np.array_equal(one[0], two[0])
    assert np.array_equal(*front.transform([one, soundfile.read(tmp_path / "two.wav")]))


@pytest.mark.parametrize(("width", "value"), [(1, 192), (2, 16384), (3, 4194304)])
def test_every_bit_depth_reads_alike(width, value, tmp_path):
    with wave.open(str(tmp_path / "half.wav"), "wb") as file:
        file.setparams((1, width, 8000, 0, "NONE", ""))
        file.writeframes(value.to_bytes(width, "little") * 10)
    assert read_clip(tmp_path / "half.wav")[0].tolist() == [0.5] * 10


@pytest.mark.parametrize("rate", [8000, 22_050, 48_000])
def test_another_rate_gives_the_same_answers_in_true_seconds(model, rate):
    sounds, before = words(12, seed=1, rate=rate)[0], model.decide(NEW[:12])
    after = model.decide([(sound, rate) for sound in sounds])
    assert after.label.tolist() == before.label.tolist()
    assert np.median(np.abs(after.cost - before.cost)) == 0
    stream = model.stream(rate)
    assert stream.push(sounds[0]).cost == after.cost[0]
    assert stream.seconds == pytest.approx(next(model.listen(NEW[0])).end, abs=0.011)


def test_a_rate_that_lacks_the_top_bands_is_refused(front):
    with pytest.raises(SufficeError, match="holds nothing above 2,000 Hz"):
        front.transform([(NEW[0], 4000)])


@pytest.mark.parametrize("level", [0.0, 0.3])
def test_silence_gives_finite_features(front, model, level):
    frames = front.transform([np.full(16_000, level)])[0]
    assert frames.shape[1] == 100 and np.abs(frames).max() < 1e-9
    assert np.isfinite(model.predict_proba([np.full(16_000, level)])).all()


def test_zeros_before_a_word_only_delay_the_answer(model):
    plain, late = model.stream(), model.stream()
    assert plain.push(NEW[0]).label == late.push(np.append(np.zeros(16_000), NEW[0])).label
    assert late.seconds == pytest.approx(plain.seconds + 1, abs=0.05)


def test_silence_can_be_a_class():
    sounds = [*NEW[::3], *np.zeros((10, 4000))]
    model = EarlyClassifier(SpeechFrontEnd(16_000)).fit(sounds, ["word"] * 10 + ["silence"] * 10)
    assert model.predict([np.zeros(999), word("rise", 7)]).tolist() == ["silence", "word"]


def test_nothing_looks_ahead(front, model):
    loud = NEW[0] * np.where(np.arange(9600) < 8000, 1, 20)
    quiet_frames, loud_frames = front.transform([NEW[0], loud])
    assert np.array_equal(quiet_frames[:, :50], loud_frames[:, :50])
    assert not np.allclose(quiet_frames[:, 50], loud_frames[:, 50])
    patient = model.at(budget=40, max_cost=40)  # counted from the word's start, which is within the first 10
    assert_alike(patient.decide([NEW[0]]), patient.decide([loud]), atol=0)


@pytest.mark.parametrize("rate", [16_000, 22_050])
def test_the_block_size_does_not_matter(model, rate):
    for sound in words(3, seed=2, rate=rate)[0]:
        whole, stream, ear = model.decide([(sound, rate)]), model.stream(rate), BandMeter(model.plan_.front, rate)
        blocks = np.split(sound, range(37, sound.size, 37))
        answered = [stream.push(block) is not None for block in blocks]
        assert (stream.decision.label, stream.decision.cost) == (whole.label[0], whole.cost[0])
        assert answered.index(True) == np.ceil(stream.seconds * rate / 37 - 1e-9) - 1
        np.testing.assert_allclose(stream.proba, whole.proba[0], atol=1e-6)
        frames = np.concatenate([ear.hear(block) for block in blocks])
        np.testing.assert_allclose(frames, model.plan_.front.bands([(sound, rate)])[0], rtol=1e-9)


def test_the_front_end_works_in_a_pipeline_and_in_a_saved_model(model, tmp_path):
    pipeline = make_pipeline(SpeechFrontEnd(16_000, highest=3800), EarlyClassifier())
    assert cross_val_score(pipeline, NEW, TRUTH, cv=2).mean() > 0.6
    assert clone(pipeline).fit(*words(45)).score(NEW, TRUTH) >= 0.9
    assert clone(model).set_params(front_end__bank="1970").front_end.bank == "1970"
    suffice.save(model, tmp_path / "model")
    assert_alike(suffice.load(tmp_path / "model").decide(NEW), model.decide(NEW), atol=0)


@pytest.mark.parametrize(
    ("settings", "X", "message"),
    [
        ({}, NEW, "no sample rate"),
        ({"rate": 12}, NEW, "4,000 to 384,000"),
        ({"rate": 8000, "bank": "bark"}, NEW, "no bank"),
        ({"rate": 8000, "bands": 1000}, NEW, "2 to 64"),
        ({"rate": 8000, "highest": 5000}, NEW, "half the rate"),
        ({"rate": 8000}, [np.zeros((2, 8000))], "samples x channels"),
        ({"rate": 8000}, [[0, np.nan]], "NaN"),
        ({"rate": 4000}, [np.zeros(601 * 4000)], "longer than 600 s"),
    ],
)
def test_bad_sound_and_settings_are_refused(settings, X, message):
    with pytest.raises(SufficeError, match=message):
        SpeechFrontEnd(**settings).fit(X)
