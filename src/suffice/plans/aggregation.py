"""Ends a fit: replaces a plan's traces with aggregate statistics."""

from dataclasses import replace
from typing import Any, cast

import pandas as pd

from suffice.goals.outcome_counts import count_subgroups
from suffice.goals.trace_frontier import TraceFrontier
from suffice.plans.plan import Plan


def aggregate_plan[AnyPlan: Plan](plan: AnyPlan, subgroups: pd.DataFrame | None = None) -> AnyPlan:
    """Return a plan that decides as `plan` does, and holds nothing by row.

    `subgroups` has the readable values of some columns, for each row of the training table.
    """
    frontier = plan.frontier
    if not isinstance(frontier, TraceFrontier):
        return plan
    statistics = plan.point_statistics
    if subgroups is not None and not subgroups.empty:
        held_out_rows = frontier.get_held_out_trace(plan.point.policy).place
        outcomes = plan._adjust_outcomes(frontier.compute_held_out_outcomes(plan.point))
        statistics = replace(statistics, subgroups=count_subgroups(outcomes, subgroups.iloc[held_out_rows]))
    counted: Any = cast(Any, plan)
    return replace(counted, fitted=counted.fitted.aggregate(plan.goal), counted_statistics=statistics)
