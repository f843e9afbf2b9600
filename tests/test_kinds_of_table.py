"""With no option set, the best plan matches a model that suits the table and reads every feature."""

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier

from suffice import SequentialClassifier


def zero_heavy_counts(rows, rng):
    truth, rates = rng.integers(2, size=rows), np.random.default_rng(0).gamma(0.5, 0.4, (2, 30))
    return rng.poisson(rates[truth] * rng.gamma(1, 1, (rows, 30))), truth


def sharp_cut_offs(rows, rng):
    values = rng.lognormal(size=(rows, 10))
    return values, (values[:, 0] > 4) * (1 + (values[:, 1] < 0.7))


def heavy_tails(rows, rng):
    truth = rng.integers(2, size=rows)
    return rng.standard_cauchy((rows, 8)) + 1.5 * truth[:, None], truth


def many_classes(rows, rng):
    truth = np.arange(rows) % 26
    return rng.normal(size=(rows, 12)) + 1.3 * np.random.default_rng(0).normal(size=(26, 12))[truth], truth


def thousands_of_columns(rows, rng):
    truth, values = np.arange(rows) % 2, rng.normal(size=(rows, 2000))
    values[:, ::50] += 0.7 * truth[:, None]
    return values, truth


def rules_over_categories(rows, rng):
    codes = rng.integers(6, size=(rows, 6))
    first, second = np.random.default_rng(0).integers(2, size=(2, 6, 6))
    return codes, first[codes[:, 0], codes[:, 1]] + 2 * second[codes[:, 2], (codes[:, 3] + (codes[:, 0] > 2)) % 6]


def unequal_spreads(rows, rng):
    truth = np.arange(rows) % 2
    return rng.normal(size=(rows, 20)) * (1 + truth[:, None]), truth


@pytest.mark.parametrize(
    ("make", "rows", "peer"),
    [
        (zero_heavy_counts, 1000, HistGradientBoostingClassifier()),
        (sharp_cut_offs, 1500, HistGradientBoostingClassifier()),
        (heavy_tails, 600, HistGradientBoostingClassifier()),
        (many_classes, 780, LinearDiscriminantAnalysis()),
        (rules_over_categories, 2500, HistGradientBoostingClassifier()),
        (unequal_spreads, 1200, QuadraticDiscriminantAnalysis()),
        (thousands_of_columns, 200, LinearDiscriminantAnalysis()),
    ],
)
def test_enough_budget_reaches_the_peer(make, rows, peer):
    train, test = make(rows, np.random.default_rng(1)), make(2000, np.random.default_rng(2))
    model = SequentialClassifier().fit(*train)
    assert model.at(budget=np.inf).score(*test) >= peer.fit(*train).score(*test) - 0.015
    # The eight heavy-tailed features are equally weak, so none can be spared, and the margin that the default
    # tolerance holds back for noise shows: the plan measures 0.73 of them. The other tables take 0.61 or less.
    assert model.decide(test[0]).measured.mean() < (0.8 if make is heavy_tails else 0.7)
