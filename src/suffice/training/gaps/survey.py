"""Finds out when each test was ordered: only after a certain result, more often in some cases, or at random."""

from collections.abc import Iterator
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from suffice.arrays import Flags, Floats, Ints, Labels
from suffice.data.columns import Columns
from suffice.data.cost_model import CostModel
from suffice.data.prices import MOST_NEEDS
from suffice.data.privacy import MIN_CELL_ROWS
from suffice.errors import listed
from suffice.plans.value_marks import round_between
from suffice.training.dataset import Rows

_MOST_PATTERNS = 100
_MOST_ROWS = 4000  # that a tree is grown on
_MOST_COLUMNS = 200
_UNLIKELY = 25.0  # nats: how surprising a range with no test in it must be, had tests been ordered at random
_LEAST_SPLIT = 18.0  # bits that a split must gain
_LEAST_MEASURED = 20
_TOLD = 4  # patterns
_NO_LIKE_ROWS = 24  # gaps for each value, beyond which like rows can no longer stand in


class Reflex(NamedTuple):
    """Tests that were only ever run while an earlier result lay between two bounds."""

    features: Ints
    earlier: int
    low: float
    high: float


def patterns(empty: Flags) -> list[Ints]:
    """The columns that are empty in the very same rows, the emptiest first."""
    count = empty.sum(axis=0)
    alike = dict[bytes, list[int]]()
    for feature in np.argsort(-count, kind="stable")[: np.count_nonzero(count)]:
        if count[feature] < len(empty):
            alike.setdefault(np.packbits(empty[:, feature]).tobytes(), []).append(feature)
    return [np.array(own) for own in alike.values()]


def reflexes(values: Floats, columns: Columns, costs: CostModel) -> list[Reflex]:
    empty = np.isnan(values)
    on_request = costs.on_request
    found = []
    for features in patterns(empty)[:_MOST_PATTERNS]:
        missing = empty[:, features[0]]
        measured = values[~missing]
        low, high = measured.min(axis=0), measured.max(axis=0)  # NaN for a column that was not always there first
        outside = ((values < low) | (values > high)).sum(axis=0) * (columns.levels <= 2)
        earlier = int(outside.argmax())
        count = outside[earlier]
        surprise = -count * np.log(missing.mean())
        # What the earlier result itself needs cannot wait for it.
        features = np.setdiff1d(features[on_request[features]], costs.with_needs(np.array([earlier])))
        if features.size and len(measured) >= _LEAST_MEASURED and surprise >= _UNLIKELY and 4 * count >= missing.sum():
            column = values[:, earlier]
            under, over = column[column < low[earlier]], column[column > high[earlier]]
            # An end counts only if chance would have put a test beyond it, and enough rows lie there.
            min_row_count = max(MIN_CELL_ROWS, _UNLIKELY / 2 / -np.log(missing.mean()))
            ends = [outside_values.size >= min_row_count for outside_values in (under, over)]
            if not any(ends):
                continue
            bounds = (
                round_between(under.max(), low[earlier]) if ends[0] else -np.inf,
                round_between(over.min(), high[earlier]) if ends[1] else np.inf,
            )
            found.append(Reflex(features, earlier, *bounds))
            costs = with_reflexes(costs, found[-1:])
    return found if len(costs.needs) <= MOST_NEEDS else []


def with_reflexes(costs: CostModel, found: list[Reflex]) -> CostModel:
    """A plan then asks for such a test only where the rows can say what its result means."""
    if not found:
        return costs
    added = np.array([(feature, *own[1:]) for own in found for feature in own.features], float)
    graph = dict[int, dict[int, None]]()
    for asker, need in [*costs.needs.tolist(), *added[:, :2].astype(int).tolist()]:
        graph.setdefault(asker, {})[need] = None
    order = list(TopologicalSorter(graph).static_order())
    needs = np.array([(asker, need) for asker in reversed(order) for need in graph.get(asker, ())], np.int64)
    return costs.linked()._replace(needs=needs, conditions=np.concatenate([costs.conditions, added]))


