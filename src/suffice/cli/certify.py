"""suffice certify"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from suffice.cli.cases import needed_by
from suffice.cli.evaluate import find_label_column
from suffice.cli.options import DETECT, NO_GOAL, Goal, Input, Reading
from suffice.cli.signals import AS_TRAINED, Layout, read_for
from suffice.cli.summary import show_curve, show_estimates, show_summary
from suffice.cli.terminal import say
from suffice.errors import SufficeError
from suffice.io.outputs import check_output

if TYPE_CHECKING:
    import pandas as pd

    from suffice.plans.plan import Plan


def certify(
    model: Path,
    data: Input,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    label: str | None = None,
    group: str | None = None,
    scorer: str | None = None,
    goal: Goal = NO_GOAL,
    reading: Reading = DETECT,
    layout: Layout = AS_TRAINED,
) -> None:
    """Write a plan whose estimates and promise come from new labelled rows alone.

    Parameters
    ----------
    model
        A file that fit, imitate or certify wrote.
    data
        A random sample of new cases: a table, a .ts file, or a directory of clips for each class.
    output
        The model file to write.
    label
        The column that holds the class, or an imitated model's decision. Default: the one column that is not a
        feature, or else 'label'.
    group
        The column whose value is shared by rows that are not independent.
    scorer
        For an imitation, in place of --label: the model to agree with, as imitate takes it.
    """
    check_output(output, [model, data, goal.mistake_costs, scorer, scorer and scorer.rpartition(":")[0]])
    if scorer is not None and label is not None:
        raise SufficeError("--scorer and --label both give the model's decisions. Give one of them.")

    import suffice
    from suffice.io.scorers import read_scorer
    from suffice.io.tables import require_filled

    plan = suffice.load(model)
    if scorer is not None and not isinstance(plan, suffice.ImitationPlan):
        raise SufficeError(f"--scorer is for a plan that suffice imitate wrote, and {model} is none. Leave it out.")
    if plan.reads == "tables":
        layout.refuse()
        cases, roles, label = _read_table(plan, data, reading, label, group, has_labels=scorer is None)
    else:
        signals = read_for(plan, data, layout, reading, [group], label, labelled=True)
        cases, roles, label = signals.cases, signals.about, signals.layout["label"]
    for name in filter(None, (label, group)):
        require_filled(roles[name], data)
    y = roles[label] if scorer is None else read_scorer(scorer)
    groups = None if group is None else roles[group]
    certified = suffice.certify_plan(plan, cases, y, groups, **goal.arguments(plan.classes_.tolist()))
    suffice.save(certified, output)
    say(f"Saved {output}.")
    if certified.reads == "tables":
        show_summary(certified)
    else:
        show_estimates(certified, "reading everything")
        show_curve(certified)


def _read_table(
    plan: Plan, path: str, reading: Reading, label: str | None, group: str | None, has_labels: bool
) -> tuple[Any, pd.DataFrame, Any]:
    """Return the features, the columns of labels and groups, and the name of the former."""
    from suffice.io.tables import Kinds, open_table
    from suffice.plans.log import is_log

    with open_table(path, reading, needed_by(plan).names) as table:
        if is_log(table):
            raise SufficeError(f"{table.name} is a plan's log, which lacks values. Give complete, labelled rows.")
        if has_labels and label is None:
            label = find_label_column(table, plan, [group])
        cases, roles = table.read(needed_by(plan, table), Kinds(text=list(filter(None, (label, group)))))
    return cases, roles, label
