"""Opening rasters through rasterio, with GDAL's memory bounded and its failures put in words."""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from suffice.errors import SufficeError
from suffice.raster import offline
from suffice.runtime.extras import require

rasterio = require("rasterio", "raster", "Working with a raster")

_CACHE_BYTES = 2**27  # GDAL would take a twentieth of the machine's memory, to keep blocks that are read once
_opening = threading.Lock()  # the filters of warnings are shared by all threads


@contextmanager
def opened(path: Path, mode: str = "r", **profile: Any) -> Iterator[Any]:
    if mode == "r":
        for end in ("", ".msk", ".ovr"):  # GDAL opens these by itself
            offline.refuse_remote(Path(f"{path}{end}"))
    try:
        with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES, **offline.OPTIONS):
            with _opening, warnings.catch_warnings():
                warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
                # An absolute path is never taken for a URL.
                dataset = rasterio.open(os.path.abspath(path), mode, **profile)
            with dataset:
                yield dataset
    except (rasterio.errors.RasterioError, rasterio._err.CPLE_BaseError) as error:
        cause = str(error.__cause__ or error).rstrip(".")
        if mode != "r":
            raise OSError(cause) from error
        raise SufficeError(f"Cannot read {path} as a raster ({cause}). Check the path, or export it again.") from error
