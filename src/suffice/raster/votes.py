"""Gives every pixel of a polygon the class that most of them have."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from suffice.arrays import Ints
from suffice.raster.legend import Legend
from suffice.raster.shapes import Shapes

type Tiles = Iterable[tuple[Any, Ints]]  # each window, with its layers


class Votes:
    """Undecided pixels vote too, so a field that is mostly under cloud stays undecided."""

    def __init__(self, shapes: Shapes, legend: Legend) -> None:
        self._shapes = shapes
        self._legend = legend
        self._values = np.array(list(legend.entries))
        self._counts = np.zeros((shapes.count, self._values.size), np.int64)

    def counted(self, tiles: Tiles) -> Iterator[tuple[Any, Ints]]:
        for window, layers in tiles:
            inside, shape = self._voters(window, layers)
            np.add.at(self._counts, (shape, np.searchsorted(self._values, layers[0][inside])), 1)
            yield window, layers

    def applied(self, tiles: Tiles) -> Iterator[tuple[Any, Ints]]:
        """The confidence becomes the winner's share of the votes."""
        winner = self._values[self._counts.argmax(axis=1)]
        share = np.rint(100 * self._counts.max(axis=1) / self._counts.sum(axis=1).clip(1))
        for window, layers in tiles:
            inside, shape = self._voters(window, layers)
            layers[0][inside], layers[1][inside] = winner[shape], share[shape]
            yield window, layers

    def _voters(self, window: Any, layers: Ints) -> tuple[Any, Ints]:
        shape = self._shapes.drawn(window, self._shapes.near(window))
        inside = (shape >= 0) & (layers[0] != self._legend.nodata)
        return inside, shape[inside]
