"""Choosing 10 of the 200 bands of indian_pines, beside scikit-learn's search with QDA. One thread each.

python benchmarks/subsets.py    (the peer takes minutes)
"""

import time
import warnings

import pandas as pd
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.feature_selection import SequentialFeatureSelector
from threadpoolctl import threadpool_limits
from yardstick import tasks

from suffice import SubsetSelector
from suffice.models.subsets.criteria import CRITERIA

BANDS = 10


def qda() -> QuadraticDiscriminantAnalysis:
    """The smallest class has 14 rows, and needs some shrinkage."""
    return QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=1e-4)


def measure(selector, task) -> dict[str, float]:
    """Processor time, so that other work on the machine does not count against the slow one."""
    train, test = task.X_train.to_numpy(float), task.X_test.to_numpy(float)
    labels, classes = pd.factorize(task.y_train)
    start = time.process_time()
    chosen = selector.fit(train, labels).get_support()
    seconds = time.process_time() - start
    guess = classes[qda().fit(train[:, chosen], labels).predict(test[:, chosen])]
    return {"seconds": seconds, "QDA's test accuracy": 100 * (guess == task.y_test).mean()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    selectors = {name: SubsetSelector(BANDS, name) for name in CRITERIA}
    selectors["peer"] = SequentialFeatureSelector(qda(), n_features_to_select=BANDS)
    pines = tasks.load_task("indian_pines")
    with threadpool_limits(1):
        table = pd.DataFrame({name: measure(selector, pines) for name, selector in selectors.items()}).T
    print(table.assign(speed=table.seconds["peer"] / table.seconds).round(2).to_string())
