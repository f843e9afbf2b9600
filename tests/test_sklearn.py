import pickle

import numpy as np
import pytest
from samples import blobs
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from suffice import SequentialClassifier


@pytest.mark.filterwarnings("ignore::suffice.SufficeWarning")
@parametrize_with_checks([SequentialClassifier()])
def test_estimator_checks(estimator, check):
    if "array_api" in check.func.__name__:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SCIPY_ARRAY_API", "1")
            return check(estimator)
    check(estimator)


def test_grid_search_over_a_pipeline_prefers_the_larger_budget():
    pipeline = make_pipeline(StandardScaler(), SequentialClassifier(evidence="mixture"))
    search = GridSearchCV(pipeline, {"sequentialclassifier__budget": [1, 4]}, cv=2).fit(*blobs())
    assert search.best_params_ == {"sequentialclassifier__budget": 4}
    assert search.score(*blobs(seed=1)) > 0.8


def test_at_returns_a_copy_whose_clone_has_the_new_goal(fitted):
    cheap = fitted.at(tolerance=0.05).at(budget=1.5)
    assert fitted.get_params()["budget"] is None
    assert (clone(cheap).budget, clone(cheap).tolerance) == (1.5, None)


def test_a_pickled_model_decides_alike(fitted, new_cases):
    copy = pickle.loads(pickle.dumps(fitted))
    assert np.array_equal(copy.predict_proba(new_cases[0]), fitted.predict_proba(new_cases[0]))
