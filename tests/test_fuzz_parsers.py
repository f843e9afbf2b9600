"""Whatever text a parser of ours is given, it reads it or refuses it clearly. FUZZ=20 runs 20 times as many."""

import json
import os
import subprocess
import sys
import warnings

import numpy as np
import pytest
from cli_samples import MISTAKES, clinic

from suffice import SufficeError
from suffice.data.formulas import Formula
from suffice.data.names import Finder
from suffice.data.prices import cost_model_of
from suffice.goals.goal import Goal
from suffice.io.prices import read_mistake_costs, read_prices
from suffice.io.training import read_training
from suffice.io.ts_file import read_ts

ROUNDS = 150 * int(os.environ.get("FUZZ", 1))
PIECES = [
    *",;\t|\n\r\"'`()[]{}:=^*/-+.<>?@ \0\\",
    "",
    "e999",
    "9" * 400,
    "inf",
    "NaN",
    "null",
    "é",
    "\u0663",
    *"a   0123456789",
]
PRICES = (
    "feature,cost,group,group_cost,panel,at_start,needs,formula\n"
    "a,1,,,,,,\nb,2,lab,5,p,,a,\nc,,lab,5,p,,,\nd,,,,,yes,,\ne,,,,,,,log(a)/`b`\n"
)
CASE = json.dumps({"known": {"f0": 1.5}, "measured": [{"feature": "f1", "value": None}, {"feature": "f2", "value": 3}]})


def garbled(text, rng):
    for _ in range(rng.geometric(0.7)):
        start, other = rng.integers(len(text) + 1, size=2)
        piece = PIECES[rng.integers(len(PIECES))] if rng.random() < 0.7 else text[other : other + rng.integers(20)]
        text = text[:start] + piece + text[start + rng.choice([0, 1, 1, 5]) :]
    return text


def check(text, read):
    rng, outcomes, faults = np.random.default_rng(0), set(), []
    read(text)
    for changed in (garbled(text, rng) for _ in range(ROUNDS)):
        try:
            with warnings.catch_warnings(action="ignore"):
                read(changed)
            outcomes.add("read")
        except SufficeError:
            outcomes.add("refused")
        except Exception as error:
            faults.append(f"{changed!r:.600}: {error!r:.200}")
    assert not faults, "\n".join(faults)
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize(
    ("text", "read"),
    [
        (clinic(6, seed=0).to_csv(index=False), lambda path: read_training(path, "diagnosis")),
        (clinic(6, seed=0).to_csv(index=False, sep=";", decimal=","), lambda path: read_training(path, "diagnosis")),
        (PRICES, lambda path: cost_model_of(read_prices(path), "abcde")),
        (
            MISTAKES,
            lambda path: Goal().changed(
                {"mistake_costs": read_mistake_costs(path, ["ill", "well"])}, np.array(["ill", "well"])
            ),
        ),
        (
            "@relation r\n@attribute a real\n@attribute b {x,y}\n@attribute y {p,q}\n@data\n1,x,p\n?,y,q\n2,x,q\n",
            lambda path: pytest.importorskip("arff") and read_training(path, "y"),
        ),
        ("@classLabel true p q\n@data\n1,2,?:3,4,5:p\n1,2:3,4:q\n", read_ts),
        ("@timeStamps true\n@classLabel true p\n@data\n(0,1.5),(1,2):(0,3),(1,4):p\n", read_ts),
    ],
    ids=["table", "semicolons", "prices", "mistakes", "arff", "ts", "stamped ts"],
)
def test_files(text, read, tmp_path):
    def from_file(changed):
        (tmp_path / "file").write_text(changed, "utf-8", newline="")
        read(str(tmp_path / "file"))

    check(text, from_file)


def test_formulas():
    check("max(a, -2.5) ^ 2 / log(`b c`)", lambda text: Formula("d", text, Finder(["a", "b c"]))(np.ones((2, 3))))


def test_stored_cases(fitted):
    check(CASE, lambda text: fitted.resume(text).decision)


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (lambda: ("0," * 300_000 + "y\n") * 20, "50,000 columns"),
        (lambda: "a" * 30_000_000, "5,000,000 characters"),
        (lambda: "a,y\n" + "".join(f"{row}.5,{row % 5000}\n" for row in range(100_000)), "limit is 500"),
        (lambda: "a,y\n" + "".join(f"k{row % 110_000},{row % 2}\n" for row in range(230_000)), "limit is 100,000"),
    ],
    ids=["columns", "line", "classes", "categories"],
)
def test_a_table_past_a_limit_is_refused_under_a_memory_cap(text, limit, tmp_path):
    (tmp_path / "table.csv").write_text(text())
    script = """
import resource, sys
from suffice.cli import main
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
sys.exit(main("fit table.csv --label y -o model".split()))
"""
    alone = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # each of its threads reserves memory
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=alone, capture_output=True, text=True)
    assert done.returncode == 1
    assert limit in done.stderr
