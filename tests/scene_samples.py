"""A small invented farm: 36 square fields of three crops, seen in five bands."""

import io
import shlex
import warnings
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from suffice.cli import main

rasterio = pytest.importorskip("rasterio")

CRS, TRANSFORM = "EPSG:32633", rasterio.Affine(30, 0, 500_000, 0, -30, 5_000_000)
BANDS, CROPS = ("blue", "green", "red", "nir", "swir"), ("water", "wheat", "wood")
MEANS = np.array([[900, 800, 500, 700, 1500], [900, 1200, 1400, 2500, 1500], [900, 900, 600, 3900, 1500]])
_FIELD = np.arange(48) // 8
TRUTH = (_FIELD[:, None] + _FIELD) % 3
_INNER = np.isin(np.arange(48) % 8, range(2, 7))
LABELS = np.where(_INNER[:, None] & _INNER, TRUTH, 255).astype("uint8")


def cube(seed=0, noise=100):
    values = np.random.default_rng(seed).normal(MEANS[TRUTH], noise)
    return np.moveaxis(values, 2, 0).clip(1).round().astype("uint16")


def write(path, values, names=BANDS, mask=None, tags=None, wavelengths=(), settings=None, **profile):
    values = values.reshape(-1, *values.shape[-2:])
    usual = {"driver": "GTiff", "crs": CRS, "transform": TRANSFORM, "dtype": values.dtype}
    shape = dict(zip(("count", "height", "width"), values.shape, strict=True))
    with warnings.catch_warnings(action="ignore"), rasterio.open(path, "w", **usual | shape | profile) as file:
        file.write(values)
        if names and len(names) == len(values):
            file.descriptions = names
        if mask is not None:
            file.write_mask(mask)
        file.update_tags(**tags or {})
        for index, length in enumerate(wavelengths, 1):
            file.update_tags(index, wavelength=length, wavelength_units="nm")
        for name, value in (settings or {}).items():
            setattr(file, name, [value] * len(values))
    return str(path)


def write_farm(folder):
    write(folder / "farm.tif", cube())
    names = {f"class_{value}": name for value, name in enumerate(CROPS)}
    write(folder / "labels.tif", LABELS, nodata=255, tags=names)


def read(path):
    with warnings.catch_warnings(action="ignore"), rasterio.open(path) as file:
        layers = file.read()
    beside = Path(path).with_suffix(".bands.tif")  # a map's third layer
    return np.concatenate([layers, read(beside)]) if len(layers) == 2 and beside.exists() else layers


def run(command, status=0):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        assert main(shlex.split(command)) == status, err.getvalue()
    return SimpleNamespace(out=out.getvalue(), err=err.getvalue())


def refused(command):
    return run(command, 1).err.splitlines()[-1]
