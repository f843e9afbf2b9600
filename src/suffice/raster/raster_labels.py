"""Labels that come as a raster, laid on a scene's grid by their coordinates."""

from pathlib import Path
from typing import Any

import numpy as np

from suffice.arrays import Ints
from suffice.errors import SufficeError, note
from suffice.raster.class_names import names_in_raster
from suffice.raster.gdal import opened, rasterio
from suffice.raster.rasters import MAP_TAG, USUAL_NODATA, Grid, as_numbers, matrix, open_scene

# isort: split
from rasterio.warp import reproject

MOST_VALUES = 500
_ANYWHERE = "EPSG:3857"  # the warper needs a CRS, even between two grids that share an unknown one


class RasterLabels:
    def __init__(self, path: Path, grid: Grid) -> None:
        self._scene = open_scene(path)
        self._grid = grid
        self.keys: list[str] = []  # the values met so far, as text
        self.groups = None
        with opened(self._scene.bands[0].path) as file:
            self.names = names_in_raster(file)
            is_map = MAP_TAG in file.tags()
        if len(self._scene.bands) > 1 and not is_map:
            raise SufficeError(f"{path} has {len(self._scene.bands)} bands, where labels have one. Check --label.")
        own = self._scene.grid
        self._aligned = grid.same(own)
        if not (self._aligned or (grid.placed and own.placed)):
            if (own.height, own.width) != (grid.height, grid.width):
                raise SufficeError(
                    f"{path} is {own.width} x {own.height} pixels and the scene {grid.width} x {grid.height}, and one "
                    "has no coordinates to align them by. Georeference both, or give labels of the scene's size."
                )
            self._aligned = True
            note(f"Only one of {path} and the scene has coordinates, so they are matched pixel by pixel.")

    @property
    def zero_is_class(self) -> bool:
        """Whether 0 is met with nothing to say what it means. It often marks the pixels that have no label."""
        band = self._scene.bands[0]
        is_marked = band.masked or band.alpha or band.nodata not in (None, USUAL_NODATA)
        return "0" in self.keys and "0" not in self.names.names and not is_marked

    def read(self, window: Any) -> tuple[Ints, None]:
        """Each pixel's place in `keys`, or -1."""
        values = as_numbers(self._scene.read([0], window))[0] if self._aligned else self._warped(window).ravel()
        known = ~np.isnan(values)
        distinct, places = np.unique(values[known], return_inverse=True)
        if (distinct % 1).any() or distinct.size > MOST_VALUES:
            raise self._not_classes()
        keys = [str(int(value)) for value in distinct]
        self.keys += sorted(set(keys).difference(self.keys))
        if len(self.keys) > MOST_VALUES:
            raise self._not_classes()
        codes = np.full(values.size, -1)
        codes[known] = np.array([self.keys.index(key) for key in keys], int)[places]
        return codes.reshape(window.height, window.width), None

    def _not_classes(self) -> SufficeError:
        return SufficeError(
            f"{self._scene.name} holds fractions or over {MOST_VALUES} values, so they are not classes. Check --label."
        )

    def _warped(self, window: Any) -> Any:
        values = np.full((window.height, window.width), np.nan)
        band = self._scene.bands[0]
        ours = self._grid.crs
        theirs = self._scene.grid.crs
        moved = matrix(self._grid.transform) @ [[1, 0, window.col_off], [0, 1, window.row_off], [0, 0, 1]]
        with opened(band.path) as file:
            reproject(
                rasterio.band(file, 1),
                values,
                src_crs=theirs or ours or _ANYWHERE,
                dst_crs=ours or theirs or _ANYWHERE,
                dst_transform=rasterio.Affine(*moved[:2].ravel()),
                dst_nodata=np.nan,
                src_alpha=band.alpha[0] if band.alpha else 0,
            )
        return np.where(values == band.nodata, np.nan, values)
