"""`certify_plan`, for each kind of plan."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
from threadpoolctl import threadpool_limits

from suffice.arrays import Floats
from suffice.data.columns import Columns
from suffice.data.subgroups import find_subgroups
from suffice.engine.trace import Trace
from suffice.errors import SufficeError, listed
from suffice.evaluation.certification.frontiers import annotate_dependence, build_frontier, trace_trials
from suffice.evaluation.certification.imitation import bind_model, compute_decisions, refit_score_bands
from suffice.evaluation.certification.rows import build_rows, read_table, read_values, select_estimation_rows
from suffice.goals.certificate_fit import count_rule_failures
from suffice.goals.failure_counts import CertificationSet, FailureCounter
from suffice.goals.goal import Goal
from suffice.goals.promises import Candidates, certify
from suffice.models.series.series import as_cases, compute_outlines
from suffice.models.series.speech import Describer
from suffice.models.series.words_fit import main_word
from suffice.plans.aggregation import aggregate_plan
from suffice.plans.decisions import Baseline
from suffice.plans.full import FullPlan, HeldOut
from suffice.plans.imitation.plan import ImitationPlan, in_goal_terms
from suffice.plans.plan import KEEP, Plan
from suffice.plans.series import EarlyPlan, SeriesFit, limit_steps, prepare_trace
from suffice.plans.table import TablePlan
from suffice.plans.value_marks import mark_training_traces
from suffice.storage.upgrade import upgrade_plan
from suffice.training.dataset import Rows
from suffice.training.imitation.traces import with_hand_over

_FULL_PLAN_SETTINGS = "error", "min_recall", "confidence"


def certify_plan(model: Any, X: Any, y: Any = None, groups: Any = None, **goal: Any) -> Plan:
    """Return a plan whose estimates and promise come from new labelled rows alone. Nothing is fitted again.

    With no promise and no new goal, it gives the same labels at the same costs. Otherwise it is the plan of the same
    fit that meets the goal on these rows.

    Parameters
    ----------
    model : fitted estimator or Plan
        Of any kind. It is left as it was.
    X : DataFrame, array or list
        A random sample of the cases to come, laid out as in `fit`. An empty cell is a value that cannot be had.
    y : array of shape (cases,)
        Each case's class. For an imitation, a model's decisions, or the model itself; by default the plan's own.
    groups : array of shape (cases,), optional
        Cases that are not independent share a value.
    **goal
        A goal or limits, as for `at`. By default the plan's own, with any promise that it makes.

    Returns
    -------
    Plan
        It keeps no rows, and `at` makes further promises from these same ones.

    Raises
    ------
    SufficeError
        If the rows do not support the promise, or include training rows.

    Examples
    --------
    >>> plan = suffice.GaussianBayes().fit(X[::2], y[::2])
    >>> suffice.certify_plan(plan, X[1::2], y[1::2], error=0.2).promise_.units
    75
    """
    plan = getattr(model, "plan_", model)
    if not isinstance(plan, Plan):
        raise SufficeError(
            f"certify_plan needs a fitted suffice model, and this {type(model).__name__} is none. Fit it."
        )
    plan = upgrade_plan(plan)
    if isinstance(plan, ImitationPlan):
        goal = in_goal_terms(plan.original, goal.pop("agreement", KEEP), goal)
    new_goal = plan.goal.changed(goal, plan.classes_)
    with threadpool_limits(1):
        if isinstance(plan, FullPlan):
            if unsupported := [name for name in goal if name not in _FULL_PLAN_SETTINGS]:
                raise SufficeError(f"This model measures every feature, so it takes no {listed(unsupported)}. Drop it.")
            return _certify_full_plan(plan, X, y, groups, new_goal)
        if isinstance(plan, EarlyPlan):
            return _certify_series_plan(plan, X, y, groups, new_goal)
        return _certify_table_plan(cast(TablePlan, plan), X, y, groups, new_goal)


def _certify_table_plan(plan: TablePlan, X: Any, y: Any, groups: Any, goal: Goal) -> TablePlan:
    fitted, imitated_model, scores = plan.fitted, None, None
    table = read_table(plan.columns, X)
    if isinstance(plan, ImitationPlan):
        imitated_model, y, scores = compute_decisions(plan, table, y)
    features = np.unique(np.concatenate([policy.features for policy in fitted.policies]))
    is_used = np.isin(plan.columns.names, plan.columns.used)
    values = read_values(fitted.columns.using(np.union1d(features, np.flatnonzero(is_used))), table)
    rows = build_rows(values, plan.classes_, y, groups)

    def trace_rows(index: int, rows: Rows) -> Trace:
        policy = fitted.policies[index]
        trace = policy.calibrated(policy.trace(rows.values[:, policy.features], rows.truth, rows.group))
        if isinstance(plan, ImitationPlan):
            return with_hand_over(trace, ~np.isnan(rows.values) & plan.original.needed, fitted.costs)
        return trace

    trials = trace_trials(plan.frontier, trace_rows, rows, replace(goal, max_cost=fitted.afford))
    # The final policies traced these rows, so they also give the values that a monitor expects.
    trials = [replace(trial, training=trial.held_out) for trial in trials]
    trials, value_cuts = mark_training_traces(trials, rows.values, rows.place, fitted.columns.levels)
    frontier = build_frontier(plan.frontier, trials)
    uncapped_goal = Goal(class_prior=goal.class_prior, shares=goal.shares)
    best = max(frontier.compute_points(uncapped_goal), key=lambda point: (-point.threshold, point.accuracy))
    is_absent = np.isnan(values).all(axis=0) & ~is_used
    full_cost = float(fitted.costs.bill(~np.isnan(rows.values) | is_absent).mean())
    fitted = replace(
        fitted,
        columns=_record_gaps(fitted.columns, rows.values),
        frontier=frontier,
        everything=Baseline(full_cost, best.accuracy + best.discount),
        tree=None,  # its counts are of the training rows
        value_cuts=value_cuts,
    )
    plan = _choose_point(replace(plan, fitted=fitted), goal)
    if isinstance(plan, ImitationPlan):
        plan = bind_model(plan, imitated_model)
        plan = plan if scores is None else refit_score_bands(plan, trials[plan.point.policy], scores)
    return aggregate_plan(plan, find_subgroups(values, fitted.columns, np.intersect1d(frontier.features, features)))


def _certify_series_plan(plan: EarlyPlan, X: Any, y: Any, groups: Any, goal: Goal) -> EarlyPlan:
    reader = plan.fitted.reader
    if plan.front is None:
        cases = as_cases(X, reader.scale.centre.size, plan.channels)
        earliest = list(map(reader.earliest, cases))
    else:
        words = [main_word(bands, plan.front.pause) for bands in plan.front.bands(X)]
        cases, earliest = [Describer().frames(word.bands) for word in words], [word.earliest for word in words]
    rows = build_rows(compute_outlines(cases), plan.classes_, y, groups)
    traces: dict[int, Trace] = {}  # by row count: all the rules share the paths

    def trace_cases(rows: Rows, is_hasty: bool) -> Trace:
        if len(rows) not in traces:
            selected, starts = ([items[index] for index in rows.place] for items in (cases, earliest))
            traces[len(rows)] = reader.trace(selected, rows.truth, rows.group, starts)
        return prepare_trace(reader, traces[len(rows)], is_hasty)

    def rebuild_frontier(fitted: Any, is_hasty: bool) -> Any:
        trials = trace_trials(fitted, lambda _, rows: trace_cases(rows, is_hasty), rows, limit_steps(goal, reader))
        return build_frontier(fitted, trials, fitted.features)

    hasty_frontier = plan.fitted.hasty_frontier and rebuild_frontier(plan.fitted.hasty_frontier, True)
    fitted = SeriesFit(reader, rebuild_frontier(plan.fitted.frontier, False), hasty_frontier)
    return aggregate_plan(_choose_point(replace(plan, fitted=fitted), goal))


def _certify_full_plan(plan: FullPlan, X: Any, y: Any, groups: Any, goal: Goal) -> FullPlan:
    """Such a plan has one rule, which is tested as it is."""
    table = read_table(plan.columns, X)
    rows = build_rows(read_values(plan.columns, table), plan.classes_, y, groups)
    decisions, shift = plan.decide(table), plan.point.decision_loss.shift
    proba = decisions.proba[rows.place] / shift
    outcomes = HeldOut(rows.truth, rows.group, proba / proba.sum(axis=1, keepdims=True), decisions.measured[rows.place])
    summary, point, statistics = outcomes.take(select_estimation_rows(rows.truth, shift, None)).summarize(
        plan.classes_, plan.frontier.prior, plan.costs, Goal(shares=goal.shares)
    )
    promise = None
    if goal.promises:
        trace = annotate_dependence(outcomes.build_trace(plan.costs), rows)
        counts = count_rule_failures(
            FailureCounter(trace), point.decision_loss, trace.first[None], np.full((1, 1), np.inf)
        )
        candidates = Candidates([point], lambda _: counts.take((0, 0)))
        units = CertificationSet.from_trace(trace, is_external=True)
        promise = certify(candidates, units, goal, plan.classes_, summary.class_counts, None)[1]
    columns = _record_gaps(plan.table, rows.values)
    return replace(
        plan,
        table=columns,
        goal=goal,
        row_summary=summary,
        point=point,
        counted_statistics=statistics,
        promise_=promise,
    )


def _choose_point[AnyPlan: (TablePlan, EarlyPlan)](plan: AnyPlan, goal: Goal) -> AnyPlan:
    """`plan` has the new frontier, but still the old goal and point."""
    if plan.promise_ is None and goal.selects_same_point(plan.goal):
        point, promise = plan.frontier.estimate_point(plan.point, plan._checked(goal)), None
    else:
        point, promise = plan._chosen(goal)
    return replace(plan, goal=goal, point=point, promise_=promise, counted_statistics=None)


def _record_gaps(columns: Columns, values: Floats) -> Columns:
    """A case is `covered` despite a gap only where the certified rows had gaps."""
    is_stored = ~np.isnan(columns.low) | np.array([bool(columns.choices(name)) for name in columns.names])
    gaps = np.isnan(values).mean(axis=0)
    return replace(columns, gaps=np.where(is_stored & (gaps < 1), gaps, columns.gaps))
