import pickle
import subprocess
import sys
import warnings
import zipfile
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from signal_samples import assert_alike, drifts
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks
from test_fuzz_models import ROUNDS, mutate, write

import suffice
from suffice import EarlyClassifier, SufficeError, SufficeWarning
from suffice.estimators import early

NEW, TRUTH = drifts(600, seed=1)
# A series may have any length, so there is no count of features to check. What is not a number is a SufficeError.
UNLIKE_A_TABLE = {
    "check_n_features_in": "",
    "check_n_features_in_after_fitting": "n_features_in_",
    "check_classifiers_train": "number of features in predict",
    "check_estimators_empty_data_messages": "no time steps",
    "check_dtype_object": "not an array of numbers",
}


@pytest.fixture(scope="module")
def model():
    return EarlyClassifier().fit(*drifts(150))


@pytest.fixture(scope="module")
def long_model():
    """Its looks are several steps apart, and its cases of unequal lengths."""
    X, y = drifts(60, steps=200)
    X[:, 0] += np.random.default_rng(0).normal(0, 15, X[:, 0].shape)
    return EarlyClassifier().fit([case[:, : 30 + 3 * number] for number, case in enumerate(X)], y)


def test_it_waits_for_the_evidence_and_no_longer(model):
    decisions = model.decide(NEW)
    assert (decisions.label == TRUTH).mean() > 0.95
    assert 12 < decisions.cost.mean() < 28
    assert np.array_equal(decisions.measured, np.arange(40) < decisions.cost[:, None])
    assert np.array_equal(model.predict(NEW), model.classes_[model.predict_proba(NEW).argmax(axis=1)])


@pytest.mark.parametrize(("budget", "too_modest"), [(14, 0.08), (18, 0.15)])
def test_held_out_figures_foretell_new_cases(model, budget, too_modest):
    """The probabilities may understate the accuracy by more than they overstate it, which is the safe side.

    Over eight training sets of 150 cases, confidence less accuracy ran from -0.043 to 0.001 at a budget of 14. At 18
    it was within 0.06 for six of them, -0.10 for one, and -0.15 for this one: so few cases cannot hold it to 0.08.
    """
    cheap = model.at(budget=budget)
    decisions = cheap.decide(NEW)
    assert 0.8 * budget <= cheap.estimate_.cost <= budget
    assert decisions.cost.mean() == pytest.approx(cheap.estimate_.cost, rel=0.1)
    assert (decisions.label == TRUTH).mean() == pytest.approx(cheap.estimate_.accuracy, abs=0.1)
    assert -too_modest < decisions.proba.max(axis=1).mean() - (decisions.label == TRUTH).mean() < 0.05
    assert cheap.estimate_.usage.sum() == pytest.approx(cheap.estimate_.cost)
    assert model.curve_.cost.is_monotonic_increasing and (clone(cheap).budget, model.budget) == (budget, None)


@pytest.mark.parametrize("limit", ["max_cost", "max_features"])
def test_no_case_passes_a_limit(model, limit):
    decisions = model.at(**{limit: 18}).decide(NEW)
    assert decisions.cost.max() == 18
    assert "cap" in decisions.reason


def test_mistake_costs_and_priors_tilt_the_answers(model):
    def share(**goal):
        return (model.at(max_cost=14, **goal).predict(NEW) == "up").mean()

    assert share(mistake_costs=[[0, 50, 50], [50, 0, 50], [900, 900, 0]]) > share() + 0.15
    assert share(class_prior={"up": 0.8, "down": 0.1}) > share() + 0.15


def test_promises_hold_on_new_cases(model):
    promised = EarlyClassifier(error=0.1, min_recall={"up": 0.8}).fit(*drifts(360))
    right = promised.predict(NEW) == TRUTH
    assert right.mean() >= 0.9 and right[TRUTH == "up"].mean() >= 0.8
    assert promised.promise_.units == 120
    assert 0 < (promised.at(budget=15, abstain=0.4, min_recall=None).decide(NEW).reason == "undecided").mean() <= 0.4
    with pytest.raises(SufficeError, match="cannot be promised"):
        promised.at(error=0.001)
    with pytest.raises(SufficeError, match="certify=True"):
        model.at(error=0.1)


@pytest.mark.parametrize("goal", [{}, {"budget": 30}, {"max_cost": 50}])
def test_the_figures_are_read_off_the_paths_that_decisions_take(long_model, goal):
    plan = long_model.at(**goal).plan_
    cases = [case[:, : 1 + 3 * number] for number, case in enumerate(drifts(80, 2, steps=240)[0])]
    trace = plan.fitted.reader.trace([case.T for case in cases], np.zeros(80, int), np.arange(80))
    stop = trace.stops(
        trace.continuations(plan.stopping, plan.point.decision_loss.cap), np.array([plan.point.threshold])
    )[0]
    assert np.array_equal(trace.spent[stop], plan.decide(cases).cost)
    np.testing.assert_allclose(trace.belief[stop], plan.predict_proba(cases), atol=1e-6)


