"""What a plan is set beside: the best fixed subsets of the features that a search finds, and the user's protocol."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier

from suffice.arrays import Floats, Ints
from suffice.data.columns import Columns
from suffice.data.cost_model import CostModel
from suffice.engine.evidence.scaling import fit_scaling
from suffice.evaluation.criterion import Criterion, Score
from suffice.models.subsets.stepwise import stepwise
from suffice.training.dataset import Rows

_SIZES = (1, 2, 3, 4, 5, 6, 8, 11, 16, 23, 32, 64)
_MOST_FITTED = 5000  # rows
_ENOUGH_HELD = 1500  # rows; further folds are then skipped
_TREES = 40
# At a power of 1 alone, cheap features that add next to nothing crowd out the rest.
_PRICE_POWERS = (1.0, 0.3)


class Subset(NamedTuple):
    cost: float
    score: Score
    features: tuple[str, ...]

    @property
    def accuracy(self) -> float:
        return self.score.accuracy.value


class _Tried(NamedTuple):
    features: Ints
    paid: float  # by all the held rows
    answers: Ints  # model x row


@dataclass(frozen=True, eq=False)
class Search:
    columns: Columns
    costs: CostModel
    offered: Ints  # the columns that the rows hold
    criterion: Criterion
    classes: Ints  # the model's number for each of the rows' classes

    def run(self, pairs: Sequence[tuple[Rows, Rows]], protocol: Ints | None) -> tuple[list[Subset], Subset | None]:
        """The subsets that no cheaper one matches, and the protocol. Each pair is rows to fit on and rows to judge.

        Subsets are chosen within each pair, so the judged rows take no part; those named are the first pair's. Each
        gets the better of a linear discriminant and a random forest, which biases its accuracy upwards a little.
        """
        tried = defaultdict[object, list[_Tried]](list)
        judged: list[Rows] = []
        for fitted, held in pairs:
            for key, own in self._tried(fitted, held, protocol):
                tried[key].append(own)
            judged.append(held)
            if sum(map(len, judged)) >= _ENOUGH_HELD:
                break
        scored = {key: self._scored(own, judged) for key, own in tried.items()}
        front: list[Subset] = []
        current = scored.pop("protocol", None)
        for found in sorted(scored.values(), key=lambda found: (found.cost, -self._merit(found.score))):
            if not front or self._merit(found.score) > self._merit(front[-1].score):
                front.append(found)
        return front, current

    def _merit(self, score: Score) -> float:
        return self.criterion.sign * score.figure.value

    def _scored(self, tried: list[_Tried], judged: list[Rows]) -> Subset:
        truth, group = (np.concatenate([getattr(own, name) for own in judged]) for name in ("truth", "group"))
        scores = (
            self.criterion.score(self.classes[truth], own, group) for own in np.hstack([own.answers for own in tried])
        )
        names = tuple(self.columns.names[feature] for feature in tried[0].features)
        return Subset(sum(own.paid for own in tried) / truth.size, max(scores, key=self._merit), names)

    def _tried(self, fitted: Rows, held: Rows, protocol: Ints | None) -> Iterator[tuple[object, _Tried]]:
        fitted = fitted.take(np.random.default_rng(0).permutation(len(fitted))[:_MOST_FITTED])
        scaling = fit_scaling(fitted.values, fitted.truth, self.columns.levels)
        known, new = (scaling.scale_table(own.values) for own in (fitted, held))
        sizes = sorted({min(size, self.offered.size) for size in _SIZES})
        orders = [self._by_separation(known, fitted.truth, sizes[-1], power) for power in _PRICE_POWERS]
        orders.append(self._by_importance(known, fitted.truth))
        subsets: dict[object, Ints] = {(at, size): order[:size] for at, order in enumerate(orders) for size in sizes}
        subsets["all"] = self.offered
        if protocol is not None:
            subsets["protocol"] = protocol
        answers = dict[bytes, Ints]()
        for key, subset in subsets.items():
            own = np.sort(self.costs.with_needs(subset))
            if own.tobytes() not in answers:
                answers[own.tobytes()] = self._answers(known[:, own], fitted.truth, new[:, own])
            paid = self.costs.take(own).bill(~np.isnan(new[:, own])).sum()
            yield key, _Tried(subset, paid, answers[own.tobytes()])

    def _answers(self, known: Floats, truth: Ints, new: Floats) -> Ints:
        with warnings.catch_warnings(action="ignore"):  # of constant columns and one-row classes
            linear = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.01).fit(np.nan_to_num(known), truth)
            each = linear.predict_proba(np.nan_to_num(new)), _forest().fit(known, truth).predict_proba(new)
        gain = self.criterion.gain
        places = self.classes[linear.classes_, None] == np.arange(self.classes.max() + 1 if gain is None else len(gain))
        return np.array([self.criterion.answers(np.nan_to_num(proba) @ places) for proba in each])

    def _by_separation(self, scaled: Floats, truth: Ints, count: int, power: float) -> Ints:
        """Each next feature parts the classes best for its price, in which a set-up is paid only once."""
        costs = self.costs.take(self.offered)

        def weight(chosen: Ints) -> Floats:
            return (np.where(np.isin(costs.setup, costs.setup[chosen]), costs.price, costs.alone()) + 1e-12) ** -power

        labels = np.unique(truth, return_inverse=True)[1]
        return self.offered[stepwise(np.nan_to_num(scaled[:, self.offered]), labels, count, weight)]

    def _by_importance(self, scaled: Floats, truth: Ints) -> Ints:
        """By a forest's importances alone, so that an expensive feature that tells all is also tried."""
        return self.offered[np.argsort(-_forest().fit(scaled[:, self.offered], truth).feature_importances_)]


def _forest() -> RandomForestClassifier:
    return RandomForestClassifier(_TREES, min_samples_leaf=2, random_state=0)
