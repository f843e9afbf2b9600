"""A fitted automaton: finished grids that vote."""

from dataclasses import dataclass

import numpy as np

from suffice.arrays import Floats, Ints
from suffice.models.automaton.mapping import Averages, Projections
from suffice.runtime.stored import stored


@stored("Automaton", "mapping grids chances")
@dataclass(frozen=True, eq=False)
class Automaton:
    mapping: Averages | Projections
    grids: Ints  # grids x width x height: each cell's class
    chances: Floats  # answer x true class, as seen on held-out rows

    def believe(self, values: Floats) -> Floats:
        return self.chances[elect(look_up(self.grids, self.mapping.cells(values)), len(self.chances))]


def look_up(grids: Ints, cells: Ints) -> Ints:
    """Each grid's vote for each row."""
    return grids[np.arange(len(grids))[:, None], cells[:, :, 0], cells[:, :, 1]]


def elect(votes: Ints, classes: int) -> Ints:
    """Each row's class with the most votes. The first grid has half a vote, which settles ties."""
    rows = votes.shape[1]
    weight = np.repeat(np.where(np.arange(len(votes)), 1.0, 0.5), rows)
    counts = np.bincount((np.arange(rows) * classes + votes).ravel(), weight, rows * classes)
    return counts.reshape(rows, classes).argmax(axis=1)
