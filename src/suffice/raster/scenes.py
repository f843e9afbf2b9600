"""Maps a scene from file to file, here or on a Dask cluster."""

import logging
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from suffice.arrays import Ints
from suffice.errors import SufficeError, note
from suffice.io.outputs import check_output
from suffice.io.scene_files import File, Image
from suffice.plans.lookup import plan_of
from suffice.plans.plan import Plan
from suffice.raster.band_matching import match_bands
from suffice.raster.classifiers import TileClassifier, classifier_of
from suffice.raster.clusters import cluster_classifier
from suffice.raster.gdal import opened
from suffice.raster.map_file import write_map, write_side_file
from suffice.raster.rasters import Scene, open_scene
from suffice.raster.summary import MapSummary
from suffice.runtime.atomic import replacing
from suffice.runtime.extras import require
from suffice.runtime.threads import thread_count
from suffice.runtime.workers import in_order

_PROGRESS_SECONDS = 15
_OPEN_BYTES = 2**27  # of the tiles that are being read at one time


def map_scene(
    model: Any,
    image: Image,
    output: File,
    *,
    band_names: Sequence[str] | None = None,
    nodata: float | None = None,
    scale: float | None = None,
    offset: float | None = None,
    fields: File | None = None,
    class_only: bool = False,
    preview: bool = True,
    n_jobs: int | None = None,
    scheduler: Any = None,
) -> MapSummary:
    """Classify every pixel, and write a GeoTIFF of class and confidence, with the bands used and a PNG beside it.

    Parameters
    ----------
    model : fitted estimator or Plan
        A model whose features are bands.
    image : path or list of paths
        A GeoTIFF or ENVI file; or a folder, a pattern or a list with a file per band.
    output : str or path
        The GeoTIFF to write.
    band_names : list of str, optional
        The names of the scene's bands, in order.
    nodata : float, optional
        The value that marks a pixel with no data. By default what the file states, or else -9999.
    scale, offset : float, optional
        Value x scale + offset is in the model's units. By default they come from what the scenes state.
    fields : str or path, optional
        Polygons. All the pixels of each get the class that most of them have.
    class_only : bool, default=False
        Write neither the confidence nor the count of bands used.
    preview : bool, default=True
        Write a PNG beside the map.
    n_jobs : int, optional
        The number of threads.
    scheduler : str or Client, optional
        A Dask scheduler whose workers see the scene at the same path.

    Returns
    -------
    MapSummary
        Each class's pixels and area, and the bands that were needed.

    Examples
    --------
    >>> import rasterio
    >>> grid = {"height": 15, "width": 10, "transform": rasterio.Affine.scale(30, -30)}
    >>> with rasterio.open("scene.tif", "w", count=4, dtype="float64", **grid) as scene:
    ...     scene.write(X.to_numpy().T.reshape(4, 15, 10))
    >>> suffice.map_scene(model, "scene.tif", "map.tif", band_names=list(X), preview=False).pixels
    150
    """
    plan = plan_of(model, "A map")
    threads = thread_count(getattr(model, "n_jobs", None) if n_jobs is None else n_jobs)
    scene = open_scene(image, band_names, nodata)
    files = map_files(output, class_only, preview, [*scene.files, fields])
    match = match_bands(plan.columns, scene, scale, offset)
    # Threads that get no tile of their own are the plan's, to use within each.
    within = threads // _tiles_at_once(scene, len(match.places), threads) if scheduler is None else 1
    return _map(scene, classifier_of(plan, match, within), files, fields, threads, scheduler)


def map_clusters(
    image: Image,
    k: int,
    output: File,
    *,
    band_names: Sequence[str] | None = None,
    nodata: float | None = None,
    fields: File | None = None,
    class_only: bool = False,
    preview: bool = True,
    n_jobs: int | None = None,
    scheduler: Any = None,
    random_state: int = 0,
) -> MapSummary:
    """As `map_scene`, with no model: the classes are `k` clusters of the scene's own pixels.

    Parameters
    ----------
    image : path or list of paths
        A GeoTIFF or ENVI file; or a folder, a pattern or a list with a file per band.
    k : int
        The number of clusters, from 2 to 250.
    output : str or path
        The GeoTIFF to write.
    band_names : list of str, optional
        The names of the scene's bands, in order.
    nodata : float, optional
        The value that marks a pixel with no data. By default what the file states, or else -9999.
    fields : str or path, optional
        Polygons. All the pixels of each get the class that most of them have.
    class_only : bool, default=False
        Write neither the confidence nor the count of bands used.
    preview : bool, default=True
        Write a PNG beside the map.
    n_jobs : int, optional
        The number of threads.
    scheduler : str or Client, optional
        A Dask scheduler whose workers see the scene at the same path.
    random_state : int, default=0
        The seed of the clustering.

    Returns
    -------
    MapSummary
        Each class's pixels and area, and the bands that were needed.

    Examples
    --------
    >>> import rasterio
    >>> grid = {"height": 15, "width": 10, "transform": rasterio.Affine.scale(30, -30)}
    >>> with rasterio.open("scene.tif", "w", count=4, dtype="float64", **grid) as scene:
    ...     scene.write(X.to_numpy().T.reshape(4, 15, 10))
    >>> len(suffice.map_clusters("scene.tif", 3, "clusters.tif", preview=False).classes)
    3
    """
    scene = open_scene(image, band_names, nodata)
    threads = thread_count(n_jobs)
    files = map_files(output, class_only, preview, [*scene.files, fields])
    return _map(scene, cluster_classifier(scene, k, random_state), files, fields, threads, scheduler)


