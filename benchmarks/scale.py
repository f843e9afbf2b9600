"""Time and peak memory of fit, each in a process of its own: python benchmarks/scale.py"""

import resource
import subprocess
import sys
import time

import numpy as np
from corner_data import SERIES, series
from yardstick import tasks

from suffice import EarlyClassifier, SequentialClassifier


def generated(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Fifty columns; three classes of three clusters each."""
    rng = np.random.default_rng(0)
    centres, cluster = rng.normal(0, 0.6, (9, 50)), rng.integers(9, size=rows)
    return rng.normal(size=(rows, 50)) + centres[cluster], cluster % 3


if __name__ == "__main__":
    if len(sys.argv) == 1:
        for size in ("indian_pines", "100000", "1000000", "5000-series", "50000-series"):
            subprocess.run([sys.executable, __file__, size], check=True)
        sys.exit()
    estimator = SequentialClassifier
    if (size := sys.argv[1]).isdigit():
        X, y = generated(int(size))
    elif size.endswith("-series"):
        estimator, (X, y) = EarlyClassifier, series(int(size.removesuffix("-series")) // SERIES)
    else:
        X, y = (task := tasks.load_task(size)).X_train, task.y_train
    start = time.process_time()
    estimator(n_jobs=1).fit(X, y)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # Linux counts in kilobytes
    print(f"{size}: {time.process_time() - start:.0f} s, {peak:.2f} GB at the peak")
