"""The automaton and DAID beside k-NN, cross-validated: python benchmarks/automaton_accuracy.py [REPEATS]"""

import sys

import pandas as pd
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedGroupKFold, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from yardstick import SHARED

from suffice import AutomatonClassifier, DAIDClassifier

MODELS = {
    "automaton": AutomatonClassifier(),
    "5-NN, scaled": make_pipeline(StandardScaler(), KNeighborsClassifier()),
    "DAID": DAIDClassifier(),
}


def tables(repeats):
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=repeats, random_state=0)
    for name, load in (("iris", load_iris), ("wine", load_wine), ("breast cancer", load_breast_cancer)):
        yield name, *load(return_X_y=True), folds
    vowels = pd.read_csv(SHARED / "data/tables/peterson_barney.csv.gz", keep_default_na=False)
    X, y = vowels.drop(columns=["label", "group"]), vowels.label
    yield "peterson_barney", X, y, folds
    by_speaker = (StratifiedGroupKFold(shuffle=True, random_state=seed) for seed in range(repeats))
    yield "the same, by speaker", X, y, [split for own in by_speaker for split in own.split(X, y, vowels.group)]


if __name__ == "__main__":
    for name, X, y, folds in tables(int(sys.argv[1]) if sys.argv[1:] else 5):
        runs = {method: cross_validate(model, X, y, cv=folds, error_score="raise") for method, model in MODELS.items()}
        figures = (f"{m} {run['test_score'].mean():.1%} ({run['fit_time'].min():.2f} s)" for m, run in runs.items())
        print(f"{name:22}", *figures, sep="   ", flush=True)
