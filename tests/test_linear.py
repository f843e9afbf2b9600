import numpy as np
import pytest
from cli_samples import clinic
from samples import blobs
from sklearn.pipeline import make_pipeline
from test_cli import run

import suffice
from suffice.training.dataset import read_training
from suffice.training.linear_baselines import LINEAR, fit_hyperplanes, preparation


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("method", LINEAR)
def test_the_arrays_answer_as_the_method_of_compare_does(method, classes):
    X, y = blobs(400, classes=classes, apart=1)
    X = X.assign(kind=np.where(X.f0 > 0, "high", np.where(X.f1 > 0, "mid", "low")), f2=1000 * X.f2 + 5e4)
    columns, _, rows = read_training(X.mask(np.random.default_rng(0).random(X.shape) < 0.1), y, None, None)
    model = LINEAR[method](classes)
    model.set_params(**{name: 3 for name in model.get_params() if name == "random_state"})
    pipeline = make_pipeline(preparation(columns.levels, None, None), model).fit(rows.values, rows.truth)
    scores = fit_hyperplanes(method, rows, columns.levels, 3).scores(rows.values)
    assert np.array_equal(scores.argmax(axis=1), pipeline.predict(rows.values))


@pytest.mark.parametrize("method", LINEAR)
def test_fit_saves_each(method, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clinic(300, seed=0).to_csv("train.csv", index=False)
    run(f"fit train.csv --label diagnosis --method {method} -o model")
    new, plan = clinic(400, seed=1), suffice.load("model")
    assert plan.estimate_.accuracy > 0.8
    assert np.mean(plan.predict(new) == new.diagnosis) == pytest.approx(plan.estimate_.accuracy, abs=0.08)
    assert "its training rows" in run("fit train.csv --label diagnosis --method knn -o model", 1).err
