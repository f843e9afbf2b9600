"""Polygons or points from a file, laid on a scene's grid."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from suffice.arrays import Floats, Ints
from suffice.errors import SufficeError, listed, note
from suffice.raster.gdal import rasterio
from suffice.raster.rasters import Grid, Scene, matrix
from suffice.runtime.extras import require

# isort: split
from collections.abc import Iterator
from contextlib import contextmanager

from rasterio.features import rasterize
from rasterio.warp import transform

from suffice.raster import offline

pyogrio, shapely = (require(name, "raster", "Reading polygons or points") for name in ("pyogrio", "shapely"))

MOST_SHAPES = 2_000_000


class Shapes:
    """A polygon takes the pixels whose centres it holds."""

    def __init__(self, path: Path, scene: Scene, layer: str | None = None) -> None:
        if scene.control and not scene.grid.placed:
            raise SufficeError(f"{scene.name} is placed only by control points, so shapes do not fit it. Warp it.")
        with _offline(path):
            crs, shapes, table = _read(path, layer)
        usable = ~shapely.is_missing(shapes) & ~shapely.is_empty(shapes)
        if not usable.all():
            note(f"Left out {(~usable).sum():,} shapes of {path} that have no geometry.")
        self.attributes = table[usable]
        self.count = int(usable.sum())
        shapes = shapely.transform(shapes[usable], lambda points: _to_pixels(points, crs, scene.grid, path))
        small = (shapely.get_dimensions(shapes) == 2) & (shapely.area(shapes) < 1)  # and so may hold no centre
        shapes[small] = shapely.centroid(shapes[small])
        self._shapes = shapes
        self._tree = shapely.STRtree(shapes)
        self.inside = self._tree.query(shapely.box(0, 0, scene.grid.width, scene.grid.height)).size
        if 0 < self.inside < self.count:
            note(f"{self.count - self.inside:,} of the {self.count:,} shapes of {path} lie outside the scene.")

    def near(self, window: Any) -> Ints:
        left, top = window.col_off, window.row_off
        return np.sort(self._tree.query(shapely.box(left, top, left + window.width, top + window.height)))

    def drawn(self, window: Any, some: Ints) -> Ints:
        """For each pixel, the last of these shapes that it is in, or -1."""
        size = window.height, window.width
        if not some.size:
            return np.full(size, -1)
        drawn = [(self._shapes[index].__geo_interface__, index) for index in some.tolist()]
        place = rasterio.Affine.translation(window.col_off, window.row_off)
        return rasterize(drawn, size, -1, transform=place, dtype="int32")


@contextmanager
def _offline(path: Path) -> Iterator[None]:
    """A CRS or a schema may be given as a link, and the proxy that stops those has no effect on hosts in no_proxy."""
    offline.refuse_remote(path)
    before = {name: pyogrio.get_gdal_config_option(name) for name in offline.OPTIONS}
    exempt = {name: os.environ.pop(name) for name in ("no_proxy", "NO_PROXY") if name in os.environ}
    pyogrio.set_gdal_config_options(offline.OPTIONS)
    try:
        yield
    finally:
        pyogrio.set_gdal_config_options(before)
        os.environ.update(exempt)


def _read(path: Path, layer: str | None) -> tuple[str | None, Any, pd.DataFrame]:
    source = os.path.abspath(path)
    try:
        layers = [name for name, kind in pyogrio.list_layers(source) if kind is not None]
        if not layers:
            raise SufficeError(f"{path} holds no shapes. Give a label raster, a GeoPackage, GeoJSON or a shapefile.")
        if layer not in layers and (layer is not None or len(layers) > 1):
            raise SufficeError(f"{path} has the layers {listed(layers, 20)}. Choose one with --layer.")
        layer = layer or layers[0]
        info = pyogrio.read_info(source, layer, force_feature_count=True)
        if (count := info["features"]) > MOST_SHAPES:
            raise SufficeError(f"{path} has {count:,} shapes; the limit is {MOST_SHAPES:,}. Give a sample of them.")
        about, _, shapes, cells = pyogrio.raw.read(source, layer, force_2d=True, datetime_as_string=True)
    except UnicodeError as error:
        raise SufficeError(
            f"{path} is not in the encoding that its format or .cpg file states. Save it as UTF-8."
        ) from error
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise SufficeError(
            f"Cannot read shapes from {path} ({error}). Give a label raster, a GeoPackage, GeoJSON or a shapefile."
        ) from error
    # GDAL passes over a member whose type is misspelt, and says nothing.
    if info["driver"] == "GeoJSON" and (stated := len(re.findall(rb'"geometry"\s*:\s*{', path.read_bytes()))) > count:
        note(f'{path} has {stated:,} geometries, but {count:,} features were read. Each needs "type": "Feature".')
    table = pd.DataFrame(dict(zip(about["fields"], cells, strict=True)), range(len(shapes)))
    return about["crs"], shapely.from_wkb(shapes, on_invalid="ignore"), table


def _to_pixels(points: Floats, crs: str | None, grid: Grid, path: Path) -> Floats:
    if crs and grid.crs and rasterio.CRS.from_user_input(crs) != grid.crs:
        try:
            with rasterio.Env():
                points = np.transpose(transform(crs, grid.crs, *points.T))
        except rasterio._err.CPLE_BaseError as error:
            raise SufficeError(
                f"Cannot bring {path} from {crs[:60]} to the scene's CRS ({error}). Check that the file states the "
                "right one: GeoJSON that states none is in degrees."
            ) from error
    elif bool(crs) != bool(grid.crs):
        note(f"Only one of {path} and the scene states a CRS. Their coordinates are taken to be alike.")
    if not np.isfinite(points).all():
        raise SufficeError(f"{path} has coordinates with no place in the scene's CRS. Remove those shapes.")
    back = matrix(~grid.transform)
    return points @ back[:2, :2].T + back[:2, 2]
