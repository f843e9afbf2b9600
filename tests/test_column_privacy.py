"""No column metadata, in a model file or a pickle, describes fewer than ten rows."""

import pickle
import warnings
import zipfile
from dataclasses import replace
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from samples import blobs
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from test_cli import run

import suffice
from suffice import DAIDClassifier, GaussianBayes, SequentialClassifier, SufficeError, SufficeWarning
from suffice.data.legend import Spread
from suffice.data.ranges import estimate_range
from suffice.data.sketch import TableSketch, assign_buckets, hash_rows
from suffice.storage.migrated_columns import redact_columns, redact_original
from suffice.web.api import about_case, about_plan

pytestmark = pytest.mark.filterwarnings("ignore::suffice.SufficeWarning")
MODELS = Path(__file__).parent / "models"
RARE_WARNING = "rare or not seen in training"


def create_table(row_count=600, seed=0):
    """A tenth of the rows have one of 20 rare conditions, and most of those rows are ill."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, 2)).round(3), columns=["x0", "x1"])
    condition = rng.choice(["healthy", "asthma"], row_count).astype(object)
    condition[::10] = [f"Syndrome{index % 20}" for index in range(len(condition[::10]))]
    log_odds = table.x0 + table.x1 + np.select([condition == "healthy", condition == "asthma"], [-2, 1], 5)
    return table.assign(condition=condition), np.where(log_odds > rng.logistic(size=row_count) / 2, "ill", "well")


def serialize(model, directory):
    """Return the bytes of the pickle and of all members of the model file."""
    suffice.save(model, directory / "model.suffice")
    with zipfile.ZipFile(directory / "model.suffice") as archive:
        return pickle.dumps(model) + b"".join(map(archive.read, archive.namelist()))


@pytest.fixture(scope="module")
def model():
    """Its plan asks for `condition` first."""
    with warnings.catch_warnings(action="ignore"):
        return SequentialClassifier({"x0": 1, "x1": 1, "condition": 0.01}, evidence="linear").fit(*create_table())


@pytest.fixture
def rare_cases():
    return pd.DataFrame({"x0": -0.5, "x1": 0.1, "condition": ["Syndrome3", "never seen", None, ""]})


@pytest.mark.parametrize(
    "estimator",
    [
        SequentialClassifier(),
        GaussianBayes(),
        suffice.SPRTClassifier(),
        DAIDClassifier(),
        suffice.AutomatonClassifier(),
        suffice.LinearClassifier(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_rare_categories_are_not_stored(estimator, tmp_path):
    content = serialize(estimator.fit(*create_table()), tmp_path)
    assert b"asthma" in content
    assert b"Syndrome" not in content


def test_a_category_needs_ten_rows():
    table, labels = blobs(200)
    table["colour"] = ["teal"] * 9 + ["mauve"] * 10 + ["red"] * 181
    assert GaussianBayes().fit(table, labels).plan_.columns.categories == {"colour": ("mauve", "red", "")}


def test_a_category_needs_ten_groups(tmp_path):
    table, labels = create_table()
    patients = np.arange(600) // 12
    table["patient"] = [f"Person{index}" for index in patients]
    content = serialize(GaussianBayes().fit(table, labels, patients), tmp_path)
    assert b"asthma" in content
    assert b"Person" not in content
    with pytest.warns(SufficeWarning, match="stores the values of 'patient'.*groups"):
        GaussianBayes().fit(table, labels)


def test_a_category_in_most_of_a_few_groups_is_named():
    table, labels = create_table()
    fitted = GaussianBayes().fit(table, labels, np.arange(600) // 100)
    assert fitted.plan_.columns.choices("condition") == ("asthma", "healthy")


@pytest.mark.parametrize("red_count", [10, 13])
def test_a_tiny_table_fits(red_count):
    table = pd.DataFrame({"colour": ["red"] * red_count + ["blue"] * (20 - red_count)})
    labels = (table.colour == "red").to_numpy()
    assert GaussianBayes().fit(table, labels).predict(table).tolist() == labels.tolist()


def test_a_column_of_only_rare_categories_is_reported():
    table, labels = blobs(18, classes=2)
    with pytest.warns(SufficeWarning, match="No category of 'colour' has 10 rows"):
        GaussianBayes().fit(table.assign(colour=["red", "blue"] * 9), labels)


def test_an_unknown_value_is_measured_as_the_rare_level(model, rare_cases):
    with pytest.warns(SufficeWarning, match=f"'Syndrome3', 'never seen', {RARE_WARNING}"):
        decisions = model.decide(rare_cases)
    assert decisions.measured[:, 2].tolist() == [True, True, False, False]
    assert decisions.failed[:, 2].tolist() == [False, False, True, True]
    assert decisions.label[:2].tolist() == ["ill", "ill"]
    fetched = model.run(lambda feature, keys: rare_cases.loc[keys, feature], rows=4)
    np.testing.assert_array_equal(fetched.proba, decisions.proba)


def test_a_live_case_accepts_a_rare_value_and_keeps_its_text(model, rare_cases):
    case = model.start()
    assert "''" not in str(case.explain())
    with pytest.warns(SufficeWarning, match=f"'Syndrome3', {RARE_WARNING}"):
        case.tell("condition", "Syndrome3")
    decision = case.run(rare_cases.loc[0].get)
    np.testing.assert_allclose(decision.proba, model.predict_proba(rare_cases)[0])
    assert decision.cost == pytest.approx(model.decide(rare_cases).cost[0])
    step = about_case(model.resume(case.to_json()))["steps"][0]
    assert (step["value"], step["used"]) == ("Syndrome3", True)
    assert RARE_WARNING in step["warning"]
    assert case.log().condition.tolist() == ["Syndrome3"]
    with warnings.catch_warnings(action="error"):
        case.tell("condition", "asthma")
    assert case.decision.steps[0].value == "asthma"


def test_the_api_and_chart_do_not_list_the_rare_level(model):
    feature = about_plan(model.plan_, "model", None)["features"][2]
    assert feature["categories"] == ("asthma", "healthy")
    assert [choice["value"] for choice in feature["choices"]] == ["asthma", "healthy"]
    assert feature["has_rare_values"]
    table, _ = create_table()
    chart = GaussianBayes().fit(table, table.condition.str.startswith("Syndrome")).chart(2)
    assert "condition is other than asthma or healthy?" in chart.text()


def test_rare_values_at_their_training_rate_raise_no_alarm(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    suffice.save(model, "model")
    table, _ = create_table(3000, seed=1)
    model.decide(table, log="usual.csv")
    assert pd.read_csv("usual.csv").condition.tolist() == table.condition.tolist()
    assert "is ''" not in run("monitor model usual.csv").out
    model.decide(table.assign(condition=table.condition.str[::-1]), log="recoded.csv")
    assert "- 'condition' is 'asthma': 0.0%" in run("monitor model recoded.csv", 3).out


def test_a_user_estimator_gets_numeric_codes_for_a_pooled_column():
    table, labels = blobs(200)
    values = np.column_stack([table, np.r_[7, 8, np.arange(198) % 2]])
    fitted = SequentialClassifier(estimator=LogisticRegression(), evidence="linear", categorical=[5])
    assert np.mean(fitted.fit(values, labels).predict(values) == labels) > 0.8


@pytest.fixture(scope="module")
def capped():
    """A model that cannot afford `x1` and `condition`."""
    table, labels = create_table()
    table["x1"] = table.x1.mask(table.index % 7 == 0)
    estimator = GaussianBayes({"x0": 1, "x1": 9, "condition": 9}, max_cost=2, gaps="unavailable")
    with warnings.catch_warnings(action="ignore"):
        return estimator.fit(table, labels)


def test_an_unrequestable_column_keeps_only_its_name(capped, tmp_path):
    assert b"asthma" not in serialize(capped, tmp_path)
    columns = suffice.load(tmp_path / "model.suffice").columns
    assert columns.names == ("x0", "x1", "condition")
    assert np.isnan([columns.low, columns.high]).tolist() == [[False, True, True]] * 2
    assert not columns.gaps.any()
    assert list(columns.about.spreads) == ["x0"]


def test_a_column_that_only_the_folds_acquired_is_no_subgroup(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.choice(["north", "south", "east"], (200, 30))).add_prefix("region ")
    plan = SequentialClassifier(evidence="linear", max_features=3).fit(table, rng.integers(2, size=200)).plan_
    stripped = {name for name in plan.columns.names if not plan.columns.choices(name)}
    assert stripped & {plan.columns.names[feature] for feature in plan.frontier.features}
    assert not stripped & {counts.column for counts in plan.point_statistics.subgroups}
    suffice.write_report(plan, tmp_path / "report.html")


def test_an_audit_logs_an_unrequestable_column_without_a_warning(tmp_path):
    table, labels = create_table()
    fitted = GaussianBayes().fit(table.assign(condition="asthma"), labels).at(audit=1)  # constant, so never requested
    assert fitted.plan_.columns.choices("condition") == ()
    cases = table[:3].assign(condition=["asthma", "None", None])
    with warnings.catch_warnings(action="error"):
        decisions = fitted.decide(cases, log=tmp_path / "log.csv")
        fitted.start(key="live").run(cases.loc[0].get, tmp_path / "log.csv")
    assert decisions.measured[:, 2].tolist() == [True, True, False]
    logged = pd.read_csv(tmp_path / "log.csv", keep_default_na=False)
    assert logged.condition.tolist() == ["asthma", "None", "", "asthma"]


def test_a_report_splits_by_an_unrequestable_column(capped):
    table, labels = create_table(seed=1)
    table["condition"] = table.condition.where(table.condition == "asthma", "healthy")
    subgroups = {values.name: values for _, values in suffice.assess(capped, table, labels).subgroups}
    assert subgroups["condition"].tolist() == table.condition.tolist()


@pytest.mark.parametrize("sign", [1, -1])
def test_a_range_does_not_reveal_an_outlier(sign):
    values = np.random.default_rng(0).normal(size=500)
    ranges = {estimate_range(np.append(values, sign * outlier)) for outlier in (50, 5000)}
    assert len(ranges) == 1
    assert np.abs(ranges.pop()).max() < 10


def test_a_fitted_range_is_not_the_extremes():
    table, labels = blobs()
    table.loc[0, "f0"] = 777.0
    columns = GaussianBayes().fit(table, labels).plan_.columns
    assert table.f0[1:].quantile(0.98) < columns.high[0] < 20


def test_a_range_keeps_its_sign_and_needs_ten_rows_that_differ():
    positive = np.random.default_rng(0).lognormal(sigma=3, size=500)
    assert 0 < estimate_range(positive)[0] < np.quantile(positive, 0.02)
    assert estimate_range(np.append(positive, 0))[0] == 0
    assert estimate_range(np.arange(100.0) % 2) == (0, 1)
    assert np.isnan(estimate_range(np.append(np.zeros(100), 37.0))).all()


def test_a_histogram_omits_rare_values():
    table, labels = blobs()
    table["count"] = np.r_[[7] * 9, np.arange(291) % 2]
    assert Spread.of(table["count"].to_numpy(float), False).values.tolist() == [0, 1]
    with pytest.warns(SufficeWarning, match=f"count is 7, {RARE_WARNING}"):
        GaussianBayes().fit(table, labels).start({"count": 7})


@pytest.mark.parametrize("row_count", [100, 3000, 50_000])
def test_a_membership_test_on_the_sketch_is_near_chance(row_count):
    """With Gaussian noise, the signed sum of a row's bucket is monotone in the likelihood ratio."""
    rng = np.random.default_rng(0)
    scores = []
    for _ in range(max(1, 50_000 // row_count)):
        values = rng.normal(size=(2 * row_count, 4)).round(3)
        sketch = TableSketch.from_values(values[:row_count], np.arange(4), None)
        buckets, signs = assign_buckets(hash_rows(values))
        scores.append((signs * sketch.sums[buckets]).reshape(2, -1))
    members, others = np.hstack(scores)
    assert sketch.sums.size == 4096
    assert 0.5 < roc_auc_score(np.repeat([1, 0], members.size), np.r_[members, others]) < 0.54


def test_the_sketch_noise_depends_on_every_row():
    values = np.random.default_rng(0).normal(size=(100, 4))
    first, second = (TableSketch.from_values(rows, np.arange(4), None) for rows in (values, values[1:]))
    assert abs(np.corrcoef(first.sums, second.sums)[0, 1]) < 0.1


def test_the_sketch_detects_the_whole_table_and_large_overlaps():
    training, new = np.random.default_rng(0).normal(size=(2, 20_000, 4))
    small, large = (TableSketch.from_values(rows, np.arange(4), None) for rows in (training[:30], training))
    assert small.estimate_overlap(training[:30][::-1]) == 1
    assert small.estimate_overlap(new[:30]) == large.estimate_overlap(new) == 0
    assert large.estimate_overlap(np.vstack([training[:8000], new[:12_000]])) == pytest.approx(0.4, abs=0.15)


def fit_original(kind, table, labels):
    if kind == "function":
        return lambda rows: 1 / (1 + np.exp(rows.x0 + rows.condition.astype(str).str.len() - 7.5))
    if kind == "pipeline":
        encoder = make_column_transformer((OneHotEncoder(), ["condition"]), remainder="passthrough")
        return make_pipeline(encoder, LogisticRegression()).fit(table, labels)
    if kind == "lightgbm":
        settings = {"min_data_per_group": 1, "min_child_samples": 1, "cat_smooth": 0, "verbose": -1}
        return lightgbm.LGBMClassifier(n_estimators=10, n_jobs=1, **settings).fit(table, labels)
    settings = {"enable_categorical": True, "min_child_weight": 0}
    return xgboost.XGBClassifier(n_estimators=10, n_jobs=1, **settings).fit(table, labels == "well")


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [
        ("function", "str"),
        ("pipeline", "str"),
        ("pipeline", "category"),
        ("lightgbm", "category"),
        ("xgboost", "category"),
    ],
)
def test_an_imitated_model_gets_real_values_that_are_not_stored(kind, dtype, tmp_path):
    table, labels = create_table()
    table = table.astype({"condition": dtype})
    original = fit_original(kind, table, labels)
    plan = suffice.imitate(original, table, agreement=0.9999)
    assert b"Syndrome" not in serialize(plan.with_model(None), tmp_path)
    loaded = suffice.load(tmp_path / "model.suffice").with_model(original)
    expected = original(table).to_numpy() if kind == "function" else original.predict_proba(table)[:, 1]
    cases = table.astype({"condition": object})
    np.testing.assert_allclose(loaded.decide(cases).score, expected, rtol=1e-6)
    assert loaded.run(cases.loc[30].get).score == pytest.approx(expected[30])
    # An unseen value must neither fail the batch nor change the other rows.
    cases.loc[1, "condition"] = "never seen"
    decisions = loaded.decide(cases)
    assert decisions.reason[1] == ("undecided" if kind == "pipeline" else "model")
    np.testing.assert_allclose(decisions.score[2:], expected[2:], rtol=1e-6)


@pytest.mark.parametrize("kind", ["lightgbm", "xgboost"])
def test_an_imitation_strips_unread_columns_and_restores_numeric_codes(kind, tmp_path):
    table, labels = create_table()
    table["condition"] = pd.Categorical(pd.factorize(table.condition)[0] + 100)
    table["ward"] = pd.Categorical(["Oncology"] * 600)
    original = fit_original(kind, table, labels)
    plan = suffice.imitate(original, table, agreement=0.9999)
    assert b"Oncology" not in serialize(plan.with_model(None), tmp_path)
    np.testing.assert_allclose(plan.decide(table.astype(str)).score, original.predict_proba(table)[:, 1], rtol=1e-6)


def test_a_model_that_reads_category_codes_is_refused():
    table = create_table()[0].astype({"condition": "category"})

    def score_by_code(rows):
        return 1 / (1 + np.exp(rows.x0 + rows.condition.cat.codes / 10 - 2))

    with pytest.raises(SufficeError, match=r"order of the categories of 'condition'.*set_categories"):
        suffice.imitate(score_by_code, table)

    def score_with_categories(rows):
        return score_by_code(rows.assign(condition=rows.condition.cat.set_categories(table.condition.cat.categories)))

    plan = suffice.imitate(score_with_categories, table, agreement=0.9999)
    np.testing.assert_allclose(plan.decide(table).score, score_by_code(table))


def redact_plan(plan, row_count):
    policies = plan.fitted.policies
    scalings = [(policy.parts.evidence.scaling, policy.features) for policy in policies]
    requestable = np.concatenate([policy.features for policy in policies])
    columns = redact_columns(plan.fitted.columns, scalings, row_count, requestable)
    return replace(plan, fitted=replace(plan.fitted, columns=columns))


@pytest.mark.parametrize("rare_count", [1, 20])
@pytest.mark.parametrize(
    "estimator", [GaussianBayes(), SequentialClassifier(evidence="network")], ids=["bayes", "network"]
)
def test_redaction_blanks_rare_names_and_keeps_decisions(estimator, rare_count, tmp_path, monkeypatch):
    table, labels = create_table()
    if rare_count == 1:
        table["condition"] = table.condition.replace(r"Syndrome\d\d|Syndrome[1-9]", "asthma", regex=True)
    monkeypatch.setattr("suffice.training.rare_categories.MIN_CELL_ROWS", 0)  # as formats 1 and 2 were fitted
    monkeypatch.setattr("suffice.data.legend.Spread.select", lambda spread, _: spread)
    plan = estimator.fit(table, labels).plan_
    monkeypatch.undo()
    assert b"Syndrome" in serialize(plan, tmp_path)
    assert b"Syndrome" not in serialize(redact_plan(plan, len(table)), tmp_path)
    redacted = suffice.load(tmp_path / "model.suffice")
    assert redacted.columns.choices("condition") == ("asthma", "healthy")
    assert redacted.columns.about.spreads["condition"].values.size == 2
    assert redacted.columns.sketch is None
    for field in ("proba", "cost", "reason"):
        np.testing.assert_array_equal(getattr(redacted.decide(table), field), getattr(plan.decide(table), field))


def test_redaction_coarsens_the_ranges_of_an_old_file():
    columns = suffice.load(MODELS / "v2-linear.suffice").columns
    numeric = np.flatnonzero(columns.levels == 0)
    redacted = redact_columns(columns, [], 300, numeric[1:])
    assert np.isnan(redacted.high[numeric[0]])
    assert (redacted.high[numeric[1:]] > columns.high[numeric[1:]]).all()
    assert (redacted.low[numeric[1:]] < columns.low[numeric[1:]]).all()


def test_redaction_withholds_the_levels_of_an_imitated_model():
    table, labels = create_table()
    table = table.astype({"condition": "category"})
    booster = fit_original("xgboost", table, labels)
    plan = suffice.imitate(booster, table)
    old = replace(plan.original, levels={"condition": np.array(table.condition.cat.categories, object)})
    redacted = redact_original(old, plan.columns)
    assert b"Syndrome" not in pickle.dumps(redacted)
    np.testing.assert_array_equal(
        redacted.scores(booster, table, plan.columns), old.scores(booster, table, plan.columns)
    )
