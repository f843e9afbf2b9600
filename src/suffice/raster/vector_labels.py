"""Labels that come as polygons or points, laid on a scene's grid."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from suffice.arrays import Ints
from suffice.data.names import Finder, as_text, no_such, unified
from suffice.errors import SufficeError, listed, note
from suffice.raster.class_names import ClassNames
from suffice.raster.rasters import Scene
from suffice.raster.shapes import Shapes

_USUAL_ATTRIBUTES = ("class", "label", "class_name", "classname")


class VectorLabels:
    names = ClassNames()
    zero_is_class = False

    def __init__(self, path: Path, scene: Scene, attribute: str | None, layer: str | None, group: str | None) -> None:
        self._shapes = Shapes(path, scene, layer)
        table = self._shapes.attributes
        labels = _texts(table[_attribute(table, attribute, path)])
        usable = labels != ""
        if not usable.any():
            raise SufficeError(f"{path} has no shape with a class. Check --attribute and --layer.")
        if not usable.all():
            note(f"Left out {(~usable).sum():,} shapes of {path} that have no class.")
        codes, keys = pd.factorize(unified(labels, numbers=True))
        self.keys = keys.tolist()
        self._codes = np.append(codes, -1)
        self.groups = None
        if group is not None:
            groups = _texts(table[_attribute(table, group, path)])
            if empty := (groups == "")[usable].sum():
                raise SufficeError(f"{path}: {group!r} is empty for {empty:,} shapes. Fill it in.")
            self.groups = pd.factorize(groups)[0]

    def read(self, window: Any) -> tuple[Ints, Ints]:
        """Each pixel's place in `keys`, or -1 where there is no class or more than one; and the shape that it is in."""
        near = self._shapes.near(window)
        near = near[np.argsort(self._codes[near], kind="stable")]
        near = near[self._codes[near] >= 0]
        highest, lowest = (self._shapes.drawn(window, own) for own in (near, near[::-1]))
        return np.where(self._codes[highest] == self._codes[lowest], self._codes[highest], -1), highest


def _attribute(table: pd.DataFrame, name: str | None, path: Path) -> str:
    finder = Finder(table.columns)
    names = list(table.columns)
    if not names:
        raise SufficeError(f"The shapes of {path} have no attributes. Add one that holds the class.")
    for wanted in _USUAL_ATTRIBUTES if name is None else [name]:
        if (place := finder.find(wanted)) is not None:
            return names[place]
    if name is not None:
        raise no_such(f"{path} has no attribute {name!r}.", name, names)
    if len(names) > 1:
        raise SufficeError(f"Cannot tell where {path} keeps the class. Give --attribute, one of {listed(names, 20)}.")
    return names[0]


def _texts(cells: pd.Series) -> Any:
    return np.array([as_text(cell).strip() for cell in cells.astype(object).where(cells.notna(), "")], object)
