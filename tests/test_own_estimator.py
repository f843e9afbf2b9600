import pickle

import numpy as np
import pytest
from samples import blobs, same_rows
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC

import suffice
from suffice import SequentialClassifier, SufficeError

X, y = blobs(features=8)
NEW, TRUTH = blobs(1000, 8, seed=1)


@pytest.mark.parametrize("estimator", [LogisticRegression(), SVC(), RandomForestClassifier(20, random_state=0)])
def test_an_estimator_gets_an_order_and_a_stop(estimator):
    X, y = blobs(900, 8)  # so that the bounds below are three standard errors wide
    model = SequentialClassifier(estimator=estimator, evidence="mixture").fit(X, y)
    decisions = model.decide(NEW)
    assert np.mean(decisions.label == TRUTH) >= estimator.fit(X, y).score(NEW, TRUTH) - 0.05
    assert np.mean(decisions.label == TRUTH) == pytest.approx(model.estimate_.accuracy, abs=0.05)
    assert decisions.cost.mean() < 6
    assert same_rows(model.decide(NEW.where(decisions.measured, 99)), decisions, atol=0) == 1


def test_the_answer_is_the_estimators_own():
    model = SequentialClassifier(estimator=DummyClassifier(), budget=8, evidence="linear").fit(X, y)
    assert model.score(NEW, TRUTH) == pytest.approx(1 / 3, abs=0.03)


def test_a_pipeline_sees_its_own_columns_and_cannot_be_saved_as_data(tmp_path):
    encoder = make_column_transformer((OneHotEncoder(), ["side"]), remainder="passthrough")
    train, new = (table.assign(side=np.where(table.f0 > 0, "up", "down")) for table in (X, NEW))
    model = SequentialClassifier(estimator=make_pipeline(encoder, LogisticRegression())).fit(train, y)
    assert pickle.loads(pickle.dumps(model)).score(new, TRUTH) > 0.8
    with pytest.raises(SufficeError, match="cannot be saved as data"):
        suffice.save(model, tmp_path / "model.suffice")
    assert not list(tmp_path.iterdir())
