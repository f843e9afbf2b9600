"""`certify_plan`: estimates and promises from new rows alone."""

import functools
import inspect
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from models.keep import table as create_kept_table
from samples import blobs
from scipy.special import expit
from scipy.stats import beta
from signal_samples import words
from sklearn.neighbors import NearestNeighbors

import suffice
from suffice import SequentialClassifier, SufficeError, certify_plan
from suffice.cli import main
from suffice.evaluation.certification import rows as certification_rows
from suffice.goals.goal import Goal
from suffice.training.imitation import learner

pytestmark = pytest.mark.filterwarnings("ignore::suffice.SufficeWarning")


def create_table(row_count, seed, separation=1.6, class_count=2):
    """A second site, with a smaller `separation`, has harder cases."""
    rng = np.random.default_rng(seed)
    y_encoded = rng.integers(class_count, size=row_count)
    means = separation * np.eye(3)[y_encoded].repeat(2, axis=1) * [1, 0.7, 1, 0.7, 1, 0.7]
    table = pd.DataFrame(rng.normal(size=(row_count, 6)) + means).add_prefix("x")
    return table, np.array(["a", "b", "c"])[y_encoded]


@functools.cache
def fit_model(class_count=2):
    return SequentialClassifier(evidence="linear").fit(*create_table(900, 0, class_count=class_count))


def reload_plan(plan, directory):
    suffice.save(plan, directory / "plan.suffice")
    return suffice.load(directory / "plan.suffice")


def assert_estimates_are_counts(plan, table, labels):
    decisions = plan.decide(table)
    assert plan.estimate_.rows == len(labels)
    assert plan.estimate_.accuracy == pytest.approx(np.mean(decisions.label == labels))
    assert plan.estimate_.cost == pytest.approx(decisions.cost.mean())


@pytest.mark.parametrize("class_count", [2, 3])
def test_without_a_goal_the_decisions_stay_and_the_estimates_are_new(class_count, tmp_path):
    model, (table, labels) = fit_model(class_count), create_table(700, 1, 0.9, class_count)
    plan = reload_plan(certify_plan(reload_plan(model, tmp_path), table, labels), tmp_path)
    assert plan.promise_ is None
    assert np.array_equal(plan.predict_proba(table), model.predict_proba(table))
    assert_estimates_are_counts(plan, table, labels)
    assert max(plan.curve_.accuracy.max(), plan.everything_.accuracy) < model.estimate_.accuracy - 0.08


def test_a_promise_rests_on_all_the_new_rows():
    table, labels = create_table(800, 1, 1.2)
    plan = certify_plan(fit_model(), table, labels, error=0.22)
    error_count = np.sum(plan.predict(table) != labels)
    assert beta.ppf(0.95, error_count + 1, 800 - error_count) <= 0.22
    assert "800 rows" in str(plan.promise_)
    assert_estimates_are_counts(plan, table, labels)
    assert plan.estimate_.cost < 4


def test_the_plans_own_promise_is_tested_again():
    model = SequentialClassifier(evidence="linear", error=0.14).fit(*create_table(1500, 0))
    assert certify_plan(model, *create_table(2000, 1)).promise_.error == 0.14
    with pytest.raises(SufficeError, match=r"error=0\.14 cannot be promised: with 2,000 rows to certify on"):
        certify_plan(model, *create_table(2000, 1, 0.8))


@pytest.mark.parametrize("goal", [{"error": 0.2}, {"min_recall": {"b": 0.85}}], ids=["error", "recall"])
def test_promises_for_another_population_are_seldom_broken(goal, monkeypatch):
    monkeypatch.setattr("suffice.evaluation.certification.certify.aggregate_plan", lambda plan, _: plan)  # for speed
    table, labels = create_table(40_000, 1000, 1.2)
    rates = []
    for seed in range(1, 31):
        try:
            is_wrong = certify_plan(fit_model(), *create_table(500, seed, 1.2), **goal).predict(table) != labels
        except SufficeError:
            continue
        rates.append(is_wrong.mean() / 0.2 if "error" in goal else is_wrong[labels == "b"].mean() / 0.15)
    assert len(rates) >= 24
    assert np.sum(np.array(rates) > 1) <= 4  # chance gives more in under 2% of runs
    assert np.median(rates) > 0.5


