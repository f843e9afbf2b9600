"""A plan in production: python benchmarks/production.py JOB [--tables FOLDER] [TABLE...]

alarms  false alarms in 200 unchanged logs, each looked at on 100 days; and how soon three faults are named
refit   three rounds of run, log and refit with 2% audits, beside a fit on the same rows with every value
        refit_with_first also keeps the table of the first fit
stream  the time and peak memory of `suffice monitor` on a log of ten million rows
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from yardstick import tasks

import suffice
from suffice.evaluation.monitoring.monitor import Watch
from suffice.io.logs import log_chunks

AUDIT = 0.02
FITS, LOGS, DAYS, DAILY = 10, 20, 100, 100
LOOKS = (100, 200, 300, 500, 700, 1000, 2000)
DEFAULTS = {
    "alarms": ("bank_marketing", "credit"),
    "refit": ("bank_marketing", "telco_churn", "credit"),
    "refit_with_first": ("bank_marketing", "telco_churn", "credit"),
    "stream": ("bank_marketing",),
}


def population(name: str, tables: Path, seed: int = 0):
    task = tasks.load_task(name, tables)
    X, y = pd.concat([task.X_train, task.X_test], ignore_index=True), np.r_[task.y_train, task.y_test]
    order = np.random.default_rng(seed).permutation(y.size)
    return X.iloc[order].reset_index(drop=True), (y == pd.Series(y).value_counts().index[-1])[order] * 1, task.prices


def log_of(plan, X: pd.DataFrame, keys) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        plan.decide(X, keys=keys, log=f"{folder}/log.csv")
        return pd.read_csv(f"{folder}/log.csv", keep_default_na=False, na_values=[""], low_memory=False)


def alarms(name: str, tables: Path) -> dict[str, float]:
    """Each fit has its own training rows. Its logs are drawn from the table's other rows, and are fully labelled."""
    false, delays = [], []
    for seed in range(FITS):
        X, y, prices = population(name, tables, seed)
        model = suffice.SequentialClassifier(prices, audit=AUDIT, gaps="unavailable", random_state=seed)
        plan = model.fit(X[:2000], y[:2000]).plan_
        rng = np.random.default_rng(seed)
        for _ in range(LOGS):
            drawn = rng.integers(2000, y.size, DAYS * DAILY)
            log = log_of(plan, X.iloc[drawn], rng.integers(2**62, size=drawn.size)).assign(outcome=y[drawn])
            watch = Watch(plan, confidence=0.95)
            ((cells, fields, labels),) = log_chunks(log, plan.columns, watch.rates.features, "outcome")
            days = (slice(start, start + DAILY) for start in range(0, drawn.size, DAILY))
            false.append(any(watch.add(cells[day], fields[day], labels[day]) or watch.status().alarms for day in days))
        delays.append(cases_until_named(plan, X[2000:], rng))
    faults = ("other units", "fails for a fifth", "shift of 1 sd")
    return {"false alarms": np.mean(false)} | dict(zip(faults, np.max(delays, axis=0), strict=True))


def cases_until_named(plan, X: pd.DataFrame, rng: np.random.Generator) -> list[float]:
    """The fault hits the most used column of numbers, after 20,000 sound cases."""
    usage = plan.estimate_.usage
    name = usage[[own for own in X.select_dtypes("number") if X[own].nunique() > 10]].idxmax()
    before = log_of(plan, X.sample(20_000, replace=True, random_state=0), None)
    after = X.sample(2000, replace=True, random_state=1)
    column = after[name]
    delays = []
    for kinds, faulty in (
        (("unfamiliar", "values"), column * 10),
        (("failures",), column.mask(rng.random(len(after)) < 0.2)),
        (("values",), column + X[name].std()),
    ):
        log = log_of(plan, after.assign(**{name: faulty}), None)
        looks = ((cases, suffice.monitor(plan, [before, log[:cases]]).table) for cases in LOOKS)
        named = (cases for cases, own in looks if (own.alarm & own.kind.isin(kinds) & (own.subject == name)).any())
        delays.append(next(named, np.inf))
    return delays


def refit(name: str, tables: Path, with_first: bool = False, seeds: int = 3) -> dict[str, float]:
    """A tenth of the table fits the first plan, and a quarter tests. The rest comes in three periods. Each refit
    gets the logs so far, and `with_first` the first table too."""
    found = []
    for seed in range(seeds):
        X, y, prices = population(name, tables, seed)
        first, *periods, test = np.split(np.arange(y.size), (y.size * np.array([0.1, 0.32, 0.53, 0.75])).astype(int))
        model = suffice.SequentialClassifier(prices, audit=AUDIT, gaps="unavailable", random_state=seed)
        model.fit(X.iloc[first], y[first])
        history = X.iloc[first].assign(outcome=y[first])
        logs = []
        for rows in periods:
            logs.append(log_of(model, X.iloc[rows], [f"{seed}-{row}" for row in rows]).assign(outcome=y[rows]))
            log = pd.concat([history] * with_first + logs, ignore_index=True)
            model.fit(log.drop(columns="outcome"), log.outcome)
        rows = np.concatenate([first] * with_first + periods)
        whole = suffice.SequentialClassifier(prices, gaps="unavailable", random_state=seed).fit(X.iloc[rows], y[rows])
        auc = [roc_auc_score(y[test], own.predict_proba(X.iloc[test])[:, 1]) for own in (model, whole)]
        cost = model.decide(X.iloc[test], keys=test).cost.mean()
        found.append(
            [
                model.estimate_.rows,
                abs(model.estimate_.cost / cost - 1),
                cost / whole.estimate_.cost,
                *auc,
                model.estimate_.auc,
            ]
        )
    names = "rows judged", "cost misjudged by", "cost / complete", "AUC", "AUC, complete", "AUC, estimated"
    return dict(zip(names, np.mean(found, axis=0), strict=True))


def refit_with_first(name: str, tables: Path) -> dict[str, float]:
    return refit(name, tables, with_first=True)


def stream(name: str, tables: Path) -> dict[str, float]:
    X, y, prices = population(name, tables)
    plan = suffice.SequentialClassifier(prices, audit=AUDIT).fit(X[:5000], y[:5000]).plan_
    with tempfile.TemporaryDirectory() as folder:
        model, log = Path(folder, "plan.suffice"), Path(folder, "log.csv")
        suffice.save(plan, model)
        for part in range(100):
            plan.decide(X[5000:].sample(100_000, replace=True, random_state=part), log=log)
        start = time.perf_counter()
        done = subprocess.run([sys.executable, "-m", "suffice", "monitor", model, log], capture_output=True, text=True)
        print(done.stdout.partition("\n")[0], done.stderr)
        seconds, size = time.perf_counter() - start, log.stat().st_size
    return {
        "log MB": size / 1e6,
        "seconds": seconds,
        "peak MB": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=DEFAULTS)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--tables", type=Path, default=tasks.TABLES)
    arguments = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    job = globals()[arguments.job]
    figures = {name: job(name, arguments.tables) for name in arguments.names or DEFAULTS[arguments.job]}
    print(pd.DataFrame(figures).T.round(3).to_string())
