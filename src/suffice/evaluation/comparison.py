"""Many methods on the same folds of one table."""

import logging
import time
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

from suffice.arrays import Flags, Floats, Ints, Labels
from suffice.data.columns import as_table
from suffice.data.names import no_such
from suffice.data.prices import cost_model_of
from suffice.errors import SufficeError, check_count, listed
from suffice.evaluation.baselines import METHODS, REDUCTIONS
from suffice.evaluation.figures import Evaluation
from suffice.evaluation.results import Comparison, Folds, Result
from suffice.io.prices import as_prices
from suffice.plans.decisions import Decisions
from suffice.plans.full import full_decisions
from suffice.training.dataset import read_training
from suffice.training.linear_baselines import preparation
from suffice.training.sampling import Table, completed
from suffice.training.splits import at_most, fold_splits, warn_of_unjudged

_log = logging.getLogger("suffice")
_MOST_FITTED = 50_000  # rows of a fold
_REPLAYED = 2000  # training rows that are classified again


def compare(
    X: Any,
    y: Any,
    groups: Any = None,
    *,
    prices: Any = None,
    methods: Iterable[str] | Mapping[str, Any] | None = None,
    reduce: str | None = None,
    components: int | None = None,
    categorical: Any = None,
    gaps: str = "not ordered",
    random_state: int = 0,
) -> Comparison:
    """Cross-validate classifiers on the same five folds, one thread each. No group is on both sides of a fold.

    Parameters
    ----------
    X : table of shape (rows, features)
        The features. Gaps and categories are allowed.
    y : array-like of shape (rows,)
        The classes.
    groups : array-like, optional
        A value that is shared by rows that are not independent.
    prices : mapping, DataFrame, list or path, optional
        As for `SequentialClassifier`. By default each feature costs 1.
    methods : list of str, or mapping, optional
        Some of euclidean, mahalanobis, nearest, knn, fisher, quadratic, perceptron, mlp, daid, automaton, bayes, sprt
        and sequential; or your own estimators by name. By default, all of those.
    reduce : {"pca", "lda"}, optional
        Give each method components in place of the features. It then pays for every feature.
    components : int, optional
        How many. By default, 95% of the variance for "pca" and all for "lda".
    categorical : list, optional
        Columns whose numbers are codes.
    gaps : {"not ordered", "unavailable"}, default "not ordered"
        What an empty cell means, as for `SequentialClassifier`.
    random_state : int, default=0
        The seed of the folds and the methods.

    Returns
    -------
    Comparison
        Its `table` has a row for each method that ran, and `failures` says why any other did not.

    Examples
    --------
    >>> comparison = suffice.compare(X, y, methods=["euclidean", "fisher"])
    >>> comparison.table.index.tolist()
    ['fisher', 'euclidean']
    """
    columns, classes, rows = read_training(X, y, groups, categorical)
    prices = as_prices(prices)
    chosen = _chosen(methods)
    _check_reduction(reduce, components, classes.size)
    rng = np.random.default_rng(random_state)
    costs = cost_model_of(prices, columns.names)
    filled = completed(Table(rows, None, columns, costs), classes, gaps, rng, sequential=False).rows
    table = as_table(X) if filled is rows and not rows.found else columns.decoded(filled.values)
    rows = filled
    splits = [(at_most(own, rows.truth, _MOST_FITTED, rng), held) for own, held in fold_splits(rows, random_state)]
    folds = Folds(table, columns, classes, rows, splits, costs)
    warn_of_unjudged(np.delete(classes, rows.truth[np.concatenate([held for _, held in splits])]).tolist())
    results = {}
    failures = {}
    with threadpool_limits(1):
        validation = _CrossValidation(
            folds, _prepared(folds, reduce, components), reduce is not None, prices, gaps, random_state
        )
        for name, estimator in chosen.items():
            _log.info("Trying %s", name)
            try:
                results[name] = validation.run(METHODS[name](classes.size) if estimator is None else estimator)
            except Exception as error:  # whatever it was, the other methods' results still stand
                failures[name] = " ".join(str(error).split()) or type(error).__name__
    if not results:
        raise SufficeError("Every method failed. " + " ".join(f"{name}: {why}" for name, why in failures.items()))
    return Comparison(folds, reduce, results, failures)


def _chosen(methods: Iterable[str] | Mapping[str, Any] | None) -> dict[str, Any]:
    names = METHODS if methods is None else [methods] if isinstance(methods, str) else methods
    chosen = dict(methods) if isinstance(methods, Mapping) else dict.fromkeys(names)
    if unknown := [name for name, estimator in chosen.items() if estimator is None and name not in METHODS]:
        raise no_such(f"There is no method {listed(unknown)}.", unknown[0], METHODS)
    if not chosen:
        raise SufficeError("The list of methods is empty. Name at least one, or leave it out to try them all.")
    return chosen


