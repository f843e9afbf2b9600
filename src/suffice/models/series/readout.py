"""Class scores from a case's running features, by a linear map for each look."""

from dataclasses import dataclass

import numpy as np

from suffice.arrays import Floats, Ints
from suffice.models.series.convolutions import Convolutions
from suffice.models.series.outline import Outline
from suffice.models.series.series import Series
from suffice.runtime.stored import stored


@stored("Readout", "source weight offset")
@dataclass(frozen=True, eq=False)
class Readout:
    source: Convolutions | Outline
    weight: Floats  # look x feature x class
    offset: Floats  # look x class

    def begin(self, cases: int) -> Floats:
        return self.source.begin(cases)

    def advance(self, work: Floats, series: Series, rows: Ints, look: int, begin: int, end: int) -> Floats:
        # In double precision, so that a case's scores do not depend on the size of its batch.
        features = self.source.advance(work, series, rows, begin, end).astype(np.float64)
        return as_shares(features @ self.weight[look] + self.offset[look])


def as_shares(scores: Floats) -> Floats:
    """A score estimates a probability. One beyond that range marks an odd case, not a sure one."""
    return scores.clip(0, 1)
