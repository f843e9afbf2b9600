"""The 1970 system with estimated densities: awkward tables, goals, files and scikit-learn's rules."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from samples import blobs, same_rows
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import suffice
from suffice import Closing, GaussianBayes, SPRTClassifier, SubsetSelector, SufficeError, SufficeWarning, Wald

X, y = blobs(200)
NEW, TRUTH = blobs(1000, seed=1)
MODELS = {"bayes": GaussianBayes(), "fitted": SPRTClassifier(), "wald": SPRTClassifier(boundary=Wald(), shrinkage=0.01)}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return clone(MODELS[request.param]).fit(X, y)


def decide(model, train=X, labels=y, new=NEW, **settings):
    return clone(model).set_params(**settings).fit(train, labels).decide(new)


@pytest.mark.filterwarnings("ignore::suffice.SufficeWarning")
@parametrize_with_checks([GaussianBayes(), SPRTClassifier(), SubsetSelector()])
def test_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)


def test_no_shrinkage_gives_the_sample_covariances():
    each = [X[y == label] for label in "abc"]
    scores = [multivariate_normal(own.mean(), own.cov()).logpdf(NEW) + np.log(len(own)) for own in each]
    assert np.allclose(GaussianBayes(shrinkage=0).fit(X, y).predict_proba(NEW), softmax(scores, axis=0).T, atol=1e-9)


def test_copies_and_constants_are_never_bought(model):
    padded = decide(model, X.assign(twin=X.f0, fixed=7), new=NEW.assign(twin=NEW.f0, fixed=8))
    assert not padded.measured[:, -2:].any()
    assert same_rows(replace(padded, measured=padded.measured[:, :-2]), model.decide(NEW)) == 1


def test_only_constant_columns_give_the_prior(model):
    decisions = decide(model, np.ones((40, 2)), ["a"] * 30 + ["b"] * 10, np.ones((3, 2)))
    assert np.allclose(decisions.proba, [0.75, 0.25])
    assert not decisions.measured.any()


def test_more_features_than_rows(model):
    proba = decide(model, *blobs(10, 50, 2), blobs(20, 50, 2, seed=1)[0]).proba
    assert np.allclose(proba.sum(axis=1), 1)


def test_a_one_row_class_is_fitted_and_named(model):
    table, labels = blobs(61, classes=2)
    labels[0] = "lonely"
    with pytest.warns(SufficeWarning, match="'lonely'"):
        assert np.allclose(decide(model, table, labels, table).proba @ np.ones(3), 1)


def test_far_out_and_empty_rows(model):
    decisions = model.decide(pd.DataFrame(np.outer([100, -1e30, 1e308, np.nan], np.ones(5)), columns=X.columns))
    assert np.allclose(decisions.proba.sum(axis=1), 1)
    assert np.allclose(decisions.proba[-1], pd.Series(y).value_counts(normalize=True).sort_index())
    assert (decisions.cost[-1], decisions.reason[-1]) == (0, "undecided")


def test_units_and_offsets_do_not_matter(model):
    units, offset = np.array([1e-9, 1e9, 1, 1, 1]), np.array([0, 0, 1e9, 0, 0])
    assert same_rows(decide(model, X * units + offset, new=NEW * units + offset), model.decide(NEW)) >= 0.99


def test_the_dtype_does_not_matter(model):
    train, new = ((table * 15 + 100).clip(0, 200).round() for table in (X, NEW))
    first, *rest = (decide(model, train.astype(own), new=new.astype(own)) for own in ("uint8", "int64", "f4", "f8"))
    assert [same_rows(first, other, atol=0) for other in rest] == [1, 1, 1]


def test_column_order_does_not_matter(model):
    prices = dict(zip(X.columns, [1.0, 2.0, 1.5, 1.0, 2.5], strict=True))
    backward = decide(model, X.iloc[:, ::-1], prices=prices)
    assert same_rows(decide(model, prices=prices), replace(backward, measured=backward.measured[:, ::-1])) == 1


def test_row_order_does_not_matter_without_a_random_split():
    wald, order = MODELS["wald"], np.argsort(y, kind="stable")
    assert same_rows(decide(wald, X.iloc[order], y[order]), decide(wald), atol=1e-9) == 1


def test_threads_do_not_change_the_fit(model):
    assert same_rows(decide(model, n_jobs=1), decide(model, n_jobs=3), atol=0) == 1


def test_label_names_do_not_matter(model):
    renamed = decide(model, labels=pd.Series(y).map(dict(zip("abc", "zyx", strict=True))))
    back = pd.Series(renamed.label).map(dict(zip("zyx", "abc", strict=True))).to_numpy()
    assert same_rows(replace(renamed, label=back, proba=renamed.proba[:, ::-1]), model.decide(NEW)) == 1


def test_a_saved_plan_decides_alike(model, tmp_path):
    suffice.save(model, tmp_path / "model")
    plan = suffice.load(tmp_path / "model")
    assert same_rows(plan.decide(NEW), model.decide(NEW), atol=0) == 1
    assert np.array_equal(plan.at(budget=2).decide(NEW).reason, model.at(budget=2).decide(NEW).reason)


def test_a_fitted_test_on_components_is_saved(tmp_path):
    model = SPRTClassifier(order="dispersion").fit(X, y)
    suffice.save(model, tmp_path / "model")
    assert same_rows(suffice.load(tmp_path / "model").decide(NEW), model.decide(NEW), atol=0) == 1
    assert model.count_components(NEW).mean() < 4
    assert model.score(NEW, TRUTH) > GaussianBayes().fit(X, y).score(NEW, TRUTH) - 0.04


def test_categories_and_gaps_are_used(model):
    def table(labels, seed):
        rng = np.random.default_rng(seed)
        colour = np.where(rng.random(labels.size) < 0.9, labels, rng.permutation(labels))
        return pd.DataFrame({"colour": colour, "noise": rng.normal(size=labels.size)}).mask(
            rng.random((labels.size, 2)) < 0.1
        )

    assert np.mean(decide(model, table(y, 0), new=table(TRUTH, 1)).label == TRUTH) > 0.8


def test_goals_and_limits_hold(model):
    assert 1 < model.at(budget=2.2).decide(NEW).cost.mean() < 2.4
    assert model.at(max_cost=2).decide(NEW).cost.max() == 2
    assert decide(model, max_features=2).measured.any(axis=0).sum() <= 2
    wary = model.at(mistake_costs=[[0, 900, 900], [20, 0, 20], [20, 20, 0]]).predict(NEW)
    assert np.mean(wary[TRUTH == "a"] == "a") > np.mean(model.predict(NEW)[TRUTH == "a"] == "a")


def test_promises_hold_on_new_rows(model):
    promised = clone(model).set_params(error=0.2, min_recall={"a": 0.85}).fit(*blobs(1200, seed=2))
    assert promised.score(NEW, TRUTH) > 0.8
    assert np.mean(promised.predict(NEW)[TRUTH == "a"] == "a") > 0.85
    undecided = promised.at(abstain=0.2).decide(NEW).reason == "undecided"
    assert 0 < undecided.mean() < 0.2


def test_a_stated_boundary_holds_until_a_goal_moves_it():
    model = SPRTClassifier(boundary=Closing(4, 0.5)).fit(X, y)
    shape = (1 - np.arange(1, 6) / 5) ** 0.5
    assert np.allclose(model.boundary_.a, 4 * shape)
    cheap = model.at(budget=1.5)
    assert cheap.boundary_.a[1] < 3
    assert np.allclose(cheap.boundary_.a / cheap.boundary_.a[1], shape / shape[0])
    assert np.allclose(cheap.at(budget=None).boundary_, model.boundary_)


def test_orders_and_truncation():
    assert SPRTClassifier(order="given", truncate=3).fit(X, y).order_ == ["f0", "f1", "f2"]
    assert GaussianBayes(order=["f3", 1]).fit(X, y).order_ == ["f3", "f1"]
    best = GaussianBayes().fit(X, y).order_[0]
    assert GaussianBayes(dict.fromkeys(X.columns, 1) | {best: 1000}).fit(X, y).order_[-1] == best


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"order": "divergense"}, "Did you mean 'divergence'"),
        ({"order": ["f0", "f9"]}, "no such column"),
        ({"order": ["f0", "f0"]}, "twice"),
        ({"order": 3}, "list of features"),
        ({"order": "dispersion", "max_cost": 3}, "needs every feature"),
        ({"boundary": 4.5}, "Give Wald"),
        ({"truncate": 0}, "whole number"),
        ({"shrinkage": 2}, "from 0 to 1"),
        ({"shrinkage": 0}, "too few rows"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(SufficeError, match=message):
        SPRTClassifier(**settings).fit(*blobs(15))


def test_too_many_features_are_refused():
    with pytest.raises(SufficeError, match="limit for full covariances is 1,000"):
        GaussianBayes().fit(*blobs(15, 1001))
