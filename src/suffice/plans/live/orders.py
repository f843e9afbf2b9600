"""The thing that a person orders to get a value: a set-up or a panel, if it has a name."""

import math
from typing import NamedTuple

from suffice.plans.live.history import History


class Order(NamedTuple):
    name: str
    price: float  # with the value that is wanted
    features: list[str]  # that it gives, and that the case still lacks


def order_for(history: History, column: int) -> Order | None:
    """None if the value stands alone, or if its set-up is done."""
    columns = history.decision_policy.columns
    told = {columns.names[line.column]: line for line in history.lines}
    for names in (columns.about.panels, columns.about.groups):
        if (name := names.get(columns.names[column])) is not None:
            members = [own for own in columns.names if names.get(own) == name]
            bought = (told[own] for own in members if own in told and told[own].source != "known")
            if all(math.isnan(line.number) for line in bought):
                lacking = [own for own in members if own not in told]
                return Order(name.replace("_", " "), history.price(column), lacking)
    return None
