"""suffice fit"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from suffice.cli.method_options import AS_FITTED, Method
from suffice.cli.options import DETECT, NO_GOAL, Gaps, Goal, Input, Reading, Seed
from suffice.cli.reporting import NO_REPORT, Reporting
from suffice.cli.scene_options import AS_STATED, Scene
from suffice.cli.signals import NO_SIGNAL, Signal
from suffice.cli.summary import show_summary
from suffice.cli.terminal import say
from suffice.errors import SufficeError, listed
from suffice.io.outputs import check_output

# Each method's estimator, by its public name.
METHODS = {
    "sequential": "SequentialClassifier",
    "sprt": "SPRTClassifier",
    "bayes": "GaussianBayes",
    "automaton": "AutomatonClassifier",
    "daid": "DAIDClassifier",
} | dict.fromkeys(("euclidean", "mahalanobis", "fisher", "perceptron"), "LinearClassifier")


def fit(
    data: Input,
    /,
    *,
    label: str | None = None,
    labels: str | None = None,
    output: Annotated[Path, Parameter(alias="-o")],
    method: str = "sequential",
    prices: str | None = None,
    group: str | None = None,
    features: Sequence[str] = (),
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
    categorical: Sequence[str] = (),
    gaps: Gaps | None = None,
    max_rounds: int | None = None,
    certify: bool = False,
    jobs: int | None = None,
    seed: Seed = 0,
    reporting: Reporting = NO_REPORT,
    goal: Goal = NO_GOAL,
    gaussian: Method = AS_FITTED,
    reading: Reading = DETECT,
    signal: Signal = NO_SIGNAL,
    scene: Scene = AS_STATED,
) -> None:
    """Learn a plan from a labelled table, series or speech, and save it.

    Parameters
    ----------
    data
        CSV, TSV, Excel, Parquet or ARFF; - for standard input. Also a .ts file, or a folder of clips for each class.
        Or a scene: GeoTIFF, ENVI or a file per band. Or a plan's log.
    label
        The column that holds the class. For a scene: a label raster, or polygons or points.
    labels
        For a plan's log: a table of the labels that have come in, with the cases' keys as its first column.
    output
        The model file to write.
    method
        sequential (the default: an order for each case), sprt (one order, with boundaries), or one that measures
        every feature: bayes, automaton, daid, euclidean, mahalanobis, fisher or perceptron.
    prices
        A table with the columns feature and cost, and optionally group and group_cost. Default: each costs 1.
    group
        The column whose value is shared by rows that are not independent, such as a patient's number.
    features
        The only columns or bands to use, such as select recommends. Repeat the option, or separate names with commas.
    ignore
        Columns to leave out.
    keep
        Columns to use although they look like IDs, dates or free text.
    categorical
        Columns whose numbers are codes.
    gaps
        What an empty cell means: a test that was not ordered, or one that new cases would lack too. Default: the
        first, but a promise holds for both.
    max_rounds
        The most times that a case may wait for results. Several features are then ordered at once.
    certify
        Set rows aside, so that a promise can be asked of the saved model later.
    jobs
        The number of threads.
    seed
        The seed of the random splits.
    """
    import suffice
    from suffice.cli.fit_signals import fit_signals, kind_of
    from suffice.io.logs import Outcomes
    from suffice.io.training import read_training
    from suffice.plans.log import FIELDS

    is_scene = scene.apply_to(data)
    if not is_scene and labels is None and (kind := kind_of(data, label, method, signal, ignore, reading)):
        unused = {"method": method not in ("sequential", "early"), "prices": prices, "max_rounds": max_rounds}
        settings = {"certify": certify, "n_jobs": jobs, "random_state": seed}
        others = (
            unused | {"features": features, "gaps": gaps, "categorical": categorical} | vars(reporting) | vars(gaussian)
        )
        return fit_signals(kind, data, output, label, group, ignore, keep, signal, goal, reading, settings, others)
    if label is None and (labels is None or is_scene):
        raise SufficeError("Name the column that holds the class with --label; for a scene, the file of labels.")
    if method in ("nearest", "knn"):
        raise SufficeError(f"A {method} model is its training rows, and no model file holds those. Try --method daid.")
    if method not in METHODS:
        raise SufficeError(f"There is no method {method!r}. Choose from {listed(METHODS, len(METHODS))}.")
    check_output(output, [data, labels, prices, goal.mistake_costs])
    reporting.check([data, labels, prices, goal.mistake_costs, output])

    if is_scene and label is not None:
        table = scene.training(data, label, group, prices, ignore, categorical, [output, reporting.report], features)
    else:
        outcomes = None if labels is None else Outcomes.read(labels, label)
        table = read_training(
            data,
            label,
            group,
            prices,
            ignore=ignore,
            only=features,
            keep=keep,
            categorical=categorical,
            options=reading,
            outcomes=outcomes,
        )
    reporting.features(table.features.columns)
    classes = table.labels.dropna().unique().tolist()
    arguments = goal.arguments(classes)
    count = len(table.features.columns.difference(list(FIELDS)))
    say(f"Read {len(table.labels):,} rows, {count:,} features and {len(classes):,} classes.")

    model = getattr(suffice, METHODS[method])()
    asked = arguments | gaussian.arguments(table.features.columns) | ({"certify": True} if certify else {})
    asked |= {} if max_rounds is None else {"max_rounds": max_rounds}
    asked |= {} if gaps is None else {"gaps": gaps.replace("-", " ")}
    if unknown := [name for name in asked if name not in model.get_params()]:
        option = "--wald or --closing" if unknown[0] == "boundary" else "--" + unknown[0].replace("_", "-")
        raise SufficeError(f"--method {method} takes no {option}. Leave it out, or choose another method.")
    usual = {
        "method": method,
        "prices": table.prices,
        "categorical": table.categorical,
        "n_jobs": jobs,
        "random_state": seed,
    }
    model.set_params(**asked, **{name: value for name, value in usual.items() if name in model.get_params()})
    model.fit(table.features, table.labels, groups=table.groups)
    suffice.save(model, output)
    say(f"Saved {output}.")
    show_summary(model.plan_)
    reporting.write_for(model, table, train=(table.features, table.labels, table.groups), data=data, model=output)
