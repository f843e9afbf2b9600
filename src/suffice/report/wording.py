"""Figures as the words and cells that the terminal and the page share."""

import re
from collections.abc import Callable, Sequence
from math import isnan
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from suffice.evaluation.findings import Findings

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """Spell out the characters that a terminal would obey."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))


def percent(share: float) -> str:
    return "-" if isnan(share) else f"{share:.1%}"


def decimal(figure: float) -> str:
    return "-" if isnan(figure) else f"{figure:.3f}"


def amount(cost: float) -> str:
    return f"{cost:.3g}" if 0 < cost < 1 else f"{cost:,.2f}"


def ranged(interval: Sequence[float], form: Callable[[float], str] = percent) -> str:
    value, low, high = interval
    return form(value) if isnan(high) else f"{form(value)} ({form(low)} to {form(high)})"


def duration(seconds: float) -> str:
    unit, size = next((pair for pair in (("s", 1.0), ("ms", 1e-3)) if seconds >= pair[1]), ("us", 1e-6))
    return f"{seconds / size:,.1f} {unit}"


def no_better_than_guessing(auc: Sequence[float]) -> str:
    return f"This plan is no better than guessing: its AUC is {ranged(auc, decimal)}, and chance gives 0.5."


def trained_on(share: float) -> str:
    part = "All or nearly all" if share > 0.85 else f"About {max(round(share, 1), 0.1):.0%}"
    return f"{part} of these rows were in the training table, so the figures are too good. Use rows that were not."


def headline(findings: Findings) -> str:
    """The saving, the accuracy and what is promised."""
    subject = "This plan" if findings.method is None else f"The method '{findings.method}'"
    cost = amount(findings.cost)
    full = amount(findings.everything.cost)
    if findings.saving < 0.005:
        saving = f"saves nothing on measuring everything ({cost} a case)"
    else:
        share = min(findings.saving, 0.99) if findings.cost else 1  # rounding must not make a plan look free
        saving = f"costs {share:.0%} less than measuring everything ({cost} a case against {full})"
    cases = findings.evaluation.cases
    rows = f"{len(cases):,} {'new' if findings.new else 'held-out'} cases"
    if findings.trained_on:
        rows = f"{len(cases):,} cases, of which it was fitted on some or all"
    if not cases.decided.all():
        rows = f"the {cases.decided.sum():,} that it decides of {rows}"
    if findings.promise is None:
        promise = "these are estimates, and nothing is promised"
    else:
        text = str(findings.promise).removesuffix(".")
        broken = any(check.contradicted for check in findings.checks)
        promise = (
            f"{'these rows contradict its promise' if broken else 'it is promised'} that {text[0].lower()}{text[1:]}"
        )
    if not findings.evaluation.beats_guessing:
        saving = f"is no better than guessing. It {saving}"
    return f"{subject} {saving} and is right in {percent(findings.accuracy.value)} of {rows}; {promise}."
