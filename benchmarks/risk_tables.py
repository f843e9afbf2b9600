"""Two-class tables: python benchmarks/risk_tables.py goals|seeds|speed [--tables FOLDER] [TABLE...]

goals  the default goal's cost and AUC; the mean risk along the curve; and measurement plus mistake cost, beside the
       best fixed subset with LightGBM or logistic regression
seeds  how far ten seeds' default plans differ
speed  fit, and predict beside LightGBM, on one thread

The folds are those of the yardstick's everyday.py.
"""

import argparse
import warnings
from functools import partial
from importlib import import_module
from itertools import combinations, takewhile
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits
from yardstick import best_seconds, geometric_mean, tasks

from suffice import SequentialClassifier

everyday = import_module("everyday")
STAKES = (10, 100)  # what a false alarm costs, in mean prices; a miss costs four times that


def goals(name: str, tables: Path) -> dict[str, float]:
    own_figures, totals = [], []
    for task in everyday.folds(name, tables):
        model = SequentialClassifier(task.prices, n_jobs=1).fit(task.X_train, task.y_train)
        own_figures.append(risks(model, task))
        totals.append(total_costs(model, task))
    share, default, best, *mean = np.mean(own_figures, axis=0)
    figures = {"share paid": share, "AUC": default, "at most": best, "risk/true, low": min(mean), "high": max(mean)}
    # The peer's subset and model are picked on the judged rows, which favours it.
    means = zip(STAKES, np.mean(totals, axis=0), strict=True)
    return figures | {f"ours/peer at {stake}": own[0] / own[1:].min() for stake, own in means}


def risks(model: SequentialClassifier, task) -> list[float]:
    budgets = np.geomspace(model.plan_.costs.alone().min() + 0.01, model.everything_.cost, 5)
    decided = [plan.decide(task.X_test) for plan in (model, *(model.at(budget=own) for own in budgets))]
    auc = [roc_auc_score(task.y_test, own.proba[:, 1]) for own in decided]
    mean = [own.proba[:, 1].mean() / task.y_test.mean() for own in decided]
    return [decided[0].cost.mean() / model.everything_.cost, auc[0], auc[-1], *mean]


def total_costs(model: SequentialClassifier, task) -> list[list[float]]:
    """For each stake: ours, then each fixed subset's."""
    trials = takewhile(lambda trial: trial[0][0] != "decision_tree", everyday.peer_trials(task))
    subsets = [own[1:] for own in trials if own[0][0] == "fixed_subset" and "svm" not in own[0]]
    present, totals = task.X_test.notna().to_numpy(), []
    for stake in STAKES:
        matrix = stake * task.prices.cost.mean() * np.array([[0, 1], [4, 0]])
        decisions = model.at(mistake_costs=matrix).decide(task.X_test)
        answers = [(decisions.measured, decisions.label), *((own, (odds > logit(0.2)) * 1) for own, odds in subsets)]
        totals.append([np.mean(task.cost_of(own & present) + matrix[task.y_test, label]) for own, label in answers])
    return totals


def seeds(name: str, tables: Path) -> dict[str, float]:
    task = tasks.load_task(name, tables)
    fits = (SequentialClassifier(task.prices, random_state=seed).fit(task.X_train, task.y_train) for seed in range(10))
    decided = [model.decide(task.X_test) for model in fits]
    cost = [own.cost.mean() for own in decided]
    differ = np.mean([np.mean(one.label != other.label) for one, other in combinations(decided, 2)])
    return {"least cost": min(cost), "most/least": max(cost) / min(cost), "labels that differ": differ}


def speed(name: str, tables: Path) -> dict[str, float]:
    task = next(everyday.folds(name, tables))
    ours = SequentialClassifier(task.prices, n_jobs=1)
    (fit,) = best_seconds(partial(ours.fit, task.X_train, task.y_train), repeats=1)
    many = task.X_test.sample(20_000, replace=True, random_state=0)
    # Both get the same table, with text as pandas categories.
    kinds = {
        text: pd.CategoricalDtype(task.X_train[text].dropna().unique()) for text in many.select_dtypes(exclude="number")
    }
    train, many = task.X_train.astype(kinds), many.astype(kinds)
    plain = partial(pd.DataFrame.set_axis, labels=range(many.shape[1]), axis=1)  # LightGBM refuses some names
    booster = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(plain(train), task.y_train)
    own, boosted = best_seconds(partial(ours.predict, many), partial(booster.predict, plain(many)), repeats=5)
    return {"fit s": fit, "us a row": own / len(many) * 1e6, "x LightGBM": boosted / own}


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (goals, seeds, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--tables", type=Path, default=tasks.TABLES)
    arguments = parser.parse_intermixed_args()
    names = arguments.names or everyday.EVERYDAY[: 2 if arguments.job == "seeds" else None]
    warnings.simplefilter("ignore")
    SequentialClassifier().fit(*load_breast_cancer(return_X_y=True))  # so that compiling is not timed
    with threadpool_limits(1):
        table = pd.DataFrame({name: jobs[arguments.job](name, arguments.tables) for name in names}).T
    table.loc["geometric mean"] = table.apply(geometric_mean)
    print(table.round(3).to_string())
