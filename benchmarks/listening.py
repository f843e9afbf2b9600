"""Continuous listening, on spoken digits: python benchmarks/listening.py [--develop]

It fits takes 0 to 6, and strings takes 7 to 9 into long recordings. With --develop, takes 0 to 4 and takes 5 and 6.
Each word is brought to one level, and is followed by a pause of 0.3 to 1 s. The noise is 20 dB below that level.
"""

import sys
import time
import tracemalloc
import warnings
from itertools import cycle, islice

import numpy as np
import pandas as pd
from scipy.fft import irfft, rfft, rfftfreq
from threadpoolctl import threadpool_limits
from yardstick import SHARED

from suffice import EarlyClassifier, SpeechFrontEnd
from suffice.io.audio import read_clip

RATE, CHUNK, LEVEL = 8000, 800, 0.05
NOISES = ("none", "white", "pink", "hum")
files = sorted((SHARED / "data" / "audio" / "fsdd").glob("*.wav"))
digit, take = np.array([file.stem.split("_")[::2] for file in files], int).T
sounds = [read_clip(file)[0] for file in files]


def noise(kind: str, size: int, rng: np.random.Generator):
    sound = rng.normal(size=size)
    if kind == "pink":
        sound = irfft(rfft(sound) / np.sqrt(rfftfreq(size, 1 / RATE).clip(20)), size)
    if kind == "hum":  # the mains and six overtones, over faint hiss
        turns = 2 * np.pi * 50 * np.arange(size) / RATE
        sound = 0.03 * sound + sum(np.sin(own * turns + rng.uniform(0, 7)) / own for own in range(1, 8))
    return sound / sound.std() * LEVEL / 10 * (kind != "none")


def recording(rows, kind: str, rng: np.random.Generator):
    """The sound, and each word's start and end."""
    parts = [np.zeros(RATE)]
    for row in rows:
        parts += [sounds[row] / sounds[row].std() * LEVEL, np.zeros(round(RATE * rng.uniform(0.3, 1)))]
    edges = np.cumsum([part.size for part in parts])
    return np.concatenate(parts) + noise(kind, edges[-1], rng), edges[:-1].reshape(-1, 2) / RATE


def chunks(sound):
    return np.split(sound, range(CHUNK, sound.size, CHUNK))


def judged(model, rows, kind: str) -> dict[str, float]:
    """A word is right if exactly one label is given while it lasts, and that is its own."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(rows)
    sound, spans = recording(rows, kind, rng)
    words = [word for word in model.listen(chunks(sound)) if word.label is not None]
    given = [[word for word in words if word.start < end and word.end > start] for start, end in spans]
    known = np.isin(digit[rows], model.classes_)
    right = np.array([[word.label for word in own] == [label] for own, label in zip(given, digit[rows], strict=True)])
    passed = [(own[0].end - start) / (end - start) for own, (start, end) in zip(given, spans, strict=True) if own]
    figures = {"known words right": right[known].mean()}
    if known.all():
        figures["share passed"] = np.mean(passed)
        figures["false in 10 min"] = len(list(model.listen(noise(kind, 600 * RATE, rng))))
    else:
        others = [own for own, is_known in zip(given, known, strict=True) if not is_known]
        figures["unknown labelled"] = np.mean([bool(own) for own in others])
        figures["unknown settled"] = np.mean([any(word.reason == "settled" for word in own) for own in others])
    return figures


def fitted(rows):
    return EarlyClassifier(SpeechFrontEnd(RATE), n_jobs=1).fit([sounds[row] for row in rows], digit[rows])


def an_hour(model, rows) -> None:
    pieces = chunks(recording(rows, "pink", np.random.default_rng(1))[0])
    start = time.process_time()
    count = sum(1 for _ in model.listen(islice(cycle(pieces), 36_000)))
    print(f"An hour of {count:,} words, fed 100 ms at a time: {3600 / (time.process_time() - start):.0f} x real time")
    for minutes in (2, 20):
        tracemalloc.start()
        sum(1 for _ in model.listen(islice(cycle(pieces), 600 * minutes)))
        print(f"Peak memory over {minutes} minutes: {tracemalloc.get_traced_memory()[1] / 1e6:.2f} MB")
        tracemalloc.stop()


if __name__ == "__main__":
    first, last = (5, 7) if "--develop" in sys.argv else (7, 10)
    new = np.flatnonzero((take >= first) & (take < last))
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for known in ("01234", "56789", "02468", "0123456789"):
            model = fitted(np.flatnonzero((take < first) & np.isin(digit, list(map(int, known)))))
            table = pd.DataFrame({kind: judged(model, new, kind) for kind in NOISES})
            print(f"A model of {known}\n{table.round(3)}", flush=True)
        an_hour(model, new)
