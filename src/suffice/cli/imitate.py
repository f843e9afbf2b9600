"""suffice imitate"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from suffice.cli.options import DETECT, Input, Reading, Seed, shares_in
from suffice.cli.summary import show_summary
from suffice.cli.terminal import say
from suffice.errors import SufficeError
from suffice.io.outputs import check_output


def imitate(
    data: Input,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    scorer: str | None = None,
    scores: Sequence[str] = (),
    threshold: str | None = None,
    agreement: float = 0.99,
    min_recall: Sequence[str] = (),
    confidence: float = 0.95,
    audit: float | None = None,
    prices: str | None = None,
    group: str | None = None,
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
    categorical: Sequence[str] = (),
    jobs: int | None = None,
    seed: Seed = 0,
    reading: Reading = DETECT,
) -> None:
    """Learn to give your own model's decisions from fewer measurements. No labels are needed.

    Parameters
    ----------
    data
        A table of cases, as the model gets them; - for standard input.
    output
        The model file to write.
    scorer
        Your model: a LightGBM .txt, an XGBoost .json or .ubj, a .joblib or .pkl, or FILE.py:NAME. The last two kinds
        are code, which is run.
    scores
        In its place, the column of the scores or decisions that it logged; or one column for each class.
    threshold
        Of two classes, the score from which the second is the answer, or CLASS=SCORE. Default: the likelier class.
    agreement
        Promise the model's decision for at least this share of cases. Default: 0.99.
    min_recall
        Promise to keep this share of the model's flags; or CLASS=SHARE, repeated for more classes.
    confidence
        The confidence of the promises. Default: 0.95.
    audit
        The share of cases that measure everything once they are decided.
    prices
        A table with the columns feature and cost, and optionally group and group_cost. Default: each costs 1.
    group
        The column whose value is shared by rows that are not independent.
    ignore
        Columns to leave out. Repeat the option, or separate names with commas.
    keep
        Columns to use although they look like IDs, dates or free text.
    categorical
        Columns whose numbers are codes.
    jobs
        The number of threads.
    seed
        The seed of the random splits.
    """
    if (scorer is None) == (not scores):
        raise SufficeError("Give either --scorer, for your model, or --scores, for the column of its scores.")
    check_output(output, [data, prices, scorer, scorer and scorer.rpartition(":")[0]])

    import suffice
    from suffice.io.scorers import read_cases, read_scorer

    model = scorer and read_scorer(scorer)
    table, logged = read_cases(data, model, scores, group, prices, ignore, keep, categorical, reading)
    say(f"Read {len(table.features):,} rows and {table.features.shape[1]:,} features.")
    plan = suffice.imitate(
        logged if scorer is None else model,
        table.features,
        table.prices,
        threshold=_number_or_shares([threshold] if threshold else [], "--threshold"),
        agreement=agreement,
        min_recall=_number_or_shares(min_recall, "--min-recall"),
        confidence=confidence,
        audit=audit,
        groups=table.groups,
        categorical=table.categorical,
        n_jobs=jobs,
        random_state=seed,
    )
    suffice.save(plan, output)
    say(f"Saved {output}.")
    show_summary(plan)


def _number_or_shares(given: Sequence[str], option: str) -> float | dict[str, float] | None:
    try:
        (number,) = given
        return float(number)
    except ValueError:
        return shares_in(given, option) or None
