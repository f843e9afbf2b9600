import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

import suffice
from suffice import SufficeError, SufficeWarning
from suffice.cli import main
from suffice.training.imitation import learner

NUMBERS = [f"x {place}" for place in range(8)]


def applicants(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 8)).round(3), columns=NUMBERS)
    X["job"] = pd.Categorical(rng.choice(["none", "clerk", "boss"], rows), ["none", "clerk", "boss"])
    odds = -2 + X[NUMBERS] @ 0.6 ** np.arange(-1, 7) + (X.job == "none")
    return X, np.where(rng.random(rows) < expit(odds), "bad", "good")


X, y = applicants(6000, 0)
NEW = applicants(10_000, 1)[0]


@pytest.fixture(autouse=True)
def quickly(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(learner, "_EFFORT", 0.4)
    monkeypatch.setattr(learner, "_SYNTHETIC_ROWS", 20_000)


@pytest.fixture(scope="module")
def model():
    return lightgbm.LGBMClassifier(n_estimators=60, num_leaves=8, verbose=-1, n_jobs=1).fit(X, y)


@pytest.fixture(scope="module")
def plan(model):
    return suffice.imitate(model, X, threshold={"bad": 0.3})


def decided(model, table):
    return np.where(model.predict_proba(table)[:, 0] >= 0.3, "bad", "good")


def test_it_keeps_its_promise_for_less_and_knows_its_cost(model, plan):
    decisions = plan.decide(NEW)
    assert np.mean(decisions.label == decided(model, NEW)) >= 0.99
    assert decisions.cost.mean() < 4 and plan.estimate_.cost == pytest.approx(decisions.cost.mean(), rel=0.12)
    assert "gives the model's decision in at least 99% of new cases" in str(plan.promise_)
    assert plan.estimate_.usage.sum() == pytest.approx(plan.estimate_.cost)


def test_the_score_is_estimated_with_an_honest_interval(model, plan):
    decisions, score = plan.decide(NEW), model.predict_proba(NEW)[:, 0]
    low, high = decisions.score_interval.T
    assert 0.92 < np.mean((low <= score) & (score <= high)) < 0.99
    assert np.abs(decisions.score - score).mean() < 0.3 * np.abs(score - score.mean()).mean()


def test_any_agreement_can_be_reached(model, plan):
    decisions = plan.at(agreement=0.99999).decide(NEW)
    assert (decisions.label == decided(model, NEW)).all() and (decisions.reason == "model").all()
    np.testing.assert_array_equal(decisions.score, model.predict_proba(NEW)[:, 0])


def test_flags_are_kept(model, plan):
    flagged = decided(model, NEW) == "bad"
    careful = plan.at(agreement=0.9, min_recall=0.98)
    assert np.mean(careful.predict(NEW)[flagged] == "bad") >= 0.98
    assert careful.estimate_.cost < 4.5 and "98% of the model's answers 'bad'" in str(careful.promise_)


@pytest.fixture(scope="module")
def doubtful():
    """A model whose product of two values leaves the plan in doubt."""

    def score(table):
        return expit(table["x 0"] + np.sin(40 * table["x 1"].fillna(0) * table["x 2"].fillna(0)) + (table.job == "x"))

    table = X.astype({"job": object})
    return score, suffice.imitate(score, table, {name: 1 + place for place, name in enumerate(X)}, threshold=0.7)


def test_without_the_model_a_case_in_doubt_is_undecided_with_all_values_bought(doubtful):
    score, plan = doubtful
    suffice.save(plan, "plan.suffice")
    loaded = suffice.load("plan.suffice")
    alone, helped = loaded.decide(NEW), plan.decide(NEW)
    left = alone.reason == "undecided"
    assert 0.1 < left.mean() < 0.7 and (left == (helped.reason == "model")).all()
    assert alone.measured[left].all() and (alone.cost == helped.cost).all()
    assert (helped.label[left] == (score(NEW)[left] >= 0.7)).all()
    np.testing.assert_array_equal(loaded.with_model(score).predict(NEW), helped.label)
    assert plan.estimate_.cost == pytest.approx(helped.cost.mean(), rel=0.12)


@pytest.mark.filterwarnings("ignore::suffice.SufficeWarning")
@pytest.mark.parametrize("keeps_model", [True, False])
def test_live_cases_and_batches_agree(doubtful, keeps_model):
    score, plan = doubtful
    plan = plan.at(audit=0.2).with_model(score if keeps_model else None)
    new = NEW[:60].astype({"job": object}).mask(np.random.default_rng(0).random((60, 9)) < 0.03)
    new.loc[::3, "job"] = "x"
    table = plan.decide(new, keys=new.index)
    batch = plan.run(lambda name, keys: new.loc[keys, name], rows=new.index)
    live = [plan.run(row.get, key=key) for key, row in new.iterrows()]
    for name in ("label", "reason", "cost", "audited", "score"):
        expected = pytest.approx(getattr(table, name).tolist(), nan_ok=True)
        assert getattr(batch, name).tolist() == expected
        assert [getattr(own, name) for own in live] == expected
    asked = table.reason == "model"
    assert asked.any() == keeps_model
    np.testing.assert_allclose(table.score[asked], score(new)[asked])  # it saw the category that the plan lacks


def test_the_monitor_tests_the_agreement_on_audits(doubtful):
    score, plan = doubtful
    plan = plan.at(audit=0.2)
    plan.decide(NEW, keys=NEW.index, log="sound.csv")
    assert suffice.monitor(plan, "sound.csv").alarms == ()
    plan.with_model(None).decide(NEW, keys=NEW.index, log="alone.csv")
    assert suffice.monitor(plan, "alone.csv", 1 * (score(NEW) >= 0.7)).alarms == ()
    assert "contradicts the promise" in suffice.monitor(plan, "alone.csv", 1 * (score(NEW) >= 0.3)).alarms[0]


def test_logged_scores_are_enough_in_any_units(model):
    def points(table):
        return 600 + 50 * model.predict(table, raw_score=True)

    with pytest.raises(SufficeError, match="not probabilities"):
        suffice.imitate(points(X), X)
    decisions = suffice.imitate(points(X), X, threshold=650, agreement=0.97).decide(NEW)
    assert np.mean((decisions.label == (points(NEW) >= 650)) | (decisions.reason == "undecided")) >= 0.97
    assert decisions.cost.mean() < 4


def test_more_than_two_classes():
    grade = np.digitize(X["x 0"] + 0.5 * X["x 1"] + 0.2 * X["x 2"], [-0.5, 1])
    model = LogisticRegression().fit(X[NUMBERS].to_numpy(), np.array(["c", "a", "b"])[grade])
    decisions = suffice.imitate(model, X[NUMBERS].to_numpy(), agreement=0.97).decide(new := NEW[NUMBERS].to_numpy())
    assert np.mean(decisions.label == model.predict(new)) >= 0.97 and decisions.cost.mean() < 4


def pipeline():
    encoder = make_column_transformer((OneHotEncoder(), ["job"]), remainder="passthrough")
    return make_pipeline(encoder, LogisticRegression()).fit(X, y)


def xgboost_booster():
    data = xgboost.DMatrix(X, y == "good", enable_categorical=True)
    return xgboost.train({"objective": "binary:logistic", "max_depth": 2, "nthread": 1}, data, 8)


@pytest.mark.parametrize("kind", ["pipeline", "lightgbm", "xgboost", "margins", "labels"])
def test_each_kind_of_model_gets_its_own_columns(model, kind):
    own, answers = {
        "pipeline": lambda: (own := pipeline(), own.predict(NEW)),
        "lightgbm": lambda: (model.booster_, model.predict(NEW) == "good"),
        "xgboost": lambda: (own := xgboost_booster(), own.inplace_predict(NEW) > 0.5),
        "margins": lambda: (own := LinearSVC().fit(X[NUMBERS], y), own.predict(NEW[NUMBERS])),
        "labels": lambda: (
            lambda table: np.where(table["x 0"] > 1, "no", "yes"),
            np.where(NEW["x 0"] > 1, "no", "yes"),
        ),
    }[kind]()
    plan = suffice.imitate(own, X.iloc[:1500, ::-1].assign(extra=X["x 0"] * 2), agreement=0.95)
    new = NEW.assign(extra=NEW["x 0"] * 2)
    assert np.mean(plan.predict(new) == answers) >= 0.95
    exact = plan.at(agreement=0.9999).decide(new)
    assert (exact.label == answers).all()
    if kind == "xgboost":
        assert (exact.cost == len(own.get_score())).all() and len(own.get_score()) < 9


def test_a_model_that_cannot_take_a_category_loses_only_that_case():
    plan = suffice.imitate(pipeline(), X[:300], agreement=0.999)
    new = NEW[:3].astype({"job": object})
    new.loc[1, "job"] = "pilot"
    with pytest.warns(SufficeWarning, match="could not score"), pytest.warns(SufficeWarning, match="not seen"):
        assert plan.decide(new).reason.tolist() == ["model", "undecided", "model"]


def test_refusals_name_the_cause(model, plan):
    tuned = FixedThresholdClassifier(LogisticRegression(), threshold=0.8).fit(X[NUMBERS], y)
    for call, cause in [
        (lambda: suffice.imitate(model, X.drop(columns="job")), "reads 'job'"),
        (lambda: suffice.imitate(LogisticRegression(), X[NUMBERS]), "could not score"),
        (lambda: suffice.imitate(model, X, threshold=2), "for every row"),
        (lambda: suffice.imitate(model, X, threshold={"ill": 0.2}), "'ill'"),
        (lambda: suffice.imitate(model, X, agreement=99), "agreement is 99"),
        (lambda: suffice.imitate(np.zeros(7), X), "one for each row"),
        (lambda: suffice.imitate("model.txt", X), "is a str"),
        (lambda: suffice.imitate(tuned, X), "Give its threshold"),
        (lambda: suffice.imitate(lambda table: np.random.default_rng().random(len(table)), X), "differently"),
        (lambda: plan.at(max_cost=3), "does not apply"),
    ]:
        with pytest.raises(SufficeError, match=cause):
            call()


@pytest.mark.parametrize("source", ["model.txt", "model.json", "model.joblib", "model.py:score", None])
def test_the_command(model, source, tmp_path, capsys):
    model.booster_.save_model("model.txt")
    (booster := xgboost_booster()).save_model("model.json")
    joblib.dump(model, "model.joblib")
    (tmp_path / "model.py").write_text("def score(table):\n    return (table['x 0'] + 5) / 10\n")
    risk = model.predict_proba(X[:600])[:, 1]
    X[:600].assign(id=range(600), **({} if source else {"risk": risk})).to_csv("past.csv", index=False)
    NEW[:200].to_csv("new.csv", index=False)
    given = ["--scorer", source] if source else []
    assert main(["imitate", "past.csv", *(given or ["--scores", "risk"]), "--threshold", "0.6", "-o", "p.suffice"]) == 0
    assert "gives the model's decision in at least 99%" in capsys.readouterr().out
    assert main(["predict", "p.suffice", "new.csv", *given, "--agreement", "0.9999", "-o", "out.csv"]) == 0
    out = pd.read_csv("out.csv")
    scores = {"model.json": booster.inplace_predict(NEW[:200]), "model.py:score": (NEW["x 0"][:200] + 5) / 10}
    if source:
        np.testing.assert_allclose(out.score, scores.get(source, model.predict_proba(NEW[:200])[:, 1]), atol=1e-5)
    else:
        assert out.label.isna().all() and (out.reason == "undecided").all()
