"""Indian Pines, by field: python benchmarks/fields.py [METHOD...]

Each method is fitted five times, and judged on fields that the fit never saw. Then it is fitted on them all, and maps
its own labels. The peer is shrunken LDA on all bands.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.metrics import recall_score
from yardstick import SHARED

import suffice
from suffice.training.dataset import Rows
from suffice.training.splits import fold_splits

METHODS = {
    "guessing": DummyClassifier,
    "lda": lambda: LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto"),
    "default": suffice.SequentialClassifier,
    "sprt": suffice.SPRTClassifier,
}
warnings.simplefilter("ignore")
pixels = suffice.read_pixels(*(SHARED / "data" / "rasters" / f"indian_pines{end}.tif" for end in ("", "_labels")))
X, y, field = pixels.X.to_numpy(), pd.factorize(pixels.y)[0], pixels.groups.to_numpy()


def fitted(method: str, rows):
    return METHODS[method]().fit(X[rows], y[rows], *[field[rows]] * (method in ("default", "sprt")))


def judged(method: str) -> dict[str, float]:
    splits = fold_splits(Rows(X, y, field), 0)
    answers = np.concatenate([fitted(method, own).predict(X[held]) for own, held in splits])
    truth = np.concatenate([y[held] for _, held in splits])
    model = fitted(method, slice(None))
    mapped, labelled = np.bincount(own := model.predict(X), minlength=y.max() + 1), np.bincount(y)
    return {
        "accuracy": np.mean(answers == truth),
        "mean recall": recall_score(truth, answers, labels=np.unique(truth), average="macro"),
        "own labels": np.mean(own == y),
        "least of a 5% class": (mapped / labelled)[labelled >= 0.05 * y.size].min(),
        "bands": model.estimate_.cost if hasattr(model, "estimate_") else np.nan,
        "estimated accuracy": model.estimate_.accuracy if hasattr(model, "estimate_") else np.nan,
        "with everything": model.everything_.accuracy if hasattr(model, "estimate_") else np.nan,
    }


print(pd.DataFrame({method: judged(method) for method in sys.argv[1:] or METHODS}).T.round(3).to_string())
