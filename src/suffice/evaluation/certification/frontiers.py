"""Builds the frontier of a fitted plan's policies on new rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from suffice.arrays import Ints
from suffice.engine.trace import Trace
from suffice.evaluation.certification.rows import select_estimation_rows
from suffice.goals.frontier import Frontier
from suffice.goals.goal import Goal
from suffice.goals.optimism import optimism
from suffice.goals.trace_frontier import TraceFrontier
from suffice.goals.trial import Trial
from suffice.training.dataset import Rows
from suffice.training.sampling import SetAside

type Tracer = Callable[[int, Rows], Trace]  # from a policy's index and some rows to their paths


def trace_trials(fitted: Frontier, tracer: Tracer, rows: Rows, goal: Goal) -> list[Trial]:
    """Return each policy's traces of `rows`: one for estimates, and one for promises."""
    loss = goal.decision_loss(fitted.prior)
    estimation_rows = rows.take(select_estimation_rows(rows.truth, loss.shift, goal.class_prior))
    trials = []
    for policy, rule in enumerate(fitted.rules):
        held_out = tracer(policy, estimation_rows)
        whole = held_out if len(estimation_rows) == len(rows) else tracer(policy, rows)
        held_out = replace(held_out, group=estimation_rows.group, place=estimation_rows.place)
        trials.append(Trial(rule, held_out, certification=annotate_dependence(whole, rows)))
    bias = optimism(trials, loss)
    return [replace(trial, held_out=replace(trial.held_out, optimism=bias)) for trial in trials]


def annotate_dependence(trace: Trace, rows: Rows) -> Trace:
    return SetAside(rows, np.zeros(len(rows), bool)).annotated(replace(trace, group=np.arange(len(rows))))


def build_frontier(fitted: Frontier, trials: Sequence[Trial], features: Ints | None = None) -> TraceFrontier:
    """Return a frontier whose estimates and promises come from `trials` alone.

    A test is only valid if its rows chose neither the rules nor their order, so those come from the `fitted` frontier.
    """
    fitted = fitted.promise_frontier or fitted
    ordered_trials = [
        Trial(trial.policy, fitted.get_held_out_trace(policy), certification=trial.certification)
        for policy, trial in enumerate(trials)
    ]
    promise_frontier = TraceFrontier(fitted.classes, fitted.prior, ordered_trials, fitted.features, is_external=True)
    estimation_trials = [replace(trial, certification=None) for trial in trials]
    return TraceFrontier(fitted.classes, fitted.prior, estimation_trials, features, promise_frontier=promise_frontier)
