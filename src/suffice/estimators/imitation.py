"""Fits a plan that gives an existing model's decisions from fewer measurements."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from threadpoolctl import threadpool_limits

from suffice.arrays import Floats, Labels
from suffice.data.columns import as_table
from suffice.data.names import find_columns
from suffice.data.prices import cost_model_of, described
from suffice.data.subgroups import find_subgroups
from suffice.errors import SufficeError, listed
from suffice.goals.goal import Goal
from suffice.goals.trace_frontier import TraceFrontier
from suffice.io.prices import as_prices
from suffice.plans.aggregation import aggregate_plan
from suffice.plans.decisions import Baseline
from suffice.plans.imitation.boosters import cast_to_fitted_dtypes
from suffice.plans.imitation.original import Cutoff
from suffice.plans.imitation.plan import ImitationPlan, choose, in_goal_terms
from suffice.plans.imitation.score_bands import fit_score_bands
from suffice.plans.imitation.scorer import as_scores, find_encoder_categories, in_its_order, is_model
from suffice.plans.log import is_log
from suffice.plans.table import TableFit
from suffice.plans.value_marks import mark_training_traces
from suffice.runtime.threads import thread_count
from suffice.training.candidates import FitContext
from suffice.training.column_metadata import finalize_columns
from suffice.training.dataset import read_training
from suffice.training.imitation.learner import ImitationLearner
from suffice.training.imitation.original import check_own_decisions, create_value_scorer, cutoff_of, original_of, scored
from suffice.training.imitation.traces import with_hand_over
from suffice.training.sampling import set_aside, thinned
from suffice.training.search import run_trials


def imitate(
    model: Any,
    X: Any,
    prices: Any = None,
    *,
    threshold: Any = None,
    agreement: float | None = 0.99,
    min_recall: Any = None,
    confidence: float = 0.95,
    audit: float | None = None,
    groups: Any = None,
    categorical: Any = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> ImitationPlan:
    """Learn to give a model's decisions from fewer measurements. No labels are needed.

    Parameters
    ----------
    model : classifier, booster, function or array
        A fitted scikit-learn classifier, a LightGBM or XGBoost booster, or a function of a table that returns scores
        or labels. Or only what such a model gave for the rows of `X`.
    X : DataFrame or array of shape (rows, features)
        Cases as the model gets them. An empty cell is one that the model goes without. In a column that has none
        here, a later one is a failed look-up.
    prices : mapping, path or DataFrame, optional
        What each feature costs, as for `SequentialClassifier`.
    threshold : float or mapping, optional
        Of two classes, the score from which the second is the answer, or a class with its score, as in
        ``{"bad": 0.2}``. If not given, the answer is the likeliest class.
    agreement : float or None, default 0.99
        Promise the model's decision for at least this share of cases.
    min_recall : float or mapping, optional
        Promise to keep at least this share of the model's flags; or, by class, of its answers.
    confidence : float, default 0.95
        The chance, over the rows of `X`, that all promises hold.
    audit : float, optional
        The share of cases that measure everything once they are decided.
    groups : array of shape (rows,), optional
        Rows that are not independent share a value.
    categorical : list, optional
        Columns whose numbers are codes.
    n_jobs : int, optional
        Threads; one on each core if not given.
    random_state : int, RandomState or None, default 0
        Seeds the splits and the fitting.

    Returns
    -------
    ImitationPlan
        The cheapest plan that keeps the promises.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier(max_depth=2, random_state=0).fit(X, y)
    >>> plan = suffice.imitate(tree, X)
    >>> bool((plan.predict(X) == tree.predict(X)).all()), plan.estimate_.cost < 4
    (True, True)
    """
    threads = thread_count(n_jobs)
    seed = int(check_random_state(random_state).randint(2**31))
    table, model, cutoff, scores = _scores(model, as_table(X), threshold)
    categorical = _add_encoded_columns(categorical, table, model)
    columns, classes, whole = read_training(table, cutoff.labels(scores), groups, categorical, as_given=True)
    prices = as_prices(prices)
    costs = cost_model_of(prices, columns.names)
    columns = described(columns, prices, whole.values)
    original = original_of(model, table, whole.values, columns, costs, cutoff, scores)
    asked = {"min_recall": min_recall, "confidence": confidence, "audit": audit}
    goal = Goal().changed(in_goal_terms(original, agreement, asked), classes)
    rng = np.random.default_rng(seed)
    # A model at hand makes up for the rows, which do more good in a tighter test of the promise.
    rest, aside = set_aside(whole, rng, 1 / 3 if model is None else 1 / 2)
    rows, uneven = thinned(rest, rng)
    goal = replace(goal, shares=whole.prior if uneven or aside.extra.any() else None)
    context = FitContext.of(columns, classes, costs, rows, goal)
    context = replace(context, usable=context.usable[original.needed[context.usable]])
    score = None if model is None else create_value_scorer(original, model, table, whole.values, columns)
    with threadpool_limits(1):
        (trial,) = run_trials(ImitationLearner(context, cutoff, scores, score), rows, aside, context, seed, threads)
    present = ~np.isnan(whole.values)
    traces = trial.held_out, trial.training, trial.certification
    held_out, training, tested = (
        with_hand_over(own, present[own.place] & original.needed, costs) for own in traces if own
    )
    trial = replace(trial, held_out=held_out, training=training, certification=tested)
    everything = Baseline(float(costs.bill(present[:: 1 + len(whole) // 20_000]).mean()), 1.0)
    (trial,), value_cuts = mark_training_traces([trial], whole.values, whole.place, columns.levels)
    columns = finalize_columns(columns, whole, costs, [trial.policy.features], np.flatnonzero(original.needed))
    original = original.with_fingerprint(model, columns)
    frontier = TraceFrontier(classes, rows.prior, [trial])
    fitted = TableFit(columns, costs, (trial.policy,), frontier, everything, np.inf, value_cuts=value_cuts)
    point, promise = choose(fitted, goal)
    score_bands = fit_score_bands(trial, point, scores[held_out.place], classes, cutoff)
    plan = ImitationPlan(
        fitted, goal, point, promise, n_jobs=n_jobs, original=original, score_bands=score_bands, model=model
    )
    with threadpool_limits(1):
        return aggregate_plan(plan, find_subgroups(whole.values, columns, frontier.features))


def _add_encoded_columns(categorical: Any, table: Any, model: Any) -> Any:
    """Return `categorical` with the columns that the model encodes as categories, even if they look numeric."""
    encoded = find_encoder_categories(model)
    names = tuple(map(str, getattr(table, "columns", ())))
    if encoded.keys().isdisjoint(names):
        return categorical
    declared = set(find_columns("categorical", () if categorical is None else categorical, names))
    return [name for index, name in enumerate(names) if index in declared or name in encoded]


def _scores(given: Any, table: Any, threshold: Any) -> tuple[Any, Any, Cutoff, Floats]:
    """The table as the model reads it, the model if it is at hand, and its scores."""
    if is_log(getattr(table, "columns", ())):
        raise SufficeError("This is a plan's log, which lacks values. Give its audited rows, with only the features.")
    model = given if is_model(given) else None
    if model is None and np.ndim(given) == 0:
        raise SufficeError(f"The model is a {type(given).__name__}. Give a fitted model, a function, or its scores.")
    table = table if model is None else cast_to_fitted_dtypes(in_its_order(table, model), model)
    classes, scores = as_scores(given, len(table)) if model is None else scored(model, table)
    cutoff = cutoff_of(classes, scores, threshold, model)
    scores = cutoff.narrowed(scores)
    labels: Labels = cutoff.labels(scores)
    if threshold is None:
        check_own_decisions(model, table, labels)
    if np.unique(labels).size < 2:
        raise SufficeError(
            f"The model answers {listed(labels[:1])} for every row, with scores from {scores.min():.3g} to "
            f"{scores.max():.3g}. Check the threshold, or add rows of other kinds."
        )
    return table, model, cutoff, scores
