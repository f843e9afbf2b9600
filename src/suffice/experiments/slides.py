"""The experiment of the slides on the cellular automaton: iris, with k training rows of each class."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_iris

from suffice.estimators.automaton import AutomatonClassifier

RUNS = 5
SIZES = (5, 10, 20, 30, 40, 50)


def rerun(classes: Sequence[int], seed: int, **changes: Any) -> pd.DataFrame:
    """A row for each run: k, the accuracy on all rows, and that on the rows not trained on (NaN if there are none)."""
    X, y = load_iris(return_X_y=True)
    X = X[np.isin(y, classes)]
    y = y[np.isin(y, classes)]
    rng = np.random.default_rng(seed)
    runs = []
    for k in np.repeat(SIZES, RUNS):
        trained = np.concatenate([rng.choice(np.flatnonzero(y == label), k, replace=False) for label in classes])
        model = AutomatonClassifier.slides(int(rng.integers(2**31))).set_params(**changes)
        right = model.fit(X[trained], y[trained]).predict(X) == y
        runs.append((k, right.mean(), np.delete(right, trained).mean() if trained.size < y.size else np.nan))
    return pd.DataFrame(runs, columns=["k", "all_rows", "held_out"])


def summarised(runs: pd.DataFrame) -> pd.DataFrame:
    """The mean and standard deviation of both scores, for each k and then for all runs together."""
    both = pd.concat([runs, runs.assign(k="all")])
    return both.groupby("k", sort=False).agg(["mean", "std"])
