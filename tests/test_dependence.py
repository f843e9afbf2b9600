"""Rows that are not independent, very large tables, and the statements that rest on how many rows there are."""

import warnings

import numpy as np
import pandas as pd
import pytest
from samples import blobs
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.model_selection import GridSearchCV, GroupKFold
from test_cli import run

import suffice
from suffice import DAIDClassifier, EarlyClassifier, GaussianBayes, SequentialClassifier, SufficeError, SufficeWarning
from suffice.evaluation.figures import Evaluation
from suffice.goals.intervals import grouped_share_interval
from suffice.training.dataset import Rows
from suffice.training.dependence import dependent_groups
from suffice.training.interpolated import without_interpolation
from suffice.training.sampling import set_aside, thinned

RNG = np.random.default_rng(0)
NOISE, LABELS = RNG.normal(size=(200, 8)), RNG.integers(2, size=200)
SOURCE = RNG.permutation(np.arange(600) % 200)


def groups_of(values, truth):
    with warnings.catch_warnings(action="ignore"):
        return dependent_groups(np.asarray(values, float), pd.factorize(truth)[0], None)


@pytest.mark.parametrize(
    "values",
    [
        NOISE[SOURCE],
        NOISE[SOURCE].round(1),
        NOISE[SOURCE] + RNG.normal(0, 0.03, (600, 8)),
        np.column_stack([NOISE[SOURCE], RNG.normal(size=600)]),
        (RNG.random((200, 40)) < 0.3)[SOURCE],
    ],
    ids=["exact", "rounded", "jittered", "one cell differs", "many flags"],
)
def test_copies_are_found(values):
    group = pd.Series(groups_of(values, LABELS[SOURCE]))
    assert (group.groupby(SOURCE).nunique() == 1).mean() > 0.95
    assert group.nunique() > 190


def sorted_by(column):
    table, labels = blobs(900, 6)
    table = table.add(table.f0, axis=0)
    order = np.argsort(labels if column is None else table[column], kind="stable")
    return table.iloc[order], labels[order]


@pytest.mark.parametrize(
    ("values", "truth"),
    [
        (RNG.random((2000, 5)) < 0.3, RNG.integers(2, size=2000)),
        (RNG.random((2000, 14)) < 0.1 + 0.8 * (RNG.random((2000, 1)) < 0.5), RNG.integers(2, size=2000)),
        (np.c_[RNG.random((800, 7)) < 0.3, RNG.normal(size=800)], RNG.integers(2, size=800)),
        (np.c_[RNG.integers(20, 80, 3000), RNG.integers(4, size=(3000, 3))], RNG.integers(2, size=3000)),
        sorted_by(None),
        sorted_by("f0"),
        blobs(400, 20, 26, apart=12),
        *(load(return_X_y=True) for load in (load_iris, load_wine, load_breast_cancer, load_digits)),
    ],
)
def test_chance_repeats_and_sorting_are_no_dependence(values, truth):
    assert groups_of(values, truth) is None


@pytest.mark.parametrize("estimator", [SequentialClassifier(), GaussianBayes(), DAIDClassifier(), EarlyClassifier()])
def test_copies_of_noise_are_not_learned(estimator):
    with pytest.warns(SufficeWarning, match="400 of the 600 rows are copies"):
        assert estimator.fit(NOISE[SOURCE], LABELS[SOURCE]).estimate_.accuracy < 0.62


@pytest.mark.parametrize("columns", [5, 30])
def test_interpolated_rows_are_not_learned(columns):
    rng = np.random.default_rng(0)
    common, rare = rng.normal(size=(600, columns)), rng.normal(size=(60, columns))
    first = rng.integers(60, size=540)
    second = np.linalg.norm(rare[:, None] - rare, axis=2).argsort()[first, rng.integers(1, 6, 540)]
    made = rare[first] + rng.random((540, 1)) * (rare[second] - rare[first])
    values, truth = np.vstack([common, rare, made]).round(5), np.arange(1200) >= 600
    with pytest.warns(SufficeWarning, match="as after SMOTE"):
        assert not SequentialClassifier(budget=columns).fit(values, truth).estimate_.beats_guessing


def test_real_rows_of_sparse_counts_are_not_taken_for_interpolated_ones():
    rng = np.random.default_rng(0)
    truth = (np.arange(4000) < 300) * 1
    counts = rng.geometric(0.1, (4000, 4)) * (rng.random((4000, 4)) < np.where(truth, 0.95, 0.15)[:, None])
    values = np.column_stack([counts, rng.normal(size=4000)])
    assert without_interpolation(values, truth) is values


def test_drifting_rows_are_kept_in_runs():
    rng = np.random.default_rng(1)
    values, truth = rng.normal(size=(900, 6)).cumsum(axis=0), np.repeat(rng.integers(3, size=30), 30)
    with pytest.warns(SufficeWarning, match="drift together"):
        assert SequentialClassifier(evidence="mixture").fit(values, truth).estimate_.accuracy < 0.6
    with pytest.warns(SufficeWarning), pytest.raises(SufficeError, match="cannot be promised"):
        SequentialClassifier(evidence="mixture", error=0.3).fit(values, truth)


