"""The one loop: believe, choose, stop or measure. A batch and a live case both take their steps here."""

from typing import Any, NamedTuple

import numpy as np

from suffice.arrays import Flags, Floats, Ints
from suffice.data import links
from suffice.data.cost_model import ROUNDS, SLACK, CostModel, Ledger
from suffice.engine.calibration import Calibration
from suffice.engine.evidence.protocol import Evidence
from suffice.engine.order.protocol import Order
from suffice.engine.stopping.protocol import Stopping
from suffice.runtime.compiled import inlined, inner, kernel
from suffice.runtime.stored import stored

# Why a case stopped. They are negative so that one number can name either a feature or a stop.
ENOUGH = -1
CAP = -2
EXHAUSTED = -3
WORTH, REACH, SPENT = range(3)
PENDING = np.inf  # in place of a value that has not been fetched yet
_NO_CHOICE = -1.0
_NEGLIGIBLE = 0.003  # a feature's worth, relative to that of its round's first choice


@stored("Parts", "evidence order stopping calibration tariff=costs threshold cap")
class Parts(NamedTuple):
    evidence: Evidence
    order: Order
    stopping: Stopping
    calibration: Calibration
    costs: CostModel
    threshold: float = -np.inf
    cap: float = np.inf  # a case stops rather than pass this cost

    def workspace(self, classes: int) -> State:
        beliefs = np.empty(classes), np.empty(classes)
        return State(self.evidence.workspace(), self.order.workspace(), self.costs.ledger(), *beliefs, np.empty(3))


class State(NamedTuple):
    """One case under way."""

    work: Any
    order_work: Any
    ledger: Ledger
    raw: Floats  # the evidence's own probabilities
    belief: Floats  # and calibrated
    notes: Floats  # a bound on the next feature's worth; then the least worth and most cost asked for in this step


class Outcomes(NamedTuple):
    belief: Floats
    cost: Floats
    stop: Ints  # or the feature that the row waits for
    measured: Flags
    failed: Flags = np.empty((0, 0), bool)  # asked for, and unavailable


class Log(NamedTuple):
    """Every state that the rows pass through, end to end. With no room in it, nothing is logged."""

    raw: Floats
    figures: Floats  # WORTH of going on (NaN if that is no choice), cost that going on may REACH, and cost SPENT
    feature: Ints  # the one bought next, or why the row stopped
    # With room here, each row ends after `depth` steps, and its order writes what it then expects.
    gain: Floats = np.empty((0, 0), np.float32)
    depth: int = 0


NO_LOG = Log(np.empty((0, 0), np.float32), np.empty((0, 3)), np.empty(0, np.int32))


@inlined
def begin(parts: Parts, state: State) -> None:
    parts.evidence.reset(state.work)
    parts.order.reset(state.order_work)
    parts.costs.reset(state.ledger)


@inlined
def learn(parts: Parts, state: State, feature: int, value: float) -> None:
    """Take in a value. Paying for it is the caller's business, since a value known beforehand is free."""
    if parts.costs.conditions.size:
        links.rule_out(parts.costs, state.ledger, feature, value)
    close(parts, state, feature, links.KNOWN)
    state.ledger.steps[0] += 1
    parts.evidence.observe(state.work, feature, value)
    parts.order.observe(state.order_work, feature, value)


@inlined
def close(parts: Parts, state: State, feature: int, stage: int) -> None:
    """The feature is now known, or lost."""
    state.ledger.open[feature] = False
    if parts.costs.links.size:
        state.ledger.status[links.STAGE, feature] = stage
        links.review(parts.costs, state.ledger)
    if stage == links.LOST and not parts.costs.rounds:  # the next round is larger anyway
        parts.order.lose(state.order_work, state.ledger)


@inlined
def reconsider(parts: Parts, state: State) -> None:
    """Due after `begin`, and after each `learn`."""
    parts.evidence.believe(state.work, state.raw)
    parts.calibration.temper(state.raw, state.ledger.steps[0], state.belief)
    state.notes[0] = parts.order.consider(state.order_work, state.raw)
    state.notes[1] = np.inf
    state.notes[2] = _NO_CHOICE