def reuse(rows: Rows, empty: Flags) -> Floats:
    """For each filled cell, the gaps that each like row's value stands in for; infinite where there is next to none."""
    found = np.zeros(empty.shape, np.float32)
    for index, features in enumerate(patterns(empty)):
        missing = empty[:, features[0]]
        leaf = rows.truth
        if index < _MOST_PATTERNS:
            tree, table, _ = _tree(rows, empty, features, depth=6)
            leaf = tree.apply(table)
        gaps = np.bincount(leaf, missing)
        ratio = gaps / (np.bincount(leaf) - gaps + 1e-9)
        found[np.ix_(missing, features)] = np.where(ratio > _NO_LIKE_ROWS, np.inf, ratio)[leaf[missing], None]
    return found


def _tree(rows: Rows, empty: Flags, features: Ints, depth: int) -> tuple[Any, Floats, Ints]:
    """A tree that predicts these gaps, the table that it reads, and that table's columns. The classes come after."""
    others = np.argsort(empty.sum(axis=0), kind="stable")[:_MOST_COLUMNS]
    others = others[~np.isin(others, features)]
    classes = rows.truth[:, None] == np.arange(rows.truth.max() + 1)
    table = np.column_stack([np.nan_to_num(rows.values[:, others]).clip(-1e30, 1e30), classes]).astype(np.float32)
    some = slice(None, None, 1 + len(rows) // _MOST_ROWS)
    least = _LEAST_SPLIT / len(table[some])
    tree = DecisionTreeClassifier(criterion="entropy", max_depth=depth, min_impurity_decrease=least, random_state=0)
    return tree.fit(table[some], empty[some, features[0]]), table, others


def findings(rows: Rows, empty: Flags, found: list[Reflex], columns: Columns, classes: Labels) -> Iterator[str]:
    """In words, for the columns with most gaps. `rows` are filled, and were `empty` there."""
    for features, earlier, low, high in found[:_TOLD]:
        when = _when(columns, earlier, low, high)
        yield f"{_subject(columns, features)} measured only when {when}, so the plan asks only then."
    explained = {feature for own in found for feature in own.features}
    rest = [own for own in patterns(empty) if not explained.issuperset(own)]
    at_random = []
    for features in rest[:_TOLD]:
        tree, table, others = _tree(rows, empty, features, depth=1)
        column, cut = tree.tree_.feature[0], tree.tree_.threshold[0]
        if column < 0:
            at_random += features.tolist()
            continue
        above = table[:, column] > cut
        if column >= others.size:
            when = f"the class was {str(classes[column - others.size])!r}"
        else:
            when = _when(columns, others[column], float(f"{cut:.3g}"), np.inf)
        then, otherwise = (f"{1 - empty[side, features[0]].mean():.0%}" for side in (above, ~above))
        yield f"{_subject(columns, features)} measured in {then} of cases when {when}, and else in {otherwise}."
    if at_random:
        yield f"{_subject(columns, np.array(at_random))} left empty with no clear pattern."
    if more := sum(own.size for own in rest[_TOLD:]):
        yield f"{more:,} more columns have gaps."


def _subject(columns: Columns, features: Ints) -> str:
    return f"{listed([columns.names[feature] for feature in features])} {'was' if features.size == 1 else 'were'}"


def _when(columns: Columns, feature: int, low: float, high: float) -> str:
    name = columns.names[feature]
    if name in columns.categories:
        texts = [text or "a rare value" for code, text in enumerate(columns.categories[name]) if low < code < high]
        return f"{name!r} was {listed(texts)}"
    ends = [f"{word} {end:g}" for word, end in (("above", low), ("below", high)) if np.isfinite(end)]
    return f"{name!r} was {' and '.join(ends)}"