def test_a_search_that_keeps_its_groups_to_itself():
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(80), 6)
    values, truth = rng.normal(size=(80, 8))[patient] + rng.normal(0, 0.5, (480, 8)), rng.integers(3, size=80)[patient]
    search = GridSearchCV(SequentialClassifier(evidence="mixture"), {"budget": [8]}, cv=GroupKFold(2))
    with pytest.warns(SufficeWarning, match="drift together"):
        assert search.fit(values, truth, groups=patient).best_estimator_.estimate_.accuracy < 0.55


def test_sampling_loses_no_rare_class_or_small_group():
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(1500), np.where(np.arange(1500) < 500, 1000, 1))
    truth = (rng.random(group.size) < 4e-4) * 1
    rest, aside = set_aside(Rows(np.arange(group.size), truth, group), rng)
    assert (np.unique(aside.rows.group).size, np.unique(rest.group).size) == (500, 1000)
    assert len(aside.rows) < 31_000
    kept, uneven = thinned(rest, rng)
    assert (np.unique(kept.group).size, kept.truth.sum(), uneven) == (1000, rest.truth.sum(), True)
    rest, aside = set_aside(Rows(np.arange(group.size), truth, np.arange(group.size)), rng)
    assert aside.rows.truth.sum() > 0.25 * truth.sum()
    assert aside.rows.truth[~aside.extra].sum() < 0.12 * truth.sum()


@pytest.mark.parametrize("estimator", [GaussianBayes(), DAIDClassifier()])
def test_an_uneven_sample_is_weighted_back(estimator, tmp_path):
    rng = np.random.default_rng(0)
    truth = rng.random(600_000) < 0.01
    values = rng.normal(size=(truth.size, 2)) + truth[:, None]
    suffice.save(estimator.fit(values, truth), tmp_path / "model")
    plan = suffice.load(tmp_path / "model")
    assert 0.008 < plan.predict_proba(values[:20_000])[:, 1].mean() < 0.016  # the sample has 4%
    assert plan.estimate_.accuracy == pytest.approx(0.99, abs=0.003)


@pytest.mark.parametrize("fields", [10, 30, 100])
def test_grouped_intervals_cover_where_some_groups_are_wholly_wrong(fields):
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        group = np.repeat(np.arange(fields), rng.integers(20, 200, fields))
        hits = (rng.random(fields) > 0.1)[group] & (rng.random(group.size) > 0.002)
        found = grouped_share_interval(hits, group)
        covered.append(found.low <= 0.9 * 0.998 <= found.high)
    assert np.mean(covered) >= 0.94


def test_one_wrong_row_cannot_narrow_an_interval():
    group = np.repeat(np.arange(10), 200)
    none, one = (grouped_share_interval(np.arange(2000) >= wrong, group) for wrong in (0, 1))
    assert one.low == pytest.approx(none.low, abs=0.01)
    assert none.low < 0.8


def test_a_promise_under_other_shares_names_them_and_is_tested_under_them():
    rng = np.random.default_rng(0)
    truth = np.where(rng.random(9000) < 0.5, "ill", "well")
    values = rng.normal(size=(9000, 2)) + 2 * (truth == "ill")[:, None]
    model = GaussianBayes(error=0.027, class_prior={"ill": 0.03}).fit(values[:6000], truth[:6000])
    assert "if they are 3% 'ill', 97% 'well'" in str(model.promise_)
    found = Evaluation(truth[6000:], model.decide(values[6000:]), model.classes_)
    assert found.overall()["error"].value > 0.08
    assert not found.check(model.promise_)[0].contradicted
    assert (
        Evaluation(truth[6000:], model.decide(values[6000:] + 2), model.classes_).check(model.promise_)[0].contradicted
    )


def test_a_refusal_does_not_ask_for_groups_that_could_not_help():
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(300), np.where(np.arange(300) % 3, 1, 50))
    truth = rng.integers(2, size=group.size)
    values = rng.normal(size=(group.size, 2)) + 4 * (truth * (group % 3 == 0))[:, None]
    with pytest.raises(SufficeError, match="ask for less"):
        GaussianBayes(error=0.15).fit(values, truth, group)


def test_training_rows_are_not_called_new(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (table, labels), (new, truth) = blobs(900), blobs(900, seed=1)
    model = GaussianBayes(error=0.3).fit(table, labels)
    suffice.save(model, "model")
    table.assign(label=labels)[::-1].to_csv("old.csv", index=False)
    new.assign(label=truth).to_csv("new.csv", index=False)
    assert run("evaluate model old.csv").out.startswith("All or nearly all of these rows were in the training table")
    assert "training" not in run("evaluate model new.csv").out
    # A partial overlap shows only in many rows, since the sketch says almost nothing of any one.
    (table, labels), (new, truth) = blobs(12_000), blobs(18_000, seed=1)
    model = GaussianBayes(error=0.3).fit(table, labels)
    mixed = suffice.assess(model, pd.concat([table, new]), np.r_[labels, truth])
    assert mixed.trained_on == pytest.approx(0.4, abs=0.12)
    assert not mixed.checks


def test_a_refusal_says_that_copies_count_as_fewer_rows():
    model = SequentialClassifier(error=0.01, evidence="linear")
    cause = "with 198 rows set aside.* They count as 66 independent ones, since some are copies"
    with warnings.catch_warnings(action="ignore"), pytest.raises(SufficeError, match=cause):
        model.fit(NOISE[SOURCE], LABELS[SOURCE])
