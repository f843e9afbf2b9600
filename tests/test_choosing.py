"""The choice of candidates and of a plan, on curves that are made by hand or on tables whose winner is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
from samples import blobs

from suffice import SequentialClassifier, SPRTClassifier
from suffice.goals.choice import choose
from suffice.goals.goal import Goal
from suffice.goals.merits import Merits
from suffice.goals.trial import Trial
from suffice.training import pruning


def chosen_cost(like, accuracies, noise):
    points = [
        replace(like, cost=cost, accuracy=own, recall=np.full(3, own), discount=0.0, noise=noise)
        for cost, own in enumerate(accuracies, 1)
    ]
    points = [replace(point, steady_loss=0.5 - 0.01 * point.cost) for point in points]
    return choose(points, Goal(), np.full(3, 10**6)).cost


def test_a_noisy_curve_holds_back_part_of_the_tolerance(fitted):
    curve = [0.85, 0.891, 0.895, 0.898, 0.9]
    assert [chosen_cost(fitted.plan_.point, curve, noise) for noise in (0, 0.005, 0.1)] == [2, 3, 4]


def test_a_lucky_plan_before_a_dip_is_passed_over(fitted):
    assert chosen_cost(fitted.plan_.point, [0.85, 0.895, 0.88, 0.895, 0.9], noise=0) == 4


def test_a_budget_that_the_leader_cannot_spend_goes_to_a_tied_policy_but_not_to_a_worse(fitted):
    def spent(expensive_loss, **goal):
        spread = Merits(loss_spread=np.sqrt(0.1 / 2))
        plans = (0, 0, 0.5), (0, 2, 0.2), (0, 4, 0.1), (1, 0, 0.5), (1, 4, 0.2), (1, 20, expensive_loss)
        points = [
            replace(fitted.plan_.point, policy=own, cost=cost, cautious_cost=cost, steady_loss=loss, merits=spread)
            for own, cost, loss in plans
        ]
        return choose(points, Goal(**goal), np.full(3, 100)).cost

    assert [spent(0.102, budget=30), spent(0.102, budget=10), spent(0.13, budget=30)] == [20, 4, 4]


def test_the_large_network_leaves_after_one_fold_unless_it_is_clearly_better(monkeypatch):
    fields, judge = [], pruning.survivors
    monkeypatch.setattr(
        "suffice.training.search.survivors",
        lambda trials, *rest, **more: fields.append([own.name for own in trials]) or judge(trials, *rest, **more),
    )
    SequentialClassifier().fit(*blobs(2000, 3))
    assert ["large network" in field for field in fields] == [True, False, False]


def test_the_steady_candidate_stays_until_all_folds_have_judged_its_rival(monkeypatch):
    fields, judge = [], pruning.survivors
    monkeypatch.setattr(
        "suffice.training.search.survivors",
        lambda trials, *rest: fields.append([own.name for own in trials]) or judge(trials, *rest),
    )
    rng = np.random.default_rng(0)
    truth, shared = np.arange(600) % 2, rng.normal(size=(600, 1))
    values = rng.normal(size=(600, 12)) + 3 * shared * np.where(np.outer(truth, np.arange(12) % 2), -1, 1)
    SequentialClassifier().fit(values, truth)
    assert "quadratic" in fields[-1]
    assert all("distilled" in field for field in fields)


def test_a_large_model_goes_only_if_a_small_one_matches_it_at_every_cost(fitted):
    trial = Trial(fitted.plan_.policy, fitted.plan_.frontier.get_held_out_trace(0))

    def of_size(size):
        parts = trial.policy.parts._replace(evidence=(np.zeros(size, np.uint8),))
        return replace(trial, policy=replace(trial.policy, parts=parts))

    trials, large = [of_size(2**22), of_size(2**16)], [0.3, 0.2, 0.1]
    assert pruning._matched_by_a_smaller(trials, np.array([large, [0.29, 0.204, 0.1]]), chance=0.01) == {0}
    assert pruning._matched_by_a_smaller(trials, np.array([large, [0.2, 0.1, 0.11]]), chance=0.01) == set()


def test_a_stated_order_takes_in_what_its_features_need():
    X, y = blobs()
    X = X[["f0", "f1"]].assign(sum=X.f0 * X.f1)
    prices = pd.DataFrame({"cost": [1, 1, 0], "formula": [None, None, "f0 * f1"]}, X.columns)
    model = SPRTClassifier(prices, order=["sum"], boundary="induction", truncate=3).fit(X, y)
    assert model.order_ == ["f0", "f1", "sum"]
    assert model.score(X[list(model.plan_.columns.used)], y) > 0.5