class MapFiles(NamedTuple):
    rasters: dict[Path, slice]  # the layers that each holds
    preview: Path | None

    @property
    def names(self) -> list[Path]:
        beside = (Path(f"{path}{end}") for path in self.rasters for end in ("", ".aux.xml"))
        return [*beside, *filter(None, [self.preview])]


def map_files(output: File, class_only: bool, preview: bool, inputs: Sequence[File | None]) -> MapFiles:
    """Refuse now what could not be written, or would replace an input."""
    path = Path(output)
    if path.suffix.lower() not in (".tif", ".tiff"):
        raise SufficeError(f"A map is a GeoTIFF, so {path} will not do. End its name with .tif.")
    rasters = (
        {path: slice(1)} if class_only else {path: slice(2), path.with_suffix(f".bands{path.suffix}"): slice(2, 3)}
    )
    files = MapFiles(rasters, path.with_suffix(".png") if preview else None)
    for file in files.names:
        check_output(file, inputs)
    if preview:
        require("matplotlib", "raster", "A map's preview")
    return files


def surveyed(plan: Plan, image: Image, band_names: Any = None, nodata: Any = None, **scaling: Any) -> MapSummary:
    """The summary of a map that is not written."""
    scene = open_scene(image, band_names, nodata)
    classifier = classifier_of(plan, match_bands(plan.columns, scene, **scaling), 1)
    summary = MapSummary(scene, classifier)
    for tile in _classified(scene, classifier, summary, thread_count(plan.n_jobs), None):
        summary.add(*tile)
    return summary


def _map(
    scene: Scene, classifier: TileClassifier, files: MapFiles, fields: File | None, threads: int, scheduler: Any
) -> MapSummary:
    summary = MapSummary(scene, classifier)
    legend = classifier.legend
    with ExitStack() as stack:
        # Each file takes its name only once all are whole.
        drafts = {file: stack.enter_context(replacing(file)) for file in reversed(files.names)}
        tiles = stack.enter_context(closing(_classified(scene, classifier, summary, threads, scheduler)))
        if fields is not None:
            folder = stack.enter_context(TemporaryDirectory(prefix=".", suffix=".part", dir=files.names[0].parent))
            tiles = stack.enter_context(closing(_voted(tiles, Path(fields), Path(folder), scene, classifier)))
        for path in files.rasters:
            stack.callback(Path(f"{drafts[path]}.aux.xml").unlink, missing_ok=True)
        rasters = {drafts[path]: layers for path, layers in files.rasters.items()}
        write_map(rasters, _summed(tiles, summary), scene, legend, scene.tile_shape(len(classifier.match.places)))
        needless = [
            side
            for path, layers in files.rasters.items()
            if not write_side_file(
                drafts[side := Path(f"{path}.aux.xml")], drafts[path], None if layers.start else legend
            )
        ]
        if files.preview is not None:
            from suffice.raster.preview import draw_preview

            draw_preview(summary, drafts[files.preview])
        for path, end in product(files.rasters, (".ovr", ".msk")):  # a GIS would go on showing the old map's
            Path(f"{path}{end}").unlink(missing_ok=True)
    for side in needless:
        side.unlink()
    if not summary.pixels:
        note(f"{scene.name} has no data in the bands that were read.")
    return summary


def _summed(tiles: Iterator[tuple[Any, Ints]], summary: MapSummary) -> Iterator[tuple[Any, Ints]]:
    for tile in tiles:
        summary.add(*tile)
        yield tile


def _voted(tiles: Any, fields: Path, folder: Path, scene: Scene, classifier: TileClassifier) -> Any:
    """A field's pixels lie in many tiles, so the map waits on disk until all have voted."""
    from suffice.raster.shapes import Shapes
    from suffice.raster.votes import Votes

    shapes = Shapes(fields, scene)
    if not shapes.inside:
        raise SufficeError(f"No shape of {fields} falls on {scene.name}. Check that they cover the same ground.")
    votes = Votes(shapes, classifier.legend)
    bands = len(classifier.match.places)
    write_map({folder / "map.tif": slice(3)}, votes.counted(tiles), scene, classifier.legend, scene.tile_shape(bands))
    with opened(folder / "map.tif") as file:
        yield from votes.applied((window, file.read(window=window)) for window in scene.tiles(bands))


def _classified(scene: Scene, classifier: TileClassifier, summary: MapSummary, threads: int, scheduler: Any) -> Any:
    windows = scene.tiles(len(classifier.match.places))
    said = time.monotonic()
    threads = _tiles_at_once(scene, len(classifier.match.places), threads)
    results: Iterator[tuple[Ints, Ints]]
    with closing(in_order(classify_tile, (scene, classifier), windows, threads, scheduler)) as results:
        for done, (window, (layers, usage)) in enumerate(zip(windows, results, strict=True), 1):
            summary.add_usage(usage)
            yield window, layers
            if time.monotonic() > said + _PROGRESS_SECONDS:
                said = time.monotonic()
                logging.getLogger("suffice").info("Mapped %s of %s tiles", f"{done:,}", f"{len(windows):,}")


def _tiles_at_once(scene: Scene, bands: int, threads: int) -> int:
    """Memory must not grow with the cores. A file that stores a pixel's bands together is unpacked whole."""
    tile_bytes = math.prod(scene.tile_shape(bands)) * sum(np.dtype(band.dtype).itemsize for band in scene.bands)
    return min(threads, len(scene.tiles(bands)), max(1, _OPEN_BYTES // tile_bytes))


def classify_tile(job: tuple[Scene, TileClassifier], window: Any) -> tuple[Ints, Ints]:
    scene, classifier = job
    layers, usage = classifier.classify(scene.read(classifier.match.places, window))
    return layers.reshape(-1, window.height, window.width), usage
