"""Two classes with noisy labels and a rare outcome: right probabilities, and the goals that go with them."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from samples import SHARED, blobs, loans, needs_shared, same_rows
from sklearn.metrics import log_loss, roc_auc_score
from test_cli import figure, run

import suffice
from suffice import GaussianBayes, SequentialClassifier, SufficeError
from suffice.evaluation.figures import Evaluation
from suffice.goals.intervals import compute_auc_interval, compute_aucs

X, y, _ = loans(3000)
NEW, TRUTH, RISK = loans(20_000, seed=1)
BAD = TRUTH == "bad"


@pytest.fixture(scope="module")
def model():
    return SequentialClassifier().fit(X, y)


def auc(plan):
    return roc_auc_score(BAD, plan.predict_proba(NEW)[:, 0])


def test_the_default_ranks_nearly_as_well_as_the_true_risk_for_less(model):
    assert model.plan_.policy.name == "distilled"
    assert auc(model.at(budget=13)) > roc_auc_score(BAD, RISK) - 0.012
    assert auc(model) > auc(model.at(budget=13)) - 0.012
    assert model.decide(NEW).cost.mean() < 8


@pytest.mark.parametrize("evidence", ["distilled", "linear", "network"])
def test_risks_are_calibrated_and_rank_no_worse_along_the_curve(evidence):
    fitted = SequentialClassifier(evidence=evidence).fit(X, y)
    areas = []
    for budget in (1, 2, 4, 7, 13):
        risk = fitted.at(budget=budget).predict_proba(NEW)[:, 0]
        assert risk.mean() == pytest.approx(RISK.mean(), rel=0.1)
        deciles = pd.DataFrame({"stated": risk, "true": RISK}).groupby(pd.qcut(risk, 10, duplicates="drop")).mean()
        if evidence != "network":  # which loses on such a table, partly for this
            np.testing.assert_allclose(deciles.stated, deciles.true, rtol=0.2, atol=0.015)
        areas.append(roc_auc_score(BAD, risk))
    assert np.diff(areas).min() > -0.004
    assert areas[-1] > areas[0] + 0.03


def test_the_auc_objective_ranks_better_on_a_budget_and_stays(model):
    ranking = model.at(objective="auc").at(budget=3)
    by_answer = model.at(mistake_costs=1 - np.eye(2), budget=3)
    assert ranking.objective == "auc"
    assert ranking.decide(NEW).cost.mean() == pytest.approx(3, rel=0.08)
    assert auc(ranking) > auc(by_answer) + 0.01
    assert 0.01 < auc(model.at(budget=13)) - auc(ranking.at(tolerance=0.03)) < 0.03


def net_benefit(plan, threshold):
    acted = plan.predict_proba(NEW)[:, 0] >= threshold
    return np.mean(acted * (RISK - (1 - RISK) * threshold / (1 - threshold))) / RISK.mean()


def test_a_threshold_sets_the_answer_and_aims_for_net_benefit(model):
    plan = model.at(threshold={"bad": 0.1})
    decisions = plan.decide(NEW)
    assert np.array_equal(decisions.label == "bad", decisions.proba[:, 0] >= 0.1)
    assert net_benefit(plan, 0.1) > net_benefit(plan.at(budget=13), 0.1) - 0.015
    assert decisions.cost.mean() < 7
    assert net_benefit(plan.at(budget=2.5), 0.1) > net_benefit(model.at(budget=2.5), 0.1) + 0.005
    assert same_rows(model.at(threshold={"good": 0.9}).at(budget=3).decide(NEW), plan.at(budget=3).decide(NEW)) > 0.99


def test_a_threshold_and_mistake_costs_replace_each_other(model):
    costly = model.at(threshold={"bad": 0.1}).at(mistake_costs=[[0, 90], [10, 0]])
    assert (costly.threshold, costly.plan_.goal.threshold) == (None, None)
    assert costly.at(threshold={"bad": 0.2}).mistake_costs is None


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ({"objective": "f1"}, "'accuracy', 'auc'"),
        ({"threshold": 0.1}, "Name one class"),
        ({"threshold": {"bad": 0.1, "good": 0.9}}, "names 2 classes"),
        ({"threshold": {"bda": 0.1}}, "no class"),
        ({"threshold": {"bad": 10}}, "above 0 and below 1"),
        ({"threshold": {"bad": 0}}, "above 0 and below 1"),
        ({"threshold": {"bad": 0.1}, "mistake_costs": 1 - np.eye(2)}, "Give one of them"),
    ],
)
def test_a_wrong_goal_is_refused(model, goal, message):
    with pytest.raises(SufficeError, match=message):
        model.at(**goal)


def test_more_classes_have_an_auc_but_no_threshold(fitted, new_cases):
    new, truth = new_cases
    plan = fitted.at(objective="auc", budget=2)
    assert plan.estimate_.auc == pytest.approx(
        roc_auc_score(truth, plan.predict_proba(new), multi_class="ovr"), abs=0.03
    )
    with pytest.raises(SufficeError, match="for two classes"):
        fitted.at(threshold={"a": 0.1})
    with pytest.raises(SufficeError, match="for two classes"):
        SequentialClassifier(evidence="distilled").fit(*blobs(60))


def test_the_goals_are_saved(model, tmp_path):
    plan = model.at(threshold={"bad": 0.1}, objective="auc")
    suffice.save(plan, tmp_path / "model")
    loaded = suffice.load(tmp_path / "model")
    assert same_rows(loaded.at(budget=3).decide(NEW), plan.at(budget=3).decide(NEW), atol=0) == 1
    assert loaded.estimate_.auc == plan.estimate_.auc


def test_estimates_of_auc_and_log_loss_hold_on_new_rows(model):
    estimate, curve = model.estimate_, model.curve_
    assert estimate.auc_interval[0] < auc(model) < estimate.auc_interval[1] < estimate.auc + 0.04
    assert estimate.log_loss_interval[0] < log_loss(TRUTH, model.predict_proba(NEW)) < estimate.log_loss_interval[1]
    assert estimate.guessing == pytest.approx(tuple(curve.iloc[0][["accuracy", "auc", "log_loss"]]), abs=1e-4)
    assert curve.auc[curve.cost == estimate.cost].item() == pytest.approx(estimate.auc, abs=1e-4)
    assert ((curve.auc_low <= curve.auc) & (curve.auc <= curve.auc_high)).all()


@pytest.mark.parametrize("classes", [2, 4])
def test_evaluation_agrees_with_scikit_learn(classes):
    (table, labels), (new, truth) = blobs(200, 3, classes, apart=1), blobs(500, 3, classes, apart=1, seed=1)
    decisions = GaussianBayes().fit(table, labels).decide(new.round())  # rounding makes ties
    found = Evaluation(truth, decisions, np.unique(labels)).overall()
    scores = decisions.proba[:, 1] if classes == 2 else decisions.proba
    assert found["auc"].value == pytest.approx(roc_auc_score(truth, scores, multi_class="ovr"))
    assert found["log_loss"].value == pytest.approx(log_loss(truth, decisions.proba))


@pytest.mark.parametrize("copies", [1, 5])
def test_the_auc_interval_covers_the_truth(copies):
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(150), copies)
    covered = []
    for _ in range(300):
        truth = (np.arange(150) < 25)[group] * 1
        proba = 1 / (1 + np.exp(np.outer(rng.normal(size=150)[group] + 1.19 * truth, [1, -1])))  # an AUC of 0.8
        auc, count = compute_aucs(proba, np.arange(group.size)[None], truth, np.ones(group.size), group)
        interval = compute_auc_interval(auc.item(), count.item())
        covered.append(interval.low <= 0.8 <= interval.high)
    assert 0.93 <= np.mean(covered) <= 0.99


@needs_shared
@pytest.mark.filterwarnings("ignore::suffice.SufficeWarning")
@pytest.mark.parametrize("name", ["heart_cleveland", "pima"])
def test_the_plan_hardly_depends_on_the_seed(name):
    table, prices = pd.read_csv(SHARED / f"data/tables/{name}.csv.gz"), SHARED / f"data/tables/{name}.costs.csv"
    labels = table.pop("label")
    fits = (SequentialClassifier(prices, random_state=seed).fit(table, labels) for seed in range(10))
    decided = [own.decide(table) for own in fits]
    costs = [own.cost.mean() for own in decided]
    assert max(costs) <= 1.3 * min(costs)
    assert np.mean([np.mean(one.label != other.label) for one, other in combinations(decided, 2)]) <= 0.05


def test_a_model_that_can_learn_its_rows_by_heart_still_keeps_the_tolerance():
    def clusters(rows, seed):
        rng = np.random.default_rng(seed)
        cluster = rng.integers(40, size=rows)
        return np.random.default_rng(9).normal(size=(40, 24))[cluster] + rng.normal(0, 0.7, (rows, 24)), cluster % 2

    fitted, (new, truth) = SequentialClassifier(evidence="distilled").fit(*clusters(200, 0)), clusters(4000, 1)
    default, best = (roc_auc_score(truth, own.predict_proba(new)[:, 1]) for own in (fitted, fitted.at(budget=24)))
    assert default > best - 0.015


def test_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X[:1000].assign(label=y[:1000]).to_csv("train.csv", index=False)
    NEW[:2000].assign(label=TRUTH[:2000]).to_csv("test.csv", index=False)
    fit = run("fit train.csv --label label --objective auc --budget 4 -o model").out
    assert f"{suffice.load('model').estimate_.auc:.3f} (" in fit
    assert figure("always guessing", fit) == pytest.approx(100 * np.mean(y[:1000] == "good"))
    assert "--threshold" in fit
    shown = run("evaluate model test.csv --threshold bad=0.1 --by region").out
    plan = suffice.load("model").at(threshold={"bad": 0.1})
    assert figure("AUC", shown) == pytest.approx(
        roc_auc_score(BAD[:2000], plan.predict_proba(NEW[:2000])[:, 0]), abs=6e-4
    )
    east = (NEW.region == "e")[:2000]
    said, bad = plan.predict(NEW[:2000])[east] == "bad", BAD[:2000][east]
    line = next(line for line in shown.splitlines() if line.startswith("e "))
    assert f"{said[bad].mean():.1%} (" in line
    assert f"{bad[said].mean():.1%} (" in line
    compared = run("compare train.csv --methods fisher,bayes").out
    assert all(text in compared for text in ("AUC", "log loss", "always guessing"))


def test_a_plan_that_is_no_better_than_guessing_says_so_first(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    NEW[:600].assign(label=y[:600]).to_csv("noise.csv", index=False)
    suffice.save(model, "model")
    for command in ("fit noise.csv --label label -o noise", "evaluate model noise.csv"):
        assert run(command).out.startswith("This plan is no better than guessing")
    assert "no better than guessing" in repr(suffice.load("noise"))
    assert "guessing" not in repr(model.plan_)
