"""The compiled loop, with its order, prices and stopping rule, beside the same steps in plain NumPy."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from samples import blobs
from scipy.special import entr, softmax

from suffice import SequentialClassifier
from suffice.engine.calibration import tempered
from suffice.engine.evidence.linear import TAILS
from suffice.engine.order.choice_cache import ChoiceCache
from suffice.training.choice_cache import cache_of, with_order


def plain_state(model, row, known):
    """The belief and every feature's gain, by whole-matrix algebra."""
    covariance = model.covariance.astype(float)
    inverse, residual = np.linalg.inv(covariance[np.ix_(known, known)]), row[known] - model.mean[:, known]
    distance = np.sum(residual @ inverse * residual, axis=1)
    belief = softmax(model.log_prior - (TAILS + len(known)) / 2 * np.log1p(distance / TAILS))
    means = model.mean + residual @ inverse @ covariance[known]
    variance = np.diag(covariance - covariance[:, known] @ inverse @ covariance[known]).clip(1e-9)
    apart = belief @ (means - belief @ means) ** 2 / variance / 2
    return belief, apart / (1 + apart / entr(belief).sum())


def plain_walk(parts, row, price, cap):
    known, closed = [], np.zeros(row.size, bool)
    while True:
        belief, gain = plain_state(parts.evidence, row, known)
        worth = np.where(closed | (price[known].sum() + price > cap), -np.inf, gain / price * price.mean())
        best = worth.argmax()
        if worth[best] < 0 or (known and np.log(worth[best] ** 0.6 * (1 - belief.max()) ** 0.4) <= parts.threshold):
            return known, belief
        closed[best] = True
        known += [] if np.isnan(row[best]) else [best]


@pytest.mark.parametrize(("threshold", "cap"), [(-4.0, np.inf), (-5.5, np.inf), (-5.0, 3.1)])
def test_the_loop_matches_its_plain_twin(threshold, cap):
    policy = (
        SequentialClassifier(np.linspace(0.7, 1.8, 7), evidence="linear")
        .fit(*blobs(features=7, classes=2))
        .plan_.policy
    )
    policy = with_order(policy, cache=ChoiceCache.blank(7), afford=cap)
    calibration = policy.parts.calibration._replace(power=np.empty(0))
    parts, rng = policy.parts._replace(threshold=threshold, calibration=calibration), np.random.default_rng(0)
    values = np.where(rng.random((150, 7)) < 0.15, np.nan, rng.normal(size=(150, 7)))
    outcomes, price = policy.decide(values, parts, threads=1), parts.costs.price
    assert len(set(outcomes.measured.sum(axis=1))) > 2
    for index, row in enumerate(parts.evidence.scaling.scale_table(values)):
        known, belief = plain_walk(parts, row, price, cap)
        assert np.flatnonzero(outcomes.measured[index]).tolist() == sorted(known)
        assert outcomes.cost[index] == pytest.approx(price[known].sum())
        np.testing.assert_allclose(outcomes.belief[index], belief, atol=1e-4)


def test_a_case_follows_the_cached_choices_and_loses_little_by_it():
    plan = SequentialClassifier(evidence="mixture").fit(*blobs(900, 8, apart=1.5)).plan_
    table, labels = blobs(3000, 8, apart=1.5, seed=1)
    policy, cache, truth = plan.policy, cache_of(plan.policy), pd.factorize(labels, sort=True)[0]
    values = np.ascontiguousarray(table.to_numpy()[:, policy.features])
    trace = policy.trace(values[:200], truth[:200], np.arange(200))
    depths = []
    for row, first in zip(values, trace.first, strict=False):
        node, path = 0, []
        while cache.feature[node] >= 0 and trace.feature[first + len(path)] >= 0:
            path.append(policy.features[cache.feature[node]])
            children = np.arange(*cache.first_child[node : node + 2])
            if children.size == 0:
                break
            node = children[np.searchsorted(cache.upper[children], row[cache.feature[node]])]
        assert trace.feature[first : first + len(path)].tolist() == path
        depths.append(len(path))
    assert np.median(depths) == 4
    uncached = plan.decision_policy.parts._replace(
        order=plan.decision_policy.parts.order._replace(cache=ChoiceCache.blank(8))
    )
    cached, without = (policy.decide(values, parts, 1) for parts in (plan.decision_policy.parts, uncached))
    assert cached.cost.mean() == pytest.approx(without.cost.mean(), rel=0.08)
    assert np.mean(cached.belief.argmax(1) == truth) >= np.mean(without.belief.argmax(1) == truth) - 0.01


def test_held_out_figures_are_those_of_really_deciding():
    (table, labels), decision_loss = (
        blobs(600),
        {"budget": 2.2, "max_cost": 3, "mistake_costs": [[0, 9, 30], [5, 0, 5], [9, 9, 0]]},
    )
    plan = SequentialClassifier(evidence="mixture").fit(table, labels).at(**decision_loss).plan_
    table = table.mask(np.random.default_rng(0).random(table.shape) < 0.2)
    values = table.to_numpy()[:, plan.policy.features]
    trace = plan.policy.trace(values, np.zeros(600, int), np.arange(600))
    trace = replace(trace, belief=tempered(plan.decision_policy.parts.calibration, trace.belief, trace.steps))
    stop = trace.stops(trace.continuations(plan.decision_policy.parts.stopping, 3), np.array([plan.point.threshold]))[0]
    decisions = plan.decide(table)
    assert np.array_equal(trace.spent[stop], decisions.cost)
    np.testing.assert_allclose(trace.belief[stop], decisions.proba, atol=1e-5)
