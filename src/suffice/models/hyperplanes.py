"""A linear score for each class, as arrays."""

from dataclasses import dataclass

import numpy as np
import scipy

from suffice.arrays import Floats, Ints
from suffice.runtime.stored import stored
from suffice.runtime.validation import Sizes, demand


@stored("Hyperplanes", "levels centre slope table bias sharpness", since=2)
@dataclass(frozen=True, eq=False)
class Hyperplanes:
    """A gap adds nothing to the scores."""

    levels: Ints  # each feature's count of categories; 0 for a number
    centre: Floats  # by number
    slope: Floats  # number x class
    table: Floats  # what each category adds, feature after feature, x class
    bias: Floats
    sharpness: float = 1.0

    def scores(self, values: Floats) -> Floats:
        scores = np.nan_to_num(values[:, self.levels == 0] - self.centre) @ self.slope + self.bias
        for feature in np.flatnonzero(self.levels):
            known = ~np.isnan(values[:, feature])
            scores[known] += self.table[self.levels[:feature].sum() + values[known, feature].astype(np.int64)]
        return scores

    def believe(self, values: Floats) -> Floats:
        return scipy.special.softmax(self.sharpness * self.scores(values), axis=1)

    def validate(self, sizes: Sizes, levels: Ints) -> None:
        numbers = np.count_nonzero(levels == 0)
        sizes.of(self, levels="i8 features", centre=f"f8 {numbers}", slope=f"f8 {numbers} classes", bias="f8 classes")
        sizes.of(self, table=f"f8 {levels.sum()} classes")
        demand(np.array_equal(self.levels, levels) and 0 < self.sharpness < 1e4, "hyperplanes")
