"""What the next test may show: how likely it is to change a case's answer, and which results would."""

from collections.abc import Callable
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from suffice.arrays import Floats
from suffice.data.columns import Columns
from suffice.data.legend import Spread
from suffice.data.names import as_text
from suffice.errors import either
from suffice.plans.value_marks import round_between

Trial = Callable[[float], tuple[Any, Floats]]  # from a result to the best guess and the probabilities after it
_EVEN_STEPS = 17
_HALVINGS = 9
_RESTRAINT = 0.02


class Change(NamedTuple):
    results: str  # in words
    label: Any  # the answer that they lead to


class Outlook(NamedTuple):
    chance: float | None  # None if the model does not know how the results are spread
    changes: tuple[Change, ...]
    proba: Floats  # result x class


def outlook(columns: Columns, column: int, trial: Trial, label: Any, proba: Floats, gain: float) -> Outlook:
    """`label` and `proba` are the case's now, and `gain` is what the plan expects of the test, in nats."""
    name = columns.names[column]
    known = columns.about.spreads.get(name)
    spread = known or _even(columns, column)
    labels, after = zip(*map(trial, spread.values.tolist()), strict=True)
    differs = np.array([own != label for own in labels])
    chance = float(_likelihoods(spread.shares, np.array(after), proba, gain) @ differs) if known else None
    found = _listed(columns, column, spread.values, labels) if spread.are_all else _ranges(spread.values, labels, trial)
    unit = f" {columns.units[name]}" if name in columns.units and not spread.are_all else ""
    changes = tuple(Change(results + unit, own) for results, own in found if own != label)
    return Outlook(chance, changes, np.array(after))


def _even(columns: Columns, column: int) -> Spread:
    """Of a model that knows only the range."""
    ends = np.nan_to_num([columns.low[column], columns.high[column]])
    levels = int(columns.levels[column])
    values = np.arange(min(levels, 50.0)) if levels else np.linspace(ends[0], ends[1], _EVEN_STEPS)
    return Spread(values, np.full(values.size, 1 / values.size), bool(levels))


def _likelihoods(shares: Floats, after: Floats, now: Floats, gain: float) -> Floats:
    """Each result's chance in this case: the shares in training, moved as little as makes them fit what is known.

    The probabilities must stay the same on average, and the information must be what the plan expects.
    """
    information = (after * np.log((after + 1e-300) / (now + 1e-12))).sum(axis=1)
    figures = np.column_stack([after - now, information - gain])
    figures /= np.sqrt(shares @ figures**2) + 1e-3
    tilt = np.zeros(figures.shape[1])
    for _ in range(20):  # Newton's method, damped
        chances = shares * np.exp((score := figures @ tilt) - score.max())
        chances /= chances.sum()
        mean = chances @ figures
        curvature = (figures - mean).T * chances @ (figures - mean) + _RESTRAINT * np.eye(tilt.size)
        step = np.linalg.solve(curvature, mean + _RESTRAINT * tilt)
        tilt -= step / max(1.0, float(np.abs(figures @ step).max()) / 2)
    return chances


def _listed(columns: Columns, column: int, values: Floats, labels: tuple[Any, ...]) -> list[tuple[str, Any]]:
    names = [columns.readable(column, value) for value in values.tolist()]
    each = ((label, [name for name, own in zip(names, labels, strict=True) if own == label]) for label in labels)
    return [(either(list(dict.fromkeys(own))), label) for label, own in dict(each).items()]


def _ranges(values: Floats, labels: tuple[Any, ...], trial: Trial) -> list[tuple[str, Any]]:
    runs = [(label, len(list(own))) for label, own in groupby(labels)]
    ends = np.cumsum([length for _, length in runs])[:-1].tolist()
    cuts = [as_text(_boundary(values.item(end - 1), values.item(end), labels[end - 1], trial)) for end in ends]
    found = []
    for (label, _), low, high in zip(runs, [None, *cuts], [*cuts, None], strict=True):
        words = f"from {low} to {high}" if low and high else f"above {low}" if low else f"below {high}"
        found.append((words if low or high else "any usual result", label))
    return found


def _boundary(low: float, high: float, label: Any, trial: Trial) -> float:
    """A round number near the place at which the answer stops being `label`."""
    slack = (high - low) / 20
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if trial(middle)[0] == label else (low, middle)
    return round_between(low - slack, high + slack)
