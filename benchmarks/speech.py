"""Spoken digits (the Free Spoken Digit Dataset): accuracy, share of the clip heard, gain, and unseen speakers."""

import time

import numpy as np
from yardstick import SHARED

from suffice import EarlyClassifier, SpeechFrontEnd
from suffice.io.audio import read_clip

files = sorted((SHARED / "data" / "audio" / "fsdd").glob("*.wav"))
digit, speaker, take = np.array([file.stem.split("_") for file in files]).T
sounds = np.array([read_clip(file)[0] for file in files], dtype=object)
frames, trained = np.array([sound.size / 80 for sound in sounds]), take.astype(int) < 7


def judged(model, rows, change=lambda sound: sound):
    """Accuracy, the mean share of a clip that was heard, and the accuracy that the fit had estimated."""
    decisions = model.decide([change(sound) for sound in sounds[rows]])
    return np.mean(decisions.label == digit[rows]), np.mean(decisions.cost / frames[rows]), model.estimate_.accuracy


def show(name, figures):
    print("{:40}{:7.1%} from {:.1%} of the clip (estimated {:.1%})".format(name, *figures), flush=True)


def as_16_bit(sound):
    return np.round(sound * 2**15).clip(-(2**15), 2**15 - 1) / 2**15


model = EarlyClassifier(SpeechFrontEnd(8000)).fit(sounds[trained], digit[trained])
show("takes 7 to 9", judged(model, ~trained))
show("20 dB up", judged(model, ~trained, lambda sound: sound * 10))
show("20 dB down", judged(model, ~trained, lambda sound: sound / 10))
show("20 dB down, rounded to 16 bits", judged(model, ~trained, lambda sound: as_16_bit(sound / 10)))
show("20 dB up, clipped at full scale", judged(model, ~trained, lambda sound: as_16_bit(sound * 10)))
paper = EarlyClassifier(SpeechFrontEnd(8000, bank="1970")).fit(sounds[trained], digit[trained])
show("the 1970 filter bank", judged(paper, ~trained))

unseen = []
for name in np.unique(speaker):
    rest = speaker != name
    model = EarlyClassifier(SpeechFrontEnd(8000)).fit(sounds[rest], digit[rest], speaker[rest])
    unseen.append(judged(model, ~rest))
    show(f"unseen speaker {name}", unseen[-1])
show("unseen speakers, mean", np.mean(unseen, axis=0))

start, heard = time.process_time(), 0.0
for sound in sounds[:100]:
    stream = model.stream()
    next((block for block in np.split(sound, range(80, sound.size, 80)) if stream.push(block)), None)
    heard += stream.seconds
print(f"A stream fed 10 ms at a time runs {heard / (time.process_time() - start):.0f} times as fast as the sound.")
