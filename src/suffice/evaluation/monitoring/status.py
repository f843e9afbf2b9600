"""What a monitor found."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True, eq=False)
class Status:
    """What `monitor` returns. Printing it names what has changed.

    Attributes
    ----------
    cases : int
        The logged cases that were compared.
    audited, labelled : int
        Those among them with a full answer, and with a label.
    table : DataFrame
        A row for each rate: its `kind`, `subject` and `what` it is; the range from `low` to `high` that is expected;
        what was `seen`, in a `count` of cases, from case number `since` on; and whether that is an `alarm`.
    alarms : tuple of str
        Each change in words, likely causes first. Empty if all is well.
    notes : tuple of str
        What could not be checked, and why.

    Examples
    --------
    >>> decisions = model.decide(X.sample(frac=1, random_state=0), log="today.csv")
    >>> suffice.monitor(model, "today.csv").alarms
    ()
    """

    cases: int
    audited: int
    labelled: int
    table: pd.DataFrame
    alarms: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def headline(self) -> str:
        cases = f"{self.cases:,} cases ({self.audited:,} audited, {self.labelled:,} labelled)"
        count = len(self.alarms)
        return f"{count} alarm{'s' * (count > 1)} in {cases}." if count else f"No alarm in {cases}."

    def __str__(self) -> str:
        return "\n".join([self.headline, *(f"- {alarm}" for alarm in self.alarms), *self.notes])


def in_words(rate: pd.Series) -> tuple[str, str]:
    """What was seen and what was expected, of a row of the table."""
    seen, low, high = (
        f"{own:,.4g}" if rate.kind == "cost" else f"{own:.1%}" for own in (rate.seen, rate.low, rate.high)
    )
    return seen if rate["count"] else "-", f"{low} to {high}" if rate.low else f"at most {high}"
