"""What a finished map holds, gathered as its tiles go by."""

import math
from typing import Any

import numpy as np
import pandas as pd

from suffice.arrays import Floats, Ints
from suffice.raster.areas import PixelAreas
from suffice.raster.classifiers import TileClassifier
from suffice.raster.legend import LAYERS
from suffice.raster.rasters import Scene

_THUMBNAIL_SIDE = 1000


class MapSummary:
    """What `map_scene` and `map_clusters` return."""

    def __init__(self, scene: Scene, classifier: TileClassifier) -> None:
        self.legend = classifier.legend
        self.scene_bands = len(scene.bands)
        self.bands_read = list(classifier.match.names)  # all that the plan can ask for
        self._counts = np.zeros(self.legend.nodata + 1, np.int64)
        self._usage = np.zeros(len(self.bands_read), np.int64)
        self.unfamiliar = 0  # pixels that are unlike any training pixel
        self._areas = PixelAreas(scene.grid)
        self._hectares = np.zeros(self._counts.size)  # where pixels differ in size
        shape = scene.grid.height, scene.grid.width
        self._step = math.ceil(max(shape) / _THUMBNAIL_SIDE)
        small = [math.ceil(side / self._step) for side in shape]
        self.thumbnail = np.empty((len(LAYERS), *small), self.legend.dtype)  # the layers, at every so many pixels

    def add_usage(self, usage: Ints) -> None:
        self._usage += usage[:-1]
        self.unfamiliar += int(usage[-1])

    def add(self, window: Any, layers: Ints) -> None:
        self._counts += np.bincount(layers[0].ravel(), minlength=self._counts.size)
        if self._areas.each is None:
            each = self._areas.of_rows(window).repeat(window.width)
            self._hectares += np.bincount(layers[0].ravel(), each, self._counts.size)
        step = self._step
        small = layers[:, -window.row_off % step :: step, -window.col_off % step :: step]
        top, left = math.ceil(window.row_off / step), math.ceil(window.col_off / step)
        self.thumbnail[:, top : top + small.shape[1], left : left + small.shape[2]] = small

    @property
    def classes(self) -> pd.DataFrame:
        """Each class's value in the map, its count of pixels, and its area; NaN with no CRS."""
        table = pd.DataFrame({"value": self.legend.values}, list(self.legend.names)).sort_values("value")
        return table.assign(pixels=self._counts[table.value], hectares=self.hectares[table.value])

    @property
    def hectares(self) -> Floats:
        """By value in the map."""
        return self._hectares if self._areas.each is None else self._counts * self._areas.each

    @property
    def shares(self) -> Floats:
        """Of the ground with data: each class's, in the order of the legend's names, and last the undecided."""
        size = (self._hectares if self._hectares.any() else self._counts)[[*self.legend.values, self.legend.undecided]]
        return size / max(size.sum(), 1e-300)

    @property
    def pixels(self) -> int:
        """Those with data."""
        return int(self._counts[:-1].sum())

    @property
    def undecided(self) -> int:
        return int(self._counts[self.legend.undecided])

    @property
    def nodata(self) -> int:
        return int(self._counts[self.legend.nodata])

    @property
    def usage(self) -> pd.Series:
        """For each band that was read, the share of pixels that used it."""
        return pd.Series(self._usage / max(1, self.pixels), self.bands_read)

    @property
    def bands_needed(self) -> list[str]:
        """The distinct bands that some pixel used. Only the others are a saving for a stored image or a sensor."""
        return [name for name, count in zip(self.bands_read, self._usage, strict=True) if count]

    @property
    def mean_bands(self) -> float:
        return float(self.usage.sum())

    def __repr__(self) -> str:
        return (
            f"<MapSummary: {self.pixels:,} pixels; {len(self.bands_needed)} of {self.scene_bands} bands needed, "
            f"{self.mean_bands:.2f} a pixel>"
        )
