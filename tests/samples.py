"""Small generated tables, and ways to compare decisions."""

from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from suffice.plans.aggregation import aggregate_plan

SHARED = Path(__file__).resolve().parents[2] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the public tables in ../shared")


def blobs(rows=300, features=5, classes=3, apart=2.0, seed=0):
    """Gaussian classes named a, b, c..., with columns f0, f1... The means are the same for every seed."""
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.arange(rows) % classes)
    means = np.random.default_rng(99).normal(size=(classes, features)) * apart / 2
    table = pd.DataFrame(means[truth] + rng.normal(size=(rows, features))).add_prefix("f")
    return table, np.array(list("abcdefghijklmnopqrstuvwxyz"), dtype=object)[truth]


def fit_with_traces(estimator, *table):
    """Fit a table estimator, and return its plan as it was before its traces were aggregated."""
    with mock.patch("suffice.estimators.table_base.aggregate_plan", wraps=aggregate_plan) as spy:
        estimator.fit(*table)
    return spy.call_args.args[0]


def public_table(name):
    """The training features and labels, then the test ones, of a table with its own split."""
    table = pd.read_csv(SHARED / "data" / "tables" / f"{name}.csv.gz")
    parts = [table[table.split == part] for part in ("train", "test")]
    return [own for part in parts for own in (part.drop(columns=["label", "split"]), part.label.to_numpy())]


def same_rows(first, second, atol=1e-3):
    """The share of rows with the same label and features bought, and probabilities equal up to rounding."""
    close = np.isclose(first.proba, second.proba, atol=atol, rtol=0).all(axis=1)
    return np.mean((first.label == second.label) & (first.measured == second.measured).all(axis=1) & close)


def loans(rows, seed=0, features=12, share=-2.6):
    """A noisy table with a rare outcome: its features, its labels, and each row's true risk of "bad"."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rows, features)) + 0.4 * rng.normal(size=(rows, 1))
    region = rng.integers(4, size=rows)
    odds = share + 0.7 * values[:, 0] + 0.5 * np.abs(values[:, 1]) - 0.4 * values[:, 2] + 0.25 * values[:, 3:6].sum(1)
    risk = 1 / (1 + np.exp(-odds - np.array([-0.5, 0.4, 0, -0.3])[region]))
    table = pd.DataFrame(values).add_prefix("f").assign(region=np.array(list("nesw"))[region])
    return table, np.where(rng.random(rows) < risk, "bad", "good"), risk
