"""suffice compare"""

from collections.abc import Sequence
from typing import Literal

from suffice.cli.options import DETECT, Gaps, Input, Reading, Seed
from suffice.cli.reporting import NO_REPORT, Reporting
from suffice.cli.terminal import show, show_table
from suffice.report import tables


def compare(
    data: Input,
    /,
    *,
    label: str = "label",
    prices: str | None = None,
    group: str | None = None,
    methods: Sequence[str] = (),
    reduce: Literal["pca", "lda"] | None = None,
    components: int | None = None,
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
    categorical: Sequence[str] = (),
    gaps: Gaps = "not-ordered",
    seed: Seed = 0,
    reporting: Reporting = NO_REPORT,
    reading: Reading = DETECT,
) -> None:
    """Cross-validate classic classifiers and the sequential ones on the same folds of a table.

    Parameters
    ----------
    data
        CSV, TSV, Excel, Parquet or ARFF; - for standard input.
    label
        The column that holds the class. Default: 'label'.
    prices
        The price list, as for fit. Default: each feature costs 1.
    group
        The column whose value is shared by rows that are not independent. They stay in one fold.
    methods
        Some of euclidean, mahalanobis, nearest, knn, fisher, quadratic, perceptron, mlp, daid, automaton, bayes,
        sprt and sequential, separated by commas. Default: all.
    reduce
        Give every method principal components or linear discriminants in place of the features.
    components
        How many. Default: 95% of the variance for pca, and all for lda.
    ignore
        Columns to leave out, as for fit.
    keep
        Columns to use, however they look.
    categorical
        Columns of codes.
    gaps
        What an empty cell means, as for fit.
    seed
        The seed of the folds and the methods.
    """
    reporting.check([data, prices])

    from suffice.evaluation.comparison import compare as cross_validate
    from suffice.io.training import read_training

    table = read_training(
        data, label, group, prices, ignore=ignore, keep=keep, categorical=categorical, options=reading
    )
    reporting.features(table.features.columns)
    comparison = cross_validate(
        table.features,
        table.labels,
        table.groups,
        prices=table.prices,
        methods=[name.strip().lower() for item in methods for name in item.split(",")] or None,
        reduce=reduce,
        components=components,
        categorical=table.categorical,
        gaps=gaps.replace("-", " "),
        random_state=seed,
    )
    splits = comparison.folds.splits
    units = "rows" if group is None else "groups"
    show(
        f"{sum(held.size for _, held in splits):,} rows held out in {len(splits)} folds. "
        f"In brackets: 95% intervals, for independent {units}."
    )
    if reduce is not None:
        show(f"After {reduce.upper()}, which needs every feature, so each method pays for them all.")
    show_table(*tables.compared(comparison))
    for name, why in comparison.failures.items():
        show(f"{name} failed: {why}")
    reporting.write_for(comparison, table, data=data)
