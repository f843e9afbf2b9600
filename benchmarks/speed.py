"""Speed of predict and fit beside the peers, one thread each: python benchmarks/speed.py [--fit] [TASK...]"""

import argparse
import warnings
from functools import partial

import lightgbm
import pandas as pd
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits
from yardstick import HEADLINE, best_seconds, geometric_mean, peers, tasks

from suffice import SequentialClassifier


def measure(name: str, time_fit: bool) -> dict[str, float]:
    task = tasks.load_task(name)
    ours = SequentialClassifier(task.prices, n_jobs=1)
    (fit,) = best_seconds(partial(ours.fit, task.X_train, task.y_train), repeats=1)
    # The peers get arrays, which they read fastest; suffice gets the DataFrame.
    train, test = task.X_train.to_numpy(float), task.X_test.to_numpy(float)
    booster = lightgbm.LGBMClassifier(n_estimators=100, n_jobs=1, verbose=-1).fit(train, task.y_train)
    svm = make_pipeline(StandardScaler(), SVC(C=10)).fit(train, task.y_train)
    jobs = partial(ours.predict, task.X_test), partial(booster.predict, test), partial(svm.predict, test)
    own, boosted, by_svm = best_seconds(*jobs, repeats=5)
    many, paired = pd.concat([task.X_test] * (20_000 // len(test))), ours.at().set_params(n_jobs=2)
    one, two = best_seconds(partial(ours.predict, many), partial(paired.predict, many), repeats=3)
    figures = {"us a row": own / len(test) * 1e6, "x LightGBM": boosted / own, "x SVC": by_svm / own}
    figures["two threads"] = one / two
    if time_fit:
        (search,) = best_seconds(peers.Peers(task).fixed_subset, repeats=1)
        figures |= {"fit s": fit, "fit x fixed_subset": search / fit}
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=HEADLINE)
    parser.add_argument("--fit", action="store_true", help="also time fit beside the fixed-subset search")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    SequentialClassifier().fit(*load_iris(return_X_y=True))  # so that compiling is not timed
    with threadpool_limits(1):
        table = pd.DataFrame({name: measure(name, arguments.fit) for name in arguments.tasks}).T
    table.loc["geometric mean"] = table.apply(geometric_mean)
    print(table.round(2).to_string())
