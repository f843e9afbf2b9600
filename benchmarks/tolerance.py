"""Does the default goal keep its tolerance, and is the curve honest? python benchmarks/tolerance.py [TABLE...]

Each table is split 70/30 several times, by group where it has groups. Figures are means over the splits, in points.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from sklearn.metrics import recall_score
from sklearn.model_selection import GroupShuffleSplit, StratifiedShuffleSplit
from yardstick import tasks

from suffice import SequentialClassifier


def one_split(model: SequentialClassifier, X: pd.DataFrame, y: np.ndarray) -> dict[str, float]:
    judged = ~np.isin(y, model.unjudged_) & np.isin(y, model.classes_)
    X, y, curve = X[judged], y[judged], model.curve_
    own, reference = (plan.decide(X) for plan in (model, model.at(tolerance=0)))
    accuracy = [np.mean(decisions.label == y) for decisions in (own, reference)]
    recall = [recall_score(y, decisions.label, labels=np.unique(y), average="macro") for decisions in (own, reference)]
    budgets = np.geomspace(1, max(1, 1.05 * curve.cost.iloc[-1]), 6)
    gaps = [(plan := model.at(budget=budget)).estimate_.accuracy - plan.score(X, y) for budget in budgets]
    return {
        "accuracy": 100 * accuracy[0],
        "cost": own.cost.mean(),
        "cost estimate": model.estimate_.cost,
        "accuracy lost": 100 * (accuracy[1] - accuracy[0]),
        "recall lost": 100 * (recall[1] - recall[0]),
        "plan's optimism": 100 * (model.estimate_.accuracy - accuracy[0]),
        "curve's optimism": 100 * np.mean(gaps),
    }


def measure(name: str) -> pd.Series:
    table, price_file = pd.read_csv(tasks.TABLES / f"{name}.csv.gz"), tasks.TABLES / f"{name}.costs.csv"
    X, y = table.drop(columns=["label", "group", "split"], errors="ignore"), table.label.to_numpy()
    groups = table.group.to_numpy() if "group" in table else None
    splits = 10 if len(table) < 1000 else 4 if len(table) < 3000 else 2
    splitter = (StratifiedShuffleSplit if groups is None else GroupShuffleSplit)(splits, test_size=0.3, random_state=0)
    figures = []
    for train, test in splitter.split(X, y, groups):
        model = SequentialClassifier(price_file if price_file.exists() else None)
        model.fit(X.iloc[train], y[train], groups=None if groups is None else groups[train])
        figures.append(one_split(model, X.iloc[test], y[test]))
    frame = pd.DataFrame(figures)
    return pd.concat([pd.Series({"splits": splits}), frame.mean(), frame.iloc[:, -1:].sem().set_axis(["its error"])])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    names = sys.argv[1:] or sorted(path.name.removesuffix(".csv.gz") for path in tasks.TABLES.glob("*.csv.gz"))
    print(pd.DataFrame({name: measure(name) for name in names}).T.round(2).to_string())
