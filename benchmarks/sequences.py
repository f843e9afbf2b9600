"""EarlyClassifier beside aeon's TEASER, on the archive's own test splits, with one thread each.

    python benchmarks/sequences.py PYTHON [NAME ...]   PYTHON is that of an environment that has aeon
    python benchmarks/sequences.py FILE.jsonl          what teaser_peer.py printed earlier; TEASER takes minutes

Each cell is accuracy @ mean share of the series read. One fit serves all goals; a budget is a share of the length.
"""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
from yardstick import best_seconds, geometric_mean

from suffice import EarlyClassifier
from suffice.io.ts_file import read_ts

NAMES = "GunPoint", "ItalyPowerDemand", "BasicMotions"
TOLERANCES, BUDGETS = (0.01, 0.05, 0.1), (0.1, 0.2, 0.3)


def peer_figures(peer, *names):
    if peer.endswith(".jsonl"):
        return Path(peer).read_text()
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
    command = [peer, Path(__file__).with_name("teaser_peer.py"), *(names or NAMES)]
    return subprocess.run(command, env=os.environ | threads, stdout=subprocess.PIPE, text=True, check=True).stdout


def show(name, figures):
    cells = "".join(f"{f'{accuracy:.1%} @ {share:.1%}':>16}" for accuracy, share in np.reshape(figures[:-1], (-1, 2)))
    print(f"{name:26}{cells}{figures[-1]:16.0f}", flush=True)


if len(sys.argv) < 2:
    sys.exit(__doc__)
titles = ["TEASER", *(f"tolerance {own}" for own in TOLERANCES), *(f"budget {own:.0%}" for own in BUDGETS), "fit ratio"]
print(" " * 26 + "".join(f"{title:>16}" for title in titles))
rows = {}
for peer in map(json.loads, peer_figures(*sys.argv[1:]).splitlines()):
    (X, y), (X_test, y_test) = (read_ts(f"{peer['stem']}_{part}.ts") for part in ("TRAIN", "TEST"))
    model, length = EarlyClassifier(n_jobs=1), X[0].shape[1]
    (seconds,) = best_seconds(partial(model.fit, X, y), repeats=3)
    figures = [peer["accuracy"], peer["share"]]
    for goal in [{"tolerance": own} for own in TOLERANCES] + [{"budget": own * length} for own in BUDGETS]:
        decisions = model.at(**goal).decide(X_test)
        figures += [np.mean(decisions.label == y_test), decisions.cost.mean() / length]
    rows[peer["name"]] = [*figures, peer["seconds"] / seconds]
    show(peer["name"], rows[peer["name"]])
for names in dict.fromkeys([tuple(rows)[:3], tuple(rows)]):
    show(f"geometric mean of {len(names)}", list(map(geometric_mean, zip(*map(rows.get, names), strict=True))))