@pytest.mark.parametrize("later", [1e6, np.nan])
def test_nothing_after_the_stop_matters(model, later):
    decisions = model.decide(NEW)
    assert_alike(model.decide(np.where(decisions.measured[:, None], NEW, later)), decisions)


def test_the_final_length_is_no_evidence():
    def noise(seed):
        return [np.random.default_rng([seed, case]).normal(size=15 + 25 * (case % 2)) for case in range(200)]

    y = np.arange(200) % 2
    model = EarlyClassifier(budget=40).fit(noise(0), y)
    assert model.everything_.accuracy < 0.62
    assert model.predict_proba(noise(1)).max(axis=1).mean() < 0.62


def test_repeating_each_step_adds_no_confidence():
    (X, y), new = drifts(150, steps=14), NEW[:, :, :14]
    once, echoed = (
        EarlyClassifier(budget=999).fit(X.repeat(times, 2), y).predict_proba(new.repeat(times, 2)).max(axis=1).mean()
        for times in (1, 10)
    )
    assert echoed < once + 0.05


def test_near_copies_in_groups_do_not_flatter():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 1, 20)).repeat(5, axis=0) + rng.normal(0, 0.01, (150, 1, 20))
    y, groups = (np.arange(30) % 2).repeat(5), np.arange(30).repeat(5)
    assert EarlyClassifier().fit(X, y).estimate_.accuracy < 0.72
    assert EarlyClassifier().fit(X, y, groups).estimate_.accuracy < 0.72


def test_a_rare_class_is_found():
    X, y = drifts(300)
    kept = (y == "level") | ((y == "up") & (np.arange(300) < 24))
    assert (EarlyClassifier().fit(X[kept], y[kept]).predict(NEW[TRUTH == "up"]) == "up").mean() > 0.8


@pytest.mark.parametrize("size", [1, 7, 500])
def test_a_stream_decides_as_the_batch_does(long_model, size):
    X = drifts(9, 3, steps=220)[0]
    X[np.random.default_rng(0).random(X.shape) < 0.3] = np.nan
    X[:3, :, 23:] = np.nan
    batch = long_model.decide(X)
    for row, case in enumerate(X):
        stream = long_model.stream()
        for first in range(0, 220, size):
            answered = stream.push(case[:, first] if size == 1 else case[:, first : first + size]) is not None
            assert not answered or first + size >= batch.cost[row]
            assert stream.push([]) is stream.decision
        assert answered or row < 3
        decision = stream.close()
        assert (decision.label, decision.cost, decision.reason) == (
            batch.label[row],
            batch.cost[row],
            batch.reason[row],
        )
        np.testing.assert_allclose(stream.proba, batch.proba[row], atol=1e-6)


def test_a_case_that_runs_out_is_marked(model):
    decisions = model.decide([NEW[0, :, :3], np.full((2, 5), np.nan)])
    assert decisions.cost.tolist() == [3, 0] and set(decisions.reason) == {"exhausted"}
    np.testing.assert_allclose(decisions.proba[1], 1 / 3)


def test_units_names_channel_order_and_threads_do_not_matter(model):
    (X, y), units = drifts(150), np.array([[1e-9], [1e9]])
    other = EarlyClassifier(n_jobs=1).fit((X * units + [[0], [1e12]])[:, ::-1], np.char.replace(y, "down", "z"))
    before, after = model.decide(NEW), other.decide((NEW * units + [[0], [1e12]])[:, ::-1])
    assert ((np.char.replace(before.label, "down", "z") == after.label) & (before.cost == after.cost)).mean() >= 0.99


def test_frames_are_matched_by_name():
    X, y = drifts(30)
    model = EarlyClassifier().fit([pd.DataFrame(case.T, columns=["a", "b"]) for case in X], y)
    swapped = [pd.DataFrame(case.T[:, ::-1], columns=["b", "a"]) for case in NEW[:20]]
    assert_alike(model.decide(swapped), model.decide(NEW[:20]))
    with pytest.raises(SufficeError, match="no column 'a'"):
        model.decide([swapped[0][["b"]]])


@pytest.mark.parametrize(
    "X",
    [np.ones((6, 2, 9)), np.arange(6.0)[:, None], drifts(6)[0] * [[1e300], [np.nan]], drifts(6, channels=150)[0]],
    ids=["constant", "one step", "huge and empty", "wide"],
)
def test_odd_series_give_finite_probabilities(X):
    proba = EarlyClassifier().fit(X, [0, 1] * 3).predict_proba(X * -7)
    np.testing.assert_allclose(proba.sum(axis=1), 1)


def test_a_class_of_one_case_is_fitted_and_named():
    X, y = drifts(30)
    with pytest.warns(SufficeWarning, match="'odd'"):
        assert EarlyClassifier().fit(X, ["odd", *y[1:]]).predict_proba(NEW[:2]).shape == (2, 4)


