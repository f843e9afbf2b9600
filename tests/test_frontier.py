"""A plan without its traces serves every goal as one with them does."""

import functools
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from samples import blobs, fit_with_traces, loans
from scipy.stats import binom

import suffice
from suffice import SequentialClassifier, SufficeError
from suffice.goals.bounds import Sample
from suffice.goals.curves import CurveQuery
from suffice.goals.path_model import encode_proba

FIRST_IS_COSTLY = {count: 40 * (1 - np.eye(count)) * np.r_[6, np.ones(count - 1)][:, None] for count in (2, 3, 6)}
BETS = np.array([0.15, 0.4, 0.7, 0.999])
ORDINAL = {count: 25.0 * np.abs(np.subtract.outer(np.arange(count), np.arange(count))) for count in (2, 3, 6)}
GOALS = {
    "budget": lambda count: {"budget": 2.5},
    "tolerance": lambda count: {"tolerance": 0.03},
    "auc": lambda count: {"objective": "auc", "budget": 3},
    "costly class": lambda count: {"mistake_costs": FIRST_IS_COSTLY[count]},
    "ordinal costs": lambda count: {"mistake_costs": ORDINAL[count], "budget": 3},
    "class prior": lambda count: {"class_prior": np.r_[3, np.ones(count - 1)] / (count + 2), "budget": 3},
    "max cost": lambda count: {"max_cost": 3},
    "abstain": lambda count: {"abstain": 0.12, "budget": 3},
}
PROMISES = {
    "error": lambda count: {"error": 0.3},
    "recall": lambda count: {"min_recall": {"a": 0.88}},
    "recall under costs": lambda count: {"min_recall": {"a": 0.85}, "mistake_costs": ORDINAL[count]},
    "two recalls": lambda count: {"min_recall": {"a": 0.7, "b": 0.6}, "budget": 5},
    "abstain": lambda count: {"error": 0.25, "abstain": 0.17},
    "max cost": lambda count: {"error": 0.4, "max_cost": 4},
    "class prior": lambda count: {"error": 0.4, "class_prior": np.r_[3, np.ones(count - 1)] / (count + 2)},
}


def create_table(row_count, class_count, seed=0):
    """The best accuracy is 80% to 95%."""
    return blobs(row_count, 10, class_count, apart=1.3 if class_count < 6 else 2.0, seed=seed)


@functools.cache
def fit_plans(class_count, certify=False):
    """Return one fit's plan with its traces, and without them."""
    evidence = "distilled" if class_count == 2 else "linear"
    estimator = SequentialClassifier(evidence=evidence, certify=certify)
    row_count = 3000 if certify else max(3000, 1000 * class_count)
    return fit_with_traces(estimator, *create_table(row_count, class_count)), estimator.plan_


def count_on_traces(traced, point):
    """Return the one-point curve and metrics that the real held-out rows give."""
    query = CurveQuery(point.decision_loss, 0, None, np.array([point.threshold]), np.array([point.most_risk]), True)
    return traced.frontier.compute_curve(point.policy, query)


@pytest.mark.parametrize("name", GOALS)
@pytest.mark.parametrize("class_count", [2, 3, 6])
def test_estimates_for_any_goal_match_the_held_out_rows(class_count, name):
    traced, aggregated = fit_plans(class_count)
    plan = aggregated.at(**GOALS[name](class_count))
    counted, metrics = count_on_traces(traced, plan.point), traced.frontier.compute_metrics([plan.point], plan.goal)
    estimate = plan.estimate_
    assert estimate.cost == pytest.approx(counted.cost[0], rel=0.05)
    assert estimate.accuracy + plan.point.discount == pytest.approx(counted.accuracy[0], abs=0.015)
    assert estimate.undecided == pytest.approx(counted.undecided[0], abs=0.015)
    assert plan.point.counted_recall == pytest.approx(counted.recall[0], abs=0.05)
    assert plan.point_metrics.auc == pytest.approx(metrics.auc, abs=0.01)
    assert estimate.log_loss == pytest.approx(metrics.log_loss[0], rel=0.06)
    assert estimate.usage.to_numpy()[plan.frontier.features] == pytest.approx(metrics.usage[0], abs=0.08)
    assert plan.point_metrics.accuracy_counts == pytest.approx(metrics.accuracy_counts, rel=0.25)