def _check_reduction(reduce: str | None, components: int | None, classes: int) -> None:
    if reduce not in (None, *REDUCTIONS):
        raise SufficeError(f"reduce is {reduce!r}. Give one of {listed(REDUCTIONS)}.")
    if components is not None:
        if reduce is None:
            raise SufficeError(f"components needs a reduction. Set reduce to one of {listed(REDUCTIONS)}.")
        check_count("components", components, 1, classes - 1 if reduce == "lda" else _MOST_FITTED)


def _prepared(folds: Folds, reduce: str | None, components: int | None) -> list[Pipeline]:
    """Each fold's preparation, learned from its fitting rows alone."""
    each = (folds.rows.take(own) for own, _ in folds.splits)
    try:
        with warnings.catch_warnings(action="ignore"):
            return [preparation(folds.columns.levels, reduce, components).fit(own.values, own.truth) for own in each]
    except (ValueError, IndexError) as error:
        cure = "Ask for fewer components, or none." if reduce else "Check it for extreme values."
        raise SufficeError(f"The table cannot be {'reduced' if reduce else 'scaled'}: {error}. {cure}") from None


@dataclass(frozen=True, eq=False)
class _CrossValidation:
    folds: Folds
    preparations: list[Pipeline]
    reduced: bool
    prices: Any
    gaps: str
    seed: int

    def run(self, estimator: Any) -> Result:
        rows = self.folds.rows
        _log.setLevel(logging.WARNING)  # the fits' own progress would drown ours
        try:
            with warnings.catch_warnings(action="ignore"):
                decided, training, fit, predict, plans = zip(
                    *(self._fold(estimator, index) for index in range(len(self.folds.splits))), strict=True
                )
        finally:
            _log.setLevel(_log.level)
        parts = "label", "proba", "cost", "reason", "measured"
        joined = Decisions(*(np.concatenate([getattr(own, part) for own in decided]) for part in parts))
        held = np.concatenate([held for _, held in self.folds.splits])
        classes = self.folds.classes
        evaluation = Evaluation(classes[rows.truth[held]], joined, classes, groups=rows.group[held])
        return Result(evaluation, float(np.mean(training)), float(np.median(fit)), float(np.median(predict)), plans[0])

    def _fold(self, estimator: Any, index: int) -> tuple[Decisions, float, float, float, Any]:
        folds = self.folds
        model = clone(estimator)
        own, held = folds.splits[index]
        labels = folds.classes[folds.rows.truth]
        ours = hasattr(model, "decide")
        raw = ours and not self.reduced  # suffice's estimators take gaps, categories and prices as they come
        settings: dict[str, Any] = {"random_state": self.seed, "n_jobs": 1}
        if raw:
            settings |= {"prices": self.prices, "categorical": list(folds.columns.categories), "gaps": self.gaps}
        model.set_params(**{name: value for name, value in settings.items() if name in model.get_params()})

        def seen(rows: Ints) -> Any:
            if raw:
                return folds.table.iloc[rows] if isinstance(folds.table, pd.DataFrame) else folds.table[rows]
            return self.preparations[index].transform(folds.rows.values[rows])

        fitted = seen(own)
        start = time.perf_counter()
        model.fit(fitted, labels[own], **({"groups": folds.rows.group[own]} if ours else {}))
        middle = time.perf_counter()
        label = model.predict(judged := seen(held))
        end = time.perf_counter()
        measured = ~np.isnan(folds.rows.values[held])
        decisions = model.decide(judged) if ours else self._decisions(model, judged, label, measured)
        if not raw:
            decisions = replace(decisions, measured=measured, cost=folds.costs.bill(measured))
        replayed = at_most(own, folds.rows.truth, _REPLAYED, np.random.default_rng(self.seed))
        training = float(np.mean(model.predict(seen(replayed)) == labels[replayed]))
        return decisions, training, middle - start, (end - middle) / held.size, model.plan_ if raw else None

    def _decisions(self, model: Any, judged: Floats, label: Labels, measured: Flags) -> Decisions:
        folds = self.folds
        unstated = np.full((len(label), folds.classes.size), np.nan)
        proba = model.predict_proba(judged) if hasattr(model, "predict_proba") else unstated
        return replace(full_decisions(folds.classes, proba, measured, folds.costs), label=label)
