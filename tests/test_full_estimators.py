"""What the automaton and DAID have in common, and DAID's own layers."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from cli_samples import PRICES, clinic
from samples import blobs, same_rows
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.utils.estimator_checks import parametrize_with_checks

import suffice
from suffice import AutomatonClassifier, DAIDClassifier, SufficeError, SufficeWarning
from suffice.cli import main
from suffice.models.filling import fit_filling

each = pytest.mark.parametrize("Model", [AutomatonClassifier, DAIDClassifier])


@pytest.mark.filterwarnings("ignore::suffice.SufficeWarning")
@parametrize_with_checks([AutomatonClassifier(), DAIDClassifier()])
def test_estimator_checks(estimator, check, monkeypatch):
    if "array_api" in check.func.__name__:
        monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)


def holed_clinic(rows, seed):
    table = clinic(rows, seed).drop(columns="patient")
    labels = table.pop("diagnosis")
    return table.mask(np.random.default_rng(seed).random(table.shape) < 0.1), labels


def test_saved_models_answer_alike_in_a_process_without_scikit_learn(tmp_path):
    models = [AutomatonClassifier(), AutomatonClassifier(mapping=("scan", "glucose"), scale=5), DAIDClassifier()]
    new = holed_clinic(100, 1)[0]
    new.to_pickle(tmp_path / "new")
    for index, model in enumerate(models):
        suffice.save(model.fit(*holed_clinic(300, 0)), tmp_path / str(index))
    script = (
        "import sys, numpy, pandas, suffice; new = pandas.read_pickle('new');"
        "numpy.save('proba', [suffice.load(name).predict_proba(new) for name in '012']);"
        "assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert np.array_equal(np.load(tmp_path / "proba.npy"), [model.predict_proba(new) for model in models])


@each
def test_categories_gaps_text_labels_and_prices(Model, tmp_path):
    (tmp_path / "prices.csv").write_text(PRICES)
    model, (new, truth) = Model(tmp_path / "prices.csv").fit(*holed_clinic(600, 0)), holed_clinic(400, 1)
    assert model.score(new[new.columns[::-1]], truth) > 0.95
    assert model.estimate_.accuracy == pytest.approx(model.score(new, truth), abs=0.03)
    cases = pd.DataFrame([[50, "m", 5, 60, 0], [50, "x", None, 60, None], [None] * 5], columns=new.columns)
    with pytest.warns(SufficeWarning, match="not seen in training"):
        decisions = model.decide(cases)
    assert decisions.cost.tolist() == [57, 14, 0]
    assert decisions.proba[2] == pytest.approx(model.plan_.frontier.prior)


@pytest.mark.parametrize(("method", "Model"), [("automaton", AutomatonClassifier), ("daid", DAIDClassifier)])
def test_fit_predict_and_evaluate(method, Model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y = holed_clinic(300, 0)
    X.assign(diagnosis=y).to_csv("train.csv", index=False)
    fit = ["fit", "train.csv", "--label", "diagnosis", "--method", method, "-o", "model"]
    assert (main([*fit, "--budget", "2"]), main(fit)) == (1, 0)
    model = Model().fit(X, y)
    assert f"{model.estimate_.accuracy:.1%}" in capsys.readouterr().out
    new, truth = holed_clinic(100, 1)
    new.assign(diagnosis=truth).to_csv("new.csv", index=False)
    assert main(["predict", "model", "new.csv", "-o", "out.csv"]) == 0
    assert pd.read_csv("out.csv").label.tolist() == model.predict(new).tolist()
    assert main(["evaluate", "model", "new.csv"]) == 0
    assert f"{model.score(new, truth):.1%}" in capsys.readouterr().out
    for command in ("predict model new.csv --budget 3", "ask model", "chart model"):
        assert main(command.split()) == 1
        assert "measures every feature" in capsys.readouterr().err


@each
def test_changes_that_must_not_matter(Model):
    def changed(table):
        own = table.assign(f0=table.f0 * 1e-9, f1=table.f1 * 1e9, f2=table.f2 + 1e9, same=7.0, twin=table.f3)
        return own[own.columns[::-1]]

    (X, y), new = blobs(), blobs(seed=1)[0]
    names = {"a": "z", "b": "y", "c": "x"}
    plain, other = Model().fit(X, y), Model().fit(changed(X), pd.Series(y).map(names))
    decisions = other.decide(changed(new).assign(same=8.0))
    assert np.mean(pd.Series(plain.predict(new)).map(names) == decisions.label) >= 0.99
    assert np.isclose(plain.predict_proba(new), decisions.proba[:, ::-1], atol=0.01).mean() >= 0.99
    assert (decisions.cost == 5).all()
    assert same_rows(plain.decide(new), Model().fit(X, y).decide(new), atol=0) == 1


@each
@pytest.mark.parametrize("width", [1, 50, 400])
def test_few_rows_a_one_row_class_and_a_far_point(Model, width):
    X, y = np.random.default_rng(0).normal(size=(11, width)), [*"ababababab", "lone"]
    with pytest.warns(SufficeWarning, match="'lone'"):
        model = Model().fit(X, y)
    proba = model.predict_proba(np.vstack([X, np.full(width, 1e200)]))
    assert proba.shape == (12, 3)
    assert proba.sum(axis=1) == pytest.approx(1)


@each
def test_the_estimate_is_near_chance_when_only_the_groups_give_the_label_away(Model):
    rng, group = np.random.default_rng(0), np.repeat(np.arange(60), 5)
    X, y = rng.normal(size=(60, 40))[group] + 0.01 * rng.normal(size=(300, 40)), rng.integers(2, size=60)[group]
    assert Model().fit(X, y, groups=group).estimate_.accuracy < 0.7
    assert Model().fit(X, y).estimate_.accuracy < 0.7


def test_a_gap_is_filled_from_the_rest_of_its_row():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(500, 1)) + 0.1 * rng.normal(size=(500, 4))
    filling = fit_filling(values, np.arange(500) % 2, np.zeros(4, int))
    holed = np.where(np.arange(4) == 0, np.nan, values)
    assert np.std(filling.complete(holed)[:, 0] - filling.complete(values)[:, 0]) < 0.15


def test_daid_is_gaussian_classifiers_feeding_a_perceptron():
    X, y = blobs(3000)
    plan = DAIDClassifier(subsets=[["f0", "f1"], ["f1", "f4"]], hard=False).fit(X, y).plan_
    verdicts = [own[:, plan.places] for own in plan.model.first_layer.verdicts(X[["f0", "f1", "f4"]].to_numpy())]
    for subset, verdict in zip((["f0", "f1"], ["f1", "f4"]), verdicts, strict=True):
        classes = [multivariate_normal(own.mean(), own.cov()) for _, own in X[subset].groupby(y)]
        assert verdict == pytest.approx(softmax([own.logpdf(X[subset]) for own in classes], axis=0).T, abs=0.02)
    assert plan.columns.used == ("f0", "f1", "f4")


def test_the_perceptron_learns_which_subsets_to_trust():
    (X, y), rng = blobs(900, apart=4), np.random.default_rng(0)
    X = X.assign(**{f"noise{index}": rng.normal(size=900) for index in range(8)})
    subsets = [[f"f{index}" for index in range(5)], *X.columns[5:]]
    model = DAIDClassifier(subsets=subsets).fit(X[:600], y[:600])
    votes = sum(model.plan_.model.first_layer.verdicts(X[600:].to_numpy()))
    assert (votes.sum(axis=1) == 9).all()
    assert np.mean(model.classes_[votes[:, model.plan_.places].argmax(axis=1)] == y[600:]) < 0.8
    assert model.score(X[600:], y[600:]) > 0.95


@pytest.mark.parametrize("settings", [{"subsets": 0}, {"subsets": []}, {"subsets": [["f9"]]}, {"subset_size": 1.5}])
def test_bad_subsets_are_refused(settings):
    with pytest.raises(SufficeError, match="subset"):
        DAIDClassifier(**settings).fit(*blobs(60))
