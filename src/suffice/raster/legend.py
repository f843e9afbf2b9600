"""What the numbers in a map mean."""

import colorsys
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from suffice.raster.scene_notes import Colour, SceneNotes

LAYERS = ("class", "confidence", "bands used")
UNDECIDED_COLOUR = (128, 128, 128)
# Neither grey nor white, which are for undecided pixels and nodata.
_COLOURS = (
    "1f77b4 ff7f0e 2ca02c d62728 9467bd 8c564b e377c2 f2d72e 17becf 0b2a6b "
    "ffbb78 98df8a 7a0f3d c5b0d5 14532d ff9896 9edae5 808000 d400d4 c49c94"
)


@dataclass(frozen=True)
class Legend:
    names: tuple[str, ...]
    values: tuple[int, ...]
    colours: tuple[Colour, ...]
    nodata: int  # the largest number of the map's type, in every layer

    @classmethod
    def of(cls, names: Sequence[str], bands: int, notes: SceneNotes) -> Legend:
        """The classes keep the numbers and colours that they had in the labels, if a map can hold them."""
        values = [notes.values.get(name, int(name) if re.fullmatch("[0-9]{1,5}", name) else -1) for name in names]
        if len(set(values)) < len(values) or not 0 <= min(values) <= max(values) < 65534:
            values = list(range(1, len(names) + 1))
        ranks = np.argsort(np.argsort(values))
        colours = tuple(notes.colours.get(name, _colour(rank)) for name, rank in zip(names, ranks, strict=True))
        return cls(tuple(names), tuple(values), colours, 255 if max(*values, bands) < 254 else 65535)

    @property
    def undecided(self) -> int:
        return self.nodata - 1

    @property
    def dtype(self) -> str:
        return "uint8" if self.nodata == 255 else "uint16"

    @property
    def entries(self) -> dict[int, tuple[str, Colour]]:
        """The name and colour of each value but nodata, in order."""
        own = sorted(zip(self.values, zip(self.names, self.colours, strict=True), strict=True))
        return dict(own) | {self.undecided: ("undecided", UNDECIDED_COLOUR)}


def _colour(rank: int) -> Colour:
    if rank < len(codes := _COLOURS.split()):
        red, green, blue = bytes.fromhex(codes[rank])
    else:  # the golden ratio keeps neighbours' hues apart
        shares = colorsys.hsv_to_rgb(rank * 0.618034 % 1, 0.45 + 0.25 * (rank % 3), 0.95 - 0.3 * (rank % 2))
        red, green, blue = (round(255 * share) for share in shares)
    return red, green, blue
