"""Column metadata of formats 1 and 2: reads their sketch, and redacts what describes fewer than ten rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from suffice.arrays import Flags, Floats, Ints
from suffice.data.categories import RARE_LEVEL
from suffice.data.cells import GAPS
from suffice.data.columns import Columns
from suffice.data.legend import MAX_BINS, Spread
from suffice.data.privacy import MIN_CELL_ROWS
from suffice.data.ranges import round_range
from suffice.data.sketch import MIN_OVERLAP, Sketch, hash_rows
from suffice.engine.evidence.scaling import Scaling
from suffice.errors import listed, note
from suffice.plans.imitation.original import Original
from suffice.plans.imitation.withheld import withhold_levels
from suffice.runtime.stored import stored
from suffice.runtime.validation import Sizes, demand, demand_within

_INSERTION_RATE = 0.75  # the fraction of the training rows that set their bit


@stored("RowSketch", "features stride bits chance=collision_rate", until=2)
@dataclass(frozen=True, eq=False)
class BloomSketch(Sketch):
    """A Bloom filter with one hash. It reveals too much of single rows to be written again."""

    features: Ints
    stride: int  # only rows whose hash is a multiple of this were inserted
    bits: Flags
    collision_rate: float

    def estimate_overlap(self, values: Floats) -> float:
        hashes = np.unique(hash_rows(values))
        keys = hashes[hashes % np.uint64(self.stride) == 0] // np.uint64(self.stride)
        hit_count = int(self.bits[keys % np.uint64(self.bits.size)].sum())
        fill_rate = self.bits.mean()
        member_excess = _INSERTION_RATE * (1 - fill_rate)
        null_rate = fill_rate + member_excess * self.collision_rate
        if hit_count == 0 or scipy.special.bdtrc(hit_count - 1, keys.size, null_rate) > 1e-4:
            return 0.0
        overlap = min((hit_count / keys.size - fill_rate) / member_excess, 1.0)
        return float(overlap) if overlap > self.collision_rate + MIN_OVERLAP else 0.0

    def validate(self, column_count: int) -> None:
        Sizes().of(self, features="i8 features", bits="b1 bits")
        demand_within(self.features, 0, column_count, "sketch")
        demand(self.features.size and self.bits.size and self.stride > 0 and 0 <= self.collision_rate <= 1, "sketch")


def redact_columns(
    columns: Columns, scalings: Sequence[tuple[Scaling, Ints]], row_count: int, requestable: Ints
) -> Columns:
    """Return an old file's columns as a new file may hold them. Codes keep their positions, so decisions stay.

    `scalings` pairs each `Scaling` of the plan with the column indices of its features. `row_count` is that of the
    training table.
    """
    columns = columns.strip_unrequestable(requestable)
    categories = dict(columns.categories)
    unredacted = []
    for column in np.flatnonzero(columns.levels > 1).tolist():
        name = columns.names[column]
        scores = _collect_scores(scalings, column, len(categories[name]))
        spread = columns.about.spreads.get(name)
        is_rare = _find_rare_by_count(spread, row_count, len(categories[name]))
        is_blanked = _find_interchangeable(scores, is_rare) if scores.size else is_rare
        if (is_rare & ~is_blanked).any() or not (scores.size or spread):
            unredacted.append(name)
        # A blanked "NA" or "None" would be read as missing, and such a token identifies nobody.
        categories[name] = tuple(
            RARE_LEVEL if blanked and category not in GAPS else category
            for category, blanked in zip(categories[name], is_blanked, strict=True)
        )
    if unredacted:
        cause = f"The file may still name rare categories of {listed(unredacted)}, since its decisions depend on them"
        note(f"{cause}. To remove them, fit the model again.", depth=2)
    spreads = {name: _drop_rare_values(spread, row_count) for name, spread in columns.about.spreads.items()}
    legend = replace(columns.about, spreads={name: spread for name, spread in spreads.items() if spread})
    # Only outwards, so that no value that was in range becomes unfamiliar.
    ranges = [
        (np.nan, np.nan) if level_count else round_range(low, high, digits=1)
        for low, high, level_count in zip(columns.low, columns.high, columns.levels, strict=True)
    ]
    low, high = np.array(ranges).T.copy()
    return replace(columns, categories=categories, low=low, high=high, sketch=None, legend=legend)


def redact_original(original: Original, redacted_columns: Columns) -> Original:
    """Return `original` without the levels that `redacted_columns` does not name."""
    categories = redacted_columns.categories
    return replace(
        original, levels={name: withhold_levels(original.levels[name], categories[name]) for name in categories}
    )


def _collect_scores(scalings: Sequence[tuple[Scaling, Ints]], column: int, category_count: int) -> Floats:
    """Return the column's scores as category x scaling."""
    scores = [
        scaling.scores[start : start + category_count]
        for scaling, features in scalings
        for start in scaling.first_score[np.asarray(features) == column]
    ]
    return np.array(scores).reshape(-1, category_count).T


def _find_rare_by_count(spread: Spread | None, row_count: int, category_count: int) -> Flags:
    if spread is None:
        return np.zeros(category_count, bool)
    has_few_rows = _estimate_counts(spread, row_count) < MIN_CELL_ROWS
    # A full histogram omits the rarest categories, whose counts are then only bounded by its smallest.
    is_rare = np.full(category_count, spread.values.size < MAX_BINS or has_few_rows.any())
    is_rare[spread.values.astype(np.int64)] = has_few_rows
    return is_rare


def _find_interchangeable(scores: Floats, is_rare: Flags) -> Flags:
    """Return the largest set of categories with equal scores, which the rare ones have; else the first rare one."""
    _, tie_index, tie_sizes = np.unique(scores, axis=0, return_inverse=True, return_counts=True)
    if tie_sizes.max() > 1:
        return tie_index.ravel() == tie_sizes.argmax()
    return is_rare & (is_rare.cumsum() == 1)


def _estimate_counts(spread: Spread, row_count: int) -> Floats:
    return np.round(spread.shares * row_count)


def _drop_rare_values(spread: Spread, row_count: int) -> Spread | None:
    return spread.select(_estimate_counts(spread, row_count) >= MIN_CELL_ROWS) if spread.are_all else spread
