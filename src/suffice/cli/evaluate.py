"""suffice evaluate"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from suffice.cli.cases import load_plan, needed_by, note_mishaps
from suffice.cli.options import DETECT, NO_GOAL, Goal, Input, Reading
from suffice.cli.reporting import NO_REPORT, Reporting
from suffice.cli.scene_options import AS_STATED, Scene
from suffice.cli.signals import AS_TRAINED, Layout, read_for, refuse_options
from suffice.cli.terminal import ALARM, say, show, show_table
from suffice.errors import SufficeError, listed
from suffice.report import tables
from suffice.report.wording import no_better_than_guessing, trained_on

if TYPE_CHECKING:
    import pandas as pd

    from suffice.evaluation.figures import Evaluation
    from suffice.goals.promises import Promise
    from suffice.io.tables import Table
    from suffice.plans.plan import Plan


def evaluate(
    model: Path,
    data: Input,
    /,
    *,
    label: str | None = None,
    labels: str | None = None,
    by: Sequence[str] = (),
    positive: str | None = None,
    group: str | None = None,
    train: str | None = None,
    alarm: bool = False,
    scorer: str | None = None,
    reporting: Reporting = NO_REPORT,
    goal: Goal = NO_GOAL,
    reading: Reading = DETECT,
    layout: Layout = AS_TRAINED,
    scene: Scene = AS_STATED,
) -> int:
    """Measure a plan's accuracy and cost on labelled rows that it was not fitted on.

    Parameters
    ----------
    model
        A file that fit wrote.
    data
        CSV, TSV, Excel, Parquet or ARFF; - for standard input. Also a .ts file, or a folder of clips for each class.
        Or a scene, with its labels as --label. Or a plan's log.
    label
        The column that holds the class. Default: the one column that is not a feature, or else 'label'.
    labels
        For a plan's log: a table of the labels that have come in, with the cases' keys as its first column.
    by
        Also give error, recall, precision and cost for each value of this column. Repeat for more columns.
    positive
        Of two classes, the one that sensitivity is about. Default: that of the threshold, or the rarer one.
    group
        The column whose value is shared by rows that are not independent. Intervals and promises allow for it.
    train
        The training table, on which the report's fixed subsets are fitted. Default: cross-validate them on DATA.
    alarm
        End with the exit status 3 if the rows contradict the promise.
    scorer
        For an imitation: your model, as imitate takes it, to answer the cases that stay in doubt.
    """
    reporting.check([model, data, labels, train, goal.mistake_costs])
    if train is not None and reporting.report is None:
        raise SufficeError("--train is only for the report. Give --report FILE.html too, or leave it out.")

    from suffice.cli.logged import logged_cases
    from suffice.io.tables import Kinds, open_table
    from suffice.plans.log import is_log

    plan = load_plan(model, goal, None, scorer)
    if alarm and plan.promise_ is None:
        raise SufficeError("--alarm tests a promise, and this plan makes none. Ask for one, as with --error.")
    if plan.reads != "tables":
        refuse_options(vars(reporting), "series and speech")
        found = read_for(plan, data, layout, reading, [group, *by], label, labelled=True)
        shown = _show_evaluation(plan, found.cases, found.about, data, found.layout["label"], group, by, positive)
        return ALARM if alarm and shown[2] else 0
    layout.refuse()
    needed = needed_by(plan)
    reporting.features(plan.columns.names)
    if is_scene := scene.apply_to(data):
        source, label, group = scene.cases(plan, data, label, group, reporting.report)
    else:
        source = open_table(data, reading, needed.names)
    with source as table:
        if reporting.report is not None:
            needed = needed_by(plan, table)
        if is_log(table):
            plan, cases, given, label = logged_cases(table, plan, label, labels, [*by, group] if group else by)
        elif labels is not None:
            raise SufficeError(f"--labels is for a plan's log, and {table.name} is none. Name its column with --label.")
        else:
            label = find_label_column(table, plan, [*by, group]) if label is None else label
            roles = [label] if group is None else [label, group]
            cases, given = table.read(needed, Kinds(text=[*roles, *by]))
    truth, groups, contradicted = _show_evaluation(plan, cases, given, table.name, label, group, by, positive)
    if is_scene:
        from suffice.cli.areas import show_areas

        show_areas(plan, data, scene, cases, truth, groups)
    if reporting.report is not None:
        from suffice.evaluation.findings import assess

        training = None if train is None else _read_train(train, plan, label, reading)
        protocol, parts = reporting.features(cases.columns), given[list(by)] if by else None
        findings = assess(plan, cases, truth, groups, train=training, protocol=protocol, by=parts)
        reporting.write(findings, data=data, model=model)
    return ALARM if alarm and contradicted else 0


def _show_evaluation(
    plan: Plan,
    cases: Any,
    given: pd.DataFrame,
    file: str,
    label: str,
    group: str | None,
    by: Sequence[str],
    positive: str | None,
) -> tuple[list[Any], pd.Series | None, bool]:
    """Return the true labels as the model spells them, the groups, and whether they contradict a promise."""
    from suffice.data.names import Finder
    from suffice.evaluation.figures import Evaluation
    from suffice.io.tables import require_filled

    classes = plan.classes_.tolist()
    for name in [label] if group is None else [label, group]:
        require_filled(given[name], file)
    # A model fitted in Python may have numbers for classes, where a file has text.
    finder = Finder(classes)
    names = given[label].unique()
    known = {name: classes[at] for name in (*names, positive) if name and (at := finder.find(name)) is not None}
    if known.keys().isdisjoint(names):
        raise SufficeError(f"{label!r} holds none of the model's classes, {listed(classes)}. Check --label.")

    truth = [known.get(name, name) for name in given[label]]
    groups = None if group is None else given[group]
    evaluation = Evaluation(truth, plan.decide(cases), classes, groups=groups)
    overlap = 0.0
    if plan.reads == "tables":
        note_mishaps(plan.columns, evaluation.decisions)
        if overlap := plan.columns.trained_on(cases):
            show(trained_on(overlap))
    if evaluation.unknown_classes:
        say(f"note: The model has no class {listed(evaluation.unknown_classes)}. Those rows count as errors.")
    if positive is not None:
        chosen = known.get(positive, positive)
    else:
        chosen = evaluation.rarer if plan.goal.threshold is None else classes[plan.goal.threshold.argmax()]
    _show_figures(evaluation, chosen)
    for name in by:
        show_table(*tables.by(evaluation, given[name], chosen))
    if by:
        about = "means over the classes" if chosen is None else f"those of {str(chosen)!r}"
        show(f"Recall and precision are {about}.")
    return truth, groups, plan.promise_ is not None and _show_promise(evaluation, plan.promise_, groups, overlap)


def _read_train(path: str, plan: Plan, label: str, reading: Reading) -> tuple[pd.DataFrame, pd.Series]:
    from suffice.io.tables import Kinds, open_table, require_filled

    with open_table(path, reading, plan.columns.used) as table:
        features, given = table.read(needed_by(plan, table), Kinds(text=[label]))
    require_filled(given[label], table.name)
    return features, given[label]


def find_label_column(table: Table, plan: Plan, taken: Sequence[str | None]) -> str:
    spoken_for = {table.find(name) for name in (*plan.columns.names, *taken) if name and name in table}
    spare = [name for name in table.names if name not in spoken_for]
    if len(spare) == 1:
        return spare[0]
    if "label" in table and table.find("label") in spare:
        return "label"
    hint = f"Give --label, with one of {listed(spare)}." if spare else "Add a column of labels."
    raise SufficeError(f"Cannot tell which column of {table.name} holds the class. {hint}")


def _show_figures(evaluation: Evaluation, positive: Any) -> None:
    overall = tables.overall(evaluation, positive)
    if not evaluation.beats_guessing:
        show(no_better_than_guessing(evaluation.overall()["auc"]))
    units = "rows" if evaluation.cases.group.is_unique else "groups"
    show(
        f"{len(evaluation.cases):,} rows. In brackets: {evaluation.confidence:.0%} intervals, for independent {units}."
    )
    show_table(*overall)
    if positive is not None:
        show(f"The positive class is {str(positive)!r}.")
    if not evaluation.cases.decided.all():
        show("Accuracy, error and precision count decided cases. For recall, an undecided case is a miss.")

    show_table(*tables.per_class(evaluation))
    show_table(["true \\ predicted", *evaluation.classes], evaluation.confusion().itertuples())
    show_table(*tables.figures("stopped because", evaluation.by_reason()))


def _show_promise(evaluation: Evaluation, promise: Promise, groups: pd.Series | None, overlap: float) -> bool:
    show()
    show(f"Promise: {promise}")
    if overlap:
        show("Not tested: training rows cannot test it.")
        return False
    if promise.of_model:
        show("Not tested: it is about the model's decisions. suffice monitor tests it on audited cases.")
        return False
    if promise.grouped and groups is None:
        show("Not tested: the promise is about groups. Name their column with --group.")
        return False
    checks = evaluation.check(promise, groups)
    show_table(*tables.checks(checks))
    if promise.class_prior is not None:
        show("The error is tested on rows drawn in the promised shares.")
    if contradicted := any(check.contradicted for check in checks):
        show("These rows contradict the promise. They may differ from the training rows: refit on rows like them.")
    else:
        show("These rows do not contradict the promise.")
    return contradicted
