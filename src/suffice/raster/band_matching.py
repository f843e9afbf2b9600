"""Finds a model's bands in a new scene, and brings their values to the scaling that the model learnt."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from suffice.arrays import Floats
from suffice.data.columns import Columns
from suffice.data.names import Finder
from suffice.errors import SufficeError, listed, note
from suffice.raster.rasters import Scene, as_numbers
from suffice.raster.scene_notes import SceneNotes

_SAME_NANOMETRES = 2.0
SAMPLE_PIXELS = 1000
_SAMPLE_TILES = 16
_FEW = 0.25  # of the values may lie beyond the training range, since labels never cover every kind of ground
_OTHER_UNITS = 20  # values that many times larger or smaller than in training are not the ground's doing
_PLAIN = (1.0, 0.0)


@dataclass(frozen=True, eq=False)
class Match:
    names: tuple[str, ...]  # as the model knows them
    places: tuple[int, ...]  # in the scene
    gain: Floats  # the model's value = stored value x gain + shift
    shift: Floats

    @classmethod
    def plain(cls, names: Sequence[str], places: Sequence[int]) -> Match:
        return cls(tuple(names), tuple(places), np.ones(len(names)), np.zeros(len(names)))

    @property
    def converts(self) -> bool:
        return bool((self.gain != 1).any() or self.shift.any())

    def values(self, stored: Any) -> Floats:
        """From bands x pixels as stored, to the same as the model takes them."""
        values = as_numbers(stored)
        return values * self.gain[:, None] + self.shift[:, None] if self.converts else values


def match_bands(
    columns: Columns, scene: Scene, scale: float | None = None, offset: float | None = None, spare: bool = False
) -> Match:
    """The bands that a plan can ask for; with `spare`, also those others of its training scene that are there."""
    notes = SceneNotes.from_json(columns.scene)
    found = _find(columns, notes, scene)
    needed = needed_bands(columns)
    if missing := [name for name in needed if name not in found]:
        at = f" (at {notes.wavelengths[missing[0]]:g} nm)" if missing[0] in notes.wavelengths else ""
        raise SufficeError(
            f"The plan may ask for {listed(missing)}{at}, which {scene.name} lacks. It has {len(scene.bands)} bands: "
            f"{listed(band.name for band in scene.bands)}. If they are the same under other names, give "
            "--band-names; if not, fit on a scene with these bands."
        )
    names = sorted(found if spare else needed, key=found.__getitem__)
    match = Match.plain(names, [found[name] for name in names])
    if scale is None and offset is None:
        return _scaled(match, columns, notes, scene)
    return rescaled(match, columns, scale, offset)


def rescaled(match: Match, columns: Columns, scale: float | None, offset: float | None) -> Match:
    """With the conversion that the user states. Bands of codes stay as they are."""
    scale = 1.0 if scale is None else scale
    offset = offset or 0.0
    if not (math.isfinite(scale) and math.isfinite(offset) and scale):
        raise SufficeError(
            f"The scale is {scale} and the offset {offset}. Give finite numbers, and a scale other than 0."
        )
    codes = np.isin(match.names, list(columns.categories))
    return replace(match, gain=np.where(codes, 1.0, scale), shift=np.where(codes, 0.0, offset))


def needed_bands(columns: Columns) -> tuple[str, ...]:
    """A plan that asks for nothing still needs one band, to tell where there is no data."""
    return columns.used or columns.names[:1]


def _find(columns: Columns, notes: SceneNotes, scene: Scene) -> dict[str, int]:
    """By wavelength where both state it, unless the user gave names; else by name; else by position."""
    names = [name for name in columns.names if name not in columns.formulas]
    finder = Finder(band.name for band in scene.bands)
    lengths = [band.wavelength for band in scene.bands]
    by_name = {name: place for name in names if (place := finder.find(name)) is not None}
    if not scene.renamed and None not in lengths and all(name in notes.wavelengths for name in names):
        gaps = np.abs(np.subtract.outer([notes.wavelengths[name] for name in names], np.array(lengths, float)))
        found = {}
        for row, name in enumerate(names):
            own = by_name.get(name)
            # Spectrometers overlap, and then the name settles which of two close bands is meant.
            if own is not None and gaps[row, own] <= _SAME_NANOMETRES and _alike(notes, scene):
                found[name] = own
            elif gaps[row].min() <= _SAME_NANOMETRES and gaps[:, gaps[row].argmin()].argmin() == row:
                found[name] = int(gaps[row].argmin())
        return found
    if scene.named and columns.named and (notes.named or len(by_name) == len(names)):
        return by_name
    order = notes.order or names
    if len(order) != len(scene.bands):
        raise SufficeError(
            f"{scene.name} has {len(scene.bands)} bands, the model was fitted on {len(order)}, and no names or "
            f"wavelengths tell which is which. Give --band-names, from the model's {listed(order)}."
        )
    if columns.named and scene.named != notes.named and len(by_name) < len(names):
        note(f"With no names to go by, the bands of {scene.name} are taken to be {listed(order)}, in that order.")
    return {name: place for place, name in enumerate(order) if name in names}


def _alike(notes: SceneNotes, scene: Scene) -> bool:
    """Whether a name means the same in both. A band's number does not, once some are dropped."""
    return (notes.named and scene.named) or len(notes.order) == len(scene.bands)


