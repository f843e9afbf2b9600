"""Threads, forks, memory and read-only installs."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import suffice


def test_threads_share_one_model(fitted, new_cases):
    expected = fitted.at().set_params(n_jobs=1).predict_proba(new_cases[0])
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(fitted.at().set_params(n_jobs=3).predict_proba, [new_cases[0]] * 16))
    assert all(np.array_equal(result, expected) for result in results)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_workers_predict_after_their_parent(fitted, new_cases):
    model = fitted.at().set_params(n_jobs=2)
    expected = model.predict_proba(new_cases[0])
    with multiprocessing.get_context("fork").Pool(2) as pool:
        results = pool.map_async(model.predict_proba, [new_cases[0]] * 2).get(timeout=120)
    assert all(np.array_equal(result, expected) for result in results)


def test_memory_for_predict_grows_only_by_the_result(fitted, new_cases):
    def peak(copies):
        table = np.tile(new_cases[0].to_numpy(), (copies, 1))
        tracemalloc.start()
        result = fitted.at(budget=1).predict(table)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most - result.nbytes

    assert peak(700) < 1.1 * peak(230)


def test_predict_works_where_no_cache_can_be_written(fitted, new_cases, tmp_path):
    # A file stands where each cache folder would go, which stops even root.
    package = tmp_path / "suffice"
    shutil.copytree(Path(suffice.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in {path.parent for path in package.rglob("*.py")}:
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    suffice.save(fitted, tmp_path / "model.suffice")
    rows = new_cases[0][:3].to_numpy().tolist()
    script = f"import suffice; print(suffice.__file__, *suffice.load('model.suffice').predict({rows}))"
    home = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home")}
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | home
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.stdout.split() == [str(package / "__init__.py"), *fitted.predict(rows)], run.stderr
    assert not list(tmp_path.rglob("*.nbi"))
