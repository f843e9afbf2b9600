"""Tolerance, budget, prices and limits."""

import numpy as np
import pandas as pd
import pytest
from samples import blobs

from suffice import SequentialClassifier, SufficeError

X, y = blobs(900, 10, apart=1.5)
NEW, TRUTH = blobs(4000, 10, apart=1.5, seed=1)


@pytest.fixture(scope="module")
def model():
    return SequentialClassifier().fit(X, y)


def test_the_default_keeps_its_tolerance_for_less(model):
    best = model.at(budget=10)
    assert model.score(NEW, TRUTH) >= best.score(NEW, TRUTH) - 0.015
    assert model.decide(NEW).cost.mean() < 0.7 * 10
    assert model.at(tolerance=0.1).estimate_.cost < model.estimate_.cost <= model.at(tolerance=0).estimate_.cost


@pytest.mark.parametrize("budget", [1, 1.5, 2.5, 4])
def test_a_budget_is_kept_and_used(model, budget):
    cheap = model.at(budget=budget)
    decisions = cheap.decide(NEW)
    assert cheap.estimate_.cost <= budget
    assert 0.85 * budget <= decisions.cost.mean() <= 1.05 * budget
    assert np.mean(decisions.label == TRUTH) == pytest.approx(cheap.estimate_.accuracy, abs=0.04)


def test_the_curve_runs_from_guessing_to_the_best(model):
    curve = model.curve_
    assert curve.cost.is_monotonic_increasing
    assert curve.iloc[0].tolist() == pytest.approx([0, 1 / 3, 1 / 3, *[0.5] * 3, *[np.log(3)] * 3], abs=1e-4)
    assert curve.accuracy.iloc[-1] == model.everything_.accuracy
    assert model.everything_.cost == 10
    assert model.estimate_.usage.sum() == pytest.approx(model.estimate_.cost)


def test_the_curve_of_noise_is_at_chance():
    best = [
        SequentialClassifier().fit(*blobs(200, 30, 2, apart=0, seed=seed)).curve_.accuracy.iloc[-1] for seed in range(3)
    ]
    assert np.mean(best) < 0.56


def test_max_cost_holds_for_each_case(model):
    prices = dict(zip(X.columns, np.linspace(0.1, 1.0, 10), strict=True))
    for plan, cap in ((SequentialClassifier(prices, max_cost=0.9).fit(X, y), 0.9), (model.at(max_cost=2), 2)):
        decisions = plan.decide(NEW)
        assert 0.8 * cap < decisions.cost.max() <= cap + 1e-9
        assert "cap" in decisions.reason
        assert decisions.cost.mean() == pytest.approx(plan.estimate_.cost, rel=0.15)
        assert plan.everything_.accuracy > plan.estimate_.accuracy + 0.02
    with pytest.raises(SufficeError, match="fit again"):
        SequentialClassifier(max_cost=1).fit(*blobs(60)).at(max_cost=2)


def test_max_features_keeps_the_useful_ones():
    def table(rows, seed):
        rng = np.random.default_rng(seed)
        truth, values = rng.integers(2, size=rows), rng.normal(size=(rows, 12))
        values[:, [3, 8]] += 1.8 * truth[:, None]
        values[:, 5] = values[:, 3] + rng.normal(0, 0.3, rows)
        return values, truth

    decisions = SequentialClassifier(max_features=2, budget=2).fit(*table(400, 0)).decide(table(500, 1)[0])
    assert np.flatnonzero(decisions.measured.any(axis=0)).tolist() in ([3, 8], [5, 8])


def test_a_set_up_is_paid_once():
    prices = pd.DataFrame({"cost": 1, "group": "draw", "group_cost": 5}, index=["f0", "f1"])
    decisions = SequentialClassifier(prices, budget=6.6).fit(X[["f0", "f1"]], y).decide(NEW)
    assert set(zip(decisions.measured.sum(axis=1), decisions.cost, strict=True)) == {(1, 6), (2, 7)}


def test_prices_steer_the_order_and_their_unit_does_not_matter(model, tmp_path):
    favourite = model.estimate_.usage.idxmax()
    prices = pd.Series(1.0, X.columns, name="cost").mask(X.columns == favourite, 50)
    (prices * 1024).rename_axis("feature").to_csv(tmp_path / "prices.csv")
    dollars, cents = (SequentialClassifier(own).fit(X[:300], y[:300]) for own in (prices, tmp_path / "prices.csv"))
    assert dollars.at(budget=3).decide(NEW).measured[:, X.columns.get_loc(favourite)].mean() < 0.03
    assert np.array_equal(dollars.decide(NEW).cost * 1024, cents.decide(NEW).cost)


def test_free_features_are_used_on_no_budget():
    prices = dict.fromkeys(X.columns, 1) | dict.fromkeys(X.columns[:5], 0)
    decisions = SequentialClassifier(prices, budget=0).fit(X[:300], y[:300]).decide(NEW)
    assert not decisions.cost.any()
    assert np.mean(decisions.label == TRUTH) > 0.6


def test_a_small_budget_is_spent_although_the_best_feature_is_expensive():
    def table(rows, seed):
        rng = np.random.default_rng(seed)
        truth = rng.integers(2, size=rows)
        return rng.normal(size=(rows, 2)) + np.outer(truth, [8, 0.7]), truth

    model, (new, truth) = SequentialClassifier([6, 1]).fit(*table(600, 0)), table(2000, 1)
    assert model.score(new, truth) > 0.99
    assert model.at(budget=1).score(new, truth) > 0.6


def test_the_reasons_rank_the_errors(model):
    decisions = model.decide(NEW)
    error = pd.Series(decisions.label != TRUTH).groupby(decisions.reason).mean()
    assert error["settled"] < 0.05 < error["not worth more"]
    few = SequentialClassifier(budget=2).fit(X[["f0", "f1"]], y).decide(NEW)
    assert set(few.measured[few.reason == "exhausted"].sum(axis=1)) == {2}