def test_many_cases_are_all_fitted_and_a_sample_is_judged(monkeypatch):
    for module in ("reader_fit", "readout_fit"):
        monkeypatch.setattr(f"suffice.models.series.{module}.MOST_DUAL", 100)
    monkeypatch.setattr("suffice.models.series.reader_fit._JUDGED", 200)
    monkeypatch.setattr("suffice.models.series.convolutions._GROUPS", 6)
    model = EarlyClassifier().fit(*drifts(1500, seed=5, steps=24))
    assert 200 <= model.estimate_.rows < 300
    assert model.score(*drifts(600, seed=6, steps=24)) == pytest.approx(model.estimate_.accuracy, abs=0.04)
    assert model.estimate_.accuracy > 0.93


def test_many_cases_are_thinned_with_a_note(monkeypatch):
    monkeypatch.setattr(early, "MOST_FITTED", 60)
    with pytest.warns(SufficeWarning, match=r"uses \d\d of the 600"):
        assert EarlyClassifier().fit(NEW, TRUTH).estimate_.rows < 90


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([], "no cases"),
        (np.zeros(5), "Reshape"),
        (np.zeros((2, 40, 2)), "40 channels, not 2"),
        ([[["a"], ["b"]]], "not an array of numbers"),
        (np.full((1, 2, 3), np.inf), "infinite"),
        (np.broadcast_to(0.0, (2**20, 2, 2**10)), "the limit"),
    ],
)
def test_bad_cases_are_refused(model, X, message):
    with pytest.raises(SufficeError, match=message):
        model.decide(X)


def test_bad_fits_and_goals_are_refused(model):
    for X, message in (
        ([np.zeros(3), []], "Case 2 has no time steps"),
        ([np.zeros(3), np.zeros(10**6 + 1)], "the limit"),
        (np.zeros((2, 1001, 2)), "1 to 1,000"),
        (np.zeros((2, 5)), "No row can be held out"),
    ):
        with pytest.raises(SufficeError, match=message):
            EarlyClassifier().fit(X, [0, 1])
    with pytest.raises(SufficeError, match="buys nothing"):
        model.at(budget=0.5)
    with pytest.raises(SufficeError, match="for a model of tables"):
        suffice.assess(model.plan_)


def test_a_saved_model_is_the_same_without_scikit_learn_or_training_values(model, tmp_path):
    suffice.save(model, tmp_path / "model")
    np.save(tmp_path / "new.npy", NEW)
    script = """
import sys, numpy, suffice
decisions = suffice.load("model").at(budget=15).decide(numpy.load("new.npy"))
numpy.save("out.npy", numpy.column_stack([decisions.proba, decisions.cost]))
assert "sklearn" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    decisions = model.at(budget=15).decide(NEW)
    assert np.array_equal(np.load(tmp_path / "out.npy"), np.column_stack([decisions.proba, decisions.cost]))
    with np.load(tmp_path / "model") as members:
        arrays = [members[name].ravel() for name in members if name.startswith("arrays")]
    numbers, X = np.concatenate([array for array in arrays if array.dtype.kind == "f"]), drifts(150)[0]
    assert not np.isin(X, numbers).any()
    # In single precision, a few of so many numbers agree by chance.
    assert np.isin(model.plan_.fitted.reader.scale.apply(np.concatenate(X.transpose(0, 2, 1))), numbers).mean() < 0.02
    assert_alike(pickle.loads(pickle.dumps(model)).decide(NEW), model.decide(NEW), atol=0)


def test_a_changed_model_works_or_is_refused(tmp_path):
    suffice.save(EarlyClassifier().fit(*drifts(9, steps=5)), tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        members = {name: archive.read(name) for name in archive.namelist() if name != "manifest.json"}
    rng, loaded = np.random.default_rng(0), 0
    for _ in range(2 * ROUNDS):
        write(tmp_path / "model", mutate(members, rng)[0])
        with suppress(SufficeError), warnings.catch_warnings(action="ignore"):
            plan = suffice.load(tmp_path / "model")
            loaded += 1
            plan.decide(NEW[:3]), plan.stream().push(NEW[0]), plan.curve_, plan.estimate_, plan.at(budget=2)
    assert 0 < loaded < ROUNDS


def test_grid_search_prefers_the_larger_budget():
    assert GridSearchCV(EarlyClassifier(), {"budget": [5, 30]}, cv=2).fit(*drifts(60)).best_params_ == {"budget": 30}


@pytest.mark.filterwarnings("ignore::suffice.SufficeWarning")
@parametrize_with_checks([EarlyClassifier()])
def test_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    if (unlike_a_table := UNLIKE_A_TABLE.get(check.func.__name__)) is None:
        return check(estimator)
    with pytest.raises((AssertionError, SufficeError), match=unlike_a_table or None):
        check(estimator)
