"""suffice predict"""

from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from suffice.cli.cases import load_plan, needed_by
from suffice.cli.options import DETECT, NO_GOAL, Goal, Input, Reading
from suffice.cli.signals import AS_TRAINED, Layout, read_for, refuse_options
from suffice.errors import SufficeError
from suffice.io.outputs import check_output
from suffice.io.scene_files import is_scene


def predict(
    model: Path,
    table: Input,
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    id: str | None = None,
    proba: bool = False,
    features: bool = False,
    log: Path | None = None,
    scorer: str | None = None,
    scheduler: str | None = None,
    goal: Goal = NO_GOAL,
    reading: Reading = DETECT,
    layout: Layout = AS_TRAINED,
) -> None:
    """Classify each row of a table, using only the cells that the plan pays for.

    Parameters
    ----------
    model
        A file that fit wrote.
    table
        CSV, TSV, Excel, Parquet or ARFF; a folder of Parquet files; - for standard input. Also a .ts file, a clip, or a
        folder of clips.
    output
        The file to write: CSV, or Parquet if its name ends with .parquet. Default: standard output.
    id
        A column to copy to the output. It is also each row's key, for audits and the log.
    proba
        Add the probability of every class.
    features
        Add the names of the features that were measured.
    log
        A CSV file to add the rows to, with only the values that they bought.
    scorer
        For an imitation: your model, as imitate takes it, to answer the cases that stay in doubt.
    scheduler
        The address of a Dask scheduler whose workers see the Parquet files at the same path.
    """
    if output == Path("-"):
        output = None
    if output is not None:
        check_output(output, [model, table, goal.mistake_costs, scorer])
    if log is not None and any(own and Path(own).resolve() == log.resolve() for own in (output, table)):
        raise SufficeError(f"The log {log} is also the table or the output. Give --log another name.")

    from suffice.cli.predict_parts import Job, refuse_within, results_of, staged_log, write
    from suffice.io.tables import Kinds, open_table

    plan = load_plan(model, goal, None, scorer)
    if plan.reads != "tables":
        refuse_options({"features": features, "scheduler": scheduler, "log": log}, "series and speech")
        found = read_for(plan, table, layout, reading, [id])
        return write([results_of(plan, found.cases, found.about, proba, False)], output)
    layout.refuse()
    if table != "-" and is_scene(table):
        raise SufficeError(f"{table} is a scene, not a table. Use suffice map.")
    needed = needed_by(plan)
    carried = Kinds(text=[] if id is None else [id])
    if log is not None and scheduler is not None:
        raise SufficeError("--log cannot be written from a cluster. Leave out one of --log and --scheduler.")
    with staged_log(log, plan) as draft:
        # A cluster's threads are Dask's to share out.
        plan = plan if scheduler is None else plan.with_threads(1)
        results = partial(results_of, plan, proba=proba, features=features, log=draft)
        if scheduler is None and not Path(table).is_dir():
            with open_table(table, reading, needed.names + carried.names) as source:
                write((results(cases, ids) for cases, ids in source.chunks(needed, carried)), output)
        else:
            refuse_within(output, table)
            Job(results, (needed, carried), reading).write(table, scheduler, output)
