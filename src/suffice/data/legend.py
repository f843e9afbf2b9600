"""What a person needs to know of a table's columns, beyond what a plan computes with."""

from dataclasses import dataclass, field

import numpy as np

from suffice.arrays import Flags, Floats
from suffice.data.privacy import MIN_CELL_ROWS
from suffice.runtime.stored import stored
from suffice.runtime.validation import Sizes, demand, demand_within

_FEW_VALUES = 8
MAX_BINS = 24


@stored("Spread", "values shares are_all", added="omits_rare")
@dataclass(frozen=True, eq=False)
class Spread:
    """The results that a test tends to give."""

    values: Floats  # rising; of categories, their codes
    shares: Floats
    are_all: bool  # whether they are the very values of a flag, a small count or a category, and not the means of bins
    omits_rare: bool = False  # whether values with fewer than MIN_CELL_ROWS rows were dropped

    @classmethod
    def of(cls, column: Floats, is_category: bool) -> Spread | None:
        column = np.sort(column[~np.isnan(column)])
        if column.size < 3 * MIN_CELL_ROWS:
            return None
        values, count = np.unique(column, return_counts=True)
        if is_category or (values.size <= _FEW_VALUES and (values % 1 == 0).all()):
            kept = np.sort(np.argsort(-count, kind="stable")[:MAX_BINS])
            return cls(values[kept], count[kept] / count[kept].sum(), True).select(count[kept] >= MIN_CELL_ROWS)
        bins = np.array_split(column, min(MAX_BINS, column.size // MIN_CELL_ROWS))
        values, count = np.unique([np.sum(own / own.size) for own in bins], return_counts=True)
        return cls(values, count / count.sum(), False)

    def select(self, is_common: Flags) -> Spread | None:
        """Return the spread of the values where `is_common` is true, or None if there are none."""
        if is_common.all():
            return self
        shares = self.shares[is_common]
        return Spread(self.values[is_common], shares / shares.sum(), self.are_all, True) if shares.size else None


@stored("Legend", "target codes groups panels spreads")
@dataclass(frozen=True, eq=False)
class Legend:
    """All but the first are by feature."""

    target: str = ""  # the name of the column of labels
    codes: dict[str, dict[str, str]] = field(default_factory=dict)  # a readable name for each value's text
    groups: dict[str, str] = field(default_factory=dict)
    panels: dict[str, str] = field(default_factory=dict)
    spreads: dict[str, Spread] = field(default_factory=dict)

    def validate(self, categories: dict[str, tuple[str, ...]]) -> None:
        for name, spread in self.spreads.items():
            Sizes().of(spread, values="f8 values", shares="f8 values")
            demand(0 < spread.values.size == np.count_nonzero(spread.shares > 0), "spread")
            if name in categories:
                demand_within(spread.values, 0, len(categories[name]), "spread")
