"""Bringing a saved plan and a table of new cases together."""

from collections.abc import Container
from pathlib import Path
from typing import TYPE_CHECKING

from suffice.cli.options import GoalOptions
from suffice.errors import SufficeError, note

if TYPE_CHECKING:
    from suffice.data.columns import Columns
    from suffice.io.tables import Kinds
    from suffice.plans.decisions import Decisions
    from suffice.plans.plan import Plan

_COMMANDS = {"tables": "predict or evaluate", "series": "predict or evaluate", "speech": "listen or predict"}


def load_plan(model: Path, goal: GoalOptions, reads: str | None = "tables", scorer: str | None = None) -> Plan:
    """The saved plan at the goal given. `reads` is the kind of case that the command takes; None for any."""
    from suffice.storage.model_file import load

    plan = load(model)
    if reads not in (None, plan.reads):
        raise SufficeError(
            f"{model} is a model of {plan.reads}, and this command is for {reads}. Use suffice {_COMMANDS[plan.reads]}."
        )
    if scorer is not None:
        from suffice.io.scorers import read_scorer

        if not hasattr(plan, "with_model"):
            raise SufficeError(f"--scorer is for a plan that suffice imitate wrote, and {model} is none. Leave it out.")
        plan = plan.with_model(read_scorer(scorer))
    arguments = goal.arguments(plan.classes_.tolist())
    return plan.at(**arguments) if arguments else plan


def needed_by(plan: Plan, spare: Container[str] = ()) -> Kinds:
    """The columns that the plan can ask for, and its other features that are among `spare`, of their fitted kinds."""
    from suffice.io.tables import Kinds

    columns = plan.columns
    names = [name for name in columns.names if name in columns.used or name in spare]
    categories = {name: columns.categories[name] for name in names if name in columns.categories}
    return Kinds(numbers=[name for name in names if name not in categories], categories=categories)


def note_mishaps(columns: Columns, decisions: Decisions) -> None:
    """Name the columns whose values were far out of range, or were asked for and empty, with their counts."""
    if decisions.unfamiliar is None or decisions.failed is None:
        return
    rows = f"of {len(decisions.label):,} rows"
    for name, low, high, count in zip(
        columns.names, columns.low, columns.high, decisions.unfamiliar.sum(axis=0), strict=True
    ):
        if count:
            cause = f"Column {name!r} is far outside the training range of about {low:g} to {high:g}"
            note(f"{cause} in {count:,} {rows}, so none of those is settled. Check the units.")
    lost = decisions.failed.sum(axis=0)
    if counted := [f"{columns.names[at]!r} ({lost[at]:,})" for at in (-lost).argsort(kind="stable")[:5] if lost[at]]:
        count = decisions.failed.any(axis=1).sum()
        note(f"{count:,} {rows} lacked a value that the plan asked for, most often {', '.join(counted)}.")
