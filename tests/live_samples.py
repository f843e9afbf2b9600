"""An invented ward whose price list uses every column, and plans fitted on it, each once."""

import functools
import io
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from suffice import Closing, GaussianBayes, SequentialClassifier, SPRTClassifier

TABLES = Path(__file__).parents[2] / "shared" / "data" / "tables"
PRICES = """feature,cost,group,group_cost,panel,needs,formula,at_start,unit,description
age,,,,,,,yes,years,
sex,0,,,,,,yes,,
weight,1,,,,,,,kg,Without shoes
height,1,,,,,,,m,
bmi,,,,,,weight / height^2,,,
glucose,2,blood,3,,,,,mmol/L,<b>Fasting</b> & rested
ldl,4,blood,3,lipids,,,,,
hdl,,blood,3,lipids,,,,,
scan,3,,,,,,,,
biopsy,9,,,,scan,,,,
site,1,,,,,,,,
"""
PLAIN = {"age": 1, "sex": 1, "weight": 1, "height": 1, "bmi": 2, "glucose": 3, "ldl": 4, "hdl": 4, "scan": 3}
PLAIN |= {"biopsy": 9, "site": 1}


def prices():
    return pd.read_csv(io.StringIO(PRICES))


def ward(rows, seed):
    """Glucose has gaps. The scan is noise and so is only worth its way to the biopsy. The site never varies."""
    rng = np.random.default_rng(seed)
    kind = rng.choice(3, rows, p=[0.2, 0.3, 0.5])
    height = rng.normal(1.7, 0.1, rows).round(2)
    weight = (rng.normal(24 + 4 * (kind == 0), 2.5) * height**2).round(1)
    table = {
        "age": rng.normal(55 - 4 * kind, 8).round(),
        "sex": np.where(rng.random(rows) < 0.3 + 0.2 * kind, "m", "f"),
        "weight": weight,
        "height": height,
        "bmi": weight / height**2,
        "glucose": np.where(rng.random(rows) < 0.15, np.nan, rng.normal(6 + 1.5 * (kind == 0), 1).round(2)),
        "ldl": rng.normal(6 + 1.2 * (kind == 1), 1).round(2),
        "hdl": rng.normal(6 - 1.2 * (kind == 1), 1).round(2),
        "scan": rng.normal(0, 1, rows).round(2),
        "biopsy": rng.normal(3.0 * kind, 1).round(2),
        "site": 7.0,
    }
    return pd.DataFrame(table), np.array(["<i>acute</i>", "chronic", "well"])[kind]


quick_classifier = functools.partial(SequentialClassifier, evidence="linear")
SETTINGS = {
    "plain": ("linear", {"prices": PLAIN, "certify": True, "gaps": "unavailable"}),
    "linked": ("linear", {}),
    "mixture": ("mixture", {}),
    "network": ("network", {}),
    "rounds": ("linear", {"max_rounds": 2}),
    "capped": ("linear", {"max_cost": 13, "max_features": 5}),
    "sprt": (SPRTClassifier, {"prices": PLAIN}),
    "linked sprt": (SPRTClassifier, {}),
    "sprt in rounds": (SPRTClassifier, {"max_rounds": 2, "boundary": Closing(r=0.5)}),
    "bayes": (GaussianBayes, {}),
}


@functools.cache
def fitted(name):
    kind, settings = SETTINGS[name]
    estimator = functools.partial(SequentialClassifier, evidence=kind) if isinstance(kind, str) else kind
    model = estimator(**{"prices": prices(), "n_jobs": 1} | settings)
    return model.fit(*ward(1200, seed=0))


def trail(steps):
    return [(step.feature, step.value, step.price, step.proba.tolist()) for step in steps]


@contextmanager
def served(model_file, *options, port=0):
    """Yield the port of `suffice serve`, and a list that gets all that it printed once it has stopped."""
    command, printed = [sys.executable, "-m", "suffice", "serve", str(model_file), "--port", str(port), *options], []
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            for line in server.stdout:
                printed.append(line)
                if found := re.search(r"http://127\.0\.0\.1:(\d+)/", line):
                    break
            else:
                raise AssertionError("".join(printed))
            yield int(found[1]), printed
        finally:
            server.terminate()
            printed.append(server.communicate(timeout=20)[0])
