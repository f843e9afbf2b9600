"""Training tables whose gaps are tests that were never ordered, and cases whose tests fail."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from test_cli import run

import suffice
from suffice import DAIDClassifier, GaussianBayes, SequentialClassifier, SPRTClassifier, SufficeError, SufficeWarning
from suffice.data.columns import Columns
from suffice.training.dataset import Rows
from suffice.training.gaps.imputation import imputed

EFFECT = np.array([1.3, 2.2, 1.2, 0])


def patients(rows, seed):
    rng = np.random.default_rng(seed)
    ill = rng.random(rows) < 0.35
    values = 0.5 * rng.normal(size=(rows, 1)) + 0.87 * rng.normal(size=(rows, 4)) + np.outer(ill, EFFECT)
    return pd.DataFrame(values, columns=["screen", "scan", "blood", "noise"]), np.where(ill, "ill", "well")


X, y = patients(1500, 0)
NEW, TRUTH = patients(6000, 1)
CHANCE = np.random.default_rng(2).random(X.shape)
CLEAR = np.logical_or.accumulate((EFFECT * (X - EFFECT / 2)).cumsum(axis=1).abs().to_numpy() > 2.2, axis=1)
HISTORIES = {
    "no clear pattern": X.mask(CHANCE < 0.3),
    "of cases when 'screen' was above": X.assign(scan=X.scan.mask(CHANCE[:, 0] > expit(2 * X.screen - 1))),
    "of cases when the class was": X.assign(noise=X.noise.mask((y == "well") & (CHANCE[:, 0] < 0.9))),
    "'scan' was measured only when 'screen' was above -1.* and below 2": X.mask(
        np.c_[np.zeros(1500, bool), CLEAR[:, :-1]]
    ),
}


@pytest.mark.parametrize("finding", HISTORIES)
def test_the_figures_are_true_of_cases_that_get_their_tests(finding):
    with pytest.warns(SufficeWarning, match=finding):
        model = SequentialClassifier().fit(HISTORIES[finding], y)
    decisions = model.decide(NEW)
    assert model.estimate_.accuracy == pytest.approx(np.mean(decisions.label == TRUTH), abs=0.025)
    assert model.estimate_.cost == pytest.approx(decisions.cost.mean(), rel=0.1)
    assert np.mean(decisions.label == TRUTH) > 0.865  # the best possible is 0.89
    assert decisions.proba[:, 0].mean() == pytest.approx(0.35, abs=0.03)


@pytest.mark.filterwarnings("ignore::suffice.SufficeWarning")
@pytest.mark.parametrize(
    "estimator", [SPRTClassifier(), GaussianBayes(), DAIDClassifier(), SequentialClassifier(evidence="network")]
)
def test_no_estimator_learns_from_a_tests_mere_presence(estimator):
    history = X[["screen", "noise"]].assign(noise=HISTORIES["of cases when the class was"].noise)
    model = estimator.fit(history, y)
    assert model.estimate_.accuracy == pytest.approx(model.score(NEW[history.columns], TRUTH), abs=0.035)
    assert model.everything_.cost == 2


def test_unavailable_cells_are_free_and_covered():
    history = HISTORIES["no clear pattern"]
    model = SequentialClassifier(gaps="unavailable", evidence="linear").fit(history, y)
    decisions = model.decide(NEW.mask(np.random.default_rng(3).random(NEW.shape) < 0.3))
    assert model.everything_.cost == pytest.approx(2.8, abs=0.1)
    assert model.estimate_.cost == pytest.approx(decisions.cost.mean(), rel=0.06)
    assert decisions.covered.all()
    with pytest.raises(SufficeError, match="'not ordered', 'unavailable'"):
        SequentialClassifier(gaps="skip").fit(history, y)


def test_a_reflex_test_is_asked_for_only_where_it_was_run(tmp_path):
    history = X.assign(scan=X.scan.where(X.screen > 0.5))
    with pytest.warns(SufficeWarning, match=r"'scan' was measured only when 'screen' was above 0\.5,"):
        suffice.save(SequentialClassifier(budget=4, evidence="linear").fit(history, y), tmp_path / "model")
    plan = suffice.load(tmp_path / "model")
    decisions = plan.decide(NEW)
    assert not decisions.measured[NEW.screen <= 0.5, 1].any()
    assert decisions.measured[NEW.screen > 0.5, 1].mean() > 0.9
    assert decisions.covered.all()
    assert [plan.run(NEW.loc[row].get).cost for row in range(30)] == decisions.cost[:30].tolist()


def test_filled_values_follow_the_hidden_ones():
    truth = (y == "ill") * 1
    history = X.assign(scan=X.scan.mask(CHANCE[:, 0] > expit(X.screen + truth - 1))).to_numpy()
    rows = imputed(Rows(history, truth, np.arange(1500)), Columns(tuple(X), {}, True), np.random.default_rng(0))
    gaps = np.isnan(history[:, 1])
    assert np.array_equal(rows.values[~gaps], history[~gaps])
    for label in (0, 1):
        filled, hidden = (own[gaps & (truth == label)] for own in (rows.values, X.to_numpy()))
        np.testing.assert_allclose(filled.mean(axis=0), hidden.mean(axis=0), atol=0.2)
        np.testing.assert_allclose(np.cov(filled.T), np.cov(hidden.T), atol=0.25)


@pytest.mark.filterwarnings("ignore::suffice.SufficeWarning")
def test_sparse_columns_of_noise_gain_no_signal_from_being_filled():
    rng = np.random.default_rng(0)
    noise = np.where(rng.random((1500, 40)) < 0.93, np.nan, rng.normal(size=(1500, 40)))
    assert SequentialClassifier(evidence="linear", objective="auc").fit(noise, y).estimate_.auc < 0.6


@pytest.mark.filterwarnings("ignore::suffice.SufficeWarning")
def test_a_promise_counts_filled_cells_for_less():
    def least_error(table):
        with pytest.raises(SufficeError, match="cannot be promised") as refusal:
            SequentialClassifier(error=0.01, evidence="linear", gaps="not ordered").fit(table[["scan"]], y)
        best, seen = (
            float(str(refusal.value).split(word)[1].split()[0].rstrip(".")) for word in ("promised is", "reached")
        )
        return best - seen

    assert least_error(X.mask(CHANCE < 0.8)) > 1.7 * least_error(X)


def test_a_case_makes_up_for_a_failed_test_with_dearer_ones():
    model = SequentialClassifier([1, 1, 60, 1], evidence="linear", budget=2.5).fit(X, y)
    whole, lost = model.decide(NEW), model.decide(NEW.assign(scan=np.nan))
    assert whole.measured[:, 2].mean() < 0.03
    assert lost.measured[:, 2].mean() > 0.3
    assert lost.failed[:, 1].all()
    assert not lost.covered.any()
    assert [model.run(NEW.assign(scan=None).loc[row].get).cost for row in range(30)] == lost.cost[:30].tolist()


@pytest.mark.filterwarnings("ignore::suffice.SufficeWarning")
@pytest.mark.parametrize("gaps", ["not ordered", "unavailable"])
def test_losing_a_decisive_test_is_undecided_however_common_and_a_weak_one_is_not(gaps):
    decisive, new = (own.assign(scan=own.scan + 4 * (labels == "ill")) for own, labels in ((X, y), (NEW, TRUTH)))
    history = decisive.assign(scan=decisive.scan.mask(CHANCE[:, 0] < 0.2))
    model = SequentialClassifier(gaps=gaps, evidence="linear").fit(history, y)
    assert np.mean(model.decide(new.assign(scan=np.nan)).reason == "undecided") > 0.85
    noisy = SequentialClassifier(gaps=gaps, evidence="linear").fit(HISTORIES["no clear pattern"], y)
    assert np.mean(noisy.decide(NEW.assign(blood=np.nan)).reason == "undecided") < 0.1
    assert set(noisy.decide(NEW * np.nan).reason) == {"undecided"}
    assert noisy.run(lambda feature: None, known={"noise": 0.0}).reason == "undecided"


@pytest.mark.parametrize("estimator", [SequentialClassifier(evidence="linear"), SPRTClassifier(), DAIDClassifier()])
def test_an_unfamiliar_value_is_neither_settled_nor_covered(estimator):
    model = estimator.fit(X, y)
    decisions = model.decide(NEW[:200].assign(scan=NEW.scan[:200] + 50 * (np.arange(200) < 30)))
    assert decisions.unfamiliar.sum(axis=0).tolist() == [0, 30, 0, 0]
    assert np.array_equal(decisions.covered, np.arange(200) >= 30)
    assert "settled" not in decisions.reason[:30]
    assert "settled" in decisions.reason[30:]


def test_the_command_line_names_gaps_failures_and_unfamiliar_values(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    HISTORIES["no clear pattern"].assign(label=y).to_csv("train.csv", index=False)
    NEW[:100].assign(scan=[99.0] * 30 + [None] * 20 + [1.0] * 50, label=TRUTH[:100]).to_csv("new.csv", index=False)
    assert "not ordered" not in run("fit train.csv --label label --method sprt --gaps unavailable -o model").err
    assert "no clear pattern" in run("fit train.csv --label label --method sprt -o model").err
    for command in ("predict", "evaluate"):
        said = run(f"{command} model new.csv").err
        assert "'scan' is far outside the training range" in said
        assert "in 30 of 100 rows" in said
        assert "20 of 100 rows lacked a value" in said
