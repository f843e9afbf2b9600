"""Takes the loop's steps one at a time, in the table's own numbering of the columns."""

from itertools import compress
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numba
import numpy as np

from suffice.arrays import Flags, Floats
from suffice.data import links
from suffice.data.cost_model import UNCHOSEN
from suffice.engine import loop
from suffice.plans.decision_policy import DecisionPolicy
from suffice.runtime.compiled import kernel

_BEGIN, _GIVE, _BUY, _ASK, _GAINS = range(5)
_ALIKE = np.empty((0, 0), np.float32)
_READY: WeakKeyDictionary[DecisionPolicy, tuple[Any, dict[int, int]]] = WeakKeyDictionary()


class Workspace(NamedTuple):
    refused: Flags  # known to be unavailable: the live form of an empty cell
    failed: Flags  # and since asked for
    gain: Floats
    likeness: Floats


@kernel
def _step(parts: loop.Parts, state: loop.State, work: Workspace, action: int, feature: int, value: float) -> int:
    if action == _BEGIN:
        loop.begin(parts, state)
    elif action == _GAINS:
        parts.evidence.expected_gain(state.work, state.raw, work.likeness, work.gain)
    elif action == _ASK:
        links.requote(parts.costs, state.ledger)
    else:
        if action == _BUY:
            parts.costs.charge(state.ledger, feature)
        else:
            state.ledger.steps[UNCHOSEN] += 1
        loop.learn(parts, state, feature, value)
    if action in (_BEGIN, _GIVE, _BUY):
        loop.reconsider(parts, state)
    while action in (_BUY, _ASK):
        feature = loop.ask(parts, state)
        if feature < 0 or not work.refused[feature]:
            break
        work.failed[feature] = True
        loop.close(parts, state, feature, links.LOST)
    return feature


class Stepper:
    """`wanted` is the column to measure next, or the loop's negative word for why it stopped."""

    def __init__(self, decision_policy: DecisionPolicy) -> None:
        self._policy = decision_policy.policy
        self._parts = decision_policy.parts
        self._costs = decision_policy.costs
        self.state = self._policy.borrow()
        self._columns = self._policy.features.tolist()
        size = len(self._columns)
        self.work = Workspace(np.zeros(size, bool), np.zeros(size, bool), np.zeros(size, np.float32), _ALIKE)
        if decision_policy not in _READY:
            # Numba takes longer to work out the types of so many arrays than the step takes, so that is done once.
            kinds = tuple(map(numba.typeof, (self._parts, self.state, self.work, 0, 0, 0.0)))
            compiled: Any = _step
            _READY[decision_policy] = (
                compiled.compile(kinds),
                {column: place for place, column in enumerate(self._columns)},
            )
        self._step, self.place = _READY[decision_policy]
        self.wanted = self._step(self._parts, self.state, self.work, _BEGIN, loop.ENOUGH, 0.0)

    def __del__(self) -> None:
        if hasattr(self, "state"):
            self._policy.give_back(self.state)

    def give(self, column: int, value: float) -> None:
        """Take in a value or gap that was known beforehand. Call `ask` after the last."""
        if column in self.place:
            if value == value:
                self._step(self._parts, self.state, self.work, _GIVE, self.place[column], value)
            else:
                self.work.refused[self.place[column]] = True

    def take(self, column: int, value: float) -> None:
        """Pay for a value, or note a gap, and choose again."""
        if value != value:
            self.give(column, value)
            self.ask()
        elif column in self.place:
            self._advance(_BUY, self.place[column], value)
        else:
            # The evidence has no use for it, but its price counts, and so does a set-up or panel that it pays for.
            self.state.ledger.spent[0] += links.claim(self._costs, self.state.ledger, column, links.PAID)
            self.ask()

    def ask(self) -> None:
        self._advance(_ASK, 0, 0.0)

    def _advance(self, action: int, feature: int, value: float) -> None:
        wanted = self._step(self._parts, self.state, self.work, action, feature, value)
        self.wanted = wanted if wanted < 0 else self._columns[wanted]

    def together(self) -> list[int]:
        """The wanted column, and those whose values come with it."""
        costs = self._parts.costs
        ledger = self.state.ledger
        first = self.place[self.wanted]
        if not costs.links.size:
            return [self.wanted]
        due = (ledger.status[links.STAGE] == links.ORDERED) | (np.arange(len(self._columns)) == first)
        comes = np.isin(costs.panel, costs.panel[due & (costs.panel >= 0)])
        comes |= costs.links[:, links.ARRIVES] == links.AT_START
        comes[costs.needs[ledger.status[links.STAGE, costs.needs[:, 1]] != links.KNOWN, 0]] = False
        others = np.flatnonzero((due | (comes & ledger.open)) & ~self.work.refused)
        return [self.wanted, *(self._columns[other] for other in others if other != first)]

    def options(self) -> list[tuple[int, float, float]]:
        """The column, price and gain in nats of all that can still be had: the wanted first, then by gain for price."""
        self._step(self._parts, self.state, self.work, _GAINS, 0, 0.0)
        ledger, raw = self.state.ledger, self.state.raw
        gain = np.clip(self.work.gain, 0, -raw @ np.log(raw + 1e-300))
        can = (ledger.open | (ledger.status[links.STAGE] == links.ORDERED)) & ~self.work.refused
        found = compress(zip(self._columns, ledger.quote.tolist(), gain.tolist(), strict=True), can.tolist())
        due = self.together() if self.wanted >= 0 else []
        return sorted(found, key=lambda own: (own[0] != self.wanted, own[0] not in due, -own[2] / (own[1] + 1e-12)))
