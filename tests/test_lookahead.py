"""Tasks whose best plan is known, and which one step's gain alone cannot find."""

import numpy as np
import pandas as pd

from suffice import SequentialClassifier


def outcome(make, prices=None, rows=2000):
    model = SequentialClassifier(prices).fit(*make(rows, np.random.default_rng(0)))
    new, truth = make(3000, np.random.default_rng(1))
    decisions = model.decide(new)
    return np.mean(decisions.label == truth), decisions.cost.mean(), decisions.measured.mean(axis=0)


def test_a_feature_that_only_says_which_block_to_buy():
    def make(rows, rng):
        values, router = rng.normal(size=(rows, 13)), rng.integers(4, size=rows)
        values[:, 0] = router
        return values, values[np.arange(rows), 1 + 3 * router] > 0

    accuracy, cost, usage = outcome(make)  # the best plan: 100% at a cost of 2
    assert accuracy > 0.96
    assert cost < 2.15
    assert usage[0] == 1


def test_two_features_that_only_inform_together():
    def make(rows, rng):
        values = rng.normal(size=(rows, 20))
        truth = (values[:, 4] > 0) ^ (values[:, 11] > 0)
        values[:, 7] += 0.5 * truth  # a lure, which informs a little by itself
        return values, truth

    accuracy, cost, usage = outcome(make)  # the best plan: 100% at a cost of 2
    assert accuracy > 0.96
    assert cost < 2.15
    assert usage[4] == usage[11] == 1


def test_a_expensive_set_up_that_opens_many_cheap_features():
    def make(rows, rng):
        truth = rng.integers(2, size=rows)
        return rng.normal(size=(rows, 20)) + np.outer(truth, [1.1] * 16 + [0.8] * 4), truth

    panel = np.arange(20) < 16
    prices = pd.DataFrame({"cost": np.where(panel, 0.1, 4), "group": np.where(panel, "panel", None)})
    accuracy, cost, usage = outcome(make, prices.assign(group_cost=np.where(panel, 12, np.nan)))
    # The panel alone gives 98.6% for at most 13.6. One step's gain for its price is twice as high outside it.
    assert accuracy > 0.965
    assert cost < 14
    assert usage[~panel].sum() < 0.3