@inlined
def ask(parts: Parts, state: State) -> int:
    """The next feature to measure, or why to stop."""
    ledger = state.ledger
    stake = parts.stopping.stake(state.belief, ledger.steps[0])
    owed = links.owed(parts.costs, ledger) if parts.costs.links.size and parts.threshold < np.inf else -1
    if owed < 0 and parts.stopping.continuation(stake, state.notes[0]) <= parts.threshold:
        return ENOUGH
    feature, worth, unaffordable = parts.order.choose(state.order_work, parts.evidence, state.work, parts.costs, ledger)
    if owed >= 0:  # only now, since choices are cached from the gains at every step
        return owed
    if feature < 0 or parts.stopping.continuation(stake, worth) <= parts.threshold:
        if unaffordable > 0 and parts.stopping.continuation(stake, unaffordable) > parts.threshold:
            return CAP
        return EXHAUSTED if feature < 0 else ENOUGH
    reach = ledger.spent[0] + ledger.quote[feature]
    if parts.costs.rounds:
        feature, reach = _order_round(parts, state, feature, worth)
    elif parts.costs.links.size:
        feature = links.first_need(parts.costs, ledger, feature)
    state.notes[1] = min(state.notes[1], worth)
    state.notes[2] = max(state.notes[2], reach)
    return CAP if reach > parts.cap * SLACK else feature


@inner
def _order_round(parts: Parts, state: State, wanted: int, best: float) -> tuple[int, float]:
    """Order the best features within the round's budget, blind to each other's results. Return the first and reach.

    The threshold has no say in a round's size, so one traced path still serves every threshold.
    """
    costs = parts.costs
    ledger = state.ledger
    if ledger.steps[ROUNDS] >= costs.rounds:
        return CAP, 0.0
    # Fewer cases come to each later round, and they are the hard ones, so the budget doubles.
    spent = ledger.spent[0]
    worth = max(best, 0.0)
    round_budget = costs.round_budget * 2.0 ** min(ledger.steps[ROUNDS], 64)
    limit = (spent + max(round_budget, ledger.quote[wanted])) * SLACK
    while wanted >= 0 and worth >= _NEGLIGIBLE * best and ledger.spent[0] + ledger.quote[wanted] <= limit:
        feature = links.first_need(costs, ledger, wanted)
        ledger.open[wanted if feature < 0 else feature] = False
        if feature >= 0:
            ledger.status[links.STAGE, feature] = links.ORDERED
            ledger.spent[0] += links.claim(costs, ledger, feature, links.PLEDGED)
            links.requote(costs, ledger)
        wanted, worth, _ = parts.order.choose(state.order_work, parts.evidence, state.work, costs, ledger)
    reach = ledger.spent[0]
    ledger.spent[0] = spent
    if reach > parts.cap * SLACK:
        for feature in range(costs.price.size):
            if ledger.status[links.STAGE, feature] == links.ORDERED:
                ledger.status[links.STAGE, feature] = links.UNKNOWN
    else:
        ledger.steps[ROUNDS] += 1
    links.release(ledger, links.PLEDGED)
    links.review(costs, ledger)
    return links.owed(costs, ledger), reach


@kernel
def walk(parts: Parts, state: State, values: Floats, outcomes: Outcomes, log: Log) -> int:
    """Take each row from nothing known to its stop, reading only the cells that it pays for. Count the states."""
    logged = 0
    for row in range(values.shape[0]):
        begin(parts, state)
        has_news = True
        while True:
            if has_news:  # in one place, since each call is compiled in full
                reconsider(parts, state)
            feature = ask(parts, state)
            if log.gain.size and feature >= 0 and state.ledger.steps[0] >= log.depth:
                parts.order.write_gains(state.order_work, log.gain[row])
                break
            has_news = feature >= 0 and values[row, feature] < PENDING
            if feature >= 0 and not has_news:
                if values[row, feature] == PENDING:
                    break
                if outcomes.failed.size:
                    outcomes.failed[row, feature] = True
                close(parts, state, feature, links.LOST)
                continue
            if log.feature.size:
                _log(log, logged, state, feature)
                logged += 1
            if feature < 0:
                break
            parts.costs.charge(state.ledger, feature)
            outcomes.measured[row, feature] = True
            learn(parts, state, feature, values[row, feature])
        outcomes.cost[row] = state.ledger.spent[0]
        outcomes.stop[row] = feature
        for label in range(state.belief.size):
            outcomes.belief[row, label] = state.belief[label]
    return logged


@inner
def _log(log: Log, index: int, state: State, feature: int) -> None:
    for label in range(state.raw.size):
        log.raw[index, label] = state.raw[label]
    log.figures[index, WORTH] = 0.0 if feature < 0 else np.nan if state.notes[2] == _NO_CHOICE else state.notes[1]
    log.figures[index, REACH] = state.notes[2]
    log.figures[index, SPENT] = state.ledger.spent[0]
    log.feature[index] = feature
