"""Which files make a scene, and what their bands are called. Nothing here needs rasterio."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path

from suffice.errors import SufficeError

type File = str | os.PathLike[str]
type Image = File | Sequence[File]
_SUFFIXES = (".tif", ".tiff", ".jp2", ".vrt", ".img", ".lan", ".gis", ".nc", ".nc4", ".sdat", ".pix")
_ENVI_SUFFIXES = ("", ".img", ".dat", ".bsq", ".bil", ".bip", ".raw", ".bin", ".envi")
_TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_GRID_MARKS = (b"ncols ", b"ncols\t", b"north:")  # of the ASCII grids of Esri and GRASS
_BAND = re.compile(r"(?<![a-z\d])(?:b|band[_ -]?)\d+a?(?![a-z\d])", re.IGNORECASE)


def is_scene(image: File) -> bool:
    """Whether this is a raster, or a folder or pattern of them, rather than a table."""
    path = Path(image)
    return path.suffix.lower() == ".hdr" or _is_raster(path) or bool(_members(path))


def files_of(image: Image) -> list[Path]:
    """A list keeps its order. The rasters of a folder or a pattern come by name, with B2 before B10."""
    if isinstance(image, str | os.PathLike):
        files = _members(Path(image)) or [Path(image)]
    elif not (files := [Path(own) for own in image]):
        raise SufficeError("The list of band files is empty. Give at least one.")
    for path in files:
        if not os.path.isfile(path):
            raise SufficeError(f"There is no raster at {path}. Give a local file, or a folder with a file per band.")
    return [data_file(path) for path in files]


def data_file(path: Path) -> Path:
    """GDAL opens an ENVI image by its data file, where people often name its header."""
    if path.suffix.lower() != ".hdr":
        return path
    for suffix in _ENVI_SUFFIXES:
        for data in (path.with_suffix(suffix), path.with_suffix(suffix.upper())):
            if data.is_file():
                return data
    raise SufficeError(f"Found no image beside the header {path}. Name the data file itself.")


def names_of(files: Sequence[Path]) -> list[str]:
    """A name for each file that the same band of another scene will share: B4 for LC08_20200101_B4.tif."""
    words = [re.split(r"[_. -]", path.stem) for path in files]
    differ = [len(set(column)) > 1 for column in zip(*words, strict=False)]
    shared = [*differ[:-1], True].index(True)
    rests = ["_".join(own[shared:]) for own in words]
    marks = [(_BAND.findall(path.stem) or [rest])[-1] for path, rest in zip(files, rests, strict=True)]
    return marks if len(set(marks)) == len(marks) else rests


def natural(path: Path) -> list[str | int]:
    """A key that sorts part2 before part10."""
    return [int(piece) if place % 2 else piece for place, piece in enumerate(re.split(r"([0-9]+)", str(path)))]


def _members(path: Path) -> list[Path]:
    if os.path.isdir(path):
        found = glob.glob(os.path.join(glob.escape(str(path)), "*"))
    else:
        found = [] if os.path.exists(path) else glob.glob(str(path))
    return sorted(filter(_is_raster, map(Path, found)), key=natural)


def _is_raster(path: Path) -> bool:
    suffix = path.suffix.lower()
    if not os.path.isfile(path) or suffix in (".ovr", ".msk"):  # a pipe must keep its first bytes
        return False
    headers = (Path(f"{path}.hdr"), path.with_suffix(".hdr"), path.with_suffix(".HDR"))
    if suffix in _SUFFIXES or (suffix in _ENVI_SUFFIXES and any(map(os.path.isfile, headers))):
        return True
    try:
        with path.open("rb") as file:
            head = file.read(6)
        return head[:4] in _TIFF_MARKS or head.lower() in _GRID_MARKS
    except OSError:
        return False
