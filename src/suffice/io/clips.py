"""Clips with their labels, from a folder or a table of paths."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from suffice.errors import SufficeError, listed
from suffice.io.audio import SUFFIXES, is_audio, read_clip, sounds_under
from suffice.io.options import ReadOptions
from suffice.io.signals import Signals
from suffice.io.tables import Kinds, open_table, require_filled
from suffice.io.ts_file import is_ts
from suffice.models.series.series import MOST_VALUES
from suffice.models.series.speech import FRAMES_A_SECOND


def read_sounds(path: str, layout: Mapping[str, str], carried: Sequence[str], options: ReadOptions) -> Signals:
    """`layout` may name the columns for "label" and "audio". In a folder, a clip's label is its first subfolder."""
    if is_ts(path):
        raise SufficeError(f"This model is for sound, and {path} holds series. Give audio files.")
    if not (Path(path).is_dir() or is_audio(path)):
        return _listed_sounds(path, dict(layout), carried, options)
    if carried:
        raise SufficeError(f"{path} has no column {listed(carried)}. List the clips in a table, with such columns.")
    folder = Path(path)
    if is_audio(path) and not folder.is_dir():
        files = [folder]
    else:  # a class's folder may be a link
        tops = [top for top in sorted(folder.iterdir()) if not top.name.startswith(".")]
        files = [file for top in tops for file in (sounds_under(top) if top.is_dir() else [top]) if is_audio(file)]
    if not files:
        raise SufficeError(f"{path} holds no sound. Files must end in one of {', '.join(SUFFIXES)}.")
    about = pd.DataFrame({"file": list(map(str, files))})
    if "label" not in layout:
        return Signals(_clips(files), about, {"audio": "file"})
    if loose := [file for file in files if folder not in file.parents[1:]]:
        raise SufficeError(
            f"{loose[0]} has no label. Give a folder with a folder for each class, or a table of paths and labels."
        )
    about["label"] = [file.relative_to(folder).parts[0] for file in files]
    return Signals(_clips(files), about, {"audio": "file", "label": "label"})


def _listed_sounds(path: str, layout: dict[str, str], carried: Sequence[str], options: ReadOptions) -> Signals:
    with open_table(path, options, [*layout.values(), *carried]) as table:
        wanted = [*layout.values(), *carried]
        (text,) = table.read(Kinds(text=wanted if "audio" in layout else [*wanted, *table.names]))
    if "audio" not in layout:
        found = [name for name in table.names if name in text and is_audio(text[name].iloc[0])]
        if len(found) != 1:
            raise SufficeError(f"Cannot tell which column of {table.name} holds the clips' paths. Give --audio.")
        layout["audio"] = found[0]
    require_filled(text[layout["audio"]], table.name)
    files = [beside(path, name) for name in text[layout["audio"]]]
    return Signals(_clips(files), text[list(dict.fromkeys([layout["audio"], *wanted]))], layout)


def beside(table: str, name: str) -> Path:
    """A path in a table starts from the table's folder or, failing that, the current one. It may be from Windows."""
    tried = [Path(table).parent / name, Path(name), Path(table).parent / name.replace("\\", "/")]
    return next((path for path in tried if os.path.isfile(path)), tried[0])


def _clips(files: Sequence[Path]) -> list[Any]:
    clips = []
    size = 0
    for file in files:
        samples, rate = read_clip(file.absolute() if str(file) == "-" else file)
        if samples.size * FRAMES_A_SECOND < rate:
            raise SufficeError(f"{file} holds less than 10 ms of sound. Remove it.")
        if (size := size + samples.size) > MOST_VALUES:
            raise SufficeError(f"The clips pass the limit of {MOST_VALUES:,} samples at {file}. Give fewer at a time.")
        clips.append((samples.astype(np.float32), rate))
    return clips
