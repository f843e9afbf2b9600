"""The names and colours that go with the numbers in a label raster."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

from suffice.data.names import as_text, folded
from suffice.errors import SufficeError
from suffice.io.scene_files import File
from suffice.io.tables import Kinds, open_table, require_filled
from suffice.raster.gdal import rasterio
from suffice.raster.scene_notes import Colour

# isort: split
from rasterio.shutil import copy


@dataclass(frozen=True)
class ClassNames:
    """Both are keyed by what the labels hold, as text."""

    names: dict[str, str] = field(default_factory=dict)
    colours: dict[str, Colour] = field(default_factory=dict)

    def over(self, other: ClassNames) -> ClassNames:
        return ClassNames(other.names | self.names, other.colours | self.colours)


def names_in_raster(file: Any) -> ClassNames:
    """From GDAL's category names, which ENVI's class names become, or from tags such as class_3=Corn."""
    with rasterio.MemoryFile(ext=".vrt") as memory:  # rasterio has no call for category names
        copy(file, memory.name, driver="VRT")
        description = ElementTree.fromstring(memory.read().decode(errors="replace"))
    categories = description.iterfind("VRTRasterBand[1]/CategoryNames/Category")
    names = {str(value): category.text for value, category in enumerate(categories)}
    for key, name in (file.tags() | file.tags(1)).items():
        if found := re.fullmatch(r"class_(-?\d+)", key, re.IGNORECASE):
            names[as_text(int(found[1]))] = name
    colours = {}
    with suppress(ValueError):  # rasterio's word for "no colour table"
        colours = {str(value): colour[:3] for value, colour in file.colormap(1).items()}
    return ClassNames({value: name.strip() for value, name in names.items() if name and name.strip()}, colours)


def read_class_names(path: File) -> ClassNames:
    """A table whose first two columns are the value and the name. A column `colour` may hold the likes of #1f77b4."""
    with open_table(path, expected=("value",), of_cases=False) as table:
        colour = [name for name in table.names if folded(name) in ("colour", "color")][:1]
        if len(pair := [name for name in table.names if name not in colour][:2]) < 2:
            raise SufficeError(f"{table.name} needs two columns: a class's value, then its name.")
        (rows,) = table.read(Kinds(text=[*pair, *colour]))
    for name in pair:
        require_filled(rows[name], table.name)
    values = rows[pair[0]].str.replace(r"^(-?)0*(\d+)(\.0*)?$", r"\1\2", regex=True)
    if values.duplicated().any():
        raise SufficeError(f"{table.name} names the value {values[values.duplicated()].iloc[0]} twice. Keep one.")
    colours = {}
    for row, text in rows[colour[0]].dropna().items() if colour else ():
        if not re.fullmatch(r"#?[0-9a-fA-F]{6}", text):
            raise SufficeError(f"{table.name}, row {row}: {text!r} is no colour. Write it as #1f77b4.")
        red, green, blue = bytes.fromhex(text[-6:])
        colours[values.at[row]] = red, green, blue
    return ClassNames(dict(zip(values, rows[pair[1]], strict=True)), colours)
