"""The automaton's stages as image files, one pixel or block for each cell."""

import colorsys
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from suffice.arrays import Ints
from suffice.errors import SufficeError
from suffice.models.automaton import rules
from suffice.models.automaton.marks import Marks
from suffice.runtime.atomic import replacing
from suffice.runtime.extras import require

if TYPE_CHECKING:
    from PIL.Image import Image

    from suffice.estimators.automaton import AutomatonClassifier

_SIDE = 512  # pixels, to which a small grid is enlarged
_FRAMES = 24  # at most, for each of the two rules
_COLOURS = [(230, 159, 0), (86, 180, 233), (0, 158, 115), (240, 228, 66), (0, 114, 178), (213, 94, 0), (204, 121, 167)]


def save_stages(
    model: AutomatonClassifier, folder: str | os.PathLike[str], format: str = "png", grid: int = 0
) -> list[Path]:
    """Write one grid's marks, each class before and after its sweep, the combined marks and the regions.

    Parameters
    ----------
    model : AutomatonClassifier
        Fitted in this process: a saved, pickled or copied one keeps no marks.
    folder : str or path
        Where to write. It is made if need be.
    format : {"png", "bmp"}, default="png"
        That of the files.
    grid : int, default=0
        Which of its grids to draw.

    Returns
    -------
    list of Path
        The files. Their names number the classes from 1, in the order of `classes_`.

    Examples
    --------
    >>> from suffice.report.pictures import save_stages
    >>> automaton = suffice.AutomatonClassifier.slides().fit(X, y)
    >>> save_stages(automaton, "stages")[-1].name
    '4-regions.png'
    """
    if format not in ("png", "bmp"):
        raise SufficeError(f"format is {format!r}. Give 'png' or 'bmp'.")
    marks = _marks(model, grid)
    destinations = marks.destinations(model.destination_)
    swept = marks.swept(destinations, model.setting_.sweeps)[0]
    stages = {"1-marks": marks.combined()}
    for number, label in enumerate(model.plan_.places, 1):
        if (own := marks.truth == label).any():
            for name, stage in (("1-marks", marks), ("2-swept", swept)):
                stages[f"{name}-class-{number}"] = Marks(stage.cells[own], stage.truth[own], stage.tie_keys).combined()
    stages |= {"3-combined": swept.combined(), "4-regions": marks.regions(destinations, model.setting_)}
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SufficeError(f"Cannot make the folder {folder}: {error.strerror}. Choose another path.") from None
    paths = [Path(folder) / f"{name}.{format}" for name in stages]
    for path, cells in zip(paths, stages.values(), strict=True):
        with replacing(path) as draft:
            _image(cells, model.plan_.places).save(draft, format)
    return sorted(paths)


def save_animation(model: AutomatonClassifier, path: str | os.PathLike[str], grid: int = 0) -> None:
    """Write a GIF of one grid's sweeping and growth.

    Parameters
    ----------
    model : AutomatonClassifier
        Fitted in this process: a saved, pickled or copied one keeps no marks.
    path : str or path
        The file to write, whose name ends with .gif.
    grid : int, default=0
        Which of its grids to draw.

    Examples
    --------
    >>> from suffice.report.pictures import save_animation
    >>> automaton = suffice.AutomatonClassifier.slides().fit(X, y)
    >>> save_animation(automaton, "iris.gif")
    """
    if Path(path).suffix.lower() != ".gif":
        raise SufficeError(f"The animation is a GIF, and {path} is not named as one. End its name with .gif.")
    frames = [_image(cells, model.plan_.places) for cells in _frames(model, _marks(model, grid))]
    waits = [800, *[120] * (len(frames) - 2), 2000]  # milliseconds
    with replacing(path) as draft:
        frames[0].save(draft, "gif", save_all=True, append_images=frames[1:], duration=waits, loop=0)


def _marks(model: Any, grid: int) -> Marks:
    if not hasattr(model, "marks_"):
        raise SufficeError(
            "Pictures need a fitted AutomatonClassifier; a saved or pickled one keeps no marks. Call fit first."
        )
    if grid not in range(model.n_grids_):
        raise SufficeError(f"grid is {grid!r}. Give a whole number from 0 to {model.n_grids_ - 1}.")
    return model.marks_[grid]


def _frames(model: AutomatonClassifier, marks: Marks) -> Iterator[Ints]:
    def spaced(last: int) -> Ints:
        return np.unique(np.linspace(0, last, _FRAMES).round().astype(int))

    destinations = marks.destinations(model.destination_)
    swept, sweeps = marks.swept(destinations, model.setting_.sweeps)
    yield from (marks.swept(destinations, steps)[0].combined() for steps in spaced(sweeps))
    growth = rules.grow(swept.combined(), marks.tie_keys, model.setting_.growth)[1]
    yield from (rules.grow(swept.combined(), marks.tie_keys, steps)[0] for steps in spaced(growth))


def _image(cells: Ints, places: Ints) -> Image:
    """Empty cells are black. x runs to the right and y upwards."""
    further = (colorsys.hsv_to_rgb(0.618 * index % 1, 0.4 + 0.25 * (index % 3), 255) for index in range(places.size))
    palette = np.zeros((places.size + 1, 3), np.uint8)
    palette[places + 1] = np.array([*_COLOURS, *further])[: places.size]
    zoom = max(1, _SIDE // max(cells.shape))
    pixels = palette[cells.T[::-1]].repeat(zoom, axis=0).repeat(zoom, axis=1)
    return require("PIL.Image", "report", "A picture").fromarray(pixels)
