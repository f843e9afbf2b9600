"""Predict speed of the Gaussian estimators beside scikit-learn's QDA, one thread each.

python benchmarks/gaussians.py [TASK...]

"SPRT" has the default goal, which gives up at most about a point of accuracy; "SPRT 0" has tolerance=0.
"""

import sys
import warnings
from functools import partial

import pandas as pd
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from threadpoolctl import threadpool_limits
from yardstick import best_seconds, geometric_mean, tasks

from suffice import GaussianBayes, SPRTClassifier

SHRINKAGES = ("auto", 1e-4, 1e-3, 0.003, 0.01, 0.03, 0.1, 0.3, 0.6, 0.9)


def best_qda(train, labels, test, truth) -> QuadraticDiscriminantAnalysis:
    """The peer has the benefit of hindsight: its shrinkage is the one that does best on the test rows."""
    fits = (QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=own).fit(train, labels) for own in SHRINKAGES)
    return max(fits, key=lambda qda: qda.score(test, truth))


def measure(name: str) -> dict[str, float]:
    task = tasks.load_task(name)
    train, test = (table.to_numpy(float).copy(order="C") for table in (task.X_train, task.X_test))
    models = {
        "QDA": best_qda(train, task.y_train, test, task.y_test),
        "Bayes": GaussianBayes(n_jobs=1).fit(train, task.y_train),
        "SPRT": SPRTClassifier(n_jobs=1).fit(train, task.y_train),
    }
    models["SPRT 0"] = models["SPRT"].at(tolerance=0)
    seconds = dict(
        zip(models, best_seconds(*(partial(own.predict, test) for own in models.values()), repeats=25), strict=True)
    )
    return (
        {f"{kind} %": 100 * model.score(test, task.y_test) for kind, model in models.items()}
        | {"SPRT features": models["SPRT"].decide(test).cost.mean(), "QDA us a row": seconds["QDA"] / len(test) * 1e6}
        | {f"{kind} x QDA": seconds["QDA"] / seconds[kind] for kind in ("Bayes", "SPRT", "SPRT 0")}
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        table = pd.DataFrame(
            {name: measure(name) for name in sys.argv[1:] or ("satellite", "phoneme", "indian_pines")}
        ).T
    table.loc["geometric mean"] = table.apply(geometric_mean)
    print(table.round(2).to_string())
