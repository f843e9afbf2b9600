"""Model files: their size, their load time, and how well they serve other goals.

python benchmarks/model_files.py [TASK...]
"""

import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from unittest import mock

import joblib
import lightgbm
import numpy as np
from threadpoolctl import threadpool_limits
from yardstick import HEADLINE, best_seconds, geometric_mean, tasks

import suffice
from suffice.goals.curves import CurveQuery
from suffice.plans.aggregation import aggregate_plan

TWO_CLASS_TASKS = ("heart_cleveland", "pima", "sonar", "cells", "caravan", "physionet", "bank_marketing")


def list_goals(plan):
    """Return goals with random weights, for which the fit has counted nothing."""
    rng, class_count = np.random.default_rng(0), plan.classes_.size
    mistakes, budget = 1 - np.eye(class_count), 0.8 * plan.point.cost
    goals = [{"max_cost": max(1.5 * plan.point.cost, plan.costs.alone().min())}, {"abstain": 0.1}]
    for _ in range(3):
        prior = np.exp(rng.normal(size=class_count))
        goals.append({"class_prior": prior / prior.sum()})
        goals.append({"mistake_costs": mistakes * np.exp(rng.normal(size=(class_count, 1))), "budget": budget})
        goals.append({"mistake_costs": mistakes * np.exp(rng.normal(size=mistakes.shape)), "budget": budget})
    return goals


def measure_errors(traced, loaded):
    """Return goal x (cost, accuracy): how far each estimate is from the held-out rows' own count, in percent."""
    errors = []
    for goal in list_goals(loaded):
        try:
            point = loaded.at(**goal).point
        except suffice.SufficeError:  # the budget buys nothing
            continue
        query = CurveQuery(point.decision_loss, 0, None, np.array([point.threshold]), np.array([point.most_risk]), True)
        counted = traced.frontier.compute_curve(point.policy, query)
        cost_error = (point.cost - counted.cost[0]) / (counted.cost[0] or 1)
        errors.append([cost_error, point.accuracy + point.discount - counted.accuracy[0]])
    return 100 * np.abs(errors)


def measure_model(name, estimator, X, y, directory):
    """Print a row of the table, and return the file's megabytes and the speed of `load` beside the peer's."""
    with mock.patch("suffice.estimators.table_base.aggregate_plan", wraps=aggregate_plan) as spy:
        estimator.fit(X, y)
    path, peer_path = directory / "model.suffice", directory / "model.joblib"
    suffice.save(estimator, path)
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category")) if hasattr(X, "columns") else X
    joblib.dump(lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(X, y), peer_path)
    with threadpool_limits(1):
        seconds, peer_seconds = best_seconds(partial(suffice.load, path), partial(joblib.load, peer_path), repeats=15)
    errors = measure_errors(spy.call_args.args[0], suffice.load(path))
    (cost, accuracy), (max_cost, max_accuracy) = errors.mean(axis=0), errors.max(axis=0)
    megabytes, speed = path.stat().st_size / 1e6, peer_seconds / seconds
    cells = f"{megabytes:.2f} | {1000 * seconds:.1f} | {speed:.1f} | {cost:.1f}% ({max_cost:.0f}%)"
    print(f"| {name} | {estimator.classes_.size} | {cells} | {accuracy:.1f} ({max_accuracy:.1f}) |", flush=True)
    return megabytes, speed


def main(names, directory):
    print("| Table | Classes | MB | `load`, ms | Beside joblib | Error of the cost | Of the accuracy, in points |")
    print("| --- " * 7 + "|")
    results = {}
    for name in names or (*HEADLINE, *TWO_CLASS_TASKS):
        task = tasks.load_task(name)
        estimator = suffice.SequentialClassifier(task.prices)
        results[name] = measure_model(name, estimator, task.X_train, task.y_train, directory)
    if not names:
        rng = np.random.default_rng(0)
        y = rng.integers(200, size=6000)
        X = rng.normal(size=(y.size, 20)) + rng.normal(size=(200, 20))[y]
        measure_model("generated, linear", suffice.SequentialClassifier(evidence="linear"), X, y, directory)
        megabytes, speed = map(geometric_mean, zip(*(results[name] for name in HEADLINE), strict=True))
        print(f"| The first five, geometric mean | | {megabytes:.2f} | | {speed:.1f} | | |")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(sys.argv[1:], Path(temporary_directory))
