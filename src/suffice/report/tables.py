"""Each table's header and cells, built once for both the terminal and the page."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from suffice.report.wording import amount, decimal, duration, percent, ranged

if TYPE_CHECKING:
    import pandas as pd

    from suffice.evaluation.figures import Check, Evaluation
    from suffice.evaluation.results import Comparison
    from suffice.plans.decisions import Baseline, Estimate

_MOST_PARTS = 50
_MOST_MISTAKES = 10
_GUESSING = "always guessing"
_HEADINGS = {
    "cost": "mean cost",
    "measured": "mean features",
    "auc": "AUC",
    "log_loss": "log loss",
    "mean_recall": "mean recall",
    "training": "training accuracy",
    "fit_seconds": "fit",
    "predict_seconds": "predict a row",
}
# The kinds of rate that a monitor watches.
OVERALL = ["promise", "estimate", "audits", "cost", "answers", "scores"]
WATCHED = {
    "The plan as a whole": OVERALL,
    "Failed and unfamiliar values": ["failures", "unfamiliar"],
    "Values, among the cases that bought them": ["values"],
    "Use of each feature": ["use"],
}
# Any other figure is a share.
_FORMS: dict[str, Callable[[float], str]] = {
    "rows": str,
    "auc": decimal,
    "log_loss": decimal,
    "cost": amount,
    "measured": amount,
    "fit_seconds": duration,
    "predict_seconds": duration,
}


class TextTable(NamedTuple):
    """A table. The first cell of each row names it."""

    header: Sequence[object]
    rows: Sequence[Sequence[object]]

    def part(self, start: int, end: int | None = None) -> TextTable:
        """The names with some of the other columns, less any row that is empty in those."""
        header, *rows = ([row[0], *row[start:end]] for row in (self.header, *self.rows))
        return TextTable(header, [row for row in rows if any(row[1:])])


def cell(figure: str, value: Any) -> str:
    """A number or an interval, written as that figure always is."""
    form = _FORMS.get(figure, percent)
    return ranged(value, form) if isinstance(value, tuple) else form(value)


def figures(title: object, frame: pd.DataFrame) -> TextTable:
    """A frame with a column for each figure, and for an interval two more whose names end in _low and _high."""
    for name in [name for name in frame.columns if f"{name}_low" in frame.columns]:
        ends = [f"{name}_low", f"{name}_high"]
        frame = frame.drop(columns=ends).assign(**{name: frame[[name, *ends]].apply(tuple, axis=1)})
    rows = [[name, *map(cell, frame.columns, values, strict=True)] for name, *values in frame.itertuples()]
    return TextTable([title, *(_HEADINGS.get(name, name) for name in frame.columns)], rows)


def overall(evaluation: Evaluation, positive: object = None) -> TextTable:
    """With a `positive` class, also sensitivity, specificity and the predictive values."""
    found = evaluation.overall()
    if not found["undecided"].value:
        del found["undecided"]
    means = {name: found.pop(name) for name in ("cost", "measured")}
    found |= ({} if positive is None else evaluation.diagnostic(positive)) | means
    guessing = {"error": 1 - evaluation.guessing.accuracy, **evaluation.guessing._asdict()}
    rows = [
        [_HEADINGS.get(name, name), cell(name, value), cell(name, guessing[name]) if name in guessing else ""]
        for name, value in found.items()
    ]
    return TextTable(["overall", "this plan", _GUESSING], rows)


def estimates(estimate: Estimate, whole: str, everything: Baseline) -> TextTable:
    """A plan's held-out figures, between those of measuring `whole` and of measuring nothing."""
    auc = cell("auc", (estimate.auc, *estimate.auc_interval))
    log_loss = cell("log_loss", (estimate.log_loss, *estimate.log_loss_interval))
    accuracy = cell("accuracy", (estimate.accuracy, *estimate.accuracy_interval))
    cost = cell("cost", (estimate.cost, *estimate.cost_interval))
    guessing = estimate.guessing
    rows = [
        ["this plan", accuracy, cost, auc, log_loss],
        [whole, percent(everything.accuracy), amount(everything.cost), "", ""],
        [_GUESSING, percent(guessing.accuracy), amount(0), decimal(guessing.auc), decimal(guessing.log_loss)],
    ]
    return TextTable(["", "accuracy", "mean cost", "AUC", "log loss"], rows)


def per_class(evaluation: Evaluation) -> TextTable:
    frame = evaluation.per_class()
    return figures("class", frame.assign(missed=[own.value for own in frame.missed]))


def by(evaluation: Evaluation, values: pd.Series, positive: object) -> TextTable:
    """A row for each of a column's commonest values."""
    return figures(values.name, evaluation.by(_commonest(values), positive))


def _commonest(values: pd.Series) -> pd.Series:
    values = values.astype(object).fillna("(empty)")
    return values.where(values.isin(values.value_counts().index[:_MOST_PARTS]), "(all others)")


def subgroups(evaluation: Evaluation, values: pd.Series, positive: object) -> TextTable:
    """As `by`, with the error of always giving the answer that is commonest over all."""
    values = _commonest(values)
    parts = evaluation.by(values, positive).drop(columns="undecided")
    truth = evaluation.cases.truth
    parts.insert(2, "error of guessing", (truth != truth.mode()[0]).groupby(values.to_numpy(object)).mean())
    return figures(values.name, parts)


def mistakes(evaluation: Evaluation) -> TextTable:
    pairs = evaluation.mistakes().head(_MOST_MISTAKES).reset_index().itertuples(index=False)
    return TextTable(
        ["commonest mistakes", "cases"], [[f"{true} taken for {answer}", count] for true, answer, count in pairs]
    )


def usage(shares: pd.DataFrame) -> TextTable:
    return TextTable(["feature", *shares.columns], [[name, *map(percent, own)] for name, *own in shares.itertuples()])


def checks(claims: Sequence[Check]) -> TextTable:
    rows = [
        [own.claim, percent(own.allowed), f"{own.failures} of {own.cases}", "yes" if own.contradicted else "no"]
        for own in claims
    ]
    return TextTable(["claim", "at most", "seen", "contradicted"], rows)


def compared(comparison: Comparison) -> TextTable:
    names = {"accuracy": "held-out accuracy", "low": "held-out accuracy_low", "high": "held-out accuracy_high"}
    table = comparison.table
    first = ["accuracy", "auc", "log_loss", "training"]
    header, rows = figures("method", table[[*first, *table.columns.drop(first)]].rename(columns=names))
    guessing = [cell(name, value) for name, value in comparison.guessing._asdict().items()]
    return TextTable(header, [*rows, [_GUESSING, *guessing, *[""] * (len(header) - 4)]])


def seen_of(rates: pd.DataFrame, kinds: list[str]) -> pd.DataFrame:
    return rates[rates.kind.isin(kinds) & (rates["count"] > 0)]


def watched(rates: pd.DataFrame) -> TextTable:
    """Rows of a monitor's table."""
    from suffice.evaluation.monitoring.status import in_words

    rows = [
        [rate.what, *in_words(rate), f"{rate['count']:,}", f"since case {rate.since:,}" if rate.alarm else "no"]
        for _, rate in rates.iterrows()
    ]
    return TextTable(["rate", "seen", "expected", "cases", "alarm"], rows)
