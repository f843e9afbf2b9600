"""The design of Tables 1 to 3 of Newman and Reisine (1970), on any table with two classes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from suffice.arrays import Labels
from suffice.engine.stopping.shapes import Closing, Wald
from suffice.errors import SufficeError
from suffice.estimators.gaussian import GaussianBayes, SPRTClassifier
from suffice.training.splits import first_of_each

ORDERS = ("given", "divergence", "dispersion")
RATES = (1.0, 0.5, 0.25)
_COMPONENTS = 15  # the paper kept this many
_LEAST_TESTED = 5

# Accuracy in percent, then mean features. "?" marks a doubtful reading of the scan.
PAPER = {
    "vowels-a": {
        ("given", "Bayes"): ("96.5", "23"),
        ("given", "Wald"): ("97.0", "4.59"),
        ("divergence", "Wald"): ("95.3", "3.78"),
    },
    "vowels-b": {
        ("given", "Bayes"): ("99.0", "23"),
        ("given", "Wald"): ("71.7", "4.32"),
        ("given", "r = 1"): ("71.7", "4.20"),
        ("given", "r = 0.5"): ("72.9", "4.36"),
        ("given", "r = 0.25"): ("72.9", "4.43"),
        ("divergence", "Wald"): ("98.6", "1.00"),
        ("dispersion", "Wald"): ("98.5", "2.27"),
        ("dispersion", "r = 1"): ("96.2", "1.66"),
        ("dispersion", "r = 0.5"): ("96.9", "1.71"),
        ("dispersion", "r = 0.25"): ("96.9", "1.72?"),
    },
    "crops": {
        ("given", "Bayes"): ("87.5", "12"),
        ("given", "Wald"): ("90.0", "10.31?"),
        ("given", "r = 1"): ("79.2", "8.98"),
        ("given", "r = 0.5"): ("88.4", "10.28"),
        ("given", "r = 0.25"): ("89.7", "11.00"),
        ("divergence", "Wald"): ("85.1", "3.43"),
    },
}


def rerun(X: pd.DataFrame, y: Labels, rows: int, error: float, repeats: int, seed: int) -> pd.DataFrame:
    """For each order and rule: accuracy, mean features bought, mean steps, and the share of forced decisions.

    `rows` of each class train and the rest test. They are drawn at random, `repeats` times; or with no repeats they
    are the first ones, as in the paper.
    """
    classes, size = np.unique(y, return_counts=True)
    if size.min() < rows + _LEAST_TESTED:
        raise SufficeError(
            f"Class {str(classes[size.argmin()])!r} has {size.min()} rows: too few to train on {rows} and test on "
            f"{_LEAST_TESTED} or more. Lower --rows."
        )
    if X.shape[1] >= 0.8 * rows - 1:
        raise SufficeError(
            f"{rows} rows a class are too few for the sample covariance of {X.shape[1]} features. "
            "Name fewer with --columns, or raise --rows."
        )
    rng = np.random.default_rng(seed)
    figures = []
    for _ in range(max(1, repeats)):
        turn = rng.permutation(y.size) if repeats else np.arange(y.size)
        train = np.isin(np.arange(y.size), turn[first_of_each(y[turn], rows)])
        for order, rule, model in _fitted(X[train], y[train], error, seed):
            decided = model.decide(X[~train])
            steps = _steps(model, X[~train])
            forced = np.nan if rule in ("Bayes", "fitted") else np.mean(decided.reason != "settled")
            figures.append((order, rule, np.mean(decided.label == y[~train]), decided.cost.mean(), steps, forced))
    table = pd.DataFrame(figures, columns=["order", "rule", "accuracy", "features", "steps", "forced"])
    return table.groupby(["order", "rule"], sort=False).mean()


def _fitted(X: pd.DataFrame, y: Labels, error: float, seed: int) -> Iterator[tuple[str, str, Any]]:
    common: dict[str, Any] = {"random_state": seed, "n_jobs": 1}
    yield "given", "Bayes", GaussianBayes(order="given", shrinkage=0, **common).fit(X, y)
    for order in ORDERS:
        common |= {"order": order, "truncate": _COMPONENTS if order == "dispersion" else None}
        wald = SPRTClassifier(boundary=Wald(error, error), shrinkage=0, **common).fit(X, y)
        yield order, "Wald", wald
        expected = _steps(wald, X)
        total = len(wald.boundary_)
        for r in RATES:
            closing = Closing.expecting(max(expected, 1), total, r, error=error)
            yield order, f"r = {r:g}", SPRTClassifier(boundary=closing, shrinkage=0, **common).fit(X, y)
        if order != "dispersion":
            yield order, "fitted", SPRTClassifier(**common).fit(X, y)


def _steps(model: Any, X: pd.DataFrame) -> float:
    return float((model.count_components(X) if model.order == "dispersion" else model.decide(X).cost).mean())
