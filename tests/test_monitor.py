import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import suffice
from suffice import SequentialClassifier, SufficeError
from suffice.cli import main
from suffice.evaluation.monitoring.windows import Windows


def loans(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["debt", "<b>age</b>", "bureau", "noise"])
    X["month"] = rng.choice(["jan", "feb", "mar"], rows)
    odds = -2 + 1.5 * X.debt + X["<b>age</b>"] + 0.8 * X.bureau + 1.5 * (X.month == "jan")
    return X, np.where(rng.random(rows) < expit(odds), "bad", "good")


@pytest.fixture(scope="module")
def plan():
    model = SequentialClassifier(certify=True, evidence="distilled", audit=0.05).fit(*loans(4000, 0))
    return model.at(error=0.21).plan_


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(plan, X):
    plan.decide(X, keys=[f"{X.debt.iloc[0]}-{row}" for row in range(len(X))], log="log.csv")
    return pd.read_csv("log.csv")


def test_windows_hold_the_sums_of_the_latest_cases_however_they_arrive():
    values = np.random.default_rng(0).random((30_011, 2))
    whole, in_parts = Windows(2), Windows(2)
    whole.add([values])
    for part in np.split(values, [1, 50, 50, 77, 4000, 29_999]):
        in_parts.add([part[:, :1], part[:, 1:]])
    assert whole.starts.tolist() == in_parts.starts.tolist() and whole.starts[0] == 0 and whole.starts.size < 70
    np.testing.assert_allclose(in_parts.sums, [values[start:].sum(axis=0) for start in whole.starts])


def test_bounds_hold_at_every_look_and_still_close_in():
    hits = np.random.default_rng(0).random((3000, 400)) < 0.2
    windows, missed = Windows(400), np.zeros(400, bool)
    for day in np.split(hits, 60):
        windows.add([day])
        low, high = windows.bounds(windows.sums, windows.cases - windows.starts[:, None] + 0 * windows.sums, 0.05)
        missed |= ((low > 0.2) | (high < 0.2)).any(axis=0)
    assert missed.mean() <= 0.05 and (high[0] - low[0]).max() < 0.07


def test_unchanged_cases_raise_no_alarm(plan):
    X, y = loans(60_000, 1)
    status = suffice.monitor(plan, run(plan, X).assign(outcome=y), "outcome")
    assert (status.alarms, status.notes, status.cases, status.labelled) == ((), (), 60_000, 60_000)
    rates = status.table.set_index("kind")
    assert rates.seen["cost"] == pytest.approx(plan.at(audit=None).decide(X).cost.mean())
    assert rates.seen["promise"] == pytest.approx(np.mean(plan.predict(X) != y))


@pytest.mark.filterwarnings("ignore::suffice.SufficeWarning")
@pytest.mark.parametrize(
    ("column", "fault", "words"),
    [
        ("debt", lambda own: own * 100, "'debt' is unlike any training value"),
        ("debt", lambda own: own.mask(own.index % 5 == 0), "'debt' is unavailable when asked for"),
        ("debt", lambda own: own + 1, "'debt' is above"),
        ("debt", lambda own: own / 100, "'debt' is above"),
        ("month", lambda own: own.replace("mar", "apr"), "'month' is unlike any training value"),
    ],
)
def test_a_fault_after_many_sound_cases_is_named_first(plan, column, fault, words):
    run(plan, loans(30_000, 1)[0])
    X = loans(1000, 2)[0]
    run(plan, X.assign(**{column: fault(X[column])}))
    status = suffice.monitor(plan, "log.csv")
    assert status.alarms[0].startswith(words)
    assert abs(status.table.since[0] - 30_000) <= 400


def test_audits_show_a_change_in_a_feature_that_is_seldom_bought(plan):
    cheap = plan.at(budget=2, audit=0.2)
    X = loans(8000, 1)[0]
    status = suffice.monitor(cheap, run(cheap, X.assign(bureau=X.bureau + 3, **{"<b>age</b>": X["<b>age</b>"] + 2})))
    assert status.table.set_index("kind").alarm["audits"]


def test_late_labels_can_contradict_the_promise(plan):
    X, y = loans(9000, 1)
    log = run(plan, X)
    worse = pd.Series(np.where(np.arange(9000) % 4 == 0, "bad", y), log["suffice.key"])
    assert suffice.monitor(plan, log, worse[:3000]).alarms[0].endswith("That contradicts the promise.")


def test_labels_that_come_for_one_answer_only_raise_no_false_alarm(plan):
    X, y = loans(40_000, 1)
    log = run(plan, X).assign(outcome=y)
    flagged = log["suffice.answer"] == "bad"
    assert np.mean(log.outcome[flagged] != "bad") > 0.25  # well over the promised error
    assert suffice.monitor(plan, log.assign(outcome=log.outcome.where(flagged)), "outcome").alarms == ()


def test_a_promised_recall_is_watched(plan):
    careful = plan.at(error=None, min_recall={"bad": 0.8})
    X, y = loans(9000, 1)
    log = run(careful, X)
    assert suffice.monitor(careful, log.assign(outcome=y), "outcome").alarms == ()
    worse = pd.Series(np.where(np.arange(9000) % 4 == 0, "bad", y))
    for labels in (worse, worse.where(worse.index % 3 == 0)):
        assert "'bad' is missed" in suffice.monitor(careful, log.assign(outcome=labels), "outcome").alarms[0]


def test_rows_of_other_plans_and_off_the_path_are_passed_over(plan):
    X = loans(200, 1)[0]
    run(plan.at(budget=1.5), X)
    with pytest.raises(SufficeError, match="None of the log's 200 rows is this plan's"):
        suffice.monitor(plan, "log.csv")
    plan.run(X.iloc[0].get, {"debt": 1.0}, log="log.csv")
    assert suffice.monitor(plan, "log.csv").cases == 0
    status = suffice.monitor(plan, run(plan, X))
    assert status.cases == 200 and "200 rows of other plans" in status.notes[0] and "unasked" in status.notes[1]
    with pytest.raises(SufficeError, match="not a plan's log"):
        suffice.monitor(plan, X)


def test_an_alarm_has_its_own_exit_status_and_a_page(plan, tmp_path, capsys):
    suffice.save(plan, "plan.suffice")
    X, y = loans(3000, 1)
    run(plan, X)
    assert main(["monitor", "plan.suffice", "log.csv"]) == 0
    assert capsys.readouterr().out.startswith("No alarm in 3,000 cases")
    run(plan, loans(1000, 2)[0].assign(**{"<b>age</b>": np.nan}))
    assert main(["monitor", "plan.suffice", "log.csv", "--report", "status.html"]) == 3
    page = (tmp_path / "status.html").read_text()
    assert "&lt;b&gt;age&lt;/b&gt;&#39; is unavailable" in page and "<b>" not in page
    X.assign(label=y).to_csv("sound.csv", index=False)
    X.assign(label=y[::-1]).to_csv("broken.csv", index=False)
    runs = (["sound.csv", "--alarm"], ["broken.csv"], ["broken.csv", "--alarm"])
    assert [main(["evaluate", "plan.suffice", *own]) for own in runs] == [0, 0, 3]
