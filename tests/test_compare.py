import re

import numpy as np
import pandas as pd
import pytest
from cli_samples import PRICES, clinic
from samples import blobs
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.neighbors import KNeighborsClassifier

from suffice import SufficeError, compare
from suffice.cli import main
from suffice.evaluation.baselines import METHODS
from suffice.goals.intervals import grouped_share_interval, share_interval


class Broken(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        raise ZeroDivisionError("out of order")


def test_every_method_runs_on_a_table_with_categories_gaps_and_prices(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = clinic(250, seed=0)
    table.loc[::10, "insulin"] = np.nan
    table.to_csv("train.csv", index=False)
    (tmp_path / "prices.csv").write_text(PRICES)
    assert main(["compare", "train.csv", "--label", "diagnosis", "--prices", "prices.csv", "--report", "r.html"]) == 0
    rows = re.findall(r"^(\w+) +([\d.]+)% \(.*\S+% +\S+% +([\d.]+) ", capsys.readouterr().out, re.MULTILINE)
    figures = pd.DataFrame(rows, columns=["method", "accuracy", "cost"]).set_index("method").astype(float)
    assert set(figures.index) == set(METHODS)
    assert (figures.accuracy > 92).all()
    assert (figures.cost.drop(["sprt", "sequential"]) == 57).all()
    assert (figures.cost[["sprt", "sequential"]] < 50).all()
    page = (tmp_path / "r.html").read_text("utf-8")
    assert f"is right in {figures.accuracy.sequential}% of 250 held-out cases" in page
    assert "Column &#39;patient&#39; looks like an ID, and was left out" in page


def test_one_failure_loses_no_other_result():
    comparison = compare(*blobs(), methods={"broken": Broken(), "fisher": None, "mine": KNeighborsClassifier(9)})
    assert set(comparison.table.index) == {"fisher", "mine"}
    assert comparison.failures == {"broken": "out of order"}
    with pytest.raises(SufficeError, match=r"Every method failed.*out of order"):
        compare(*blobs(), methods={"broken": Broken()})


def test_methods_share_their_folds_and_training_accuracy_shows_rote_learning():
    table = compare(*blobs(), methods={"nearest": None, "twin": KNeighborsClassifier(1)}).table
    assert table.accuracy.nunique() == 1
    assert (table.training == 1).all()
    assert (table.high < 1).all()


def test_groups_stay_in_one_fold_and_widen_the_interval():
    rng, group = np.random.default_rng(0), np.repeat(np.arange(20), 10)
    X, y = rng.normal(size=(20, 8))[group] + 0.01 * rng.normal(size=(200, 8)), rng.permutation(20)[group] % 2
    comparison = compare(X, y, group, methods=["nearest"])
    assert all(set(group[own]).isdisjoint(group[held]) for own, held in comparison.folds.splits)
    figures = comparison.table.loc["nearest"]
    assert figures.low < 0.5 < figures.high
    assert figures.high - figures.low > 0.35
    assert compare(X, y, methods=["nearest"]).table.accuracy.item() < 0.6  # it finds the groups by itself


def test_the_grouped_interval_covers_the_truth_where_the_plain_one_does_not():
    rng, group, covered = np.random.default_rng(0), pd.Series(np.repeat(np.arange(30), 20)), []
    for _ in range(200):
        hits = pd.Series(rng.random(600) < rng.beta(2, 0.5, 30)[group])
        both = grouped_share_interval(hits, group), share_interval(hits.sum(), 600)
        covered.append([own.low <= 0.8 <= own.high for own in both])
    grouped, plain = np.mean(covered, axis=0)
    assert plain < 0.7 < 0.91 < grouped


def test_mahalanobis_is_the_nearest_mean_under_the_pooled_covariance():
    rng, y = np.random.default_rng(0), np.repeat([0, 1, 2], [200, 60, 20])
    X = (rng.normal(size=(280, 3)) + np.eye(3)[y]) @ rng.normal(size=(3, 3))
    means = np.array([X[y == label].mean(axis=0) for label in range(3)])
    nearest = cdist(X, means, "mahalanobis", VI=np.linalg.inv(np.cov((X - means[y]).T))).argmin(axis=1)
    assert np.array_equal(METHODS["mahalanobis"](3).fit(X, y).predict(X), nearest)


def test_a_reduction_is_learned_within_each_fold_and_pays_for_every_feature():
    rng = np.random.default_rng(0)
    noise = compare(rng.normal(size=(100, 70)), np.arange(100) % 2, methods=["knn", "daid"], reduce="lda").table
    assert (noise.accuracy < 0.7).all()
    assert (noise.training > 0.9).all()
    assert (noise.cost == 70).all()


def test_pca_loses_a_direction_of_little_variance_that_lda_keeps():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    X = 10 * rng.normal(size=(200, 1)) + np.outer(y, [1, -1]) + 0.2 * rng.normal(size=(200, 2))
    pca, lda = (compare(X, y, methods="fisher", reduce=own, components=1).table.accuracy for own in ("pca", "lda"))
    assert pca.item() < 0.65 < 0.98 < lda.item()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"methods": ["fischer"]}, "Did you mean 'fisher'"),
        ({"methods": []}, "empty"),
        ({"reduce": "ica"}, "reduce is"),
        ({"components": 2}, "needs a reduction"),
        ({"reduce": "lda", "components": 3}, "from 1 to 2"),
        ({"reduce": "pca", "components": 9}, "fewer components"),
    ],
)
def test_bad_settings_are_refused(settings, cause):
    with pytest.raises(SufficeError, match=cause):
        compare(*blobs(60), **settings)
