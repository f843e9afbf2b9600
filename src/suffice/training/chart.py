"""Grows the flow charts' tree on part of the rows, best question first, and sends the rest down it.

scikit-learn's trees will not do: here a question's merit depends on its price, and that on the path that leads to it.
"""

import heapq
from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from suffice.arrays import Flags, Floats, Ints
from suffice.data.cost_model import SLACK, CostModel
from suffice.data.privacy import MIN_CELL_ROWS
from suffice.engine.order.loss_weights import LossWeights
from suffice.goals.goal import Goal
from suffice.models.gaps import class_means
from suffice.plans.chart.chart import MOST_LEAVES
from suffice.plans.chart.tree import Tree, says_yes, within_reach
from suffice.training.candidates import FitContext
from suffice.training.dataset import Rows
from suffice.training.splits import balanced_sample, deal_folds

_MOST_ROWS = 6000
_MOST_HELD = 12_000
_MOST_FEATURES = 64
_BINS = 32


@dataclass(frozen=True)
class _Node:
    grown: Ints
    held: Ints
    path: Flags  # the features measured on the way


def grow_tree(rows: Rows, context: FitContext, rounds: int | None, seed: int) -> Tree:
    rng = np.random.default_rng(seed)
    classes = context.decision_loss.shift.size
    aside = deal_folds(rows.truth, rows.group, rng) == 1  # the first fold gets any class that is in one group only
    rest = np.flatnonzero(~aside)
    held = rng.permutation(np.flatnonzero(aside))[:_MOST_HELD]
    grown = rest[balanced_sample(rows.truth[rest], _MOST_ROWS, rng)]
    count = np.bincount(rows.truth[rest], None, classes)
    features = context.costs.with_needs(_screened(rows, grown, context.usable))
    own = context.costs.take(features)
    truth = rows.truth[np.append(grown, held)]
    values = within_reach(rows.values[np.ix_(np.append(grown, held), features)], own)
    # Sampling thinned the common classes, so their rows count for more.
    weight = count / np.maximum(np.bincount(rows.truth[grown], None, classes), 1)
    loss_weights = weight * LossWeights.of(context.decision_loss.shifted, count / count.sum()).weight
    finder = _SplitFinder(
        values[: grown.size],
        truth[: grown.size],
        context.columns.levels[features] > 0,
        loss_weights,
        own,
        context.goal,
        rounds,
    )
    nodes = [_Node(np.arange(grown.size), grown.size + np.arange(held.size), np.zeros(features.size, bool))]
    questions: list[tuple[int, int, float, bool]] = []
    waiting = [(-finder.best(nodes[0])[0], 0)]
    while waiting and len(questions) < MOST_LEAVES - 1:
        node = nodes[index := heapq.heappop(waiting)[1]]
        merit, feature = finder.best(node)
        if merit <= 0:
            continue
        cut, gap_is_yes = finder.settle(node, feature)
        questions.append((index, features[feature], cut, gap_is_yes))
        yes = says_yes(values[:, feature], cut, finder.is_category[feature], gap_is_yes)
        for side in (yes, ~yes):
            nodes.append(
                _Node(node.grown[side[node.grown]], node.held[side[node.held]], node.path | finder.chain[feature])
            )
            heapq.heappush(waiting, (-finder.best(nodes[-1])[0], len(nodes) - 1))
    table = np.array(questions).reshape(-1, 4)
    paid = [own.bill(at.path & ~np.isnan(values[at.held])) for at in nodes]
    return Tree(
        table[:, 0].astype(np.int64),
        table[:, 1].astype(np.int64),
        table[:, 2].copy(),
        table[:, 3] > 0,
        own.bill(np.array([node.path for node in nodes])),
        np.array([np.bincount(truth[node.grown], None, classes) for node in nodes]) * weight,
        np.array([np.bincount(truth[node.held], None, classes) for node in nodes]),
        np.array([np.bincount(truth[node.held], cost, classes) for node, cost in zip(nodes, paid, strict=True)]),
    )


def _screened(rows: Rows, grown: Ints, usable: Ints) -> Ints:
    """Of a wide table, the features whose class means differ most, on the rows that the tree is grown on."""
    if usable.size <= 4 * _MOST_FEATURES:
        return usable
    values = rows.values[np.ix_(grown, usable)]
    truth = rows.truth[grown]
    known = ~np.isnan(values)
    values = np.where(known, values - np.nansum(values, axis=0) / np.maximum(known.sum(axis=0), 1), 0)
    between = np.bincount(truth) @ class_means(values, truth) ** 2 / ((values**2).sum(axis=0) + 1e-300)
    return usable[np.sort(np.argsort(-between, kind="stable")[: 4 * _MOST_FEATURES])]


