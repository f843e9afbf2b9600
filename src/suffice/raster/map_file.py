"""Writes a map as GeoTIFFs, a tile at a time, and the side file from which GDAL takes its names."""

import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent, parse

from suffice.arrays import Ints
from suffice.errors import SufficeError
from suffice.raster.gdal import opened
from suffice.raster.legend import LAYERS, Legend
from suffice.raster.rasters import MAP_TAG, Scene

_NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def write_map(
    files: Mapping[Path, slice], tiles: Iterable[tuple[Any, Ints]], scene: Scene, legend: Legend, shape: tuple[int, int]
) -> None:
    """Each file takes some of the layers. `tiles` are windows of this `shape`, with their values. Each is a whole
    block, so that it is packed only once."""
    grid = scene.grid
    sums = []
    profile = {"height": grid.height, "width": grid.width, "dtype": legend.dtype, "crs": grid.crs, "interleave": "band"}
    profile |= {"nodata": legend.nodata, "compress": "deflate", "zlevel": 1, "bigtiff": "if_safer"}
    profile |= {"blockysize": shape[0]} | ({} if shape[1] == grid.width else {"tiled": True, "blockxsize": shape[1]})
    profile |= {"transform": grid.transform} if grid.placed else scene.control
    profile |= {"rpcs": scene.control["rpcs"]} if "rpcs" in scene.control else {}
    with ExitStack() as stack:
        open_files = {path: stack.enter_context(_created(path, own, legend, profile)) for path, own in files.items()}
        for (window, values), (path, layers) in ((tile, file) for tile in tiles for file in files.items()):
            open_files[path].write(values[layers], window=window)
            sums.append((path, window, zlib.crc32(values[layers].tobytes())))
    # GDAL writes its last blocks on closing, and rasterio does not raise if that fails, as on a full disk.
    try:
        with ExitStack() as stack:
            open_files = {path: stack.enter_context(opened(path)) for path in files}
            whole = all(zlib.crc32(open_files[path].read(window=at).tobytes()) == own for path, at, own in sums)
    except SufficeError:
        whole = False
    if not whole:
        raise OSError("it does not read back as it was written")


@contextmanager
def _created(path: Path, layers: slice, legend: Legend, profile: dict[str, Any]) -> Iterator[Any]:
    names = LAYERS[layers]
    coloured = names[0] == LAYERS[0] and len(names) <= 2  # a TIFF of more bands can hold no colour table
    photometric = "palette" if coloured else "minisblack"
    with opened(path, "w", driver="GTiff", count=len(names), photometric=photometric, **profile) as file:
        file.descriptions = names
        file.units = ("", "%", "")[layers]
        file.update_tags(**{MAP_TAG: "1"})
        if coloured:
            file.update_tags(1, **{f"class_{value}": _plain(name) for value, (name, _) in legend.entries.items()})
            file.write_colormap(1, {value: colour for value, (_, colour) in legend.entries.items()})
        yield file


def write_side_file(path: Path, raster: Path, legend: Legend | None) -> bool:
    """MAP.tif.aux.xml, in the form that GDAL calls persistent auxiliary metadata. It takes in the one that GDAL left
    beside the `raster`, for a CRS that a GeoTIFF cannot state. Return whether it says anything."""
    left = Path(f"{raster}.aux.xml")
    root = parse(left).getroot() if left.exists() else Element("PAMDataset")
    if legend is not None:
        names = SubElement(SubElement(root, "PAMRasterBand", band="1"), "CategoryNames")
        for value in range(legend.nodata):
            SubElement(names, "Category").text = _plain(legend.entries.get(value, ("",))[0])
    indent(root)
    ElementTree(root).write(path, "utf-8", xml_declaration=False)
    return len(root) > 0


def _plain(name: str) -> str:
    return _NOT_XML.sub(" ", name)
