"""An imitation's answers are those of one model, called as it was fitted, on values that were really acquired."""

import json
from dataclasses import replace
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import suffice
from suffice import SufficeError, SufficeWarning
from suffice.cli import main
from suffice.data.columns import Columns
from suffice.plans.imitation.scorer import scores_of
from suffice.plans.imitation.synthetic_rows import generate_rows
from suffice.training.imitation import learner

pytestmark = pytest.mark.filterwarnings("ignore::suffice.SufficeWarning")
FEATURES = ["income", "debt", "age"]


def create_table(row_count, seed, categories=(30, 10, 20)):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, 3)).round(3), columns=FEATURES)
    codes = rng.integers(3, size=row_count)
    table.insert(1, "branch", pd.Categorical.from_codes(codes, pd.Index(categories)))
    margin = table[FEATURES] @ [2, -1, 0.3] + np.array([1, -1.5, 0])[codes]
    return table, (margin > rng.logistic(size=row_count)).to_numpy(int)


def fit_lightgbm(table, labels):
    return lightgbm.LGBMClassifier(n_estimators=25, num_leaves=8, verbose=-1, n_jobs=1).fit(table, labels)


def fit_xgboost(table, labels):
    return xgboost.XGBClassifier(n_estimators=10, max_depth=3, enable_categorical=True, n_jobs=1).fit(table, labels)


def compute_cli_scores(table, scorer, *options):
    table.to_csv("cases.csv", index=False)
    assert main(["imitate", "cases.csv", "--scorer", scorer, "-o", "plan.suffice", "--jobs", "1", *options]) == 0
    arguments = ["plan.suffice", "cases.csv", "--scorer", scorer, "--agreement", "0.9999", "-o", "out.csv"]
    assert main(["predict", *arguments]) == 0
    return pd.read_csv("out.csv").score


@pytest.fixture(autouse=True)
def use_short_fits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(learner, "_EFFORT", 0.2)
    monkeypatch.setattr(learner, "_SYNTHETIC_ROWS", 3000)


@pytest.fixture(scope="module")
def model():
    return fit_lightgbm(*create_table(1500, 0))


@pytest.fixture(scope="module")
def plan(model):
    """In training, only `age` has missing values."""
    table = create_table(2400, 1)[0]
    table.loc[::7, "age"] = np.nan
    return suffice.imitate(model, table, agreement=0.98, n_jobs=1)


@pytest.mark.parametrize("fit_model", [fit_lightgbm, fit_xgboost])
@pytest.mark.parametrize(
    "categories",
    [["zé", "a", "üb"], ["07", "1", "003"], *(np.array([30, 10, 20], f"{k}{n}") for k in "iu" for n in (1, 2, 4, 8))],
)
def test_boosters_get_their_training_categories(fit_model, categories):
    table, labels = create_table(300, 0, categories)
    fitted = fit_model(table, labels)
    text = table.branch.astype(str)
    for column in (text, text.astype("category"), table.branch.astype(object).infer_objects()):
        np.testing.assert_array_equal(scores_of(fitted, table.assign(branch=column))[1], fitted.predict_proba(table))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("lightgbm", []),
        ("lightgbm", ["--categorical", "branch"]),
        ("ordered", ["--categorical", "branch"]),
        ("codes", ["--categorical", "branch"]),
        ("xgboost", []),
    ],
)
def test_model_files_with_integer_categories(kind, options):
    table, labels = create_table(300, 0)
    branch = {"ordered": table.branch.cat.as_ordered(), "codes": table.branch.astype(int)}.get(kind, table.branch)
    table = table.assign(branch=branch)
    fitted = (fit_xgboost if kind == "xgboost" else fit_lightgbm)(table, labels)
    path = "model.ubj" if kind == "xgboost" else "model.txt"
    getattr(fitted, "booster_", fitted).save_model(path)
    np.testing.assert_allclose(compute_cli_scores(table, path, *options), fitted.predict_proba(table)[:, 1], atol=1e-6)


