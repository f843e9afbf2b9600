"""One look at the training rows, shared by every kind of evidence: which features matter, and where they cut."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from suffice.arrays import Floats, Ints
from suffice.engine.evidence.scaling import Scaling, fit_scaling
from suffice.engine.order.loss_weights import LossWeights
from suffice.models.subsets.stepwise import stepwise
from suffice.training.splits import balanced_sample

_MOST_ROWS = 6000
_TREES = 12
_RANKED = 256


@dataclass(frozen=True)
class Screening:
    scaling: Scaling
    scaled: Floats  # rows x features; gaps stay NaN
    labels: Ints
    by_separation: Ints  # features, best first, by stepwise discriminant analysis
    # A few trees see what means do not. They are grown when first asked for: each feature's rank, and its cuts.
    trees: Callable[[], tuple[Ints, list[Floats]]]

    def pool(self, size: int, ask_trees: bool) -> Ints:
        """The best `size` features, best first; with `ask_trees`, from the two rankings in turn."""
        if not ask_trees:
            return self.by_separation[:size]
        merged = np.column_stack([self.by_separation[:size], self.trees()[0][:size]]).ravel()
        return merged[np.sort(np.unique(merged, return_index=True)[1])][:size]

    @property
    def classes(self) -> int:
        return int(self.labels.max()) + 1


@dataclass(frozen=True)
class FitInput:
    """What the fit of any kind of evidence is given."""

    screening: Screening
    price: Floats
    loss_weights: LossWeights
    effort: float = 1.0  # the share of the usual training to give it
    group: Ints | None = None  # of each row, if any may share one


def screen(values: Floats, labels: Ints, levels: Ints, price: Floats, rng: np.random.Generator) -> Screening:
    scaling = fit_scaling(values, labels, levels)
    # Rounding here makes what follows all but blind to the last digits, which a change of units disturbs.
    scaled = scaling.scale_table(values).astype(np.float32)
    rows = balanced_sample(labels, _MOST_ROWS, rng)
    filled = np.nan_to_num(scaled[rows])
    price_weight = 1 / np.sqrt(price + 1e-3 * price.mean() + 1e-300)
    trees = cache(partial(_grow_trees, filled, labels[rows], price_weight, rng.integers(2**31, size=_TREES)))
    return Screening(scaling, scaled, labels, stepwise(filled, labels[rows], _RANKED, lambda _: price_weight), trees)


def _grow_trees(values: Floats, labels: Ints, price_weight: Floats, seeds: Ints) -> tuple[Ints, list[Floats]]:
    """The features, best first, and where the trees split each, most useful first."""
    features = values.shape[1]
    tried = min(features, max(10, int(np.sqrt(features))))
    splits = []
    for seed in seeds:
        grower = DecisionTreeClassifier(criterion="entropy", max_features=tried, min_samples_leaf=3, max_depth=9)
        tree = grower.set_params(random_state=seed).fit(values, labels).tree_
        inner = tree.feature >= 0
        disorder = tree.impurity * tree.n_node_samples
        drop = disorder - disorder[tree.children_left] - disorder[tree.children_right]
        splits.append(np.column_stack([tree.feature, tree.threshold, drop])[inner])
    feature, threshold, drop = np.concatenate(splits).T
    cuts = []
    for index in range(features):
        places, which = np.unique(threshold[feature == index], return_inverse=True)
        cuts.append(places[np.argsort(-np.bincount(which, drop[feature == index]), kind="stable")])
    return np.argsort(-np.bincount(feature.astype(np.int64), drop, features) * price_weight, kind="stable"), cuts
