"""From all of a table's rows to those that a fit uses: some are set aside, and the rest thinned and filled."""

import zlib
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from suffice.arrays import Flags, Floats, Ints, Labels
from suffice.data.columns import Columns
from suffice.data.cost_model import CostModel
from suffice.data.privacy import MIN_CELL_ROWS
from suffice.engine.trace import Trace
from suffice.errors import SufficeError, listed, note
from suffice.goals.promises import SET_ASIDE
from suffice.models.gaps import class_means
from suffice.training.dataset import Rows
from suffice.training.dependence import originals
from suffice.training.gaps.imputation import imputed
from suffice.training.gaps.positivity import find_unsupported_states
from suffice.training.gaps.survey import findings, reflexes, reuse, with_reflexes
from suffice.training.splits import first_of_each, groups_per_class, turns

GAPS = ("not ordered", "unavailable")
MOST_ROWS = 150_000
_MOST_SET_ASIDE = 30_000
_BLUR = 0.7  # of a class of one row, in standard deviations within the classes


@dataclass(frozen=True)
class SetAside:
    """The rows that are kept for testing promises."""

    rows: Rows
    extra: Flags  # kept for its rare class's own recall, beyond the random sample
    reuse: Floats | None = None  # row x column, as `gaps.survey.reuse` gives it; NaN where a gap's meaning is unknown
    is_empty: Flags | None = None  # row x column, before the gaps were filled

    def annotated(self, trace: Trace) -> Trace:
        """`trace` is of some of these rows, and has each one's place among them for its group."""
        place = trace.group
        group = self.rows.group[place]
        shared = np.zeros(trace.feature.size)
        if self.reuse is not None:
            bought = np.flatnonzero(trace.feature >= 0)
            shared[bought + 1] = self.reuse[place[trace.row[bought]], trace.feature[bought]]
        if self.is_empty is not None:
            shared[find_unsupported_states(trace, place, self.is_empty) & ~np.isnan(shared)] = np.inf
        if self.rows.found:  # the promise stays one about rows, which count for less
            shared[trace.first] = np.bincount(group)[group] - 1
            group = place
        extra = self.extra[place]
        reused = shared.astype(np.float32)[: shared.size * shared.any()]
        return replace(trace, group=group, reuse=reused, extra=extra[: extra.size * extra.any()])


