"""Sound, from files and pipes, through soundfile. Samples come as numbers from -1 to 1, whatever their bit depth."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from suffice.arrays import Floats
from suffice.errors import SufficeError
from suffice.models.series.speech import FRAMES_A_SECOND, MOST_SECONDS, RATES, as_mono, checked_rate
from suffice.runtime.extras import require

SUFFIXES = (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".au", ".caf", ".w64", ".sph")
_HEADER_BYTES = 256
_FILE_FRAMES = 30 * FRAMES_A_SECOND


def is_audio(path: str | Path) -> bool:
    return str(path).lower().endswith(SUFFIXES)


def sounds_under(folder: Path) -> list[Path]:
    """Hidden files are left out, since macOS leaves a ._ twin beside each file on a foreign disk."""
    found = []
    for root, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(root, name) for name in files if is_audio(name) and not name.startswith(".")]
    return sorted(found)


def read_clip(path: str | Path) -> tuple[Floats, int]:
    """The mean of the channels, and the rate."""
    with open_sound(path) as sound:
        if sound.frames > MOST_SECONDS * sound.samplerate:
            raise SufficeError(f"{path} is longer than {MOST_SECONDS} s, the limit. Cut it, or use suffice listen.")
        return as_mono(sound.read(sound.frames, dtype="float64"), str(path)), sound.samplerate


def blocks_of(sound: Any) -> Iterator[Floats]:
    """A read waits until it is full, so a pipe is asked for one frame's samples at a time.

    A file is read in long blocks: soundfile seeks after each read, and an MP3 decoder stumbles on every seek.
    """
    heard, frame = 0, 0
    while True:
        frame += _FILE_FRAMES if sound.seekable() else 1
        due = -(-frame * sound.samplerate // FRAMES_A_SECOND)
        samples = sound.read(due - heard, dtype="float64")
        if not len(samples):
            return
        heard += len(samples)
        yield np.asarray(samples)


@contextmanager
def open_sound(path: str | Path, raw_rate: int | None = None) -> Iterator[Any]:
    """Open a file, a named pipe, or standard input for "-". With `raw_rate`, it is 16-bit mono with no header."""
    soundfile = require("soundfile", "audio", "Reading sound")
    name = "standard input" if path == "-" else path
    raw = {} if raw_rate is None else {"samplerate": checked_rate(raw_rate), "channels": 1, "subtype": "PCM_16"}
    raw |= {"format": "RAW", "endian": "LITTLE"} if raw else {}
    with ExitStack() as stack:
        try:
            file = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb", buffering=0))
        except (OSError, ValueError) as error:
            raise SufficeError(f"Cannot read {name}: {getattr(error, 'strerror', error)}. Check the path.") from None
        if file.isatty():
            raise SufficeError("There is no sound on standard input. Pipe a recorder into it, or name a file.")
        try:
            # Given a descriptor, libsndfile can tell a pipe, and does not seek. It closes the one that it is given.
            sound = stack.enter_context(soundfile.SoundFile(os.dup(file.fileno()), **raw))
            if sound.format == "WAV" and sound.frames == 0 and not file.seekable():
                # A recorder cannot know the length, and some write 0. The samples follow all the same.
                form = sound.samplerate, sound.channels, sound.subtype, "LITTLE", "RAW"
                sound = stack.enter_context(soundfile.SoundFile(os.dup(file.fileno()), "r", *form))
            if file.seekable() and _states_no_length(sound, os.fstat(file.fileno()).st_size):
                raise SufficeError(
                    f"{name} does not state its length, as when a recorder is cut off or writes to a pipe. "
                    "Convert it, as with ffmpeg or sox, which writes the length in."
                )
            if not RATES[0] <= sound.samplerate <= RATES[1]:
                raise SufficeError(
                    f"{name} has a rate of {sound.samplerate:,} Hz. Resample it to {RATES[0]:,} to {RATES[1]:,} Hz."
                )
            yield sound
        except soundfile.LibsndfileError as error:
            cure = "Convert it to WAV or FLAC." if file.seekable() else "Send WAV, or 16-bit mono samples with --raw."
            raise SufficeError(f"{name} is damaged, or is not sound ({error.error_string}) {cure}") from None


def _states_no_length(sound: Any, size: int) -> bool:
    return bool(sound.frames >= 2**62 or (sound.frames == 0 and size > _HEADER_BYTES))
