"""What one case has spent, and what each feature would cost it now."""

from typing import NamedTuple

import numpy as np

from suffice.arrays import Flags, Floats, Ints
from suffice.data.links import ARRIVES, AT_START, ON_REQUEST, PAID, PANEL, STAGE, UNKNOWN, UNPAID, claim, review
from suffice.runtime.compiled import method
from suffice.runtime.stored import stored
from suffice.runtime.validation import Sizes, demand, demand_within

SLACK = 1 + 1e-9  # prices such as 0.1 and 0.2 must fit a cap of 0.3
UNCHOSEN, ROUNDS = 1, 2  # cells of `Ledger.steps`
NO_LINKS = np.empty((0, 2), np.int64)
NO_CONDITIONS = np.empty((0, 4))


class Ledger(NamedTuple):
    open: Flags  # neither known, ordered nor out of reach
    quote: Floats  # each feature's price now, with its set-up and prerequisites if those are still unpaid
    paid: Ints  # for each set-up and panel
    spent: Floats  # one cell, since a kernel cannot assign to a tuple's field
    steps: Ints  # the count of values known, of those among them that came UNCHOSEN, and of ROUNDS
    status: Ints  # kept only under a cost model with links


@stored("Tariff", "price setup fee links needs rounds purse=round_budget", added="conditions")
class CostModel(NamedTuple):
    """Prices of features, and of the set-ups that several of them share."""

    price: Floats  # each member of a panel has the panel's price
    setup: Ints  # each feature's set-up, or -1
    fee: Floats  # for each set-up; a panel has a place here too, with no fee
    links: Ints = NO_LINKS  # each feature's PANEL or -1, and how it ARRIVES; empty for a plain price list
    needs: Ints = NO_LINKS  # pairs of a feature and one that it needs first, before the pairs of that one
    rounds: int = 0  # the most rounds; 0 for no limit
    round_budget: float = 0.0  # the first round orders this much, or its first choice if that is more expensive
    conditions: Floats = NO_CONDITIONS  # a feature, one that it needs, and the bounds within which that must lie

    def take(self, features: Ints) -> CostModel:
        """A feature that needs one which is not taken can never be measured; see `with_needs`."""
        place = np.full(self.price.size, -1)
        place[features] = np.arange(len(features))
        needs = place[self.needs]
        links = self.links[features] if self.links.size else self.links
        conditions = self.conditions.copy()
        conditions[:, :2] = place[conditions[:, :2].astype(np.int64)]
        return self._replace(
            price=self.price[features],
            setup=self.setup[features],
            links=links,
            needs=needs[needs[:, 0] >= 0],
            conditions=conditions[conditions[:, 0] >= 0],
        )

    def linked(self) -> CostModel:
        """With a row of links for each feature, so that the ledger keeps every one's status."""
        plain = np.tile(np.array([-1, ON_REQUEST], np.int64), (self.price.size, 1))
        return self if self.links.size else self._replace(links=plain)

    def in_rounds(self, rounds: int, round_budget: float) -> CostModel:
        return self.linked()._replace(rounds=int(rounds), round_budget=float(round_budget))

    @property
    def on_request(self) -> Flags:
        """The tests: features that are neither known at the start nor worked out."""
        return self.links[:, ARRIVES] == ON_REQUEST if self.links.size else np.ones(self.price.size, bool)

    def with_needs(self, features: Ints) -> Ints:
        """These features, each after all that it needs. Any first part of the result can thus be measured."""
        if not self.needs.size:
            return features
        found: dict[int, None] = {}

        def add(feature: int) -> None:
            for need in self.needs[self.needs[:, 0] == feature, 1].tolist():
                if need >= 0 and need not in found:
                    add(need)
            found[feature] = None

        for feature in features.tolist():
            add(feature)
        return np.array(list(found), np.int64)

    @property
    def panel(self) -> Ints:
        return self.links[:, PANEL] if self.links.size else np.full(self.price.size, -1)

    def bill(self, measured: Flags) -> Floats:
        """What each row of features costs."""
        panel = self.panel
        total = measured @ np.where(panel < 0, self.price, 0)
        for shared in np.unique(np.append(self.setup, panel)).tolist():
            if shared >= 0:
                members = (self.setup == shared) | (panel == shared)
                total += measured[:, members].any(axis=1) * self.price[panel == shared].max(initial=self.fee[shared])
        return total

    def alone(self) -> Floats:
        """What each feature costs as a case's first, with all that it needs."""
        alone = self.price + np.append(self.fee, 0)[self.setup]
        for feature in np.unique(self.needs[:, 0]):
            chain = self.with_needs(np.array([feature]))
            alone[feature] = self.take(chain).bill(np.ones((1, chain.size), bool))[0]
        return alone

    def shared(self) -> Floats:
        """What each feature costs when all are bought."""
        panel = self.panel
        own = self.price / np.where(panel < 0, 1, np.bincount(panel + 1)[panel + 1])
        return own + np.append(self.fee, 0)[self.setup] / np.bincount(self.setup + 1)[self.setup + 1]

    def ledger(self) -> Ledger:
        flags = np.empty(self.price.size, np.bool_), np.empty(self.fee.size, np.int8)
        status = np.zeros((2, self.price.size), np.int32)
        return Ledger(flags[0], self.price.copy(), flags[1], np.zeros(1), np.zeros(3, np.int64), status)

    @method
    def reset(self, ledger: Ledger) -> None:
        ledger.spent[0] = 0
        ledger.steps[0] = ledger.steps[UNCHOSEN] = ledger.steps[ROUNDS] = 0
        for feature in range(self.price.size):
            ledger.open[feature] = True
        for setup in range(self.fee.size):
            ledger.paid[setup] = UNPAID
        if self.links.size:
            for feature in range(self.price.size):
                ledger.status[STAGE, feature] = UNKNOWN
            review(self, ledger)
        elif self.fee.size:
            for feature in range(self.price.size):
                setup = self.setup[feature]
                ledger.quote[feature] = self.price[feature] + (self.fee[setup] if setup >= 0 else 0.0)

    @method
    def charge(self, ledger: Ledger, feature: int) -> None:
        if self.links.size:
            price = claim(self, ledger, feature, PAID)
            ledger.spent[0] += price
            ledger.steps[UNCHOSEN] += price == 0
            return
        ledger.spent[0] += ledger.quote[feature]
        setup = self.setup[feature]
        if setup >= 0 and not ledger.paid[setup]:
            ledger.paid[setup] = PAID
            for other in range(self.price.size):
                if self.setup[other] == setup:
                    ledger.quote[other] = self.price[other]

    def validate(self, sizes: Sizes) -> None:
        sizes.of(self, price="f8 features", setup="i8 features", fee="f8 fees", links="i8 features? 2", needs="i8 n 2")
        demand_within(np.append(self.price, self.fee), 0, np.inf, "price")
        demand_within(np.append(self.setup, self.links[:, PANEL]), -1, sizes["fees"], "set-up")
        demand_within(self.links[:, ARRIVES], 0, AT_START + 1, "link")
        demand(self.rounds >= 0 and (self.links.size or not (self.rounds or self.needs.size)), "link")
        demand_within(self.needs, np.array([0, -1]), sizes["features"], "prerequisite")
        sizes.of(self, conditions="f8! conditions 4")
        demand_within(self.conditions[:, :2], np.array([0, -1]), sizes["features"] * bool(self.links.size), "condition")
        # A feature's own pairs come after all that need it, which also rules out a circle.
        first = {asker: place for place, asker in reversed(list(enumerate(self.needs[:, 0].tolist())))}
        demand(all(first.get(need, np.inf) > at for at, need in enumerate(self.needs[:, 1].tolist())), "prerequisite")
