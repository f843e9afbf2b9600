"""Generated inputs for corners.py. `times` is a multiple of the usual size, and 0 stands for one case."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import spectral
from sklearn.datasets import make_classification

ROWS, SERIES, RATE = 2000, 100, 16_000


@cache
def table(times: int, new: bool = False) -> tuple[pd.DataFrame, np.ndarray]:
    X, y = make_classification(
        20 * ROWS, 30, n_informative=10, n_redundant=0, n_classes=4, class_sep=1.5, random_state=7
    )
    rows = slice(10 * ROWS * new, 10 * ROWS * new + max(1, times * ROWS))
    return pd.DataFrame(X[rows].round(4)).add_prefix("f"), y[rows]


@cache
def csv(times: int, new: bool = False) -> str:
    X, y = table(times, new)
    X.assign(label=y).to_csv(path := f"{times}-{new}.csv", index=False)
    return path


def long_csv() -> str:
    """A gigabyte: three times the memory that a command takes for a short file."""
    header, rows = Path(csv(10, new=True)).read_text().split("\n", 1)
    with open("long.csv", "w") as file:
        file.writelines([header + "\n", *[rows] * (10**9 // len(rows) + 1)])
    return "long.csv"


@cache
def series(times: int, new: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Three channels of 100 steps, with a wave whose period tells the class."""
    rng, y = np.random.default_rng(int(new)), np.arange(max(1, times * SERIES)) % 3
    wave = np.sin(np.arange(100) / (2 + y[:, None, None]) + rng.uniform(0, 7, (y.size, 3, 1)))
    return wave + rng.normal(0, 0.7, wave.shape), y


@cache
def clips(times: int, new: bool = False) -> tuple[list[tuple[np.ndarray, int]], np.ndarray]:
    """Half a second of a tone in noise."""
    rng, y = np.random.default_rng(int(new)), np.arange(max(1, times * SERIES)) % 3
    tones = np.sin(2 * np.pi * rng.normal(600 + 90 * y, 25)[:, None] * np.arange(RATE // 2) / RATE)
    return [(sound, RATE) for sound in 0.05 * (tones + rng.normal(0, 1, tones.shape))], y


def recording(times: int) -> list[np.ndarray]:
    """The new clips with half a second of faint hiss before each, in pieces of 100 ms."""
    rng = np.random.default_rng(2)
    parts = [part for sound, _ in clips(times, True)[0] for part in (rng.normal(0, 0.003, sound.size), sound)]
    return list(np.concatenate(parts).reshape(-1, RATE // 10))


@cache
def folder_of_clips(times: int, new: bool = False) -> Path:
    folder = Path(f"clips-{times}-{new}")
    for number, ((sound, rate), label) in enumerate(zip(*clips(times, new), strict=True)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / str(label) / f"{number}.wav", sound, rate)
    return folder


@cache
def scene(times: int) -> str:
    """An ENVI file whose pixels are the table's new rows, again and again: 40,000 in the usual size."""
    pixels = np.tile(table(10, new=True)[0].to_numpy(np.float32), (2 * max(1, times), 1))
    cube = pixels.reshape(-1, 200, pixels.shape[1]) if times else pixels[None, :1]
    spectral.envi.save_image(path := f"scene-{times}.hdr", cube, interleave="bsq")
    return path
