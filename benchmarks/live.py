"""One `tell` plus `ask` beside LightGBM's one-row predict, one thread each: python benchmarks/live.py [TASK...]"""

import json
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import lightgbm
import pandas as pd
from threadpoolctl import threadpool_limits
from yardstick import HEADLINE, best_seconds, geometric_mean, tasks

import suffice

ROWS = 200
NEW_PROCESS = """
import json, sys, suffice
suffice.load(sys.argv[1]).run(json.loads(sys.argv[2]).get)
sys.exit("scikit-learn was imported" if "sklearn" in sys.modules else 0)
"""


def measure(name: str) -> dict[str, float]:
    task = tasks.load_task(name)
    model = suffice.SequentialClassifier(task.prices, n_jobs=1).fit(task.X_train, task.y_train)
    trees = lightgbm.LGBMClassifier(n_estimators=100, n_jobs=1, verbose=-1)
    booster = trees.fit(task.X_train.to_numpy(float), task.y_train).booster_
    sample = task.X_test.sample(ROWS, random_state=0)
    cases, rows = sample.to_dict("records"), list(sample.to_numpy(float)[:, None])

    def live() -> None:
        for cells in cases:
            case = model.start()
            while (feature := case.ask()) is not None:
                case.tell(feature, cells[feature])

    def boosted() -> None:
        for row in rows:
            booster.predict(row, num_threads=1)

    # The time of `start` is counted too, spread over the case's steps.
    steps, (own, peer) = model.decide(sample).measured.sum(), best_seconds(live, boosted)
    with tempfile.TemporaryDirectory() as folder:
        suffice.save(model, path := Path(folder, "model"))
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", NEW_PROCESS, path, json.dumps(cases[0])], check=True)
    figures = {"us a step": own / steps * 1e6, "LightGBM us": peer / ROWS * 1e6, "ratio": own / steps / (peer / ROWS)}
    return figures | {"new process s": time.perf_counter() - start}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        table = pd.DataFrame({name: measure(name) for name in sys.argv[1:] or HEADLINE}).T
    table.loc["geometric mean"] = table.apply(geometric_mean)
    print(table.round(2).to_string())