def set_aside(rows: Rows, rng: np.random.Generator, share: float = SET_ASIDE) -> tuple[Rows, SetAside]:
    """The rows to fit on, and the rest: whole groups, drawn blind to their labels, as new cases will be."""
    if rows.is_synthetic:
        raise SufficeError(
            "Error and recall cannot be promised from this table: some rows are interpolated between others, as by "
            "SMOTE, so no held-out row is independent of the training rows. Fit on the original rows, pass groups= "
            "that keep each synthetic row with its sources, or fit without a promise and call suffice.certify_plan "
            "on new rows."
        )
    if rows.audited is not None:
        judges = set_aside(rows.judges, rng, share)[1]
        return rows.take(~np.isin(rows.group, judges.rows.group)), judges
    group = np.unique(rows.group, return_inverse=True)[1]
    groups = group.max() + 1
    rank = rng.permutation(groups)
    aside = rank < int(groups * share + 1e-9)
    for label in np.unique(rows.truth):
        members = group[rows.truth == label]
        if aside[members].all():  # every class must be fitted
            aside[members[0]] = False
    is_aside = aside[group]
    if is_aside.sum() <= _MOST_SET_ASIDE:
        return rows.take(~is_aside), SetAside(rows.take(is_aside), np.zeros(is_aside.sum(), bool))
    # A promise counts all groups alike, so large ones are cut down first. Rows that stand for themselves are not.
    kept = rng.permutation(np.flatnonzero(is_aside))
    turn = rank_within_keys(group[kept])
    most = np.inf if rows.found else max(1, np.searchsorted(np.bincount(turn).cumsum(), _MOST_SET_ASIDE))
    kept = kept[turn < most]
    kept = kept[np.argsort(rank[group[kept]], kind="stable")]
    drawn = np.arange(kept.size) < _MOST_SET_ASIDE
    wanted = drawn | (rank_within_keys(rows.truth[kept]) < _MOST_SET_ASIDE // (10 * (rows.truth.max() + 1)))
    is_aside = np.isin(group, group[kept[wanted]])
    return rows.take(~is_aside), SetAside(rows.take(kept[wanted]), ~drawn[wanted])


def rank_within_keys(keys: Ints) -> Ints:
    """How many with the same key come before each."""
    turn = np.empty(keys.size, np.int64)
    np.put(turn, *turns(keys))
    return turn


def thinned(rows: Rows, rng: np.random.Generator, most: int = MOST_ROWS) -> tuple[Rows, bool]:
    """A part of a very large table, since more rows make the fit slower and the plan no better.

    A rare class loses no rows, and a group keeps at least one. Also return whether that changes the classes' shares.
    """
    if len(rows) <= most:
        return rows, False
    count = np.bincount(rows.truth)
    least = max(MIN_CELL_ROWS, most // (4 * count.size))
    chance = np.maximum(most / len(rows), least / count)
    boost = 1.0 if rows.audited is None else np.where(rows.audited, _audit_boost(rows, chance, most), 1.0)
    kept = rng.random(len(rows)) < chance[rows.truth] * boost
    if 4 * (rows.group.max() + 1) <= most:
        kept[np.unique(rows.group, return_index=True)[1]] = True
    return rows.take(kept), bool(np.ptp(chance))


def _audit_boost(rows: Rows, chance: Floats, most: int) -> float:
    """Audited rows are kept more often, by one factor for all classes, so that their shares stay those of the rest."""
    return float(max(1, min(1 / chance.max(), most / 3 / chance[rows.judges.truth].sum())))


class Table(NamedTuple):
    rows: Rows
    aside: SetAside | None
    columns: Columns
    costs: CostModel


def completed(
    table: Table, classes: Labels, gaps: str | None, rng: np.random.Generator, sequential: bool = True
) -> Table:
    """The table as a plan will meet it in use.

    Unless such cells would be empty in use too, fill the gaps, and say what they depended on.
    """
    if gaps not in (None, *GAPS):
        raise SufficeError(f"gaps is {gaps!r}. Give one of {listed(GAPS)}.")
    columns = table.columns
    if table.rows.audited is not None and sequential:  # a log is filled for each fit, without the rows that judge it
        return table._replace(columns=replace(columns, gaps=np.isnan(table.rows.judges.values).mean(axis=0)))
    table = table._replace(rows=replace(table.rows, audited=None))
    if gaps == "unavailable":
        return table
    empty = np.isnan(table.rows.values)
    rows = imputed(table.rows, columns, rng)
    found = reflexes(table.rows.values, columns, table.costs) if sequential else []
    if rows is not table.rows:
        meaning = "Empty cells count as tests that were not ordered, and that new cases can have."
        cure = "If they would be empty in use too, give gaps='unavailable' (--gaps unavailable)."
        note(" ".join([meaning, *findings(rows, empty, found, columns, classes), cure]), depth=2)
    if (aside := table.aside) is not None and (empty := np.isnan(aside.rows.values)).any():
        # From its own values alone, so that the test owes nothing to the rows that were fitted.
        own = imputed(aside.rows, columns, rng)
        # Unless `gaps` says so, new cases may or may not have these values, and a promise must hold either way.
        reused = np.where(empty, np.nan, 0) if gaps is None else reuse(own, empty)
        aside = replace(aside, rows=own, reuse=reused, is_empty=empty)
    return Table(rows, aside, replace(columns, gaps=np.zeros_like(columns.gaps)), with_reflexes(table.costs, found))


def blurred(rows: Rows, levels: Ints) -> Rows:
    """With noise on the rows of any class so small that its mean and spread would give them away."""
    classes = rows.truth.max() + 1
    some = rows.take(first_of_each(rows.truth, 30 * MIN_CELL_ROWS))  # nearly always enough to show that none is small
    if groups_per_class(some.truth, originals(some.values), classes).min() >= MIN_CELL_ROWS:
        return rows
    original = originals(rows.values)
    count = groups_per_class(rows.truth, original, classes)
    small = np.flatnonzero(count[rows.truth] < MIN_CELL_ROWS)
    if small.size == 0:
        return rows
    filled = np.where(np.isnan(rows.values), np.nan_to_num(np.fmax.reduce(rows.values, axis=0)), rows.values)
    filled = filled - filled[0]
    reach = np.abs(filled).max(axis=0) + 1e-300  # keeps the squares of huge and tiny units in range
    filled /= reach
    within = (filled - class_means(filled, rows.truth)[rows.truth]).std(axis=0)
    spread = np.maximum(within, 0.1 * filled.std(axis=0)) * reach * (levels == 0)
    # Not from the user's seed, with which anyone could draw the same noise and take it off again.
    rng = np.random.default_rng(zlib.crc32((np.diff(filled, axis=0) > 0).tobytes()))
    strength = _BLUR * np.sqrt(1 - count[rows.truth[small]] / MIN_CELL_ROWS)
    values = rows.values.copy()
    copy_of = np.unique(original[small], return_inverse=True)[1]  # or the noise of copies would average out
    values[small] += rng.normal(size=(copy_of.max() + 1, spread.size))[copy_of] * strength[:, None] * spread
    return replace(rows, values=values)
