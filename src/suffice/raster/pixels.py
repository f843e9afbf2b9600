"""The labelled pixels of a scene, as a table with groups, which any estimator can fit."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from suffice.arrays import Ints
from suffice.data.names import Finder, as_text, folded, unified
from suffice.errors import SufficeError, listed, note
from suffice.io.scene_files import File, Image, is_scene
from suffice.plans.lookup import plan_of
from suffice.raster.band_matching import Match, match_bands
from suffice.raster.class_names import ClassNames, read_class_names
from suffice.raster.fields import Fields, block_side, blocks, count_groups, fields_will_do
from suffice.raster.raster_labels import RasterLabels
from suffice.raster.rasters import Scene, Window, open_scene
from suffice.raster.scene_notes import SceneNotes

_MOST_PIXELS = 300_000
_MOST_CELLS = 2**25
_LEAST_OF_CLASS = 500  # pixels that sampling leaves to any class
_GROUPINGS = ("field", "block", "pixel")
_NO_CLASS = ("unclassified", "unlabelled", "unlabeled", "undecided", "nodata")
_log = logging.getLogger("suffice")


@dataclass(frozen=True, eq=False)
class Pixels:
    """What `read_pixels` returns. Fit with ``model.fit(pixels.X, pixels.y, pixels.groups)``."""

    X: pd.DataFrame  # indexed by row and column. Its `attrs` tell the model of the scene's bands and scaling
    y: pd.Series
    groups: pd.Series | None
    unjudged: list[str]  # classes in only one group, which cannot be both fitted and held out
    files: tuple[str, ...]  # those that were read


def read_pixels(
    image: Image,
    labels: File,
    *,
    model: Any = None,
    group: str | None = None,
    block: int | None = None,
    classes: File | None = None,
    attribute: str | None = None,
    layer: str | None = None,
    unlabelled: Sequence[Any] = (),
    band_names: Sequence[str] | None = None,
    nodata: float | None = None,
    scale: float | None = None,
    offset: float | None = None,
    spare: bool = True,
) -> Pixels:
    """Read the pixels of a scene that have a label and data, as a table with groups.

    Parameters
    ----------
    image : path or list of paths
        A GeoTIFF or ENVI file; or a folder, a pattern or a list with a file per band.
    labels : str or path
        A label raster, or polygons or points.
    model : fitted estimator or Plan, optional
        The pixels are then for evaluating it: they get its bands, scaling and class names.
    group : str, optional
        What is held out together: "field", "block", "pixel" or an attribute. By default fields if there are enough,
        and else blocks.
    block : int, optional
        Group by square blocks with this side, in pixels.
    classes : str or path, optional
        A table of each class's value, name and, optionally, colour. By default, the label raster's own.
    attribute : str, optional
        The attribute of the polygons or points that holds the class.
    layer : str, optional
        The layer of a GeoPackage.
    unlabelled : list, optional
        Values of the labels that are no class, such as 0.
    band_names : list of str, optional
        The names of the scene's bands, in order.
    nodata : float, optional
        The value that marks a pixel with no data. By default what the file states, or else -9999.
    scale, offset : float, optional
        Value x scale + offset is in the model's units. By default they come from what the scenes state.
    spare : bool, default=True
        With `model`, also read the bands that it never asks for.

    Returns
    -------
    Pixels
        Its `X`, `y` and `groups` are what `fit` takes.

    Examples
    --------
    >>> import rasterio
    >>> grid = {"height": 15, "width": 10, "transform": rasterio.Affine.scale(30, -30)}
    >>> with rasterio.open("scene.tif", "w", count=4, dtype="float64", **grid) as scene:
    ...     scene.write(X.to_numpy().T.reshape(4, 15, 10))
    >>> with rasterio.open("labels.tif", "w", count=1, dtype="uint8", **grid) as labels:
    ...     labels.write(1 + pd.factorize(y)[0].reshape(1, 15, 10))
    >>> suffice.read_pixels("scene.tif", "labels.tif", block=5).X.shape
    (150, 4)
    """
    if block is not None and (block < 1 or group not in (None, "block")):
        raise SufficeError("--block is the side of a block, of at least 1 pixel, and goes with no other --group.")
    if model is None and (scale is not None or offset is not None):
        raise SufficeError("--scale and --offset bring a scene to a fitted model's units. Leave them out to fit.")
    scene = open_scene(image, band_names, nodata, beside=[labels])
    source = _open_labels(Path(labels), scene, attribute, layer, None if group in _GROUPINGS else group)
    given = source.names if classes is None else read_class_names(classes).over(source.names)
    columns = None if model is None else plan_of(model, "Reading pixels").columns
    match = _good_bands(scene) if columns is None else match_bands(columns, scene, scale, offset, spare)

    survey = _LabelSurvey(scene, source, given, [as_text(value) for value in unlabelled], len(match.places))
    if not survey.counts.sum():
        raise SufficeError(f"No label of {labels} falls on {scene.name}. Check that they cover the same ground.")
    if source.zero_is_class and "0" in survey.names:
        note(f"{labels} states no nodata, so 0 is a class. If it marks pixels with no label, give --unlabelled 0.")
    where, values = survey.sample(match)
    if lost := [name for code, name in enumerate(survey.names) if code not in where["class"].to_numpy()]:
        note(f"Class {listed(lost)} has no pixel of its own with data in {scene.name}, and is left out.")

    index = pd.MultiIndex.from_frame(where[["row", "column"]])
    groups, unit = _groups(where, "block" if block else group, block, survey.share)
    notes = _notes(scene, survey, where)
    names = survey.names
    X = pd.DataFrame(values, index, list(match.names), copy=False)
    if columns is None:
        X.attrs["scene_notes"] = notes.to_json()
    else:
        names = _as_known(names, notes, SceneNotes.from_json(columns.scene), model.classes_)
    counts = count_groups(where["class"].to_numpy(), np.arange(len(X)) if groups is None else groups)
    unjudged = sorted(names[code] for code in np.flatnonzero(counts == 1))
    if unjudged and columns is None:
        note(f"Too few {unit}s to be judged: {listed(unjudged, 50)}. Label a second {unit} of each.")
    y = pd.Series(np.array(names, object)[where["class"]], index, object, "label")
    grouped = None if groups is None else pd.Series(groups, index, name=unit)
    return Pixels(X, y, grouped, unjudged, (*scene.files, str(labels)))


def _open_labels(path: Path, scene: Scene, attribute: str | None, layer: str | None, group: str | None) -> Any:
    if not path.exists():
        raise SufficeError(f"There is no file {path}. For a scene, --label is a raster, or polygons or points.")
    if not is_scene(path) and path.suffix.lower() != ".png":
        from suffice.raster.vector_labels import VectorLabels

        return VectorLabels(path, scene, attribute, layer, group)
    if group is not None:
        raise SufficeError(f"With a label raster, --group is one of {listed(_GROUPINGS)}, not {group!r}.")
    if attribute is not None or layer is not None:
        raise SufficeError(f"--attribute and --layer are for polygons or points, and {path} is a raster.")
    return RasterLabels(path, scene.grid)


def _good_bands(scene: Scene) -> Match:
    places = [place for place, band in enumerate(scene.bands) if not band.bad]
    if len(places) < len(scene.bands):
        note(f"Left out {listed(band.name for band in scene.bands if band.bad)}, which the header lists as bad.")
    return Match.plain([scene.bands[place].name for place in places], places)


class _LabelSurvey:
    """Goes through the labels once to count them, and again to draw a sample that fits in memory."""

    def __init__(self, scene: Scene, source: Any, given: ClassNames, unlabelled: list[str], bands: int) -> None:
        self.scene = scene
        self.source = source
        self.given = given
        met = dict[int, int]()
        self._tiles = []
        for tile in scene.tiles(bands):
            keys, counts = np.unique(source.read(tile)[0], return_counts=True)
            met |= {key: met.get(key, 0) + count for key, count in zip(keys.tolist(), counts.tolist(), strict=True)}
            self._tiles += [tile] if keys[-1] >= 0 else []
        finder, left_out = Finder(given.names), Finder(unlabelled)
        places = map(finder.find, source.keys)
        named = [
            key if at is None else given.names[finder.names[at]] for key, at in zip(source.keys, places, strict=True)
        ]
        named = unified(named).tolist()
        wanted = [
            not (left_out.matches(key) or left_out.matches(name)) and (name == key or folded(name) not in _NO_CLASS)
            for key, name in zip(source.keys, named, strict=True)
        ]
        # Values that share a name are one class. The last code serves the pixels that have no key.
        codes, names = pd.factorize(np.where(wanted, np.array(named, object), np.array(None)))
        self.names = names.tolist()
        self.codes = np.append(codes, -1)
        self.counts = np.bincount(self.codes[list(met)] + 1, list(met.values()), len(names) + 1)[1:]
        self.share = min(1.0, min(_MOST_PIXELS, _MOST_CELLS // bands) / max(1, self.counts.sum()))

    def sample(self, match: Match) -> tuple[pd.DataFrame, Any]:
        """The row, column, class, field and shape's group of each pixel, and its values, in the scene's row order."""
        if self.share < 1:
            _log.info("Drawing %.2g%% of the %s labelled pixels.", 100 * self.share, f"{self.counts.sum():,.0f}")
        fields = Fields(self.scene.grid.width)
        places, values = zip(*self._draw(match, fields), strict=True)
        where: pd.DataFrame = pd.concat(places, ignore_index=True).sort_values(["row", "column"])
        if where.empty:
            raise SufficeError(f"Every labelled pixel of {self.scene.name} is nodata. Check --nodata and --label.")
        return where.assign(field=fields.joined(where.field.to_numpy())), np.vstack(values)[where.index]

    def _draw(self, match: Match, fields: Fields) -> Iterator[tuple[pd.DataFrame, Any]]:
        rng = np.random.default_rng(0)
        chance = np.append(np.maximum(self.share, _LEAST_OF_CLASS / self.counts.clip(1)), 0)
        for tile in self._tiles:
            up, back = min(1, tile.row_off), min(1, tile.col_off)
            wider = Window(tile.col_off - back, tile.row_off - up, tile.width + back, tile.height + up)
            keys, shapes = self.source.read(wider)
            label = self.codes[keys]
            layers = {"class": label, "field": fields.add(label, wider)}
            layers |= {} if self.source.groups is None else {"group": self.source.groups[shapes]}
            drawn = np.flatnonzero(rng.random(tile.height * tile.width) < chance[label[up:, back:]].ravel())
            values = match.values(self.scene.read(match.places, tile)[:, drawn])
            has_data = ~np.isnan(values).all(axis=0)
            rows, columns = np.divmod(drawn[has_data], tile.width)
            where = {name: layer[rows + up, columns + back] for name, layer in layers.items()}
            yield (
                pd.DataFrame({"row": rows + tile.row_off, "column": columns + tile.col_off} | where),
                values.T[has_data],
            )


def _groups(where: pd.DataFrame, group: str | None, side: int | None, share: float) -> tuple[Ints | None, str]:
    rows, columns, label, field = (where[name].to_numpy() for name in ("row", "column", "class", "field"))
    group = group or ("field" if fields_will_do(label, field, share) else "block")
    if group == "pixel":
        note("Pixels are taken one by one. Neighbours are alike, so the figures are optimistic for a new field.")
        return None, group
    if group == "block":
        side = side or block_side(rows, columns)
        groups = blocks(rows, columns, side)
        units = f"blocks of {side} x {side} pixels"
    else:
        groups, units = (field, "fields") if group == "field" else (where["group"].to_numpy(), f"values of {group!r}")
    _log.info("Judging by whole groups of pixels: %s %s.", f"{np.unique(groups).size:,}", units)
    return groups, group if group in _GROUPINGS else "group"


def _notes(scene: Scene, survey: _LabelSurvey, where: pd.DataFrame) -> SceneNotes:
    keys: dict[str, str] = {}
    for key, code in sorted(zip(survey.source.keys, survey.codes, strict=False), key=lambda pair: (len(pair[0]), pair)):
        if code >= 0:
            keys.setdefault(survey.names[code], key)
    return SceneNotes(
        named=scene.named,
        order=tuple(band.name for band in scene.bands),
        scaling={band.name: (band.scale, band.offset) for band in scene.bands},
        wavelengths={band.name: band.wavelength for band in scene.bands if band.wavelength is not None},
        values={name: int(key) for name, key in keys.items() if re.fullmatch(r"-?[0-9]{1,18}", key)},
        colours={name: survey.given.colours[key] for name, key in keys.items() if key in survey.given.colours},
    )


def _as_known(names: list[str], notes: SceneNotes, fitted: SceneNotes, classes: Any) -> list[str]:
    """The model's names for the classes. Where either side has only numbers, the numbers decide."""
    finder = Finder(classes)
    by_value = {value: name for name, value in fitted.values.items()}
    known = []
    for name in names:
        value = notes.values.get(name)
        same = None if value is None else by_value.get(value)
        known.append(same if same and finder.find(name) is None and str(value) in (name, same) else name)
    return known
