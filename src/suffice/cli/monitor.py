"""suffice monitor"""

from pathlib import Path

from suffice.cli.cases import load_plan
from suffice.cli.options import NO_GOAL, Goal, Input
from suffice.cli.reporting import ReportOptions
from suffice.cli.terminal import ALARM, show, show_table
from suffice.errors import SufficeError
from suffice.report import tables


def monitor(
    model: Path,
    /,
    *logs: Input,
    label: str | None = None,
    labels: str | None = None,
    report: Path | None = None,
    goal: Goal = NO_GOAL,
) -> int:
    """Say what has changed since the fit, from a plan's log. An alarm has the exit status 3.

    Parameters
    ----------
    model
        The file of the plan that wrote the log. Give any goal that it ran with.
    logs
        One or more logs, oldest first; - for standard input.
    label
        The column that holds the true class, in the log or in the file of labels. Any cell may be empty.
    labels
        A table of the labels that have come in, with the cases' keys as its first column.
    report
        An HTML file to write, which needs no network.
    """
    if not logs:
        raise SufficeError("Name the log after the model. To write one, give predict --log FILE.")
    reporting = ReportOptions(report=report)
    reporting.check([model, *logs, labels, goal.mistake_costs])

    from suffice.evaluation.monitoring.monitor import monitor
    from suffice.io.logs import Outcomes

    status = monitor(load_plan(model, goal), logs, label if labels is None else Outcomes.read(labels, label))
    for line in str(status).split("\n"):
        show(line)
    show_table(*tables.watched(tables.seen_of(status.table, tables.OVERALL)))
    if report is not None:
        reporting.write(status)
    return ALARM if status.alarms else 0
