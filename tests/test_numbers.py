"""Awkward numbers, and changes to a table that must not change a decision."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from samples import blobs, same_rows

from suffice import SequentialClassifier, SufficeWarning

X, y = blobs()
NEW = blobs(500, seed=1)[0]


def labels_for(kind):
    return np.where(y == "b", "a", y) if kind == "distilled" else y


def decide(train=X, labels=None, new=NEW, **settings):
    labels = labels_for(settings.get("evidence")) if labels is None else labels
    return SequentialClassifier(**settings).fit(train, labels).decide(new)


@pytest.fixture(scope="module")
def plain():
    """The decisions on the unchanged table, for each kind of evidence."""
    found = {}
    return lambda kind: found.get(kind) or found.setdefault(kind, decide(evidence=kind))


def test_a_duplicate_column_adds_no_evidence(fitted):
    doubled = decide(X.assign(twin=X.f0), new=NEW.assign(twin=NEW.f0))
    assert not doubled.measured[:, -1].any()
    assert same_rows(replace(doubled, measured=doubled.measured[:, :-1]), fitted.decide(NEW)) == 1


def test_of_two_copies_the_cheaper_is_bought():
    measured = decide(X[["f0"]].assign(twin=X.f0), new=NEW.assign(twin=NEW.f0), prices={"f0": 5, "twin": 1}).measured
    assert measured.mean(axis=0).tolist() == [0, 1]


def test_a_constant_column_is_never_paid_for():
    model = SequentialClassifier(budget=6).fit(X.assign(fixed=7), y)
    seven, eight = model.decide(NEW.assign(fixed=7)), model.decide(NEW.assign(fixed=8))
    assert not seven.measured[:, -1].any()
    assert same_rows(seven, eight, atol=0) == 1


def test_only_constant_columns_give_the_prior():
    decisions = decide(np.ones((40, 2)), ["a"] * 30 + ["b"] * 10, np.ones((3, 2)))
    assert np.allclose(decisions.proba, [0.75, 0.25], atol=1e-4)
    assert not decisions.measured.any()


def test_more_features_than_rows(each_kind):
    proba = decide(*blobs(10, 50, 2), blobs(20, 50, 2, seed=1)[0], budget=50, evidence=each_kind).proba
    assert np.isfinite(proba).all()
    assert np.allclose(proba.sum(axis=1), 1)


def test_a_one_row_class_is_fitted_and_named(each_kind_for_three):
    table, labels = blobs(61, classes=2)
    labels[0] = "lonely"
    with pytest.warns(SufficeWarning, match="'lonely'"):
        model = SequentialClassifier(evidence=each_kind_for_three).fit(table, labels)
    assert model.unjudged_ == ["lonely"]
    assert model.predict_proba(table).shape == (61, 3)
    assert np.isnan(model.estimate_.recall["lonely"])
    assert model.estimate_.rows == 60


@pytest.mark.parametrize("far", [100.0, -1e30, 1e308])
def test_a_far_out_point_has_finite_probabilities(fitted, far):
    proba = fitted.at(budget=5).predict_proba(pd.DataFrame(far, [0], X.columns))
    assert np.isfinite(proba).all()
    assert proba.sum() == pytest.approx(1)


def test_a_tie_goes_to_the_first_class(fitted):
    decisions = fitted.decide(pd.DataFrame(np.nan, [0], X.columns))
    assert np.allclose(decisions.proba, 1 / 3)
    assert decisions.label.tolist() == ["a"]


def test_predict_is_the_argmax(fitted):
    assert np.array_equal(fitted.predict(NEW), fitted.classes_[fitted.predict_proba(NEW).argmax(axis=1)])


def test_units_do_not_matter(each_kind, plain):
    units = np.array([1e-9, 1e9, 1, 1, 1])
    assert same_rows(decide(X * units, new=NEW * units, evidence=each_kind), plain(each_kind)) >= 0.99


def test_an_offset_does_not_matter(each_kind, plain):
    offset = np.array([1e9, 0, 0, 1e9, 0])
    assert same_rows(decide(X + offset, new=NEW + offset, evidence=each_kind), plain(each_kind)) >= 0.99


def test_the_dtype_does_not_matter():
    train, new = ((table * 15 + 100).clip(0, 200).round() for table in (X, NEW))
    first, *rest = (
        decide(train.astype(dtype), new=new.astype(dtype), evidence="mixture")
        for dtype in ("uint8", "int64", "f4", "f8")
    )
    assert [same_rows(first, other, atol=0) for other in rest] == [1, 1, 1]


@pytest.mark.parametrize("as_array", [False, True])
def test_column_order_at_fit_does_not_matter(as_array):
    prices, flip = np.array([1.0, 2.0, 1.5, 1.0, 2.5]), (slice(None), slice(None, None, -1))
    train, new = (X.to_numpy(), NEW.to_numpy()) if as_array else (X.iloc, NEW.iloc)
    forward, backward = (
        decide(train[:], new=new[:], prices=prices),
        decide(train[flip], new=new[flip], prices=prices[::-1]),
    )
    assert same_rows(forward, replace(backward, measured=backward.measured[flip])) == 1


def test_columns_are_matched_by_name_at_predict(fitted):
    shuffled = NEW.iloc[:, ::-1].assign(extra="ignored").rename(columns={"f0": " F0 "})
    assert same_rows(fitted.decide(shuffled), fitted.decide(NEW), atol=0) == 1


def test_sorted_rows_spoil_no_split(fitted, new_cases):
    order = np.argsort(y, kind="stable")
    model = SequentialClassifier().fit(X.iloc[order], y[order])
    assert model.everything_.accuracy == pytest.approx(fitted.everything_.accuracy, abs=0.04)
    assert model.score(*new_cases) == pytest.approx(fitted.score(*new_cases), abs=0.03)


def test_label_names_do_not_matter(each_kind, plain):
    renamed = decide(
        labels=pd.Series(labels_for(each_kind)).map(dict(zip("abc", "zyx", strict=True))), evidence=each_kind
    )
    back = pd.Series(renamed.label).map(dict(zip("zyx", "abc", strict=True))).to_numpy()
    assert same_rows(replace(renamed, label=back, proba=renamed.proba[:, ::-1]), plain(each_kind)) == 1


def test_threads_do_not_change_the_fit():
    assert same_rows(decide(n_jobs=1), decide(n_jobs=3), atol=0) == 1
