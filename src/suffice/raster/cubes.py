"""Maps a cube that is already an array: at once for NumPy, and lazily for Dask."""

from typing import Any, NamedTuple

import numpy as np

from suffice.arrays import Ints
from suffice.errors import SufficeError
from suffice.plans.lazy import is_lazy, shared
from suffice.plans.lookup import plan_of
from suffice.raster.band_matching import SAMPLE_PIXELS, Likeness, Match, needed_bands, rescaled
from suffice.raster.classifiers import TileClassifier, classifier_of
from suffice.raster.legend import LAYERS, Legend
from suffice.raster.scene_notes import SceneNotes
from suffice.runtime.threads import in_threads, thread_count

_PIXELS = 2**14  # in one thread's share


class CubeMap(NamedTuple):
    """The three layers of a map, each rows x columns, and what their numbers mean."""

    label: Ints
    confidence: Ints  # per cent
    bands: Ints
    legend: Legend


def map_cube(
    model: Any, cube: Any, band_axis: int = 0, *, scale: float | None = None, offset: float | None = None
) -> CubeMap:
    """Classify every pixel of an array that has the training scene's bands, in the same order.

    Parameters
    ----------
    model : fitted estimator or Plan
        A model whose features are bands.
    cube : NumPy, Dask or xarray array with three axes
        NaN or a mask marks nodata.
    band_axis : int, default=0
        The axis along which the bands lie.
    scale, offset : float, optional
        Value x scale + offset must be as the training scene stored it. If neither is given and the array is not lazy,
        that is checked.

    Returns
    -------
    CubeMap
        `label`, `confidence` and `bands`, each rows x columns, and the `legend`. A Dask array gives Dask arrays, and
        nothing is computed until they are.

    Examples
    --------
    >>> suffice.map_cube(model, X.to_numpy().reshape(15, 10, 4), band_axis=-1).label.shape
    (15, 10)
    """
    plan = plan_of(model, "A map")
    cube = cube.data if hasattr(cube, "dims") else cube  # xarray
    cube = cube if is_lazy(cube) else np.asanyarray(cube)
    if cube.ndim != 3 or cube.dtype.kind not in "biuf" or band_axis not in range(-3, 3):
        raise SufficeError(f"A cube is numbers on three axes, one the band_axis. This is {cube.dtype} {cube.shape}.")
    columns = plan.columns
    cube = np.moveaxis(cube, band_axis, 0)
    own = [name for name in columns.names if name not in columns.formulas]
    order = own if len(cube) == len(own) else list(SceneNotes.from_json(columns.scene).order or own)
    if len(cube) != len(order) or not set(own) <= set(order):
        raise SufficeError(
            f"The cube has {len(cube)} bands along axis {band_axis}, and the model was fitted on {len(order)}. "
            "Give them all; if they come last, give band_axis=-1."
        )
    names = needed_bands(columns)
    places = [order.index(name) for name in names]
    classifier = classifier_of(plan, rescaled(Match.plain(names, places), columns, scale, offset), 1)
    if scale is None and offset is None and not is_lazy(cube) and cube.size:
        down, across = np.random.default_rng(0).integers(cube.shape[1:], size=(SAMPLE_PIXELS, 2)).T
        Likeness.of(classifier.match.values(cube[np.c_[places], down, across]), names, columns).check("The cube")
    if is_lazy(cube):
        needed = cube[places].rechunk({0: -1})
        dtype = classifier.legend.dtype
        chunks = (len(LAYERS),), *needed.chunks[1:]
        layers = needed.map_blocks(_classify, shared(classifier), chunks=chunks, meta=np.empty((0, 0, 0), dtype))
    else:
        rows = max(1, _PIXELS // max(1, cube.shape[2]))
        tops = range(0, max(1, cube.shape[1]), rows)
        threads = thread_count(model.n_jobs)
        layers = np.hstack(in_threads(lambda top: _classify(cube[places, top : top + rows], classifier), tops, threads))
    return CubeMap(layers[0], layers[1], layers[2], classifier.legend)


def _classify(block: Any, classifier: TileClassifier) -> Ints:
    return classifier.classify(block.reshape(len(block), -1))[0].reshape(len(LAYERS), *block.shape[1:])
