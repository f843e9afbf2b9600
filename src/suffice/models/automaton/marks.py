"""One grid's training marks, and their way from scattered cells to regions."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from suffice.arrays import Floats, Ints
from suffice.data.privacy import MIN_CELL_ROWS
from suffice.models.automaton import rules

DESTINATIONS = ("centroid", "median", "apart")


class Setting(NamedTuple):
    destination: str
    sweeps: int
    growth: int


@dataclass(frozen=True, eq=False)
class Marks:
    cells: Ints  # marks x 2
    truth: Ints
    tie_keys: Ints  # of the grid's shape
    blocks: bool = False  # whether a mark bars another's way; else they pile up

    def destinations(self, kind: str) -> Ints:
        """Each mark's destination, which is that of its class.

        "apart" is the centroid moved away from the middle of all the marks. A small class moves most, and so gives
        ground to a large one.
        """
        present, own = np.unique(self.truth, return_inverse=True)
        middle = np.median if kind == "median" else np.mean
        centres: Floats = np.array([middle(self.cells[self.truth == label], axis=0) for label in present])
        if kind == "apart":
            centres += 0.5 * (centres - self.cells.mean(axis=0))
        return np.clip(np.rint(centres), 1, np.array(self.tie_keys.shape) - 2).astype(np.int64)[own]

    def swept(self, destinations: Ints, sweeps: int) -> tuple[Marks, int]:
        if self.blocks:
            cells, taken = rules.sweep_apart(self.cells, self.truth, destinations, sweeps, self.tie_keys.shape)
        else:
            cells, taken = rules.sweep(self.cells, destinations, sweeps)
        return replace(self, cells=cells), taken

    def combined(self) -> Ints:
        return rules.combine(self.cells, self.truth, self.tie_keys.shape)

    def regions(self, destinations: Ints, setting: Setting) -> Ints:
        """The grid when the sweeping and the growth are over."""
        return self.swept(destinations, setting.sweeps)[0].grow_regions(setting.growth)

    def grow_regions(self, steps: int) -> Ints:
        return rules.grow(self.combined(), self.tie_keys, steps)[0]

    def answers(self, regions: Ints) -> Ints:
        """Each cell's class. An empty cell takes the class that it would get if the growth went on."""
        if not regions.any():  # every mark was cancelled by another class's
            return np.full(regions.shape, np.bincount(self.truth).argmax(), np.int16)
        if not regions.all():
            regions = np.where(regions, regions, rules.grow(regions, self.tie_keys, rules.UNTIL_STILL)[0])
        return regions - 1

    def merge_small_regions(self, grid: Ints) -> Ints:
        """Return `grid`, each cell's class, with regions of under `MIN_CELL_ROWS` marks given to their neighbours.

        A region around an isolated mark would reveal that row's cell. Each class keeps the region with most marks.
        """
        regions = grid + 1
        marked_cells = np.ravel_multi_index(tuple(self.cells.T), grid.shape)
        for label in np.flatnonzero(np.bincount(grid.ravel())):
            component, component_count = scipy.ndimage.label(grid == label)
            if component_count > 1:
                mark_count = np.bincount(component.ravel()[marked_cells], minlength=component_count + 1)[1:]
                is_small = mark_count < MIN_CELL_ROWS
                is_small[mark_count.argmax()] = False
                regions[np.append(False, is_small)[component]] = 0
        return self.answers(regions)
