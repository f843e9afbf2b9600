"""aeon's TEASER with its defaults, on series that aeon ships: one line of JSON for each name given.

sequences.py runs this with the Python of an environment that has aeon, which pins its own Numba and NumPy.
"""

import json
import sys
import time
import warnings
from pathlib import Path

import aeon
from aeon.classification.early_classification import TEASER
from aeon.datasets import load_from_ts_file

warnings.simplefilter("ignore")
for name in sys.argv[1:]:
    stem = Path(aeon.__file__).parent / "datasets" / "data" / name.removesuffix("_eq") / name
    (X, y), (X_test, y_test) = (load_from_ts_file(f"{stem}_{part}.ts") for part in ("TRAIN", "TEST"))
    TEASER(classification_points=[8, 12, 16], random_state=0).fit(X[:, :, :16], y)  # compiling is not timed
    start = time.perf_counter()
    model = TEASER(random_state=0).fit(X, y)
    seconds = time.perf_counter() - start
    _, accuracy, share = model.score(X_test, y_test)
    figures = {"name": name, "stem": str(stem), "accuracy": accuracy, "share": share, "seconds": seconds}
    print(json.dumps(figures), flush=True)
