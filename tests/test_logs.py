"""Audits, the log, and fitting again from it."""

import json
import multiprocessing

import numpy as np
import pandas as pd
import pytest
from cli_samples import PRICES, clinic
from sklearn.metrics import roc_auc_score

import suffice
from suffice import SequentialClassifier, SufficeError, SufficeWarning
from suffice.cli import main
from suffice.web.api import about_case

FEATURES = ["age", "sex", "glucose", "insulin", "scan"]


@pytest.fixture(scope="module")
def prices(tmp_path_factory):
    path = tmp_path_factory.mktemp("prices") / "prices.csv"
    path.write_text(PRICES)
    return str(path)


@pytest.fixture(scope="module")
def plan(prices):
    table = clinic(1500, seed=0)
    return SequentialClassifier(prices, budget=8).fit(table[FEATURES], table.diagnosis).plan_


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_audits_cost_what_the_figures_say_and_change_no_answer(plan):
    new = clinic(20_000, seed=1)
    plain, audited = plan.at(tolerance=0.02), plan.at(tolerance=0.02, audit=0.1)
    before, after = plain.decide(new), audited.decide(new, keys=new.patient)
    assert after.audited.mean() == pytest.approx(0.1, abs=0.007)
    np.testing.assert_array_equal(after.proba, before.proba)
    assert after.measured[after.audited].all() and (after.cost[after.audited] == 57).all()
    np.testing.assert_array_equal(after.cost[~after.audited], before.cost[~after.audited])
    assert audited.estimate_.cost == pytest.approx(0.9 * plain.estimate_.cost + 5.7)
    np.testing.assert_allclose(audited.estimate_.usage, 0.9 * plain.estimate_.usage + 0.1)
    assert audited.curve_.cost[0] == pytest.approx(5.7)


def test_a_budget_covers_its_audits(plan):
    new = clinic(20_000, seed=1)
    assert plan.at(budget=12, audit=0.1).decide(new, keys=new.patient).cost.mean() <= 12 * 1.03
    with pytest.raises(SufficeError, match="audits and one feature"):
        plan.at(budget=5, audit=0.1)
    with pytest.raises(SufficeError, match="measures everything"):
        plan.at(max_cost=20, audit=0.1)


def test_a_key_is_audited_by_the_documented_rule(plan):
    import hashlib

    keys = [*range(200), *(f"é{own}" for own in range(200))]
    digests = (hashlib.blake2b(str(key).encode(), digest_size=8).hexdigest() for key in keys)
    expected = [int(digest, 16) <= 0.1 * 2**64 for digest in digests]
    assert plan.at(budget=12, audit=0.1).decide(clinic(400, 1), keys=keys).audited.tolist() == expected


def test_rows_without_keys_are_not_audited_by_their_place(plan):
    audited, row = plan.at(budget=40, audit=0.5), clinic(1, 1)
    assert 10 < sum(audited.decide(row).audited[0] for _ in range(80)) < 70


def test_every_interface_audits_the_same_cases_and_writes_the_same_log(plan):
    plan = plan.at(budget=25, audit=0.3)
    new = clinic(40, seed=3).set_index("patient")[FEATURES]
    new = new.mask(np.random.default_rng(0).random(new.shape) < 0.1)
    plan.decide(new, keys=new.index, log="table.csv")
    asked = []
    plan.run(
        lambda name, keys: asked.extend((key, name) for key in keys) or new.loc[keys, name],
        rows=new.index,
        log="batch.csv",
    )
    assert len(asked) == len(set(asked))
    served = []
    for key, row in new.iterrows():
        plan.run(row.get, key=key, log="live.csv")
        request = {"key": key, "measured": []}
        while name := (answer := about_case(plan.resume(json.dumps(request))))["ask"]:
            request["measured"].append({"feature": name, "value": None if pd.isna(row[name]) else row[name]})
        served.append(answer["log"])
    suffice.save(plan, "plan.suffice")
    new.to_csv("new.csv")
    assert main(["predict", "plan.suffice", "new.csv", "--id", "patient", "--log", "cli.csv", "-o", "out.csv"]) == 0
    pd.DataFrame(served).to_csv("http.csv", index=False)
    log = pd.read_csv("table.csv")
    assert 5 < log["suffice.audited"].sum() < 20 and log["suffice.failed"].notna().any()
    assert log[FEATURES].notna().to_numpy().tolist() == plan.decide(new, keys=new.index).measured.tolist()
    for other in ("batch", "live", "cli", "http"):
        pd.testing.assert_frame_equal(pd.read_csv(f"{other}.csv"), log, check_dtype=False)


def test_a_request_needs_a_key_only_under_audits_and_a_stored_case_has_one(plan):
    audited = plan.at(budget=40, audit=0.5)
    with pytest.raises(SufficeError, match="by their key"):
        audited.resume({})
    case = audited.start()
    assert audited.resume(case.to_json()).key == case.key is not None


def test_a_new_category_is_a_gap_with_a_warning_over_http_and_stays_in_the_log(plan):
    case = plan.resume({"known": {"sex": "x"}, "key": 7})
    assert "not seen in training" in about_case(case)["steps"][0]["warning"]
    assert case.run(clinic(1, 0).iloc[0].get).label in ("ill", "well")
    assert case.log().sex[0] == "x" and json.loads(case.to_json())["known"] == {"sex": "x"}


