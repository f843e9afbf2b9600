"""A picture of a map, for those with no GIS at hand."""

import math
import textwrap
import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from suffice.raster.summary import MapSummary

_MOST_NAMES = 56
_NAMES_IN_COLUMN = 30
_LONGEST_NAME = 36


def draw_preview(summary: MapSummary, path: Path) -> None:
    legend = summary.legend
    classes, confidence, bands = summary.thumbnail
    colours = np.zeros((legend.nodata + 1, 4), np.uint8)
    for value, (_, colour) in legend.entries.items():
        colours[value] = *colour, 255
    keys = _keys(summary)
    columns = math.ceil(len(keys) / _NAMES_IN_COLUMN)
    height = max(np.clip(6.4 * classes.shape[0] / classes.shape[1] + 0.5, 3.5, 9), 0.23 * len(keys) / columns + 0.3)
    figure = Figure(figsize=(10.4 + 2.4 * columns, height), layout="constrained")
    axes = figure.subplot_mosaic("AB;AC", width_ratios=[1.75, 1])
    axes["A"].imshow(colours[classes], interpolation="nearest")
    for key, layer, most, shades in (("B", confidence, 100, "cividis"), ("C", bands, None, "viridis")):
        shown = np.ma.masked_equal(layer, legend.nodata)
        picture = axes[key].imshow(
            shown, shades, vmin=0, vmax=most or max(1, shown.filled(0).max()), interpolation="none"
        )
        figure.colorbar(picture, ticks=MaxNLocator(5, integer=True), shrink=0.85)
    used = f"Bands used: {summary.mean_bands:.1f} a pixel, {len(summary.bands_needed)} in all"
    for key, title in zip("ABC", ("Class", "Confidence, %", used), strict=True):
        axes[key].set(title=title, xticks=[], yticks=[])
    box = figure.legend(
        keys, [str(key.get_label()) for key in keys], loc="outside left center", ncols=columns, frameon=False
    )
    for text in box.get_texts():
        text.set_parse_math(False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the map itself has the names whole
        figure.savefig(path, format="png", dpi=110)


def _keys(summary: MapSummary) -> list[Patch]:
    shown = summary.classes.nlargest(_MOST_NAMES, "pixels").value.sort_values()
    keys = []
    for value in [*shown, *([summary.legend.undecided] if summary.undecided else [])]:
        name, colour = summary.legend.entries[value]
        name = textwrap.wrap(name, _LONGEST_NAME)[0] + "…" if len(name.strip()) > _LONGEST_NAME else name
        text = name if name.split()[-1:] == [str(value)] or value == summary.legend.undecided else f"{value}  {name}"
        keys.append(Patch(facecolor=f"#{bytes(colour).hex()}", label=text))
    if summary.nodata:
        keys.append(Patch(facecolor="white", edgecolor="grey", label="no data"))
    if rest := len(summary.classes) - len(shown):
        keys.append(Patch(facecolor="none", label=f"and {rest} rarer classes"))
    return keys
