"""How often are promises broken? python benchmarks/promises.py [--fits 500] [--evidence linear] [WORLD...]

Each fit gets fresh rows from a world whose truth is known, and is then scored on so many new cases that the score is
its true risk. The certificate does not depend on the kind of evidence, so --evidence can pin a quick one.
A history spoils the training rows with gaps or copies, and leaves the new cases whole.
"""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.linalg import toeplitz
from scipy.special import expit

from suffice import SequentialClassifier, SufficeError

NEW_CASES = 20_000


def gaussian(rows, rng):
    truth, root = rng.integers(2, size=rows), np.linalg.cholesky(toeplitz(0.7 ** np.arange(23)))
    return rng.normal(size=(rows, 23)) @ root.T + np.outer(truth, np.cos(np.arange(23))), truth, None


def heavy_tailed(rows, rng):
    truth = rng.integers(2, size=rows)
    return rng.standard_t(2, size=(rows, 8)) + np.outer(truth, np.linspace(2.2, 1, 8)), truth, None


def rare_class(rows, rng):
    truth = (rng.random(rows) < 0.02).astype(int)
    return rng.normal(size=(rows, 6)) + 1.4 * truth[:, None], truth, None


def grouped(rows, rng):
    group = np.arange(rows) // 5
    truth, own = rng.integers(2, size=rows // 5)[group], rng.normal(size=(rows // 5, 6))[group]
    return 0.8 * own + 0.6 * rng.normal(size=(rows, 6)) + 1.2 * truth[:, None], truth, group


def clinic(rows, rng):
    """Five correlated tests. The second is the best."""
    truth = (rng.random(rows) < 0.35).astype(int)
    shared = rng.normal(size=(rows, 1))
    return 0.5 * shared + 0.87 * rng.normal(size=(rows, 5)) + np.outer(truth, [1.3, 2.2, 1.2, 0.6, 0]), truth, None


def draw_zero_rows(rows, rng):
    """A fifth of the rows are all zero, and their class is random."""
    values, truth, _ = clinic(rows, rng)
    values[rng.random(rows) < 0.2] = 0
    return values, truth, None


def draw_sorted_rows(rows, rng):
    """Independent rows, sorted by a category and then a number."""
    values, truth, _ = clinic(rows, rng)
    site = rng.integers(4, size=rows)
    order = np.lexsort((values[:, 0], site))
    return np.column_stack([values + site[:, None] % 2, site])[order], truth[order], None


def draw_visits(rows, rng):
    """Five shuffled visits for each patient, with three columns that do not change. No groups are given."""
    values, truth, _ = clinic(rows // 5, rng)
    patient = rng.permutation(rows) // 5
    return np.column_stack([values[patient, :3].round(2), rng.normal(size=(rows, 2))]), truth[patient], None


def at_random(values, truth, rng):
    return np.where(rng.random(values.shape) < 0.3, np.nan, values), truth


def by_column(values, truth, rng):
    values[rng.random(truth.size) > expit(2 * values[:, 0] - 1), 1:3] = np.nan
    return values, truth


def by_class(values, truth, rng):
    values[(truth == 0) & (rng.random(truth.size) < 0.7), 1] = np.nan
    values[(truth == 0) & (rng.random(truth.size) < 0.9), 4] = np.nan
    return values, truth


def by_earlier_plan(values, truth, rng):
    """It took the tests in turn, and stopped when their sum was clear."""
    effect = np.array([1.3, 2.2, 1.2, 0.6, 0])
    is_clear = np.abs(np.cumsum(effect * (values - effect / 2), axis=1)) > 2.2
    values[:, 1:][np.logical_or.accumulate(is_clear, axis=1)[:, :-1]] = np.nan
    return values, truth


def copied(values, truth, rng):
    rows = rng.integers(truth.size, size=2 * truth.size)
    return values[rows], truth[rows]


HISTORIES = {own.__name__: own for own in (at_random, by_column, by_class, by_earlier_plan, copied)}
WORLDS = {
    "gaussian": (gaussian, 150, {"error": 0.2}),
    "heavy_tailed": (heavy_tailed, 1500, {"error": "twice"}),  # 500 rows are set aside
    "rare_class": (rare_class, 4000, {"min_recall": {1: 0.7}}),
    "grouped": (grouped, 1500, {"error": 0.17}),
    "zero_rows": (draw_zero_rows, 1500, {"error": 0.16}),
    "zero_rows_twice": (draw_zero_rows, 1500, {"error": "twice"}),
    "sorted_rows": (draw_sorted_rows, 1500, {"error": "twice"}),
    "visits": (draw_visits, 1500, {"error": 0.17}),
} | dict.fromkeys(HISTORIES, (clinic, 1500, {"error": "twice"}))


def measure(name: str, fits: int, evidence: str | None) -> dict:
    make, rows, promise = WORLDS[name]
    classifier = partial(SequentialClassifier, evidence=evidence, gaps="not ordered", n_jobs=1)
    new, truth, _ = make(NEW_CASES * (10 if "min_recall" in promise else 1), np.random.default_rng(10**6))
    if "min_recall" in promise:
        new, truth = new[truth == 1], truth[truth == 1]
    if promise.get("error") == "twice":  # the true error of a fit that may measure everything
        unlimited = classifier(budget=np.inf, certify=True).fit(*make(rows, np.random.default_rng(10**6 + 1)))
        promise = {"error": round(2 * (1 - unlimited.score(new, truth)), 3)}
    allowed, risks = promise.get("error") or 1 - promise["min_recall"][1], []
    for seed in range(fits):
        rng = np.random.default_rng(seed)
        table = make(rows, rng)
        try:
            model = classifier(random_state=seed, **promise).fit(
                *HISTORIES[name](*table[:2], rng) if name in HISTORIES else table
            )
        except SufficeError as refusal:
            assert "cannot be promised" in str(refusal)
            continue
        risks.append(1 - model.score(new, truth))
    broken, refused = np.sum(np.array(risks) > allowed) / fits, 1 - len(risks) / fits
    return {"allowed": allowed, "mean true risk": np.mean(risks), "broken": broken, "refused": refused}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", default=list(WORLDS))
    parser.add_argument("--fits", type=int, default=500)
    parser.add_argument("--evidence", help="a kind, such as linear; default: let each fit choose")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(
        pd.DataFrame({name: measure(name, arguments.fits, arguments.evidence) for name in arguments.worlds})
        .T.round(3)
        .to_string()
    )
