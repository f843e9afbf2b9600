"""A scene: bands on one grid, in one file or many, read a tile at a time. It holds no open file, so it can travel."""

import math
import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from suffice.arrays import Floats
from suffice.errors import SufficeError, listed, note
from suffice.io.scene_files import Image, files_of, names_of
from suffice.raster.gdal import opened, rasterio

# isort: split
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.windows import Window

MOST_BANDS = 5_000
MOST_SIDE = 1_000_000
MOST_PIXELS = 2 * 10**10
MOST_BLOCK_BYTES = 2**31
MAP_TAG = "suffice_map"
_TILE_PIXELS = 2**16
_TILE_CELLS = 2**25
USUAL_NODATA = -9999.0
_NANOMETRES = {"nm": 1, "nanometers": 1, "nanometres": 1, "um": 1e3, "µm": 1e3, "micrometers": 1e3, "microns": 1e3}


@dataclass(frozen=True)
class Band:
    name: str
    path: Path  # absolute, since a worker has a working folder of its own
    index: int  # in its file, from 1
    dtype: str
    nodata: float | None  # a value to mask besides what GDAL does
    masked: bool  # whether GDAL has a mask for it: from a stated nodata, or a mask band
    alpha: tuple[int, ...]  # the file's alpha bands, of which GDAL makes a mask only in a picture with no nodata
    by_nodata: bool  # whether its mask is only that of a stated nodata
    scale: float  # physical value = stored value x scale + offset
    offset: float
    wavelength: float | None  # nanometres
    bad: bool  # as an ENVI header's list has it
    coarse: bool = False  # than the scene's grid


@dataclass(frozen=True)
class Grid:
    height: int
    width: int
    crs: Any
    transform: Any

    @classmethod
    def of(cls, dataset: Any) -> Grid:
        return cls(dataset.height, dataset.width, dataset.crs or None, dataset.transform)

    @property
    def placed(self) -> bool:
        """GDAL gives the identity for an image that has no place on the ground."""
        return not self.transform.is_identity

    def covers(self, other: Grid, slack: float = 1e-3) -> bool:
        """Whether the two have the same corners, to within `slack` of this grid's pixels."""
        if self.crs != other.crs and self.crs and other.crs:
            return False
        corners = np.array([[0, 1, 0], [0, 0, 1]])
        there = matrix(~self.transform) @ matrix(other.transform)
        moved = there[:2, :2] @ (corners * [[other.width], [other.height]]) + there[:2, 2:]
        return bool(np.abs(moved - corners * [[self.width], [self.height]]).max() <= slack)

    def same(self, other: Grid) -> bool:
        return (self.height, self.width) == (other.height, other.width) and self.covers(other)


def matrix(transform: Any) -> Floats:
    return np.reshape(tuple(transform), (3, 3))