@pytest.mark.parametrize(("dtype", "options"), [(int, ["--categorical", "branch"]), (str, [])])
def test_a_pickled_encoder_gets_its_training_types(dtype, options):
    table, labels = create_table(300, 0)
    table = table.astype({"branch": dtype})
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["branch"]), remainder="passthrough")
    joblib.dump(fitted := make_pipeline(encoder, LogisticRegression()).fit(table, labels), "model.joblib")
    expected = fitted.predict_proba(table)[:, 1]
    np.testing.assert_allclose(compute_cli_scores(table, "model.joblib", *options), expected, atol=1e-6)


def test_early_stopped_boosters_use_their_best_iteration():
    table, labels = create_table(400, 0)
    train, validation = (table[:200], labels[:200]), (table[200:], labels[200:])
    xgb = xgboost.XGBClassifier(early_stopping_rounds=20, enable_categorical=True, n_jobs=1)
    xgb.fit(*train, eval_set=[validation], verbose=False).save_model("model.json")
    lgb = lightgbm.train(
        {"objective": "binary", "learning_rate": 0.5, "verbose": -1, "num_threads": 1, "early_stopping_round": 20},
        lightgbm.Dataset(*train),
        valid_sets=[lightgbm.Dataset(*validation)],
        keep_training_booster=True,
    )
    lgb.save_model("model.txt")
    assert xgb.best_iteration + 1 < xgb.get_booster().num_boosted_rounds() and lgb.best_iteration < lgb.num_trees()
    for booster in (xgb.get_booster(), xgboost.Booster(model_file="model.json")):
        np.testing.assert_array_equal(scores_of(booster, table)[1][:, 0], xgb.predict_proba(table)[:, 1])
    expected = lgb.predict(table, num_iteration=lgb.best_iteration)
    for booster in (lgb, lightgbm.Booster(model_file="model.txt")):
        np.testing.assert_array_equal(scores_of(booster, table)[1][:, 0], expected)


def test_unknown_categories_are_refused(model):
    table, labels = create_table(300, 0)
    document = json.loads(fit_xgboost(table, labels).get_booster().save_raw("json"))
    del document["learner"]["gradient_booster"]["model"]["cats"]  # as XGBoost 3.0 wrote it
    Path("old.json").write_text(json.dumps(document | {"version": [3, 0, 0]}))
    ordered = fit_lightgbm(table.assign(branch=table.branch.cat.as_ordered()), labels)
    text = table.assign(branch=table.branch.cat.rename_categories(["x", "y", "z"]))
    for scorer, cases, message in [
        (xgboost.Booster(model_file="old.json"), table, r"'branch'.*stores no categories.*FILE.py:NAME"),
        (ordered, table.astype({"branch": int}), "does not record which.*--categorical"),
        (model, text, "fitted on the categories"),
        (fit_lightgbm(table.astype({"branch": int}), labels), text, "fitted on numbers"),
    ]:
        with pytest.raises(SufficeError, match=message):
            suffice.imitate(scorer, cases)


def test_a_saved_plan_accepts_only_its_model(model, plan, capsys):
    suffice.save(plan, "plan.suffice")
    loaded = suffice.load("plan.suffice").at(agreement=0.95)
    assert loaded.with_model(model.booster_).with_model(None).with_model(model).model is model
    retrained = fit_lightgbm(*create_table(1500, 2))
    for other in (retrained, lambda table: table["absent"], lambda table: np.ones(len(table))):
        with pytest.raises(SufficeError, match=r"suffice\.certify_plan"):
            loaded.with_model(other)
    retrained.booster_.save_model("retrained.txt")
    create_table(5, 3)[0].to_csv("cases.csv", index=False)
    assert main(["predict", "plan.suffice", "cases.csv", "--scorer", "retrained.txt"]) != 0
    assert "suffice certify" in " ".join(capsys.readouterr().err.split())


def test_with_fingerprint_binds_another_model(model, plan):
    table, labels = create_table(1500, 2)
    retrained = fit_lightgbm(table.iloc[:, ::-1], labels)
    rebound = replace(plan, original=plan.original.with_fingerprint(retrained, plan.columns))
    scores = rebound.with_model(retrained).at(agreement=0.9999).decide(table).score
    np.testing.assert_array_equal(scores, retrained.predict_proba(table.iloc[:, ::-1])[:, 1])
    with pytest.raises(SufficeError, match="not the model"):
        rebound.with_model(model)
    unbound = replace(plan, original=plan.original.with_fingerprint(None, plan.columns))
    assert unbound.with_model(retrained).model is retrained
    with pytest.raises(SufficeError, match="has the classes"):
        plan.original.with_fingerprint(fit_lightgbm(table, labels + 1), plan.columns)
    with pytest.raises(SufficeError, match="'age', which the plan never acquires"):
        replace(plan.original, needed=table.columns != "age").with_fingerprint(retrained, plan.columns)


