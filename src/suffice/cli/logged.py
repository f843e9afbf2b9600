"""The rows of a log on which a plan can be evaluated."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from suffice.cli.terminal import say
from suffice.errors import SufficeError
from suffice.io.logs import Outcomes, log_kinds
from suffice.io.tables import Kinds, Table
from suffice.plans.log import ANSWER, AUDITED, KEY, ON_PATH, PLAN, as_logged, flags_of
from suffice.plans.plan import Plan
from suffice.plans.table import TablePlan

_UNEVEN = 0.1  # between the labelled shares of two answers' cases


def logged_cases(
    table: Table, plan: Plan, label: str | None, labels: str | None, others: Sequence[str]
) -> tuple[Plan, pd.DataFrame, pd.DataFrame, str]:
    """The plan without audits, the cases, their other columns, and the name of the labels among those.

    A row has all that the plan asks for only if that very plan logged it, or if it was audited.
    """
    if label is None and labels is None:
        raise SufficeError(f"{table.name} is a log. Give its labels with --label or --labels, or use suffice monitor.")
    outcomes = None if labels is None else Outcomes.read(labels, label)
    label = label or "label"
    names = [name for name in plan.columns.names if name in plan.columns.used or name in table]
    kinds = log_kinds(plan.columns, names, []), Kinds(text=[*others, *[label] * (outcomes is None)])
    rows, given = map(as_logged, table.read(*kinds))
    if outcomes is not None:
        given[label] = outcomes.find(rows[KEY])
    labelled = given[label].notna()
    usable = flags_of(rows, AUDITED)
    if isinstance(plan, TablePlan):
        plan = replace(plan, goal=replace(plan.goal, audit=None))
        usable |= (rows[PLAN] == plan.decision_policy.fingerprint).to_numpy() & flags_of(rows, ON_PATH)
    if not (usable & labelled).any():
        raise SufficeError(
            f"No labelled row of {table.name} was audited or logged by this plan. Check the keys and goal."
        )
    say(
        f"Of the log's {len(rows):,} rows, {usable.sum():,} were audited or logged by this plan, and "
        f"{(usable & labelled).sum():,} of those have labels. Costs are without audits."
    )
    shares = labelled[usable].groupby(rows[ANSWER][usable]).agg(["mean", "size"]).query("size >= 100")["mean"]
    if shares.max() - shares.min() > _UNEVEN:
        say(
            f"note: {shares.max():.0%} of the answers {shares.idxmax()!r} have labels, but {shares.min():.0%} of "
            f"{shares.idxmin()!r}. So these figures are not those of all cases. suffice monitor allows for that."
        )
    return plan, rows.loc[usable & labelled, names], given[usable & labelled], label