def test_text_that_a_spreadsheet_would_run_is_defused_and_read_back():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"=dip": rng.choice(["-", "+", "++"], 600), "age": rng.normal(size=600)})
    y = np.where((X["=dip"] == "++") ^ (rng.random(600) < 0.05), "+ve", "-ve")
    model = SequentialClassifier(audit=0.5, evidence="linear").fit(X, y)
    model.decide(X, keys=[f"@{row}" for row in range(600)], log="log.csv")
    log = pd.read_csv("log.csv")
    assert not log.astype(str).map(lambda cell: str(cell)[0] in "=+@").any(axis=None)
    labels = {f"@{row}": label for row, label in enumerate(y)}
    for source in (log, "log.csv"):
        status = suffice.monitor(model, source, labels)
        assert (status.alarms, status.labelled) == ((), 600)
    assert SequentialClassifier(evidence="linear").fit(log, y).plan_.columns.categories == {"=dip": ("+", "++", "-")}


def test_a_log_that_cannot_take_the_rows_is_refused_before_anything_is_bought(plan, tmp_path):
    (tmp_path / "other.csv").write_text("a,b\n1,2\n")
    for path, cause in (("other.csv", "other columns"), ("no/log.csv", "no such folder"), ("log.xlsx", "CSV")):
        with pytest.raises(SufficeError, match=cause):
            plan.run(lambda name: pytest.fail("bought"), log=path)
    assert (tmp_path / "other.csv").read_text() == "a,b\n1,2\n"


def test_a_failed_predict_logs_nothing(plan):
    suffice.save(plan, "plan.suffice")
    new = clinic(300_000, seed=1).astype({"age": object})
    new.loc[299_999, "age"] = "old"
    new.to_csv("new.csv", index=False)
    assert main(["predict", "plan.suffice", "new.csv", "--log", "log.csv", "-o", "out.csv"]) == 1
    assert pd.read_csv("log.csv").empty


@pytest.mark.filterwarnings("ignore:.*fork")
def test_processes_share_a_log(plan):
    new = clinic(300, seed=1)

    def work():
        for _ in range(5):
            plan.decide(new, log="log.csv")

    workers = [multiprocessing.get_context("fork").Process(target=work) for _ in range(3)]
    [worker.start() for worker in workers]
    [worker.join() for worker in workers]
    log = pd.read_csv("log.csv")
    assert len(log) == log["suffice.key"].nunique() == 4500 and log["suffice.cost"].dtype == float


def logged(plan, rows, audit):
    new = clinic(rows, seed=4)
    plan.at(tolerance=0.03, audit=audit).decide(new, keys=new.patient, log="log.csv")
    return pd.read_csv("log.csv"), new.diagnosis


def test_a_fit_on_a_log_has_true_figures(plan, prices):
    log, labels = logged(plan, 20_000, 0.03)
    with pytest.warns(SufficeWarning, match="2,000 of the log's 20,000 rows have no label"):
        model = SequentialClassifier(prices, evidence="distilled").fit(log, labels.mask(labels.index >= 18_000))
    assert model.feature_names_in_.tolist() == FEATURES
    assert model.estimate_.rows == log["suffice.audited"][:18_000].sum()
    test = clinic(20_000, seed=5)
    decisions = model.decide(test)
    assert model.estimate_.cost == pytest.approx(decisions.cost.mean(), rel=0.15)
    assert model.everything_.cost == 57
    assert roc_auc_score(test.diagnosis == "ill", decisions.proba[:, 0]) > 0.985


def test_a_promise_from_a_log_is_tested_on_audited_rows_alone(plan, prices):
    log, labels = logged(plan, 9000, 0.1)
    model = SequentialClassifier(prices, error=0.06, evidence="distilled").fit(log, labels)
    assert model.promise_.units == log["suffice.audited"].sum() // 3
    test = clinic(20_000, seed=5)
    assert np.mean(model.predict(test) != test.diagnosis) <= 0.06


def test_noise_in_the_few_audited_values_is_not_taken_for_evidence():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame(rng.normal(size=(6000, 20))).add_prefix("x"), rng.random(6000) < 0.3
    first = SequentialClassifier(budget=1, evidence="linear").fit(X[:500], X.x0[:500] > 0)
    first.at(budget=1.6, audit=0.03).decide(X, keys=X.index, log="log.csv")
    assert (
        not SequentialClassifier(budget=20, evidence="distilled")
        .fit(pd.read_csv("log.csv"), y)
        .estimate_.beats_guessing
    )


def test_a_log_with_no_audits_says_so(plan, prices):
    with pytest.warns(SufficeWarning) as notes:
        SequentialClassifier(prices, evidence="linear").fit(*logged(plan, 1000, None))
    assert any("0 audited rows" in str(own.message) for own in notes)


def test_the_commands_read_a_log_and_its_labels(plan, prices, capsys):
    log, labels = logged(plan, 3000, 0.1)
    pd.DataFrame({"patient": log["suffice.key"], "outcome": labels})[:2500].to_csv("outcomes.csv", index=False)
    suffice.save(plan.at(tolerance=0.03), "plan.suffice")
    assert main(["evaluate", "plan.suffice", "log.csv", "--labels", "outcomes.csv"]) == 0
    assert (
        f"{np.mean((log['suffice.answer'] == labels)[:2500]):.1%}" in capsys.readouterr().out.split("accuracy")[1][:30]
    )
    assert main(["evaluate", "plan.suffice", "log.csv", "--labels", "outcomes.csv", "--budget", "50"]) == 0
    assert capsys.readouterr().out.startswith(f"{log['suffice.audited'][:2500].sum()} rows")
    arguments = ["--labels", "outcomes.csv", "--prices", prices, "-o", "next.suffice", "--report", "next.html"]
    assert main(["fit", "log.csv", *arguments]) == 0
    assert suffice.load("next.suffice").columns.names == tuple(FEATURES)