@pytest.mark.parametrize("class_count", [2, 3, 6])
def test_the_chosen_plan_has_the_total_cost_of_one_chosen_on_the_traces(class_count):
    costs, (table, labels) = FIRST_IS_COSTLY[class_count], create_table(20_000, class_count, seed=1)
    totals = []
    for plan in fit_plans(class_count):
        decisions = plan.at(mistake_costs=costs).decide(table)
        y_encoded, label = (np.searchsorted(plan.classes_, names) for names in (labels, decisions.label))
        totals.append(np.mean(decisions.cost + costs[y_encoded, label]))
    assert totals[1] < 1.03 * totals[0]


@pytest.mark.parametrize("goal", [{"budget": 2.5}, {"tolerance": 0.03}, {"objective": "auc", "budget": 3}])
def test_goals_without_weights_are_counted_exactly(goal):
    expected, actual = (plan.at(**goal) for plan in fit_plans(3))
    assert actual.point.key == expected.point.key
    assert actual.estimate_.accuracy_interval == expected.estimate_.accuracy_interval
    pd.testing.assert_series_equal(actual.estimate_.usage, expected.estimate_.usage)
    pd.testing.assert_frame_equal(actual.curve_, expected.curve_)


def count_failures_reference(plan, trace):
    """Return the decided rows, the errors and each class's misses, one row at a time."""
    point, counts = plan.point, np.zeros(2 + plan.classes_.size, int)
    for y_encoded, stop in zip(trace.truth, point.find_stops(trace, plan.policy.stopping), strict=True):
        risks = point.decision_loss.weigh(trace.answer[[stop]])[1][0]
        is_decided, is_right = risks.min() <= point.most_risk, risks.argmin() == y_encoded
        counts[[0, 1, 2 + y_encoded]] += is_decided, is_decided and not is_right, not (is_decided and is_right)
    return counts


def get_stored_counts(plan):
    candidates = plan.frontier.list_candidates(plan.goal)
    return candidates.count_failures(next(point for point in candidates.points if point.key == plan.point.key)).sums


@pytest.mark.parametrize("name", PROMISES)
@pytest.mark.parametrize("class_count", [2, 3, 6])
def test_a_promise_rests_on_the_counts_of_the_returned_plan(class_count, name):
    traced, aggregated = fit_plans(class_count, certify=True)
    goal = PROMISES[name](class_count)
    plan = aggregated.at(**goal)
    expected = count_failures_reference(plan, traced.frontier.trials[plan.point.policy].certification)
    assert get_stored_counts(plan).tolist() == expected.tolist()
    assert plan.promise_ == traced.at(**goal).promise_
    assert plan.point.counted_recall == pytest.approx(count_on_traces(traced, plan.point).recall[0], abs=1e-6)


@pytest.mark.parametrize("risk", [0.1, 0.12, 0.37])
def test_a_promise_keeps_the_exact_threshold(risk):
    traced, aggregated = fit_plans(2, certify=True)
    plan = aggregated.at(threshold={"a": risk}, min_recall={"a": 0.8})
    decisions = plan.decide(create_table(5000, 2, seed=1)[0])
    assert np.array_equal(decisions.label == "a", decisions.proba[:, 0] >= risk)
    stored, expected = get_stored_counts(plan), count_failures_reference(plan, traced.frontier.trials[0].certification)
    assert (stored >= expected).all()
    assert (stored == expected).all() == (risk == 0.1)  # the others lie between two certified thresholds


def test_a_promise_outside_the_certified_family_names_the_cure():
    with pytest.raises(SufficeError, match="Fit again with the goal"):
        fit_plans(2, certify=True)[1].at(threshold={"a": 0.12}, min_recall={"a": 0.8}, abstain=0.1)


def test_promises_made_after_the_fit_are_seldom_broken():
    new_table, new_labels = blobs(20_000, 5, 3, seed=1)
    recalls = []
    for seed in range(30):
        model = SequentialClassifier(certify=True, evidence="linear").fit(*blobs(900, 5, 3, seed=100 + seed))
        plan = model.at(min_recall={"a": 0.9}, budget=1.5, confidence=0.8)
        recalls.append(np.mean(plan.predict(new_table)[new_labels == "a"] == "a"))
    assert np.sum(np.array(recalls) < 0.9) <= binom.ppf(0.95, 30, 0.2)
    assert np.mean(recalls) < 0.96  # tight enough for the count above to fail


def test_the_log_capital_from_moments_never_exceeds_the_exact_one():
    rng = np.random.default_rng(0)
    for _ in range(200):
        counted = rng.beta(4, 1, 30) if rng.random() < 0.5 else np.ones(30)
        failed, rate = counted * rng.beta(rng.uniform(0.1, 2), 6, 30), rng.uniform(0.02, 0.6)
        moments = np.array([failed @ failed, failed @ counted, counted @ counted, failed.max()])
        bound = Sample(30, failed.sum(), counted.sum(), group_moments=moments).bound_log_capital(rate, BETS)
        exact = np.log1p(np.outer(BETS, (rate * counted - failed) / (1 - rate))).sum(axis=1)
        assert (bound <= exact + 1e-9).all()
        assert bound[:2] == pytest.approx(exact[:2], abs=0.15)