class _SplitFinder:
    """Finds a node's best question: coarsely over all features, then exactly on the winner."""

    def __init__(
        self,
        values: Floats,
        truth: Ints,
        is_category: Flags,
        loss_weights: Floats,
        costs: CostModel,
        goal: Goal,
        rounds: int | None,
    ) -> None:
        self.values = values
        self.truth = truth
        self.is_category = is_category
        self.costs = costs
        self.goal = goal
        self.weight = loss_weights[truth] / loss_weights[truth].mean()
        self.rounds = rounds or np.inf
        size = values.shape[1]
        self.is_paid = (costs.price > 0) | (costs.setup >= 0)
        self.chain = np.zeros((size, size), bool)
        self.bins = np.empty(values.shape, np.int64)
        for feature in range(size):
            self.chain[feature, costs.with_needs(np.array([feature]))] = True
            self.bins[:, feature] = _binned(values[:, feature], is_category[feature])
        self.unit = float(costs.shared().sum() / max(size, 1)) or 1.0
        self.field = np.arange(size)
        self.asked = np.zeros(size, bool)
        self._gains = dict[int, Floats]()
        if size > _MOST_FEATURES:  # evenly down the ranking, since the very best are often near copies of each other
            ranked = np.argsort(-self._gain(np.arange(len(values))) / (1 + costs.alone() / self.unit), kind="stable")
            self.field = ranked[np.round(np.linspace(0, 1, _MOST_FEATURES) ** 1.1 * (size - 1)).astype(np.int64)]

    def best(self, node: _Node) -> tuple[float, int]:
        if self.field.size == 0 or node.grown.size < 2 * MIN_CELL_ROWS:
            return 0.0, -1
        if id(node) not in self._gains:
            self._gains[id(node)] = self._gain(node.grown)
        gain = self._gains[id(node)]
        paths = node.path | self.chain[self.field]
        reach = self.costs.bill(np.vstack([paths, node.path]))
        allowed = (reach[:-1] <= self.goal.cap * SLACK) & ((paths & self.is_paid).sum(axis=1) <= self.rounds)
        allowed &= (paths | self.asked).sum(axis=1) <= (self.goal.max_features or np.inf)
        # Under this many nats, the best of so many questions does as well by chance.
        allowed &= gain > 1 + np.log(self.field.size * _BINS) / 2
        merit = np.where(allowed, gain / (1 + (reach[:-1] - reach[-1]) / self.unit), 0)
        return float(merit.max()), int(self.field[merit.argmax()])

    def _gain(self, rows: Ints) -> Floats:
        present, truth = np.unique(self.truth[rows], return_inverse=True)
        size = self.field.size
        weight = np.repeat(self.weight[rows], self.field.size)
        cell = (np.arange(size) * (_BINS + 1) + self.bins[np.ix_(rows, self.field)]).ravel()
        mass = np.bincount(cell * present.size + np.repeat(truth, size), weight, size * (_BINS + 1) * present.size)
        count = np.bincount(cell, None, size * (_BINS + 1)).reshape(size, -1)[:, :-1]
        gain = _gains(mass.reshape(size, _BINS + 1, -1)[:, :-1], count, self.is_category[self.field])
        return gain[:, :-1].max(axis=1)  # the last bin holds the rare categories, or is the last of a number's

    def settle(self, node: _Node, feature: int) -> tuple[float, bool]:
        """The cut, and whether a gap goes with yes. It goes with most of the rows."""
        self.asked |= self.chain[feature]
        rows = node.grown[~np.isnan(self.values[node.grown, feature])]
        distinct, place = np.unique(self.values[rows, feature], return_inverse=True)
        mass = np.zeros((distinct.size, self.truth.max() + 1))
        np.add.at(mass, (place, self.truth[rows]), self.weight[rows])
        best = _gains(mass[None], np.bincount(place)[None], self.is_category[[feature]]).argmax()
        cut = distinct[best] if self.is_category[feature] else _roundest(distinct[best], distinct[best + 1])
        return cut, bool(says_yes(self.values[rows, feature], cut, self.is_category[feature], False).mean() >= 0.5)


def _binned(values: Floats, is_category: bool) -> Ints:
    known = ~np.isnan(values)
    bins = np.full(values.size, _BINS)
    distinct, place, count = np.unique(values[known], return_inverse=True, return_counts=True)
    if is_category:
        bins[known] = np.minimum(np.argsort(np.argsort(-count, kind="stable")), _BINS - 1)[place]
    else:
        bins[known] = place if distinct.size <= _BINS else ((np.cumsum(count) - count) * _BINS // known.sum())[place]
    return bins


def _gains(mass: Floats, count: Ints, is_category: Flags) -> Floats:
    """The entropy that each cut removes. `mass` is feature x bin x class, and `count` is the rows in each bin."""
    yes = np.where(is_category[:, None, None], mass, mass.cumsum(axis=1))
    rows = np.where(is_category[:, None], count, count.cumsum(axis=1))
    whole = mass.sum(axis=1, keepdims=True)
    fits = (count > 0) & (np.minimum(rows, count.sum(axis=1, keepdims=True) - rows) >= MIN_CELL_ROWS)
    feature = np.nonzero(fits)[0]
    gain = np.full(count.shape, -1.0)
    gain[fits] = (
        _entropy(whole[:, 0])[feature] - _entropy(yes[fits]) - _entropy(np.maximum(whole[feature, 0] - yes[fits], 0))
    )
    return gain


def _entropy(mass: Floats) -> Floats:
    return xlogy(mass.sum(axis=1), mass.sum(axis=1)) - xlogy(mass, mass).sum(axis=1)


def _roundest(low: float, high: float) -> float:
    """A number of few digits from `low` up to `high`, which it stays under. What the chart prints is what it tests."""
    if high - low == 1 and low == round(low):
        return low
    rounded = (float(f"{near:.{digits}g}") for digits in range(1, 17) for near in (low / 2 + high / 2, low))
    return next((cut for cut in rounded if low <= cut < high), low)