def test_a_model_may_reject_synthetic_rows(plan):
    def score_valid_rows(table):
        if (table.debt > 1).any():
            raise ValueError("debt is above 1")
        return expit(table.income)

    original = plan.original.with_fingerprint(score_valid_rows, plan.columns)
    original.check_model(score_valid_rows, plan.columns)
    with pytest.raises(SufficeError, match="scores differ"):
        original.check_model(lambda table: score_valid_rows(table) / 2, plan.columns)
    with pytest.warns(SufficeWarning, match="accept any model"):
        assert not original.with_fingerprint(lambda table: table["absent"], plan.columns).fingerprint.size


def test_synthetic_rows_are_stable():
    """Every saved fingerprint depends on them."""
    columns = Columns(("a", "b"), {"b": ("x", "y", "")}, True, low=np.array([0, np.nan]), high=np.array([15, np.nan]))
    rows = generate_rows(columns, np.ones(2, bool), ("int64", "str"))
    assert rows.a[:6].tolist() == [8, 11, 9, 8, 6, 10]
    assert set(rows.b.dropna()) == {"x", "y"} and rows[:224].notna().all(axis=None) and rows.isna().any().all()


@pytest.mark.parametrize("name", ["income", "branch"])
def test_a_failed_lookup_does_not_change_decisions_silently(model, plan, name):
    table = create_table(1500, 4)[0]
    outage = table.assign(**{name: None})
    decisions = plan.decide(outage)
    is_decided = decisions.reason != "undecided"
    assert np.mean(is_decided & (decisions.label != model.predict(table))) <= 0.02
    assert not (decisions.reason == "model").any() and not decisions.covered[~is_decided].any()
    fetched = plan.run(lambda feature, keys: outage.loc[keys, feature], rows=outage.index)
    assert fetched.reason.tolist() == decisions.reason.tolist()
    assert [plan.run(row.get).reason for _, row in outage[:40].iterrows()] == decisions.reason[:40].tolist()
    with pytest.raises(SufficeError, match=r"lack a value.*decide"):
        plan.predict(outage)


def test_missing_values_as_in_training_reach_the_model(model, plan):
    table = create_table(200, 4)[0].assign(age=np.nan)
    assert not (plan.decide(table).reason == "undecided").any()
    np.testing.assert_array_equal(plan.at(agreement=0.9999).decide(table).score, model.predict_proba(table)[:, 1])


def test_predict_returns_no_guess(model, plan, capsys):
    table = create_table(40, 4)[0]
    exact = plan.at(agreement=0.9999)
    np.testing.assert_array_equal(exact.predict(table), model.predict(table))
    with pytest.raises(SufficeError, match=r"40 of 40 cases are undecided.*with_model.*decide"):
        exact.with_model(None).predict(table)
    suffice.save(exact, "plan.suffice")
    table.to_csv("cases.csv", index=False)
    assert main(["predict", "plan.suffice", "cases.csv", "-o", "out.csv"]) == 0
    assert pd.read_csv("out.csv")[["label", "probability"]].isna().all(axis=None)
    assert "--scorer" in capsys.readouterr().err


@pytest.mark.parametrize("is_array", [False, True])
def test_lazy_predict_returns_no_guess(model, plan, is_array):
    dask_frame, dask_array = pytest.importorskip("dask.dataframe"), pytest.importorskip("dask.array")
    table = create_table(40, 4)[0]
    lazy = dask_array.from_array(table.to_numpy(float), 20) if is_array else dask_frame.from_pandas(table, 2)
    exact = plan.at(agreement=0.9999)
    np.testing.assert_array_equal(exact.predict(lazy).compute(scheduler="sync"), model.predict(table))
    with pytest.raises(SufficeError, match="with_model"):
        exact.with_model(None).predict(lazy).compute(scheduler="sync")
