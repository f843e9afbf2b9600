"""What every sequential estimator of tables shares: prices, held-out rows and live cases."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from threadpoolctl import threadpool_limits

from suffice.arrays import Floats
from suffice.data.prices import cost_model_of, described
from suffice.data.privacy import MIN_CELL_ROWS
from suffice.data.subgroups import find_subgroups
from suffice.estimators.mixins import GoalMixin, delegated
from suffice.goals.curves import all_points, efficient
from suffice.goals.trace_frontier import TraceFrontier
from suffice.goals.trial import Trial
from suffice.io.prices import as_prices
from suffice.plans.aggregation import aggregate_plan
from suffice.plans.decisions import Baseline
from suffice.plans.notebook import Viewable
from suffice.plans.plan import Plan
from suffice.plans.table import TableFit
from suffice.plans.value_marks import mark_training_traces
from suffice.runtime.threads import thread_count
from suffice.training.candidates import FitContext, Learner
from suffice.training.chart import grow_tree
from suffice.training.column_metadata import finalize_columns
from suffice.training.dataset import Rows, read_training
from suffice.training.rounds import in_rounds
from suffice.training.sampling import Table, completed
from suffice.training.search import cross_validate, run_trials


@dataclass(eq=False, repr=False)
class TableEstimator(Viewable, GoalMixin, ABC):
    """A subclass says how to fit a policy.

    Parameters
    ----------
    prices : mapping, path or DataFrame, optional
        What each feature costs; 1 if not given. A file or DataFrame has the columns `feature` and `cost`, and may
        have `group` and `group_cost` for a set-up that several features share and a case pays once.
    (as in GoalMixin)
    max_rounds : int, optional
        The most times that a case may wait for results. Several features are then ordered at once.
    categorical : list, optional
        Columns whose numbers are codes. Text columns are categories anyway.
    gaps : {"not ordered", "unavailable"}, optional
        What an empty training cell means: a test that new cases can have, or one that they too would lack. If not
        given, the fit and the estimates assume the first, and a promise holds for both.

    Attributes
    ----------
    (as in GoalMixin)
    n_features_in_ : int
        The count of columns.
    feature_names_in_ : array
        Their names, if the table had any.
    """

    prices: Any = None
    _: KW_ONLY
    max_rounds: int | None = None
    categorical: Any = None
    gaps: str | None = None

    start = delegated(Plan.start)
    resume = delegated(Plan.resume)
    run = delegated(Plan.run)
    chart = delegated(Plan.chart)

    @abstractmethod
    def _learner(self, context: FitContext) -> Learner: ...

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn what to measure and when to stop.

        Parameters
        ----------
        X : DataFrame or array of shape (rows, features)
            The table, or a plan's log. `gaps` says what an empty cell of a table means.
        y : array of shape (rows,)
            Each row's class. In a log, a row whose class is empty is left out.
        groups : array of shape (rows,), optional
            Rows that are not independent, such as one patient's, share a value. No split parts them.

        Returns
        -------
        self
            Fitted.

        Examples
        --------
        >>> suffice.GaussianBayes(budget=2).fit(X, y).estimate_.cost <= 2
        True
        """
        threads = thread_count(self.n_jobs)
        seed = self._seed()
        columns, classes, whole = read_training(X, y, groups, self.categorical)
        goal = self._goal(classes)
        prices = as_prices(self.prices)
        costs = cost_model_of(prices, columns.names)
        columns = described(columns, prices, whole.values)
        goal.refuse_too_little(costs.alone().min())
        rng = np.random.default_rng(seed)
        rows, aside, goal = self._sampled(whole, goal, rng)
        # Threads are spent on folds. One thread in each product also makes the fit the same for any n_jobs.
        with threadpool_limits(1):
            rows, aside, columns, costs = completed(Table(rows, aside, columns, costs), classes, self.gaps, rng)
            context = FitContext.of(columns, classes, costs, rows, goal)
            learner = in_rounds(self._learner(context), self.max_rounds, costs.take(context.usable))
            trials = run_trials(learner, rows, aside, context, seed, threads)
            judges = rows.judges
            tree = (
                grow_tree(judges, context, self.max_rounds, seed)
                if np.unique(judges.truth).size == classes.size
                else None
            )
            everything = self._baseline(context, trials, rows, seed, threads)
        policy_features = [trial.policy.features for trial in trials]
        columns = finalize_columns(columns, whole, costs, policy_features, None if tree is None else tree.column)
        marked_trials, value_cuts = mark_training_traces(trials, rows.values, rows.place, columns.levels)
        frontier = TraceFrontier(classes, self._get_prior(rows), marked_trials)
        policies = tuple(trial.policy for trial in trials)
        fitted = TableFit(columns, costs, policies, frontier, everything, goal.cap, tree, value_cuts)
        # A column that only the folds' policies acquired has no stored categories.
        subgroup_features = np.intersect1d(frontier.features, np.concatenate(policy_features))
        with threadpool_limits(1):
            subgroups = find_subgroups(whole.values, columns, subgroup_features)
            plan = aggregate_plan(fitted.plan(goal, self.n_jobs), subgroups)
        return self._hold(plan, columns)

    def _get_prior(self, rows: Rows) -> Floats:
        return rows.prior

    def _baseline(
        self, context: FitContext, trials: tuple[Trial, ...], rows: Rows, seed: int, threads: int
    ) -> Baseline:
        if any(limit is not None for limit in (self.max_cost, self.max_features, self.max_rounds)):
            # The limits shaped the policies, so what lies beyond them takes a fit of its own.
            free = replace(context.goal, max_cost=None, max_features=None)
            context = FitContext.of(context.columns, context.classes, context.costs, rows, free)
            trials = tuple(cross_validate(self._learner(context), rows, context, seed, threads).values())
        best = efficient(all_points(trials, context.decision_loss, MIN_CELL_ROWS), trials[0].held_out.truth.size)[-1]
        judges = rows.judges
        present = ~np.isnan(judges.values[:: 1 + len(judges) // 20_000])  # an empty cell is never charged
        return Baseline(float(context.costs.bill(present).mean()), best.accuracy)
