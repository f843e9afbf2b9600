"""suffice reproduce sprt"""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, validators

from suffice.cli.options import DETECT, Input, Reading, Seed
from suffice.cli.terminal import say, show, show_table
from suffice.errors import SufficeError, listed
from suffice.report.wording import amount, percent

if TYPE_CHECKING:
    import pandas as pd


def sprt(
    data: Input,
    /,
    *,
    label: str,
    classes: Sequence[str] = (),
    columns: Sequence[str] = (),
    ignore: Sequence[str] = (),
    beside: Literal["vowels-a", "vowels-b", "crops"] = "vowels-b",
    rows: Annotated[int, Parameter(validator=validators.Number(gte=5))] = 75,
    error: Annotated[float, Parameter(validator=validators.Number(gt=0, lt=0.5))] = 0.05,
    repeats: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=1000))] = 0,
    seed: Seed = 0,
    reading: Reading = DETECT,
) -> None:
    """Tables 1 to 3 of Newman and Reisine (1970): Bayes, Wald's test and closing boundaries, in three orders.

    Parameters
    ----------
    data
        CSV, TSV, Excel, Parquet or ARFF; - for standard input.
    label
        The column that holds the class.
    classes
        The two classes, if the table has more. Repeat the option, or separate them with a comma.
    columns
        The features, in their given order. Default: all.
    ignore
        Columns to leave out.
    beside
        Which of the paper's pairs to print beside yours. Default: vowels-b, which has the most figures.
    rows
        Training rows of each class. The rest are the test. Default: 75.
    error
        The error rate that the boundaries are set for. Default: 0.05.
    repeats
        Average over this many random splits. Default: one split, on the first rows, as in the paper.
    seed
        The seed of the random splits.
    """
    from suffice.data.names import names_in
    from suffice.io.training import read_training

    table = read_training(data, label, ignore=ignore, keep=columns, options=reading)
    present = table.labels.unique().tolist()
    pair = names_in(classes, present, "--classes", "class") or present
    if len(pair) != 2:
        raise SufficeError(f"The experiment takes two classes. Give --classes two of {listed(present, 20)}.")
    used = table.labels.isin(pair).to_numpy()
    features = table.features[names_in(columns, table.features.columns, "--columns") or table.features.columns][used]
    say(f"Running on {used.sum():,} rows and {features.shape[1]} features.")

    from suffice.experiments.tables_1970 import PAPER, rerun

    logging.getLogger("suffice").setLevel(logging.WARNING)  # the folds of dozens of small fits are no news
    figures = rerun(features, table.labels.to_numpy(str)[used], rows, error, repeats, seed)
    split = f"The first {rows} rows of each class train"
    if repeats:
        split = f"{rows} random rows of each class train, {repeats} times"
    show(f"{pair[0]} against {pair[1]}. {split}; the other {used.sum() - 2 * rows:,} test.")
    show(f"The paper's data is not available. Its figures ({beside}) are for other data: compare patterns, not values.")
    _show_figures(figures, PAPER[beside])


def _show_figures(figures: pd.DataFrame, paper: dict[tuple[str, str], tuple[str, str]]) -> None:
    lines = []
    for (order, rule), accuracy, features, steps, forced in figures.itertuples():
        their_accuracy, their_steps = paper.get((order, rule), ("", ""))
        components = amount(steps) if order == "dispersion" else "-"
        theirs = [f"{their_accuracy}%", their_steps] if their_accuracy else ["-", "-"]
        lines.append([f"{order}, {rule}", percent(accuracy), amount(features), components, percent(forced), *theirs])
    show_table(["order, rule", "accuracy", "features", "components", "forced", "paper: accuracy", "features"], lines)
    show("Forced: no boundary was crossed. Fitted: the default SPRTClassifier, which the paper does not have.")
    show("Under dispersion the paper counts components, though each needs every feature. ? is a doubtful reading.")
