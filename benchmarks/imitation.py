"""Imitating a LightGBM at 99% agreement: python benchmarks/imitation.py cost|promise [--tables FOLDER] [TABLE...]

cost     on the test rows, beside measuring everything and an expert's cascade
promise  how often the promise breaks, in 200 fits to 3,000 rows of one table, judged on its other rows. To be quick,
         nine fits in ten get only the model's scores; the test of the promise is the same

The model is fitted on a third of the training rows, and imitated on the rest. It flags the riskiest fifth of those.
"""

import argparse
import time
import warnings
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from yardstick import geometric_mean, tasks

import suffice
from suffice.goals.bounds import binomial_bound

TABLES = ("actg175", "cells", "credit", "telco_churn", "caravan", "physionet", "bank_marketing")
AGREEMENT = 0.99
MOST_ROWS = 20_000
REGRESSIONS = {
    "linear": lambda: make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), Ridge()),
    "boosted": lambda: lightgbm.LGBMRegressor(num_leaves=15, n_jobs=1, verbose=-1),
}


def production(name: str, tables: Path):
    """The training and test rows, the model, and its threshold."""
    task = tasks.load_task(name, tables)
    table = pd.concat([task.X_train[:MOST_ROWS], task.X_test[:MOST_ROWS]], ignore_index=True)
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category")).set_axis(
        [f"x{place}" for place in range(table.shape[1])], axis=1
    )
    labels = pd.Series(task.y_train[:MOST_ROWS])
    past, recent = np.split(np.random.default_rng(0).permutation(len(labels)), [len(labels) // 3])
    train, test = table.iloc[recent], table[len(labels) :]
    model = lightgbm.LGBMClassifier(n_estimators=150, learning_rate=0.04, num_leaves=15, n_jobs=1, verbose=-1)
    model.fit(table.iloc[past], labels[past] == labels.value_counts().index[-1])
    return train, test, model, float(np.quantile(model.predict_proba(train)[:, 1], 0.8))


def cascade(train, test, model, threshold: float, regression) -> list[float]:
    """Its test cost with the same certified promise, and with its stop tuned to 99% on the test rows themselves."""
    importance = model.booster_.feature_importance("gain")
    order = np.argsort(-importance)[: np.count_nonzero(importance)]
    table = pd.concat([train, test], ignore_index=True)
    margin = logit(model.predict_proba(table)[:, 1]) - logit(threshold)
    fitted, tested = np.array_split(np.random.default_rng(0).permutation(len(train)), 2)
    new = np.arange(len(train), len(table))
    spreads = []
    for size in range(1, order.size):
        prefix = table.iloc[:, order[:size]]
        prefix = prefix if hasattr(regression(), "num_leaves") else pd.get_dummies(prefix, dtype=float)
        estimate = regression().fit(prefix.iloc[fitted], margin[fitted]).predict(prefix)
        spreads.append(estimate / np.std((estimate - margin)[tested]))
    spreads = np.array([*spreads, np.where(margin >= 0, np.inf, -np.inf)])
    paid = table.iloc[:, order].notna().cumsum(axis=1).to_numpy().T
    stops = np.array([(np.abs(spreads) >= own).argmax(axis=0) for own in [np.inf, *np.geomspace(12, 0.3, 200)]])
    wrong = (np.take_along_axis(spreads, stops, 0) >= 0) != (margin >= 0)
    cost = np.take_along_axis(paid, stops, 0)[:, new].mean(axis=1)
    passes = [binomial_bound(own, tested.size, 0.95) <= 1 - AGREEMENT for own in wrong[:, tested].sum(axis=1)]
    return [cost[max(0, np.argmin(passes) - 1)], cost[wrong[:, new].mean(axis=1) <= 1 - AGREEMENT].min()]


def cost(name: str, tables: Path) -> dict[str, float]:
    train, test, model, threshold = production(name, tables)
    start = time.process_time()
    plan = suffice.imitate(model, train, threshold=threshold, agreement=AGREEMENT, n_jobs=1)
    seconds = time.process_time() - start
    decisions = plan.decide(test)
    score = model.predict_proba(test)[:, 1]
    ours = decisions.cost.mean()
    linear, boosted = (cascade(train, test, model, threshold, own) for own in REGRESSIONS.values())
    each = (plan.at(budget=own).decide(test) for own in np.geomspace(1, 1.5 * ours, 100))
    tuned = next(own.cost.mean() for own in each if np.mean(own.label == (score >= threshold)) >= AGREEMENT)
    low, high = decisions.score_interval.T
    return {
        "agreement": np.mean(decisions.label == (score >= threshold)),
        "in interval": np.mean((low <= score + 1e-6) & (score - 1e-6 <= high)),
        "share paid": ours / test.notna().sum(axis=1).mean(),
        "x linear": linear[0] / ours,
        "x boosted": boosted[0] / ours,
        "x better": min(linear[0], boosted[0]) / ours,
        "x better, both tuned on test": min(linear[1], boosted[1]) / tuned,
        "fit s": seconds,
    }


def promise(name: str, tables: Path, fits: int = 200) -> dict[str, float]:
    train, test, model, threshold = production(name, tables)
    population = pd.concat([train, test], ignore_index=True)
    score = model.predict_proba(population)[:, 1]
    agreements = []
    for seed in range(fits):
        drawn = np.random.default_rng(seed).choice(len(population), 3000, replace=False)
        given = score[drawn] if seed % 10 else model
        plan = suffice.imitate(given, population.iloc[drawn], threshold=threshold, n_jobs=1, random_state=seed)
        plan = plan.with_model(model)
        others = np.delete(np.arange(len(population)), drawn)
        agreements.append(np.mean(plan.predict(population.iloc[others]) == (score[others] >= threshold)))
    return {"broken": np.mean(np.array(agreements) < AGREEMENT), "mean agreement": np.mean(agreements)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=("cost", "promise"))
    parser.add_argument("names", nargs="*")
    parser.add_argument("--tables", type=Path, default=tasks.TABLES)
    arguments = parser.parse_intermixed_args()
    names = arguments.names or (TABLES if arguments.job == "cost" else TABLES[-1:])
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        table = pd.DataFrame({name: globals()[arguments.job](name, arguments.tables) for name in names}).T
    if len(table) > 1:
        table.loc["geometric mean"] = table.apply(geometric_mean)
    print(table.round(4).to_string())
