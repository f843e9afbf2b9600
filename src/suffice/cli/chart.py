"""suffice chart"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from suffice.cli.cases import load_plan
from suffice.cli.options import NO_GOAL, Goal
from suffice.cli.terminal import say, show
from suffice.errors import SufficeError
from suffice.io.outputs import check_output
from suffice.runtime.atomic import replacing


def chart(
    model: Path,
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    max_leaves: int = 20,
    goal: Goal = NO_GOAL,
) -> None:
    """Draw a flow chart to follow by hand, with its own held-out accuracy and cost.

    Parameters
    ----------
    model
        A file that fit wrote.
    output
        An .svg or .txt file to write. Default: text on standard output.
    max_leaves
        The most answers in the chart, up to 64. Default: 20.
    """
    if output is not None:
        if output.suffix.lower() not in (".svg", ".txt"):
            raise SufficeError(f"A chart is written as .svg or .txt, and {output} is neither. Give -o such a name.")
        check_output(output, [model, goal.mistake_costs])
    plan = load_plan(model, goal)
    drawn = plan.chart(max_leaves)
    if plan.promise_ is not None:
        say("note: The chart is a plan of its own. The model's promise does not cover it.")
    if output is None:
        for line in drawn.text().splitlines():
            show(line)
        return
    with replacing(output) as draft:
        draft.write_text(drawn.svg() if output.suffix.lower() == ".svg" else drawn.text() + "\n", "utf-8")
    say(f"Saved {output}.")