def test_grouped_counts_weigh_each_group_alike():
    (table, labels), group = blobs(1200, 4, 2), np.random.default_rng(0).integers(150, size=1200)
    estimator = SequentialClassifier(certify=True, evidence="linear")
    trace = fit_with_traces(estimator, table, labels, group).frontier.trials[0].certification
    plan = estimator.plan_.at(error=0.3)
    is_wrong = trace.answer[plan.point.find_stops(trace, plan.policy.stopping)].argmax(axis=1) != trace.truth
    assert get_stored_counts(plan)[1] == pytest.approx(pd.Series(is_wrong).groupby(trace.group).mean().sum())


def test_the_simulated_trace_has_the_margins_of_the_real_one():
    traced, aggregated = fit_plans(6)
    offsets = np.zeros(6)
    for step in (1, 3, 6):
        real, simulated = (
            encode_proba(trace.belief[trace.steps == step], trace.truth[trace.row[trace.steps == step]], offsets)[0]
            for trace in (plan.frontier.get_held_out_trace(0) for plan in (traced, aggregated))
        )
        quantiles = [0.1, 0.5, 0.9]
        np.testing.assert_allclose(np.quantile(simulated, quantiles, 0), np.quantile(real, quantiles, 0), atol=0.08)


def test_a_report_after_at_has_the_recalls_of_the_estimate_and_says_that_it_is_approximate(tmp_path):
    fitted_plan = fit_plans(3)[1]
    plan = fitted_plan.at(mistake_costs=FIRST_IS_COSTLY[3])
    recall = [interval.value for interval in suffice.assess(plan).evaluation.per_class().recall]
    assert recall == pytest.approx(plan.point.counted_recall, abs=1e-3)
    for source, is_approximate in ((plan, True), (fitted_plan, False)):
        suffice.write_report(source, tmp_path / "report.html")
        assert ("counts are approximate" in (tmp_path / "report.html").read_text()) == is_approximate


def test_the_report_of_a_fit_has_the_counted_confusion_matrix_and_subgroups():
    table, labels, _ = loans(1500, share=-1)
    estimator = SequentialClassifier(evidence="linear", tolerance=0.001)
    traced = fit_with_traces(estimator, table, labels)
    outcomes = traced.frontier.compute_held_out_outcomes(traced.point)
    findings = suffice.assess(estimator)
    assert (
        findings.evaluation.confusion().to_numpy().tolist()
        == pd.crosstab(outcomes.y_encoded, outcomes.label).to_numpy().tolist()
    )
    ((evaluation, regions),) = findings.subgroups
    held_out_regions = table.region.to_numpy()[traced.frontier.trials[0].held_out.place]
    expected = pd.Series(outcomes.y_encoded != outcomes.label).groupby(held_out_regions).mean()
    assert [interval.value for interval in evaluation.by(regions).error] == pytest.approx(expected.tolist())


@pytest.mark.parametrize("name", ["budget", "costly class", "max cost", "abstain"])
@pytest.mark.parametrize("class_count", [2, 3])
def test_the_monitor_of_a_plan_chosen_after_the_fit_alarms_only_on_a_shift(class_count, name, tmp_path):
    plan = fit_plans(class_count)[1].at(**GOALS[name](class_count))
    table = create_table(20_000, class_count, seed=1)[0]
    plan.decide(table, log=tmp_path / "same.csv")
    assert suffice.monitor(plan, tmp_path / "same.csv").alarms == ()
    first = plan.start().ask()
    with warnings.catch_warnings(action="ignore"):
        plan.decide(table[:2000].assign(**{first: table[first] + 0.7}), log=tmp_path / "shifted.csv")
    assert suffice.monitor(plan, tmp_path / "shifted.csv").alarms[0].startswith(f"{first!r} is above")


def test_a_decision_policy_runs_cases_without_the_frontier():
    plan, table = fit_plans(3)[1], blobs(50, 10, 3, seed=1)[0]
    policy = replace(plan.decision_policy)
    assert not any("Frontier" in type(part).__name__ for part in vars(policy).values())
    assert np.array_equal(policy.conclude(50, policy.run_loop(table, 1)).proba, plan.decide(table).proba)
