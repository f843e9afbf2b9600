"""The plan behind whatever a user hands over as a model."""

from typing import Any

from suffice.errors import SufficeError
from suffice.plans.plan import Plan


def plan_of(model: Any, job: str) -> Plan:
    """The plan of a fitted estimator, or a loaded plan itself, for a `job` that takes a model of tables."""
    plan = getattr(model, "plan_", model)
    if not isinstance(plan, Plan):
        raise SufficeError(f"{job} needs a fitted suffice model, and this {type(model).__name__} is none. Fit it.")
    if plan.reads != "tables":
        raise SufficeError(f"{job} is for a model of tables. For series and speech, see curve_ and estimate_.")
    return plan