@dataclass(frozen=True)
class Scene:
    name: str
    bands: tuple[Band, ...]
    named: bool  # False if the bands' names are only their numbers
    grid: Grid
    block: tuple[int, int]  # rows and columns that are stored together
    control: dict[str, Any]  # ground control points and rational polynomials, as rasterio takes them
    files: tuple[str, ...]  # with headers and other side files
    renamed: bool = False  # by the user

    def tile_shape(self, bands: int) -> tuple[int, int]:
        """Whole blocks where memory allows, so that none is unpacked twice."""
        pixels = min(_TILE_PIXELS, _TILE_CELLS // bands)
        rows, columns = self.block
        fits = rows * columns * bands <= _TILE_CELLS and rows * columns <= 16 * _TILE_PIXELS
        if columns >= self.grid.width and self.grid.width * bands <= _TILE_CELLS:
            step = rows if fits else 1
            return min(self.grid.height, max(1, pixels // self.grid.width // step) * step), self.grid.width
        side = 2 ** int(math.log2(pixels) / 2)
        side = max(side, rows) if fits and rows == columns and rows % 16 == 0 else side
        return side, side

    def tiles(self, bands: int) -> list[Window]:
        rows, columns = self.tile_shape(bands)
        height = self.grid.height
        width = self.grid.width
        return [
            Window(left, top, min(columns, width - left), min(rows, height - top))
            for top in range(0, height, rows)
            for left in range(0, width, columns)
        ]

    def read(self, places: Sequence[int], window: Window) -> Any:
        """The stored values of these bands, as a masked array of bands x pixels."""
        runs = groupby((self.bands[place] for place in places), lambda band: (band.path, band.dtype))
        parts = [self._read_file(list(bands), window) for _, bands in runs]
        return parts[0] if len(parts) == 1 else np.ma.concatenate(parts)

    def _read_file(self, bands: list[Band], window: Window) -> Any:
        first = bands[0]
        indexes = [band.index for band in bands]
        with opened(first.path) as file:
            rows: Any = np.s_[:]
            columns = rows
            if first.coarse:  # each of our pixels takes the one that holds its centre
                down = (np.arange(window.height) + window.row_off + 0.5) * file.height // self.grid.height
                across = (np.arange(window.width) + window.col_off + 0.5) * file.width // self.grid.width
                window = Window(across[0], down[0], across[-1] - across[0] + 1, down[-1] - down[0] + 1)
                rows, columns = np.ix_((down - down[0]).astype(int), (across - across[0]).astype(int))

            def read(function: Any, indexes: Sequence[int]) -> Any:
                return function(indexes, window=window)[:, rows, columns].reshape(len(indexes), -1)

            stored = read(file.read, indexes)
            missing = np.zeros(stored.shape, bool)
            if masked := [place for place, band in enumerate(bands) if band.masked]:
                missing[masked] = read(file.read_masks, [indexes[place] for place in masked]) == 0
            if first.alpha:
                missing |= (read(file.read, first.alpha) == 0).any(axis=0)
        with np.errstate(over="ignore"):
            for place, band in enumerate(bands):
                if band.nodata is not None:
                    missing[place] |= stored[place] == band.nodata
        return np.ma.MaskedArray(stored, missing)

    def sample(self, places: Sequence[int], most: int, tiles: int, seed: int = 0) -> Floats:
        """Pixels with data, as bands x pixels, drawn from the first so many tiles, in random order, that have any."""
        rng = np.random.default_rng(seed)
        windows = self.tiles(len(places))
        found = []
        share = most / min(self.grid.height * self.grid.width, tiles * windows[0].height * windows[0].width)
        for index in rng.permutation(len(windows)):
            stored = self.read(places, windows[index])
            present = np.flatnonzero((~np.ma.getmaskarray(stored) & np.isfinite(stored.data)).any(axis=0))
            if present.size:
                found.append(as_numbers(stored[:, rng.permutation(present)[: math.ceil(share * stored.shape[1])]]))
            if len(found) == tiles:
                break
        return np.hstack(found) if found else np.empty((len(places), 0))


def as_numbers(stored: Any) -> Floats:
    """Doubles, since whole numbers would wrap round, with NaN for whatever is missing."""
    values = np.array(np.ma.getdata(stored), np.float64)
    if np.ma.is_masked(stored):
        values[stored.mask] = np.nan
    if stored.dtype.kind == "f":
        values[np.isinf(values)] = np.nan
    return values


def open_scene(
    image: Image, band_names: Sequence[str] | None = None, nodata: float | None = None, beside: Collection[Any] = ()
) -> Scene:
    """Describe a scene. `beside` are files, such as its labels, that are no bands although they are in its folder."""
    files = files_of(image)
    name = os.fspath(image) if isinstance(image, str | os.PathLike) else f"The scene of {files[0]}"
    _refuse_beyond(name, len(files), MOST_BANDS, "files")
    if len(files) > 1:
        others = {os.path.realpath(path) for path in beside}
        files = [path for path in files if os.path.realpath(path) not in others and not _is_map(path)] or files
    parts = [_describe(path) for path in files]
    scene = replace(parts[0] if len(parts) == 1 else _stacked(parts, names_of(files)), name=name)
    _refuse_beyond(name, len(scene.bands), MOST_BANDS, "bands")
    if band_names is not None and not len(band_names) == len(set(band_names)) == len(scene.bands):
        raise SufficeError(f"{name} has {len(scene.bands)} bands. Give --band-names as many different names.")
    bands = tuple(
        replace(band if nodata is None else _with_nodata(band, nodata), name=own)
        for band, own in zip(scene.bands, band_names or [band.name for band in scene.bands], strict=True)
    )
    if len({band.name for band in bands}) < len(bands):
        raise SufficeError(f"The files of {name} do not give each band a name of its own. Give --band-names.")
    return replace(scene, bands=bands, named=scene.named or bool(band_names), renamed=bool(band_names))


def _with_nodata(band: Band, nodata: float) -> Band:
    return replace(band, nodata=nodata, masked=band.masked and not band.by_nodata)


def _is_map(path: Path) -> bool:
    with opened(path) as file:
        return MAP_TAG in file.tags()


def _stacked(parts: list[Scene], names: list[str]) -> Scene:
    finest = max(parts, key=lambda part: part.grid.height * part.grid.width)
    bands = []
    for part, name in zip(parts, names, strict=True):
        coarse = not part.grid.same(finest.grid)
        if coarse and not (part.grid.crs and part.grid.covers(finest.grid)):
            raise SufficeError(
                f"{part.name} and {finest.name} do not cover the same ground. "
                "Give a pattern that picks only one scene's bands, or warp them to one grid."
            )
        bands += [
            replace(band, name=name if len(part.bands) == 1 else f"{name}_{band.name}", coarse=coarse)
            for band in part.bands
        ]
    if coarser := [band.name for band in bands if band.coarse]:
        note(f"{listed(coarser)}: coarser pixels, repeated to fit the finest band.")
    return replace(finest, bands=tuple(bands), named=True, files=sum((part.files for part in parts), ()))


def _describe(path: Path) -> Scene:
    with opened(path) as file:
        _check_size(file, path)
        alpha = [
            index for index, kind in enumerate(file.colorinterp, 1) if kind == ColorInterp.alpha and file.count > 1
        ]
        # GDAL calls the last of four 8-bit bands alpha unless told otherwise, though it is often the infrared.
        alpha = [index for index in alpha if set(file.dtypes) != {"uint8"} or file.count != 4 or _is_mask(file, index)]
        indexes = [index for index in file.indexes if index not in alpha]
        texts = [(file.descriptions[index - 1] or "").strip() for index in indexes]
        numbered = [f"band_{number}" for number in range(1, len(indexes) + 1)]
        named = all(texts) and len(set(texts)) == len(texts)
        named = named and [text.lower().replace(" ", "_") for text in texts] != numbered
        header = file.tags(ns="ENVI")
        bands = []
        factor = (_numbers(header.get("reflectance_scale_factor")) or [1])[0] or 1
        good = _numbers(header.get("bbl"))
        stored = list(zip(file.dtypes, file.nodatavals, file.mask_flag_enums, file.scales, file.offsets, strict=True))
        for index, name in zip(indexes, texts if named else numbered, strict=True):
            dtype, nodata, flags, scale, offset = stored[index - 1]
            if not (math.isfinite(scale) and math.isfinite(offset) and scale):
                raise SufficeError(f"{path} states a scale of {scale} and an offset of {offset}. Correct them.")
            by_nodata = flags == [MaskFlags.nodata]
            if by_nodata or (nodata is None and np.dtype(dtype).kind == "u"):
                nodata = None
            elif nodata is None:
                nodata = USUAL_NODATA
            masks = MaskFlags.all_valid not in flags and MaskFlags.alpha not in flags, tuple(alpha), by_nodata
            # Gains lead to radiance, and a reflectance factor to reflectance: a header means one or the other.
            scale = 1 / factor if scale == 1 else scale
            bad = len(good) == file.count and any(good) and not good[index - 1]
            length = _wavelength(file, index)
            bands.append(Band(name, path.absolute(), index, dtype, nodata, *masks, scale, offset, length, bad))
        control = {"gcps": file.gcps[0], "crs": file.gcps[1] or rasterio.CRS()} if file.gcps[0] else {}
        control |= {"rpcs": file.rpcs} if file.rpcs else {}
        return Scene(str(path), tuple(bands), named, Grid.of(file), file.block_shapes[0], control, tuple(file.files))


def _check_size(file: Any, path: Path) -> None:
    if not file.count and file.subdatasets:
        raise SufficeError(f"{path} holds several rasters. Join those that you want, as with gdalbuildvrt -separate.")
    if not file.count or any("complex" in dtype for dtype in file.dtypes):
        raise SufficeError(f"{path} has no bands of real numbers. Export the bands that you want as a GeoTIFF.")
    _refuse_beyond(path, file.count, MOST_BANDS, "bands")
    _refuse_beyond(path, max(file.shape), MOST_SIDE, "pixels along a side")
    _refuse_beyond(path, math.prod(file.shape), MOST_PIXELS, "pixels")
    size = np.dtype(file.dtypes[0]).itemsize
    together = file.count if file.profile.get("interleave") == "pixel" else 1
    _refuse_beyond(path, math.prod(file.block_shapes[0]) * size * together, MOST_BLOCK_BYTES, "bytes in one block")
    if file.transform.is_degenerate:
        raise SufficeError(f"The pixels of {path} have no size on the ground. Correct its georeferencing.")
    header = file.tags(ns="ENVI")
    if file.driver == "ENVI" and header.get("file_compression", "0") == "0":  # GDAL would read the rest as zeros
        whole = math.prod(file.shape) * file.count * size + (_numbers(header.get("header_offset")) or [0])[0]
        if path.stat().st_size < whole:
            raise SufficeError(f"{path} is shorter than the {whole:,.0f} bytes that its header states. Copy it again.")


def _refuse_beyond(name: object, count: int, most: int, what: str) -> None:
    if count > most:
        raise SufficeError(f"{name} has {count:,} {what}; the limit is {most:,}. Cut it into smaller parts.")


def _is_mask(file: Any, index: int) -> bool:
    some = file.read(index, out_shape=(64, 64))
    return bool((some == 255).sum() >= 0.9 * np.count_nonzero(some))


def _numbers(text: str | None) -> list[float]:
    with suppress(ValueError):
        numbers = [float(piece) for piece in (text or "").strip("{} ").split(",")]
        return numbers if np.isfinite(numbers).all() else []
    return []


def _wavelength(file: Any, index: int) -> float | None:
    tags = file.tags(index)
    unit = _NANOMETRES.get(tags.get("wavelength_units", "").lower())
    if unit and (stated := _numbers(tags.get("wavelength"))):
        return stated[0] * unit
    stated = _numbers(file.tags(index, ns="IMAGERY").get("CENTRAL_WAVELENGTH_UM"))
    return stated[0] * 1e3 if stated else None
