"""Criteria against their textbook formulas, and searches against brute force."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from samples import blobs
from scipy.stats import multivariate_normal
from sklearn.pipeline import make_pipeline

from suffice import GaussianBayes, SubsetSelector, SufficeError
from suffice.models.densities import Moments
from suffice.models.subsets.criteria import DISTANCES, Accuracy, Distance


def tangled(seed, features=8):
    """Three classes of unequal size, whose features are correlated and matter in combination."""
    rng = np.random.default_rng(seed)
    truth, shared = np.repeat([0, 1, 2], [60, 90, 50]), rng.normal(size=(features, features))
    mixing = shared + 0.08 * rng.normal(size=(3, features, features))
    return np.einsum("rf,rfg->rg", rng.normal(size=(200, features)), mixing[truth]) + rng.normal(size=(3, features))[
        truth
    ] * 0.5, truth


def plain_distance(name, values, truth, subset):
    figures, weights = [], []
    for pair in combinations(range(3), 2):
        a, b = (values[truth == label][:, list(subset)] for label in pair)
        d, A, B = a.mean(axis=0) - b.mean(axis=0), np.atleast_2d(np.cov(a.T)), np.atleast_2d(np.cov(b.T))
        P, Q, M, det = np.linalg.inv(A), np.linalg.inv(B), (A + B) / 2, np.linalg.det
        J = np.trace((A - B) @ (Q - P)) / 2 + d @ (P + Q) @ d / 2
        H = d @ np.linalg.solve(M, d) / 8 + np.log(det(M) / np.sqrt(det(A) * det(B))) / 2
        figures.append(dict(zip(DISTANCES, (J, 2 - 2 * np.exp(-J / 8), H, 2 - 2 * np.exp(-H)), strict=True))[name])
        weights.append(len(a) * len(b))
    return np.average(figures, weights=weights)


MOVES = [([1, 4, 6], [0, 2, 7], 1), ([], [3, 5], 1), ([1, 2, 4, 6], [2, 6], -1)]


@pytest.mark.parametrize("name", DISTANCES)
@pytest.mark.parametrize(("base", "features", "sign"), MOVES)
def test_distances_match_their_formulas(name, base, features, sign):
    values, truth = tangled(0)
    criterion = Distance(name, Moments.of(values, truth).densities(0, 0))
    scores = criterion.moved(np.array(base, int), np.array(features), sign)
    expected = [plain_distance(name, values, truth, set(base) ^ {feature}) for feature in features]
    assert [criterion.shown(score) for score in scores] == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(("base", "features", "sign"), MOVES)
def test_accuracy_matches_a_plain_classifier(base, features, sign):
    values, truth = tangled(0)
    train, new = values[::2], values[1::2]
    criterion = Accuracy([(Moments.of(train, truth[::2]).densities(0, 0), new, truth[1::2])])
    for feature, score in zip(features, criterion.moved(np.array(base, int), np.array(features), sign), strict=True):
        subset = sorted(set(base) ^ {feature})
        each = [train[truth[::2] == label][:, subset] for label in range(3)]
        density = [len(own) * multivariate_normal(own.mean(axis=0), np.cov(own.T)).pdf(new[:, subset]) for own in each]
        assert score == np.mean(np.argmax(density, axis=0) == truth[1::2])


@pytest.mark.parametrize("name", DISTANCES)
def test_exact_search_matches_brute_force(name, monkeypatch):
    # Without a good first bound from floating search, the branching has to find the answer itself.
    monkeypatch.setattr(
        "suffice.models.subsets.search.Search.floating", lambda self, size: self._scored(frozenset(range(size)))
    )
    for seed, k in [(0, 1), (1, 2), (2, 3), (3, 4), (4, 6), (5, 7), (6, 8)]:
        values, truth = tangled(seed)
        best = max(combinations(range(8), k), key=lambda own: plain_distance(name, values, truth, own))
        found = SubsetSelector(k, name, search="exact", shrinkage=0).fit(values, truth)
        assert tuple(found.get_support(indices=True)) == best


def test_exact_search_keeps_features_and_whole_groups():
    values, truth = tangled(1)
    units = [(0, 5), (1,), (2, 3), (4,), (7,)]
    subsets = [sorted((6, *first, *second)) for first, second in combinations(units, 2)]
    best = max(subsets, key=lambda own: plain_distance("bhattacharyya", values, truth, own))
    selector = SubsetSelector(
        3, "bhattacharyya", search="exact", keep=[6], together=[[0, 5], ["x2", "x3"]], shrinkage=0
    )
    assert selector.fit(values, truth).get_support(indices=True).tolist() == best


@pytest.mark.parametrize("search", ["forward", "backward", "floating"])
def test_every_search_keeps_features_and_whole_groups(search):
    X, y = blobs(features=6)
    selector = SubsetSelector(4, search=search, keep=["f5"], together={"probe": ["f0", "f1"]}).fit(X, y)
    assert list(selector.subsets_) == [1, 2, 3, 4]
    assert all("f5" in own and ("f0" in own) == ("f1" in own) for own in selector.subsets_.values())
    assert selector.get_feature_names_out().tolist() == selector.subsets_[4]


def test_floating_and_backward_find_a_pair_that_forward_misses():
    rng = np.random.default_rng(0)
    truth, (shared, *noise) = np.arange(600) % 2, rng.normal(size=(5, 600))
    X = pd.DataFrame({"a": 5 * shared + truth + 0.2 * noise[0], "b": 5 * shared + 0.2 * noise[1]})
    X = X.assign(c=truth + noise[2], d=0.05 * truth + noise[3])
    found = {
        own: SubsetSelector(3, "divergence", search=own).fit(X, truth).subsets_[2]
        for own in ("forward", "backward", "floating")
    }
    assert "c" in found["forward"]
    assert found["backward"] == found["floating"] == ["a", "b"]


def test_the_curve_is_not_flattered_by_the_search():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(80, 150)), np.arange(80) % 2
    curve = SubsetSelector(4).accuracy_by_size(X, y)
    assert curve.score[4] > 0.68
    assert curve.accuracy.mean() < 0.6


def test_groups_stay_on_one_side():
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(20), 10)
    X, y = rng.normal(size=(20, 12))[group] + 0.01 * rng.normal(size=(200, 12)), group % 2
    assert SubsetSelector(8).accuracy_by_size(X, y).accuracy[8] < 0.75
    assert SubsetSelector(8).accuracy_by_size(X, y, group).accuracy[8] < 0.75


def test_awkward_columns_are_passed_over_in_a_pipeline():
    X, y = blobs()
    plain = SubsetSelector(3, "jeffries-matusita").fit(X, y).subsets_[3]
    awkward = (X * [1e-9, 1e9, 1, 1, 1]).assign(fixed=7, twin=X[plain[0]]).mask(np.eye(300, 7, dtype=bool))
    pipeline = make_pipeline(SubsetSelector(3, "jeffries-matusita"), GaussianBayes()).fit(awkward, y)
    assert sorted(plain[0] if name == "twin" else name for name in pipeline[0].subsets_[3]) == plain
    assert pipeline.score(awkward, y) > 0.75


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"k": 51}, "from 1 to 50"),
        ({"k": 1, "keep": ["f0", "f1"]}, "from 2 to 50"),
        ({"criterion": "bhatacharya"}, "Did you mean 'bhattacharyya'"),
        ({"search": "exact"}, "no added feature can lower"),
        ({"search": "exact", "criterion": "divergence", "k": 9}, "limit of exact search"),
        ({"together": ["f0", "f1"]}, "each a list"),
        ({"together": [["f0", "f1"], ["f1"]]}, "'f1' twice"),
        ({"keep": ["g"]}, "no such column"),
        ({"k": 20, "shrinkage": 0}, "too few rows"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(SufficeError, match=message):
        SubsetSelector(**settings).fit(*blobs(30, 50))
