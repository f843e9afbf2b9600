"""The ledger's rules for features that hang together: panels, prerequisites, and values that arrive unasked.

They hold for any order, which sees only what is open and what it would cost. A plain price list never comes here.
"""

from typing import Any

from suffice.runtime.compiled import inner

PANEL, ARRIVES = range(2)  # the columns of `CostModel.links`
ON_REQUEST, DERIVED, AT_START = range(3)  # how a value arrives
STAGE, _WANTED_FOR = range(2)  # the rows of `Ledger.status`
UNKNOWN, ORDERED, KNOWN, LOST = range(4)
UNPAID, PAID, PLEDGED, _COUNTED = range(4)  # a set-up or panel; the last two hold only while a sum is made


@inner
def claim(costs: Any, ledger: Any, feature: int, mark: int) -> float:
    """What the feature itself costs now. Its set-up and panel, if still unpaid, get the mark."""
    price, setup = costs.price[feature], costs.setup[feature]
    panel = costs.links[feature, PANEL] if costs.links.size else -1
    if panel >= 0:
        if ledger.paid[panel]:
            return 0.0
        ledger.paid[panel] = mark
    if setup >= 0 and not ledger.paid[setup]:
        ledger.paid[setup] = mark
        price += costs.fee[setup]
    return price


@inner
def release(ledger: Any, mark: int) -> None:
    for setup in range(ledger.paid.size):
        if ledger.paid[setup] == mark:
            ledger.paid[setup] = UNPAID


@inner
def requote(costs: Any, ledger: Any) -> None:
    """A quote includes all that the feature still needs, so an order buys a dull test for the one that it opens."""
    status = ledger.status
    for feature in range(costs.price.size):
        status[_WANTED_FOR, feature] = feature
    for feature in range(costs.price.size):
        quote = claim(costs, ledger, feature, _COUNTED)
        status[_WANTED_FOR, feature] = feature
        for edge in range(costs.needs.shape[0]):
            asker, need = costs.needs[edge, 0], costs.needs[edge, 1]
            counted = need < 0 or status[STAGE, need] != UNKNOWN or status[_WANTED_FOR, need] == feature
            if status[_WANTED_FOR, asker] == feature and not counted:
                status[_WANTED_FOR, need] = feature
                quote += claim(costs, ledger, need, _COUNTED)
        ledger.quote[feature] = quote
        release(ledger, _COUNTED)


@inner
def review(costs: Any, ledger: Any) -> None:
    """Open what can still be had, and quote it."""
    stage = ledger.status[STAGE]
    for feature in range(costs.price.size):
        ledger.open[feature] = stage[feature] == UNKNOWN
    for edge in range(costs.needs.shape[0] - 1, -1, -1):
        asker, need = costs.needs[edge, 0], costs.needs[edge, 1]
        if need < 0 or stage[need] == LOST or (stage[need] == UNKNOWN and not ledger.open[need]):
            ledger.open[asker] = False
    requote(costs, ledger)


@inner
def rule_out(costs: Any, ledger: Any, feature: int, value: float) -> None:
    """Give up the features that may not follow this value."""
    for row in range(costs.conditions.shape[0]):
        later, low, high = int(costs.conditions[row, 0]), costs.conditions[row, 2], costs.conditions[row, 3]
        if costs.conditions[row, 1] == feature and not low < value < high and ledger.status[STAGE, later] == UNKNOWN:
            ledger.status[STAGE, later] = LOST


@inner
def first_need(costs: Any, ledger: Any, feature: int) -> int:
    """What to measure now on the way to an open feature, or -1 if that must wait for a result."""
    stage = ledger.status[STAGE]
    for edge in range(costs.needs.shape[0]):
        if costs.needs[edge, 0] == feature and stage[costs.needs[edge, 1]] == UNKNOWN:
            feature = costs.needs[edge, 1]
    for edge in range(costs.needs.shape[0]):
        if costs.needs[edge, 0] == feature and stage[costs.needs[edge, 1]] == ORDERED:
            return -1
    return feature


@inner
def owed(costs: Any, ledger: Any) -> int:
    """A value that comes with no new choice, or -1: one known at the start, ordered, derived or in a paid panel."""
    for feature in range(costs.price.size):
        if costs.links[feature, ARRIVES] == AT_START and ledger.open[feature]:
            return feature
    for feature in range(costs.price.size):
        if ledger.status[STAGE, feature] == ORDERED:
            return feature
        panel = costs.links[feature, PANEL]
        comes = costs.links[feature, ARRIVES] == DERIVED or (panel >= 0 and ledger.paid[panel] == PAID)
        if comes and ledger.open[feature] and first_need(costs, ledger, feature) == feature:
            return feature
    return -1
