"""Certified error and recall, mistake costs, abstaining and priors, on data whose truth is known."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from samples import blobs, needs_shared, public_table
from scipy.stats import binom

from suffice import SequentialClassifier, SufficeError, SufficeWarning
from suffice.engine.trace import Trace
from suffice.goals.bounds import Sample, binomial_bound, trials_needed
from suffice.goals.failure_counts import CertificationSet, FailureCounter


def clinic(rows, seed, share=0.2):
    rng = np.random.default_rng(seed)
    ill = rng.random(rows) < share
    return rng.normal(size=(rows, 6)) + np.outer(ill, np.linspace(1.6, 0.6, 6)), np.where(ill, "ill", "well")


NEW, TRUTH = clinic(20_000, 1)


@pytest.fixture(scope="module")
def model():
    return SequentialClassifier(certify=True).fit(*clinic(3000, 0))


def test_no_error_in_twenty_cases_bounds_the_error_at_13_9_percent():
    assert binomial_bound(0, 20, 0.95) == pytest.approx(0.139, abs=5e-4)
    assert trials_needed(0, 0.05, 0.95) == 59


@pytest.mark.parametrize(("bad", "trials"), [(1, 10), (7, 200), (300, 1000)])
def test_the_bound_is_where_the_binomial_tail_is_five_percent(bad, trials):
    assert binom.cdf(bad, trials, binomial_bound(bad, trials, 0.95)) == pytest.approx(0.05)


def summarize_groups(is_failed, group):
    failed = np.bincount(group, is_failed) / np.bincount(group)
    moments = np.array([failed @ failed, failed.sum(), failed.size, failed.max()])
    return Sample(failed.size, failed.sum(), failed.size, group_moments=moments)


def test_the_bound_over_groups_covers_where_one_over_rows_does_not():
    rng, group = np.random.default_rng(0), np.repeat(np.arange(40), 10)
    samples = [rng.random(400) < rng.beta(0.2, 0.8, 40)[group] for _ in range(300)]  # the true rate is 0.2
    by_group = np.array([summarize_groups(is_failed, group).bound(0.95) for is_failed in samples])
    by_row = np.array([Sample(400, is_failed.sum(), 400).bound(0.95) for is_failed in samples])
    assert np.mean(by_group < 0.2) <= 0.05 < np.mean(by_row < 0.2)
    assert by_group.mean() < 0.37


def test_too_few_cases_are_refused_with_the_count():
    with pytest.raises(
        SufficeError, match=r"with 20 rows set aside, the best that can be promised is 0\.14\. .* 59 set"
    ):
        SequentialClassifier(error=0.05).fit(*blobs(60, classes=2, apart=30))


def test_a_fit_that_kept_no_rows_promises_nothing(fitted):
    assert fitted.promise_ is None
    assert fitted.estimate_.rows == 300
    with pytest.raises(SufficeError, match="certify=True"):
        fitted.at(error=0.3)


def test_a_looser_promise_is_cheaper_and_each_holds(model):
    plans = {error: model.at(error=error) for error in (0.09, 0.12, 0.17)}
    costs = [plan.decide(NEW).cost.mean() for plan in plans.values()]
    assert costs[0] > costs[1] > costs[2]
    assert all(1 - plan.score(NEW, TRUTH) <= error for error, plan in plans.items())
    assert "With 95% confidence, the plan errs on at most 9% of new cases (tested on 1,000 rows" in str(
        plans[0.09].promise_
    )
    assert plans[0.09].at(budget=2).promise_ is None


def test_a_refusal_names_a_bound_that_can_be_had(model):
    with pytest.raises(SufficeError, match=r"error=0\.02 cannot be promised") as refusal:
        model.at(error=0.02)
    best = float(str(refusal.value).split("can be promised is ")[1].split(". ")[0])
    assert model.at(error=best).promise_.error == best


@pytest.mark.parametrize("aim", [{}, {"budget": 3}, {"error": 0.2}, {"mistake_costs": [[0, 40], [40, 0]]}])
def test_recall_is_promised_with_any_goal(model, aim):
    assert np.mean(model.at(**aim).predict(NEW)[TRUTH == "ill"] == "ill") < 0.85
    plan = model.at(min_recall={"ill": 0.88}, **aim)
    decisions = plan.decide(NEW)
    assert np.mean(decisions.label[TRUTH == "ill"] == "ill") >= 0.88
    assert np.mean(decisions.label != TRUTH) <= aim.get("error", 0.3)
    assert plan.estimate_.cost <= aim.get("budget", 6)


def test_abstaining_certifies_an_error_that_is_otherwise_out_of_reach(model):
    with pytest.raises(SufficeError):
        model.at(error=0.04)
    decisions = model.at(error=0.04, abstain=0.25).decide(NEW)
    undecided = decisions.reason == "undecided"
    assert 0.1 < undecided.mean() <= 0.25
    assert np.mean((decisions.label != TRUTH)[~undecided]) <= 0.04


def test_an_undecided_case_is_a_miss_for_recall(model):
    decisions = model.at(min_recall={"ill": 0.8}, abstain=0.15).decide(NEW)
    assert np.mean(((decisions.label == "ill") & (decisions.reason != "undecided"))[TRUTH == "ill"]) >= 0.8


def test_mistake_costs_lower_the_total_cost(model):
    costs = pd.DataFrame([[0, 20], [200, 0]], ["well", "ill"], ["well", "ill"])

    def total(plan):
        decisions = plan.decide(NEW)
        return np.mean(decisions.cost + 200 * (decisions.label > TRUTH) + 20 * (decisions.label < TRUTH))

    assert total(model.at(mistake_costs=costs)) < 0.8 * min(total(model.at(budget=budget)) for budget in (1, 2, 3, 6))
    assert model.at(mistake_costs=costs, budget=1.5).estimate_.cost <= 1.5
    assert not model.at(mistake_costs=costs / 1000).decide(NEW).measured.any()


def test_the_order_skips_a_distinction_that_costs_nothing(each_kind_for_three):
    def table(rows, seed):
        rng = np.random.default_rng(seed)
        truth = rng.choice(3, rows, p=[0.4, 0.4, 0.2])
        return rng.normal(size=(rows, 2)) + np.array([[4, 0], [-4, 0], [0, 3]])[truth], truth

    values, truth = table(900, 0)
    values[truth == 2, 0] += np.random.default_rng(0).choice([-4, 4], np.sum(truth == 2))
    costs = [[0, 0, 50], [0, 0, 50], [50, 50, 0]]
    assert SequentialClassifier(budget=1, evidence=each_kind_for_three).fit(values, truth).estimate_.usage.tolist() == [
        1,
        0,
    ]
    assert SequentialClassifier(mistake_costs=costs, budget=1, evidence=each_kind_for_three).fit(
        values, truth
    ).estimate_.usage.tolist() == [0, 1]


@pytest.mark.parametrize("budget", [1.5, 3])
def test_probabilities_are_calibrated_where_cases_stop(model, budget):
    ill = model.at(budget=budget).predict_proba(NEW)[:, 0]
    bins = pd.DataFrame({"said": ill, "true": TRUTH == "ill"}).groupby(pd.qcut(ill, 10, duplicates="drop")).mean()
    assert np.abs(bins.said - bins.true).mean() < 0.025


def test_a_class_prior_adapts_labels_probabilities_and_figures(model):
    new, truth = clinic(20_000, 2, share=0.7)
    adapted = model.at(budget=3, class_prior={"ill": 0.7})
    assert adapted.score(new, truth) > model.at(budget=3).score(new, truth) + 0.03
    assert adapted.predict_proba(new)[:, 0].mean() == pytest.approx(0.7, abs=0.025)
    assert adapted.estimate_.accuracy == pytest.approx(adapted.score(new, truth), abs=0.025)
    assert 1 - adapted.at(error=0.15).score(new, truth) <= 0.15


def test_a_rare_class_that_is_always_missed_shows():
    model = SequentialClassifier().fit(blobs(1000, apart=0)[0], ["common"] * 990 + ["rare"] * 10)
    assert model.estimate_.accuracy == pytest.approx(0.99, abs=1e-3)
    assert model.estimate_.recall["rare"] == 0


def test_a_class_absent_from_the_rows_set_aside_gets_no_promise():
    table, labels = blobs(300, classes=2, apart=6)
    labels[0] = "c"
    with pytest.warns(SufficeWarning, match="'c'"):
        model = SequentialClassifier(error=0.1).fit(table, labels)
    assert model.predict_proba(table).shape == (300, 3)
    assert "Nothing is promised for 'c'" in str(model.promise_)
    with pytest.raises(SufficeError, match="with 0 rows of 'c' set aside"):
        model.at(min_recall={"c": 0.5})


def test_with_groups_the_promise_counts_groups():
    table, labels = blobs(600, classes=2, apart=30)
    model = SequentialClassifier(certify=True, evidence="linear").fit(table, labels, groups=np.arange(600) // 10)
    assert "on average over new groups, each weighted alike (tested on 20 groups" in str(model.at(error=0.25).promise_)
    with pytest.raises(SufficeError, match="with 20 groups set aside"):
        model.at(error=0.05)


def test_promises_are_seldom_broken_over_many_fits():
    errors = []
    for seed in range(60):
        plan = SequentialClassifier(error=0.13, confidence=0.8, random_state=seed, evidence="linear").fit(
            *clinic(900, 100 + seed)
        )
        errors.append(1 - plan.score(NEW, TRUTH))
    assert np.sum(np.array(errors) > 0.13) <= binom.ppf(0.99, 60, 0.2)
    assert np.mean(errors) > 0.1  # the promise is tight, so that the count above could have failed


@needs_shared
def test_thyroid_recall_is_certified_or_refused():
    X, y, X_test, y_test = public_table("ann_thyroid")
    model = SequentialClassifier(min_recall={1: 0.8, 2: 0.8}).fit(X, y)
    assert all(np.mean(model.predict(X_test)[y_test == rare] == rare) >= 0.8 for rare in (1, 2))
    with pytest.raises(SufficeError, match=r"at least [\d,]+ set aside: about [\d,]+ more rows of '1'"):
        model.at(min_recall={1: 0.99, 2: 0.99})


def test_a_grouped_recall_is_that_of_a_random_row_of_the_class():
    """One group in five has only rows of the class, all missed. The others have one such row each, which is found."""
    group = np.repeat(np.arange(500), 5)
    y_encoded = ((group % 5 == 0) | (np.arange(2500) % 5 == 0)).astype(int)
    ones = np.ones(2500, np.int64)
    trace = Trace(ones, y_encoded, group, np.zeros((2500, 2)), *[0.0 * ones] * 3, -ones, np.zeros((2500, 0)))
    is_right = (group % 5 > 0)[None, None]
    counts = FailureCounter(trace).count_failures(trace.first[None], np.ones_like(is_right), is_right).take((0, 0))
    sample = counts.get_miss_sample(CertificationSet.from_trace(trace), 1)
    assert sample.rate == pytest.approx(5 / 9)
    assert 5 / 9 < sample.bound(0.95) < 0.7


def test_an_interval_reaches_above_a_discounted_estimate(fitted):
    point = replace(fitted.plan_.point, accuracy=0.997, discount=0.003)
    assert replace(fitted.plan_, point=point).estimate_.accuracy_interval[1] == 1


def test_a_recall_that_overrides_the_tolerance_says_what_it_costs():
    model = SequentialClassifier(evidence="linear", certify=True).fit(*blobs(2400, 4, 2, apart=0.9))
    with pytest.warns(SufficeWarning, match="min_recall overrides tolerance=0.01") as caught:
        promised = model.at(tolerance=0.01, min_recall={"a": 0.97})
    for plan in (promised, model.at(tolerance=0.01)):
        assert f"{plan.estimate_.accuracy:.1%} at a mean cost of {plan.estimate_.cost:.4g}" in str(caught[0].message)
    with warnings.catch_warnings(action="error"):
        model.at(tolerance=0.01, min_recall={"a": 0.5})
