import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from samples import SHARED, blobs, needs_shared
from sklearn.datasets import load_breast_cancer, load_iris, load_wine, make_circles
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from suffice import AutomatonClassifier, SufficeError
from suffice.cli import main
from suffice.experiments import slides
from suffice.report.pictures import save_animation, save_stages

IRIS = load_iris(return_X_y=True)


@pytest.fixture(scope="module")
def as_in_slides():
    return AutomatonClassifier.slides().fit(*IRIS)


def scores(X, y, repeats):
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=repeats, random_state=0)
    models = AutomatonClassifier(), make_pipeline(StandardScaler(), KNeighborsClassifier())
    return [cross_val_score(model, X, y, cv=folds, error_score="raise").mean() for model in models]


def test_the_default_reaches_97_percent_on_iris():
    assert scores(*IRIS, repeats=4)[0] >= 0.97


@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
def test_the_default_is_within_two_points_of_knn(load):
    ours, knn = scores(*load(return_X_y=True), repeats=2)
    assert ours >= knn - 0.02


@needs_shared
def test_several_grids_vote_where_one_loses_too_much():
    vowels = pd.read_csv(SHARED / "data/tables/peterson_barney.csv.gz", keep_default_na=False)
    X, y, new = vowels.drop(columns=["label", "group"]), vowels.label, vowels.group % 3 == 0
    knn = make_pipeline(StandardScaler(), KNeighborsClassifier())
    ours, one, knn = (
        own.fit(X[~new], y[~new]) for own in (AutomatonClassifier(), AutomatonClassifier(grids="one"), knn)
    )
    assert ours.n_grids_ == 1 + 45
    assert ours.score(X[new], y[new]) >= max(knn.score(X[new], y[new]) - 0.02, one.score(X[new], y[new]))


def test_validation_sweeps_little_where_a_centroid_misleads():
    X, y = make_circles(600, noise=0.08, factor=0.5, random_state=0)
    chosen, swept = (AutomatonClassifier(sweeps=sweeps).fit(X[:400], y[:400]) for sweeps in (None, 99))
    assert chosen.sweeps_ < swept.sweeps_ < 99
    assert chosen.score(X[400:], y[400:]) > 0.95 > 0.8 > swept.score(X[400:], y[400:])


def test_validation_moves_the_destination_of_a_rare_class():
    rng = np.random.default_rng(0)
    y = rng.random(2000) < 0.1
    assert AutomatonClassifier(sweeps=99).fit(rng.normal(size=(2000, 3)) + y[:, None], y).destination_ == "apart"


def test_many_classes_vote_on_planes():
    rng, y = np.random.default_rng(0), np.arange(900) % 45
    X = 4 * rng.normal(size=(45, 5))[y] + rng.normal(size=(900, 5))
    one, several = (
        AutomatonClassifier(grids=grids, sweeps=99, destination="centroid").fit(X[:450], y[:450])
        for grids in ("one", "several")
    )
    assert several.n_grids_ == 10
    assert several.score(X[450:], y[450:]) > one.score(X[450:], y[450:]) + 0.1


def test_the_slides_example_marks_cell_430_80(as_in_slides):
    assert IRIS[0][0].tolist() == [5.1, 3.5, 1.4, 0.2]
    assert as_in_slides.marks_[0].combined()[430, 80] == 1


def test_points_off_the_grid_and_on_empty_cells_get_the_class_that_would_reach_them():
    X, y = np.array([[1, 1], [1.1, 1], [3, 1], [3.1, 1]]), np.array(["left", "left", "right", "right"])
    model = AutomatonClassifier(mapping=(0, 1), scale=10, sweeps=0, growth=1).fit(X, y)
    marks = model.marks_[0]
    assert marks.regions(marks.destinations("centroid"), model.setting_)[[17, 24], 10].tolist() == [0, 0]
    assert model.predict([[1.7, 1], [2.4, 1], [-1e30, 1], [1e300, 1]]).tolist() == ["left", "right"] * 2


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"size": 10**6}, "size is"),
        ({"sweeps": -1}, "sweeps is"),
        ({"destination": "middle"}, "destination is"),
        ({"mapping": "f0"}, "two lists"),
        ({"mapping": (["f0"], ["f9"])}, "no such column"),
        ({"mapping": (["f0"], [])}, "empty list"),
        ({"mapping": ("f0", "f1"), "scale": 1e6}, "the limit is"),
        ({"mapping": ("f0", "f1"), "categorical": ["f0"]}, "cannot be averaged"),
    ],
)
def test_bad_settings_are_refused(settings, cause):
    with pytest.raises(SufficeError, match=cause):
        AutomatonClassifier(**settings).fit(*blobs(60))


@pytest.mark.parametrize("format", ["png", "bmp"])
def test_the_pictures_show_each_stage(as_in_slides, tmp_path, format):
    paths = save_stages(as_in_slides, tmp_path / "stages", format)
    assert {Image.open(path).format for path in paths} == {format.upper()}
    pixels = {path.stem: np.array(Image.open(path)) for path in paths}
    lit = {name: np.count_nonzero(own.any(axis=2)) for name, own in pixels.items()}
    assert len(paths) == 9
    assert pixels["1-marks-class-1"][-1 - 80, 430].any()
    assert lit["2-swept-class-1"] == lit["1-marks-class-1"] < lit["1-marks"] < lit["4-regions"]
    assert len(np.unique(pixels["4-regions"].sum(axis=2))) == 4


def test_the_animation_runs_from_the_marks_to_the_regions(tmp_path):
    model = AutomatonClassifier().fit(*IRIS)
    save_stages(model, tmp_path)
    save_animation(model, tmp_path / "run.gif")
    with Image.open(tmp_path / "run.gif") as film:
        assert film.n_frames > 10
        for frame, stage in ((0, "1-marks"), (film.n_frames - 1, "4-regions")):
            film.seek(frame)
            assert np.array_equal(film.convert("RGB"), Image.open(tmp_path / f"{stage}.png"))
    with pytest.raises(SufficeError, match="keeps no marks"):
        save_animation(model.plan_, tmp_path / "other.gif")


def test_reproduce_prints_both_scores_beside_the_slides(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(slides, "SIZES", (10, 50))
    monkeypatch.setattr(slides, "RUNS", 2)
    assert main(["reproduce", "automaton", "--pictures", str(tmp_path)]) == 0
    text = capsys.readouterr().out
    three, two = (np.array(own, float) for own in re.findall(r"^10 +([\d.]+)% \S+ \S+ +([\d.]+)%", text, re.MULTILINE))
    assert (three > 80).all()
    assert (two == 100).all()
    assert len(re.findall(r"^50 .* -$", text, re.MULTILINE)) == 2
    assert "97.6%" in text
    assert (tmp_path / "animation.gif").exists()
