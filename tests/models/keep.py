"""Writes a small model of each kind in the current format, with its decisions: python tests/models/keep.py

Run it when the format's version rises. The files of a released version are never written again.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import suffice
from suffice.storage.model_file import VERSION

RELEASED = (1, 2)
PRICES = pd.DataFrame({"cost": [1, 1, 0.5], "group": ["lab", "lab", None], "group_cost": [0.5, 0.5, None]}, list("abc"))
LINKED = pd.DataFrame({"cost": [1, 1, 0.5], "panel": ["lab", "lab", None], "needs": [None, None, "a"]}, list("abc"))


def table(rows, seed):
    rng = np.random.default_rng(seed)
    ill = rng.random(rows) < 0.5
    cells = pd.DataFrame(rng.normal(1.5 * ill, size=(3, rows)).T.round(2), columns=list("abc"))
    cells["c"] = np.where(cells.c > 0.7, "high", "low")
    return cells.mask(rng.random(cells.shape) < 0.05), np.where(ill, "ill", "well")


def keep(name, model):
    path, cases = Path(__file__).with_name(f"v{VERSION}-{name}.suffice"), table(15, 1)[0]
    suffice.save(model, path)
    kept = cases.copy()
    for suffix in ("", " at 2") if hasattr(model, "budget") else ("",):
        plan = model.at(budget=2) if suffix else model
        decisions = plan.decide(cases)
        kept["label" + suffix], kept["cost" + suffix] = decisions.label, decisions.cost
        kept["probability" + suffix] = decisions.proba.max(axis=1).round(5)
    kept.to_csv(path.with_suffix(".csv"), index=False)


def keep_signals(name, model, X):
    path = Path(__file__).with_name("signals") / f"v{VERSION}-{name}.suffice"
    suffice.save(model.fit(X[:12], np.arange(12) % 2), path)
    decisions = model.decide(X[12:])
    np.savez(path.with_suffix(".npz"), X=X[12:], proba=decisions.proba, cost=decisions.cost)


if __name__ == "__main__":
    if VERSION in RELEASED:
        raise SystemExit(f"Format version {VERSION} is released, so its files must stay as they are.")
    noise, odd = np.random.default_rng(0).normal(size=(18, 400)), np.arange(18)[:, None] % 2
    keep_signals("series", suffice.EarlyClassifier(), noise[:, :4] + 2 * odd)
    front_end = suffice.SpeechFrontEnd(rate=8000)
    keep_signals("speech", suffice.EarlyClassifier(front_end), 0.1 * (noise + odd * np.sin(np.arange(400))))
    time = np.arange(2400) / 8000
    glides = np.sin(2 * np.pi * (900 + 10 * np.arange(18)[:, None] + np.where(odd, 2500, -1000) * time) * time)
    keep_signals("words", suffice.EarlyClassifier(front_end), glides.round(2).astype(np.float32))
    for kind in ("mixture", "network", "linear"):
        keep(
            kind,
            suffice.SequentialClassifier(PRICES, error=0.35, evidence=kind, gaps="not ordered").fit(*table(150, 0)),
        )
    keep(
        "distilled",
        suffice.SequentialClassifier(PRICES, threshold={"ill": 0.3}, evidence="distilled").fit(*table(150, 0)),
    )
    for name, estimator in (("sprt", suffice.SPRTClassifier), ("bayes", suffice.GaussianBayes)):
        keep(name, estimator(PRICES).fit(*table(150, 0)))
    cells = table(900, 0)[0]
    keep(
        "imitation", suffice.imitate(cells.a.fillna(0) + (cells.c == "high"), cells, PRICES, threshold=1, agreement=0.9)
    )
    keep("dispersion", suffice.SPRTClassifier(PRICES, order="dispersion").fit(*table(150, 0)))
    keep("rounds", suffice.SequentialClassifier(LINKED, max_rounds=2, evidence="linear").fit(*table(150, 0)))
    keep("fisher", suffice.LinearClassifier().fit(*table(150, 0)))
    keep("slides", suffice.AutomatonClassifier(mapping=(["a"], ["b"]), scale=4).fit(*table(150, 0)))
    for name, estimator in (("automaton", suffice.AutomatonClassifier), ("daid", suffice.DAIDClassifier)):
        keep(name, estimator().fit(*table(150, 0)))
    fitted = suffice.SequentialClassifier(PRICES, evidence="linear").fit(*table(150, 0))
    keep("certified", suffice.certify_plan(fitted, *table(200, 2), np.arange(200) // 2, error=0.35))
