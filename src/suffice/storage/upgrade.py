"""Removes what describes single rows from a plan that was loaded from a file of format 1 or 2."""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from suffice.data.columns import Columns
from suffice.engine.evidence.scaling import Scaling
from suffice.goals.frontier import Frontier
from suffice.goals.trace_frontier import TraceFrontier
from suffice.plans.aggregation import aggregate_plan
from suffice.plans.full import FullPlan
from suffice.plans.imitation.plan import ImitationPlan
from suffice.plans.plan import Plan
from suffice.plans.table import TablePlan
from suffice.storage.migrated_columns import redact_columns, redact_original


def upgrade_plan(plan: Plan) -> Plan:
    """Return `plan` as format 3 holds it. Only a plan from an older file changes."""
    if isinstance(plan, FullPlan) and plan.is_migrated:
        columns = _redact(plan.table, [(plan.model, plan.features)], plan.frontier, plan.features)
        return replace(plan, table=columns, is_migrated=False)
    if not (isinstance(plan, TablePlan) and isinstance(plan.frontier, TraceFrontier)):
        return aggregate_plan(plan)
    fitted = plan.fitted
    requestable = [policy.features for policy in fitted.policies] + ([fitted.tree.column] if fitted.tree else [])
    if isinstance(plan, ImitationPlan):
        requestable.append(np.flatnonzero(plan.original.needed))
    readers = [(policy.parts.evidence, policy.features) for policy in fitted.policies]
    columns = _redact(
        fitted.columns, readers, plan.frontier, fitted.costs.with_needs(np.unique(np.concatenate(requestable)))
    )
    plan = aggregate_plan(plan)
    plan = replace(plan, fitted=replace(plan.fitted, columns=columns))
    return replace(plan, original=redact_original(plan.original, columns)) if isinstance(plan, ImitationPlan) else plan


def _redact(columns: Columns, readers: list[tuple[Any, Any]], frontier: Frontier, requestable: Any) -> Columns:
    """`readers` pairs each model with the columns that it reads."""
    scalings = [
        (scaling, features)
        for model, features in readers
        for scaling in _find_scalings(model)
        if np.array_equal(scaling.first_score >= 0, columns.levels[features] > 0)
    ]
    certification_rows = frontier.certification.row_counts[1:].sum() if frontier.certification else 0
    return redact_columns(columns, scalings, int(frontier.class_counts.sum() + certification_rows), requestable)


def _find_scalings(part: Any) -> Iterator[Scaling]:
    if isinstance(part, Scaling):
        yield part
    elif isinstance(part, tuple) or is_dataclass(part):
        for member in part if isinstance(part, tuple) else (getattr(part, field.name) for field in fields(part)):
            yield from _find_scalings(member)