def test_a_certified_plan_makes_further_promises_from_the_new_rows(tmp_path):
    table, labels = create_table(1500, 1, 1.0)
    plan = reload_plan(certify_plan(fit_model(), table, labels), tmp_path)
    promised = plan.at(min_recall={"a": 0.9})
    recall = np.mean(promised.predict(table)[labels == "a"] == "a")
    assert promised.promise_.units == 1500 and recall > 0.9
    assert promised.estimate_.recall["a"] == pytest.approx(recall, abs=0.02)
    with pytest.raises(SufficeError, match="1,500 rows to certify on"):
        plan.at(error=0.12)  # which the training rows would support
    assert plan.at(budget=2).decide(table).cost.mean() <= 2
    assert certify_plan(plan, *create_table(400, 2), error=0.2).promise_.units == 400


def test_groups_are_the_units_of_the_promise():
    table, labels = create_table(900, 1)
    promise = certify_plan(fit_model(), table, labels, np.arange(900) // 6, error=0.25).promise_
    assert (promise.grouped, promise.units) == (True, 150)


def test_copies_of_a_row_count_once():
    table, labels = create_table(40, 1)
    with pytest.raises(SufficeError, match="They count as 40 independent ones"):
        certify_plan(fit_model(), pd.concat([table] * 3), np.tile(labels, 3), error=0.06)


@pytest.mark.parametrize("shares", [None, np.array([0.2, 0.8])], ids=["class_prior", "unevenly sampled fit"])
def test_estimates_have_the_right_class_shares(shares):
    """The new rows are 75% "a", where the training rows are even."""
    table, labels = create_table(12_000, 1, 0.9)
    is_kept = (labels == "a") | (np.arange(labels.size) % 3 == 0)
    table, labels, plan = table[is_kept], labels[is_kept], fit_model().plan_
    if shares is None:
        plan, expected_shares = certify_plan(plan, table, labels, class_prior={"a": 0.2}, budget=3), [0.2, 0.8]
        with pytest.raises(SufficeError, match="keeps its class_prior"):
            plan.at(class_prior={"a": 0.6})
    else:
        goal = Goal(shares=shares, budget=3)
        plan = certify_plan(plan.fitted.plan(goal, 1), table, labels)
        expected_shares = [np.mean(labels == name) for name in "ab"]
    recall = pd.Series(plan.predict(table) == labels).groupby(labels).mean()
    assert plan.estimate_.accuracy == pytest.approx(recall @ np.array(expected_shares), abs=0.02)


def test_gaps_in_the_new_rows_are_covered_and_not_charged():
    table, labels = create_table(600, 1)
    table["x0"] = table.x0.mask(np.arange(600) % 3 == 0)
    plan = certify_plan(fit_model(), table, labels)
    assert_estimates_are_counts(plan, table, labels)
    assert plan.decide(table).covered.mean() > 0.99 > fit_model().decide(table).covered.mean()


def test_a_large_table_is_sampled(monkeypatch):
    monkeypatch.setattr(certification_rows, "MAX_ROWS", 300)
    table, labels = create_table(1000, 1)
    order = np.argsort(labels)
    with pytest.warns(suffice.SufficeWarning, match="a random 300 of the 1,000 rows"):
        plan = certify_plan(fit_model(), table.iloc[order], labels[order], error=0.25)
    assert plan.promise_.units == 300
    assert plan.frontier.class_counts.min() > 120


@pytest.mark.parametrize("estimator", [suffice.SPRTClassifier(), suffice.GaussianBayes(), suffice.DAIDClassifier()])
def test_other_estimators(estimator, tmp_path):
    table, labels = create_table(600, 1, 1.3)
    model = estimator.fit(*create_table(300, 0))
    assert np.array_equal(certify_plan(model, table, labels).predict(table), model.predict(table))
    plan = reload_plan(certify_plan(model, table, labels, error=0.25), tmp_path)
    assert_estimates_are_counts(plan, table, labels)
    assert plan.promise_.units == 600
    suffice.write_report(plan, tmp_path / "report.html")
    with pytest.raises(SufficeError, match="cannot be promised"):
        certify_plan(model, table, labels, error=0.03)


def test_a_file_of_format_2(tmp_path):
    old = suffice.load(Path(__file__).parent / "models" / "v2-linear.suffice")
    table, labels = create_kept_table(400, 9)
    assert_estimates_are_counts(reload_plan(certify_plan(old, table, labels), tmp_path), table, labels)


def test_series(tmp_path):
    def create_series(count, seed):
        labels = np.arange(count) % 2
        return np.random.default_rng(seed).normal(size=(count, 1, 30)) + 0.8 * labels[:, None, None], labels

    series, labels = create_series(300, 1)
    model = suffice.EarlyClassifier().fit(*create_series(80, 0))
    plan = reload_plan(certify_plan(model, series, labels, error=0.2), tmp_path)
    assert_estimates_are_counts(plan, series, labels)
    assert plan.promise_.units == 300
    assert plan.at(error=0.3).estimate_.cost < plan.estimate_.cost


def test_speech(tmp_path):
    clips, labels = words(45, seed=1, rate=8000)
    model = suffice.EarlyClassifier(suffice.SpeechFrontEnd(8000)).fit(*words(30, rate=8000))
    plan = reload_plan(certify_plan(model, clips, labels, error=0.3), tmp_path)
    assert plan.promise_.units == 45
    assert plan.estimate_.accuracy == pytest.approx(np.mean(plan.predict(clips) == labels), abs=0.03)


def test_a_certified_plan_holds_no_rows():
    sizes = [len(pickle.dumps(certify_plan(fit_model(), *create_table(count, 1)))) for count in (1500, 15_000)]
    assert sizes[1] < 1.5 * sizes[0]


def test_the_monitor_expects_the_new_population(tmp_path):
    plan = certify_plan(fit_model(), *create_table(2000, 1, 0.7))
    for name, source in (("certified", plan), ("fitted", fit_model().plan_)):
        source.decide(create_table(2000, 2, 0.7)[0], log=tmp_path / f"{name}.csv")
        assert bool(suffice.monitor(source, tmp_path / f"{name}.csv").alarms) == (name == "fitted")


def test_interpolated_rows_are_refused():
    table, labels = create_table(300, 1)
    sources = table[labels == "b"].to_numpy()
    nearest = NearestNeighbors(n_neighbors=1).fit(sources).kneighbors()[1][:, 0]
    synthetic = sources + np.random.default_rng(0).random((len(sources), 1)) * (sources[nearest] - sources)
    table = pd.concat([table, pd.DataFrame(synthetic, columns=table.columns)])
    with pytest.raises(SufficeError, match="interpolated"):
        certify_plan(fit_model(), table, np.append(labels, ["b"] * len(sources)))


def test_bad_input_is_refused_with_its_cause(tmp_path):
    model, (table, labels) = fit_model(), create_table(200, 1)
    model.decide(table, log=tmp_path / "log.csv")
    for arguments, goal, message in [
        ((SequentialClassifier(), table, labels), {}, "needs a fitted suffice model"),
        ((model, table), {}, "Give y"),
        ((model, table, labels[1:]), {}, "one label for each"),
        ((model, table, np.r_[["z"], labels[1:]]), {}, "y has 'z'"),
        ((model, table, np.full(200, "a")), {}, "two classes or more"),
        ((model, table[:5], labels[:5]), {}, "at least 10 rows"),
        ((model, table.drop(columns="x0"), labels), {}, "x0"),
        ((model, *create_table(900, 0)), {}, "training rows"),
        ((model, pd.read_csv(tmp_path / "log.csv"), labels), {}, "a plan's log"),
        ((model, table, labels), {"eror": 0.1}, "Did you mean 'error'"),
        ((suffice.DAIDClassifier().fit(*blobs(60)), *blobs(60, seed=1)), {"budget": 2}, "takes no 'budget'"),
    ]:
        with pytest.raises(SufficeError, match=message):
            certify_plan(*arguments, **goal)


def test_the_command_writes_the_librarys_plan(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table, labels = create_table(600, 1)
    sites = np.arange(600) // 2
    suffice.save(fit_model(), "model")
    table.assign(outcome=labels, site=sites).to_csv("new.csv", index=False)
    assert main(["certify", "model", "new.csv", "--group", "site", "--error", "0.2", "-o", "certified"]) == 0
    assert "tested on 300 groups" in capsys.readouterr().out
    expected = certify_plan(fit_model(), table, labels, sites, error=0.2)
    assert suffice.load("certified").point.key == expected.point.key
    for options, message in [
        ("--label outcome --error 0.01 -o refused", "cannot be promised"),
        ("--label outcome -o model", "also an input"),
        ("--scorer model.txt -o refused", "suffice imitate"),
        ("-o refused", "Give --label"),
    ]:
        assert main(["certify", "model", "new.csv", *options.split()]) == 1
        assert message in capsys.readouterr().err
    assert not Path("refused").exists()


def score_first(table):
    return expit(2 * table.x0 - table.x2 + 0.5 * table.x1)


def score_retrained(table):
    return expit(2 * table.x0 - 1.6 * table.x2 + 0.5 * table.x3)


@pytest.fixture(scope="module")
def imitation():
    with pytest.MonkeyPatch.context() as patch:  # for speed
        patch.setattr(learner, "_EFFORT", 0.3)
        patch.setattr(learner, "_SYNTHETIC_ROWS", 10_000)
        return suffice.imitate(score_first, create_table(1500, 0)[0], agreement=0.97)


def test_an_imitation_is_certified_for_a_retrained_model(imitation, tmp_path):
    with pytest.raises(SufficeError, match="certify_plan"):
        imitation.with_model(score_retrained)
    plan = reload_plan(certify_plan(imitation, create_table(2000, 1)[0], score_retrained), tmp_path)
    assert "the model's decision in at least 97% of new cases (tested on 2,000 rows" in str(plan.promise_)
    table = create_table(20_000, 2)[0]
    decisions, scores = plan.with_model(score_retrained).decide(table), score_retrained(table)
    assert np.mean(decisions.label == (scores > 0.5)) >= 0.97 > np.mean(imitation.predict(table) == (scores > 0.5))
    assert plan.estimate_.cost == pytest.approx(decisions.cost.mean(), rel=0.05)
    assert plan.estimate_.cost < 5
    low, high = decisions.score_interval.T
    assert np.mean((low <= scores + 1e-9) & (scores <= high + 1e-9)) > 0.92
    assert plan.at(agreement=0.99).estimate_.cost > plan.estimate_.cost
    with pytest.raises(SufficeError, match="not the model that the plan imitates"):
        plan.with_model(score_first)


def test_an_imitation_takes_logged_decisions_or_its_own_model(imitation):
    table = create_table(1000, 1)[0]
    by_model = certify_plan(imitation, table, agreement=0.95)
    by_decisions = certify_plan(imitation, table, (score_first(table) > 0.5).astype(int), agreement=0.95)
    assert by_model.point.key == by_decisions.point.key
    assert (by_model.model, by_decisions.model) == (score_first, None)
    with pytest.raises(SufficeError, match="holds no model"):
        certify_plan(by_decisions, table)


def test_the_command_takes_a_scorer(imitation, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    suffice.save(imitation, "model")
    create_table(800, 1)[0].to_csv("new.csv", index=False)
    Path("scorer.py").write_text("from scipy.special import expit\n" + inspect.getsource(score_retrained))
    scorer = ["--scorer", "scorer.py:score_retrained"]
    assert main(["predict", "model", "new.csv", "-o", "results.csv", *scorer]) == 1
    assert main(["certify", "model", "new.csv", "-o", "certified", *scorer]) == 0
    assert main(["predict", "certified", "new.csv", "-o", "results.csv", *scorer]) == 0
