"""Gives the benchmarks the yardstick's tasks and peers, from the folder `shared` beside the repository."""

import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

import numpy as np

SHARED = Path(__file__).resolve().parents[2] / "shared"
HEADLINE = ("spambase", "satellite", "digits", "phoneme", "indian_pines")

if not (SHARED / "yardstick").is_dir():
    sys.exit(f"The benchmarks need the yardstick and its tables in {SHARED}.")
sys.path.append(str(SHARED / "yardstick"))
tasks, peers = import_module("tasks"), import_module("peers")


def geometric_mean(values) -> float:
    return float(np.exp(np.log(list(values)).mean()))


def best_seconds(*jobs: Callable[[], object], repeats: int = 7) -> list[float]:
    """Each job's best time. The jobs take turns, so that a busy moment hurts them alike."""
    best = [np.inf] * len(jobs)
    for _ in range(repeats):
        for index, job in enumerate(jobs):
            start = time.perf_counter()
            job()
            best[index] = min(best[index], time.perf_counter() - start)
    return best
