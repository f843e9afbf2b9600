import numpy as np
import pytest
from samples import blobs, fit_with_traces

from suffice import SequentialClassifier, SufficeWarning
from suffice.training.dataset import Rows
from suffice.training.greedy_learner import GreedyLearner
from suffice.training.sampling import set_aside
from suffice.training.splits import FOLDS, deal_folds


def near_copies(seed):
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(20), 10)
    values = rng.normal(size=(20, 6))[group] + rng.normal(0, 0.01, (200, 6))
    return values, rng.permutation(np.arange(20) % 2)[group], group


def test_near_copies_with_random_labels_are_judged_near_chance():
    assert SequentialClassifier().fit(*near_copies(0)[:2]).everything_.accuracy < 0.7  # it finds them by itself
    grouped = [SequentialClassifier().fit(*near_copies(seed)).everything_.accuracy for seed in range(10)]
    assert np.mean(grouped) < 0.6


def test_no_group_is_on_both_sides_of_any_split(monkeypatch):
    fitted_on, fit = [], GreedyLearner.fit

    def spy(self, rows, *rest, **more):
        fitted_on.append(np.bincount(rows.group, minlength=20))
        return fit(self, rows, *rest, **more)

    monkeypatch.setattr(GreedyLearner, "fit", spy)
    (trial,) = fit_with_traces(
        SequentialClassifier(certify=True, n_jobs=1, evidence="linear"), *near_copies(0)
    ).frontier.trials
    *folds, final = fitted_on
    assert set(np.concatenate(fitted_on)) == {0, 10}
    assert not final[trial.certification.group].any()
    held_out = np.concatenate([np.repeat(np.arange(20), final - fold) for fold in folds])
    assert np.array_equal(trial.held_out.group, held_out)


def test_a_class_in_one_group_is_fitted_but_not_judged():
    (table, labels), group = blobs(300, apart=6), np.arange(300) // 5
    group[labels == "c"] = 99
    with pytest.warns(SufficeWarning, match="'c' has too few rows or groups"):
        model = SequentialClassifier().fit(table, labels, groups=group)
    assert model.unjudged_ == ["c"]
    assert model.estimate_.rows == 200
    assert np.mean(model.predict(table[labels == "c"]) == "c") > 0.8


@pytest.mark.parametrize("seed", range(20))
def test_splits_keep_groups_whole_and_spread_each_class(seed):
    rng = np.random.default_rng(seed)
    group = rng.integers(rng.integers(10, 60), size=200)
    truth = np.unique(rng.choice(4, size=60, p=[0.6, 0.2, 0.15, 0.05])[group], return_inverse=True)[1]
    fold = deal_folds(truth, group, rng)
    aside = np.isin(np.arange(200), set_aside(Rows(np.arange(200), truth, group), rng)[1].rows.values)
    assert all(np.ptp(fold[group == own]) == 0 and len(set(aside[group == own])) == 1 for own in set(group))
    for label in set(truth):
        assert len(set(fold[truth == label])) == min(FOLDS, len(set(group[truth == label])))
        assert not aside[truth == label].all()
