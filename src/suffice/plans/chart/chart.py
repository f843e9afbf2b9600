"""A flow chart cut from the fit's tree, with the figures of following exactly that chart on held-out rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from suffice.arrays import Ints, Labels
from suffice.data.columns import Columns, as_table
from suffice.data.cost_model import SLACK, CostModel
from suffice.engine.decision_loss import DecisionLoss, least_risk
from suffice.engine.loop import ENOUGH
from suffice.errors import check_count, either, listed
from suffice.goals.intervals import share_interval
from suffice.plans.chart.drawing import Box, as_svg, as_text
from suffice.plans.chart.tree import Tree, says_yes, within_reach
from suffice.plans.decisions import Decisions, reasons

MOST_LEAVES = 64
_MOST_NAMED = 60  # classes


@dataclass(frozen=True, eq=False, repr=False)
class Chart:
    """A flow chart to follow by hand. A model's `chart` method makes one.

    Attributes
    ----------
    leaves : int
        The count of end points.
    accuracy, cost : float
        Of following exactly this chart on held-out rows; NaN if there were none.
    rows : int
        The count of those rows.
    classes_ : array
        The labels.
    tree, asks, answer
        The fit's whole tree, the question kept at each node that has one, and each node's class.
    columns, costs, decision_loss
        The table's columns, their cost model, and the loss that the answers minimise.

    Examples
    --------
    >>> chart = model.chart(max_leaves=3)
    >>> chart.accuracy > 0.85
    True
    """

    tree: Tree
    asks: dict[int, int]  # the question at each node that has one
    answer: Ints  # for each node
    columns: Columns
    classes_: Labels
    costs: CostModel
    decision_loss: DecisionLoss

    @property
    def leaves(self) -> int:
        return len(self.asks) + 1

    @property
    def rows(self) -> int:
        """The held-out rows behind `accuracy` and `cost`."""
        return int(self.tree.held[0].sum())

    @property
    def accuracy(self) -> float:
        leaves = list(_leaves(self.asks))
        return self._mean(self.tree.held[leaves, self.answer[leaves]] @ self.decision_loss.shift[self.answer[leaves]])

    @property
    def cost(self) -> float:
        return self._mean(self.tree.held_cost[list(_leaves(self.asks))].sum(axis=0) @ self.decision_loss.shift)

    def _mean(self, total: Any) -> float:
        return float(total / (self.tree.held[0] @ self.decision_loss.shift)) if self.rows else float("nan")

    def predict(self, X: Any) -> Labels:
        """The label at which each row ends.

        Parameters
        ----------
        X : DataFrame or array of shape (rows, features)
            The table. An empty cell is a value that cannot be had.

        Returns
        -------
        array of shape (rows,)
            The best guess, even for an undecided row.

        Examples
        --------
        >>> model.chart().predict(X[:2]).tolist()
        ['setosa', 'setosa']
        """
        return self.decide(X).label

    def decide(self, X: Any) -> Decisions:
        """Follow the chart with each row. One that meets a gap with no branch marked for it is undecided.

        Parameters
        ----------
        X : DataFrame or array of shape (rows, features)
            The table. An empty cell is a value that cannot be had.

        Returns
        -------
        Decisions
            One entry for each row.

        Examples
        --------
        >>> model.chart(max_leaves=2).decide(X[:2]).cost.tolist()
        [1.0, 1.0]
        """
        table = as_table(X)
        tree = self.tree
        features = self.costs.with_needs(np.unique(tree.column[list(self.asks.values())]))
        costs = self.costs.take(features)
        node = np.zeros(len(table), np.int64)
        covered = np.ones(len(table), bool)
        familiar = covered.copy()
        measured = np.zeros((len(table), len(self.columns.names)), bool)
        for span, block in self.columns.blocks(table, features) if self.asks else ():
            values = within_reach(block, costs)
            at = node[span]
            wanted = np.zeros(block.shape, bool)
            for asking, question in self.asks.items():
                column = tree.column[question]
                rows, place = np.flatnonzero(at == asking), np.flatnonzero(features == column)
                seen = values[rows, place[0]]
                yes = says_yes(seen, tree.cut[question], self.columns.levels[column] > 0, tree.gap_is_yes[question])
                at[rows] = 2 * question + 2 - yes
                wanted[np.ix_(rows, costs.with_needs(place))] = True
                covered[span][rows] &= ~np.isnan(seen) | self._has_gaps(column)
            measured[span, features] = wanted & ~np.isnan(values)
            familiar[span] = ~(wanted & self.columns.unfamiliar(values, features)).any(axis=1)
        reason = reasons(np.full(node.size, ENOUGH), np.zeros(node.size, bool), ~covered)
        proba = self.decision_loss.weigh(tree.grown[node] + 1e-9)[0]
        cost = costs.bill(measured[:, features])
        return Decisions(self.classes_[self.answer[node]], proba, cost, reason, measured, covered & familiar)

    def _has_gaps(self, column: int) -> bool:
        return bool(self.columns.gaps[self.costs.with_needs(np.array([column]))].any())

    def text(self) -> str:
        """Draw the chart for a terminal.

        Returns
        -------
        str
            A line for each box, and then the held-out figures.

        Examples
        --------
        >>> "setosa" in model.chart().text()
        True
        """
        return as_text(self.root, self.caption)

    def svg(self) -> str:
        """Draw the chart for a page.

        Returns
        -------
        str
            An SVG document that needs no other file.

        Examples
        --------
        >>> model.chart().svg()[:4]
        '<svg'
        """
        return as_svg(self.root, self.caption)

    __str__, _repr_svg_ = text, svg

    def __repr__(self) -> str:
        return f"<Chart: {self.leaves} leaves; held-out accuracy {self.accuracy:.1%} at a mean cost of {self.cost:.4g}>"

    @property
    def root(self) -> Box:
        return self._box(0, set())

    @property
    def confusion(self) -> Ints:
        """The held-out rows, true x answer."""
        leaves = list(_leaves(self.asks))
        return self.tree.held[leaves].T @ np.eye(self.classes_.size, dtype=np.int64)[self.answer[leaves]]

    @property
    def caption(self) -> list[str]:
        _, low, high = share_interval(np.nan_to_num(self.accuracy) * self.rows, self.rows)
        accuracy = f"accuracy {self.accuracy:.1%} (95% interval {low:.1%} to {high:.1%})"
        figures = f"On {self.rows:,} held-out rows: {accuracy}, mean cost {self.cost:.4g}."
        missing = np.delete(self.classes_, self.answer[list(_leaves(self.asks))])
        marked = [self._has_gaps(self.tree.column[question]) for question in self.asks.values()]
        gaps = ["If a value cannot be had, take the branch marked *."] if any(marked) else []
        if not all(marked):
            gaps.append(f"If {'none is marked' if gaps else 'a value cannot be had'}, the chart gives no answer.")
        never = [f"It never answers {listed(missing, _MOST_NAMED)}."] if missing.size else []
        return [figures if self.rows else "Too few rows to hold any out: this chart is not judged.", *gaps, *never]

    def _box(self, node: int, known: set[int]) -> Box:
        tree = self.tree
        columns = self.columns
        answer = int(self.answer[node])
        if node not in self.asks:
            right = tree.held[node, answer]
            rows = tree.held[node].sum()
            return Box(str(self.classes_[answer]), [f"{right} of {rows} right" if rows else "no held-out row"], answer)
        question = self.asks[node]
        column = int(tree.column[question])
        cut = float(tree.cut[question])
        yes = 2 * question + 1
        name = columns.names[column]
        chain = self.costs.with_needs(np.array([column])).tolist()
        if cut == columns.rare_codes.get(name):
            named = [columns.readable(column, code) for code, text in enumerate(columns.categories[name]) if text]
            title = f"{name} is other than {either(named)}?"
        elif name in columns.categories:
            title = f"{name} is {columns.readable(column, cut)}?"
        elif (
            not columns.has_rare_values(name)  # else the list of values would be incomplete
            and (upto := [own for own in map(float, columns.choices(name)) if own <= cut])
            and (len(upto) == 1 or name in columns.about.codes)
        ):
            title = f"{name} is {either([columns.readable(column, own) for own in upto])}?"
        else:
            title = f"{name} ≤ {repr(cut).removesuffix('.0')} {columns.units.get(name, '')}".rstrip() + "?"
        price = tree.reach[yes] - tree.reach[node]
        first = [columns.names[at] for at in chain[:-1] if at not in known]
        notes = [
            columns.descriptions.get(name, ""),
            f"= {columns.formulas[name]}" if name in columns.formulas else "",
            f"first measure {', '.join(first)}" if first else "",
            "already known" if column in known else f"costs {price:.6g}" if price > 0 else "free",
        ]
        words = ["yes", "no"]
        words[not tree.gap_is_yes[question]] += "*" if self._has_gaps(column) else ""
        branches = [(word, self._box(yes + side, known | set(chain))) for side, word in enumerate(words)]
        return Box(title, [note for note in notes if note], None, branches)


def cut_back(
    tree: Tree, decision_loss: DecisionLoss, budget: float | None, max_leaves: int
) -> tuple[dict[int, int], Ints]:
    """The questions that a chart keeps, by node, and each node's answer."""
    check_count("max_leaves", max_leaves, 1, MOST_LEAVES)
    answer = least_risk(decision_loss.weigh(tree.grown + 1e-9)[1])[0]
    share = tree.grown @ decision_loss.shift
    asks: dict[int, int] = {}
    reached = {0}
    # Only the rows that the tree was grown on have a say here, so the others remain a fair test.
    for question, node in enumerate(tree.node.tolist()):
        if node in reached and tree.reach[2 * question + 1] <= decision_loss.cap * SLACK:
            leaves = list(_leaves(_pruned(asks | {node: question}, answer)))
            cost = share[leaves] @ tree.reach[leaves] / share[0]
            if len(leaves) <= max_leaves and (budget is None or cost <= budget * SLACK):
                asks[node] = question
                reached |= {2 * question + 1, 2 * question + 2}
    return _pruned(asks, answer), answer


def _leaves(asks: dict[int, int], node: int = 0) -> Iterator[int]:
    if node in asks:
        yield from _leaves(asks, 2 * asks[node] + 1)
        yield from _leaves(asks, 2 * asks[node] + 2)
    else:
        yield node


def _pruned(asks: dict[int, int], answer: Ints) -> dict[int, int]:
    """Without the questions that lead to the same answer either way."""
    kept = dict(asks)
    for node, question in reversed(asks.items()):
        yes, no = 2 * question + 1, 2 * question + 2
        if yes not in kept and no not in kept and answer[yes] == answer[no]:
            del kept[node]
    return kept