def _scaled(match: Match, columns: Columns, notes: SceneNotes, scene: Scene) -> Match:
    ours = np.array([notes.scaling.get(name, _PLAIN) for name in match.names])
    theirs = np.array([(scene.bands[place].scale, scene.bands[place].offset) for place in match.places])
    stated = replace(match, gain=theirs[:, 0] / ours[:, 0], shift=(theirs[:, 1] - ours[:, 1]) / ours[:, 0])
    # Exports often lose the scaling, so a side that states none may have the other's.
    one_silent = (theirs == _PLAIN).all() or ((ours == _PLAIN).all() and not theirs[:, 1].any())
    candidates = [stated, match] if stated.converts and one_silent else [stated]
    for tiles in (1, _SAMPLE_TILES):  # one tile can clear a scene, but may be all cloud or sea
        sample = scene.sample(match.places, SAMPLE_PIXELS, tiles)
        fits = [Likeness.of(own.values(sample), match.names, columns) for own in candidates]
        if fits[0].alien == 0 and fits[0].outside < _FEW:
            break
    best = min(range(len(fits)), key=lambda place: (fits[place].alien > 0.5, fits[place].outside >= _FEW))
    fits[best].check(scene.name)
    if candidates[best].converts:
        note(f"Converted {scene.name} to the model's scaling: value x {stated.gain[0]:g} + {stated.shift[0]:g}.")
    elif stated.converts:
        note(f"Only one of {scene.name} and the training scene states a scaling. Their stored values look alike.")
    return candidates[best]


@dataclass(frozen=True)
class Likeness:
    """How a sample of pixels sits in the range of the training pixels."""

    alien: float = 0.0  # the share of bands that cannot be in the same units
    outside: float = 0.0  # the share of values beyond the range
    example: str = ""

    @classmethod
    def of(cls, sample: Floats, names: Sequence[str], columns: Columns) -> Likeness:
        places = np.array([columns.finder.find(name) for name in names])
        count = (~np.isnan(sample)).sum(axis=1)
        judged = np.flatnonzero((count > 0) & (columns.low < columns.high)[places] & (columns.levels[places] == 0))
        if not judged.size:
            return cls()
        low = columns.low[places[judged]]
        high = columns.high[places[judged]]
        count = count[judged]
        values = np.sort(sample[judged], axis=1)
        each = np.arange(judged.size)
        least, most = values[each, count // 100], values[each, count - 1 - count // 100]
        size = np.maximum(-least, most) / np.maximum(-low, high)
        alien = (least > high) | (most < low) | (size < 1 / _OTHER_UNITS) | (size > _OTHER_UNITS)
        outside = ((low > values.T) | (high < values.T)).sum(axis=0) / count
        worst = (alien + outside).argmax()
        example = (
            f"{names[judged[worst]]!r} runs from {least[worst]:.5g} to {most[worst]:.5g}, "
            f"against about {low[worst]:.5g} to {high[worst]:.5g} in training"
        )
        return cls(float(alien.mean()), float(outside.mean()), example)

    def check(self, name: str) -> None:
        if self.alien > 0.5:
            raise SufficeError(
                f"{name} is not scaled as the training scene was: {self.example}. Give --scale and --offset, so that "
                "value x scale + offset is in the model's units (--scale 1 takes the values as they are)."
            )
        if self.outside >= _FEW:
            note(f"Much of {name} is unlike the training pixels: {self.example}. Check its scaling and nodata.")
