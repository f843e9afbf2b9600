"""All that follows from a case's values and their order: its steps, its cost, and its decision."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from suffice.arrays import Floats
from suffice.data.links import ARRIVES, AT_START
from suffice.engine import loop
from suffice.errors import listed
from suffice.plans.decision_policy import Block, DecisionPolicy
from suffice.plans.decisions import Decision, Decisions, Step
from suffice.plans.live.stepper import Stepper
from suffice.plans.live.values import value_of, warning_of

_LATER = "audit", "model"  # the sources of values that come after the loop has stopped


class Line(NamedTuple):
    column: int
    number: float
    source: str
    spent: float
    belief: Floats


class History:
    """Values are by column, as the loop takes them. `unseen` has the text of any that is a category new to the plan."""

    def __init__(
        self,
        decision_policy: DecisionPolicy,
        known: dict[int, float],
        measured: dict[int, float],
        key: str | None,
        unseen: dict[int, str],
    ) -> None:
        self.decision_policy = decision_policy
        self.unseen = unseen
        self.stepper = Stepper(decision_policy)
        self.lines = list[Line]()
        self.pending: list[int] | None = None  # once the loop has stopped, if anything follows
        self._columns = decision_policy.columns
        self._keys = None if key is None else np.array([key], object)
        self._paid_later = 0.0
        self._final_row: Decisions | None = None  # cached, so that an imitated model is asked once
        place = self.stepper.place
        # In the order in which a batch reads them, so that not even the rounding differs.
        for column in sorted(known, key=lambda own: (not self.at_start(own), place.get(own, len(place) + own))):
            self.stepper.give(column, known[column])
            self._note(column, known[column], "known")
        self.stepper.ask()
        self._derive()
        for column, number in measured.items():
            self.take(column, number)

    @property
    def wanted(self) -> int:
        """The next column, or a negative number at the end."""
        return self.pending[0] if self.pending else self.stepper.wanted

    @property
    def cost(self) -> float:
        return self.stepper.state.ledger.spent.item() + self._paid_later

    def take(self, column: int, number: float) -> None:
        stepper = self.stepper
        self._final_row = None
        if self.pending is None:
            asked = column == stepper.wanted or (stepper.wanted >= 0 and column in stepper.together())
            stepper.take(column, number)
            self._note(column, number, "asked" if asked else "unasked")
        else:
            self._paid_later += 0 if math.isnan(number) else self.price(column)
            self._note(column, number, _LATER[self.is_for_fallback.item(column)])
            self.pending = [other for other in self.pending if other != column]
        self._derive()

    def price(self, column: int) -> float:
        """Of this value alone, with any set-up that is still unpaid."""
        paid = np.zeros((2, len(self._columns.names)), bool)
        paid[:, [line.column for line in self.lines if line.source != "known" and not math.isnan(line.number)]] = True
        paid[1, column] = True
        return float(f"{np.diff(self.decision_policy.costs.bill(paid))[0]:.12g}")

    def at_start(self, column: int) -> bool:
        links = self.decision_policy.costs.links
        return bool(links.size and links[column, ARRIVES] == AT_START)

    def value(self, column: int, number: float) -> float | str | None:
        """As the user gave it."""
        return self.unseen.get(column) or value_of(self._columns, column, number)

    @property
    def given_unasked(self) -> list[int]:
        unasked = (line for line in self.lines if line.source in ("known", "unasked") and self._uses(line))
        return [line.column for line in unasked if not self.at_start(line.column)]

    def beliefs(self) -> Floats:
        """After each step, and last the present one."""
        final = self.decision_policy.policy.final
        place = self.stepper.place
        if final is None:
            return np.array([*(line.belief for line in self.lines), self.stepper.state.belief])
        values = np.full((len(self.lines) + 1, len(place)), np.nan)
        for step, line in enumerate(self.lines):
            if self._uses(line):
                values[step:, place[line.column]] = line.number
        return final.believe(values, ~np.isnan(values))

    def best_guess(self) -> tuple[Any, Floats]:
        proba, risks = self.decision_policy.point.decision_loss.weigh(self.beliefs()[-1:])
        return self.decision_policy.classes.tolist()[risks.argmin()], proba[0]

    def decision(self) -> Decision:
        columns, row = self._columns, self.get_final_row()
        assert row.audited is not None
        step_probas = self.decision_policy.point.decision_loss.weigh(self.beliefs())[0]
        prices = np.diff([0.0, *(line.spent for line in self.lines)])
        steps = tuple(
            Step(
                columns.names[line.column],
                value_of(columns, line.column, line.number, self.unseen.get(line.column)),
                float(f"{price:.12g}"),
                proba,
                line.source,
                self._uses(line) or (line.source == "model" and not math.isnan(line.number)),
                warning_of(columns, line.column, line.number, self.unseen.get(line.column)),
            )
            for line, price, proba in zip(self.lines, prices, step_probas[:-1], strict=True)
        )
        reason = row.reason[0] if self.stepper.wanted < 0 else "undecided"
        answer = row.label.tolist()[0], row.proba[0].copy(), self.cost, reason
        decision = Decision(*answer, steps, self._list_caveats(row), row.audited.item())
        if row.score is None or row.score_interval is None:
            return decision
        return replace(decision, score=row.score.item(), score_interval=tuple(row.score_interval[0].tolist()))

    def get_final_row(self) -> Decisions:
        """Return the case as a batch of one row, with the fallback's answer once that has all its values."""
        if self._final_row is None:
            policy, row = self.decision_policy, self._conclude()
            if self.pending is not None:
                is_ready = row.reason[0] == "undecided" and not policy.find_pending(row)[0].any()
                row = policy.apply_fallback(row, self.cells() if is_ready else None)
            self._final_row = row
        return self._final_row

    def cells(self) -> pd.DataFrame:
        told = {line.column: line.number for line in self.lines}
        cells = [self.value(column, told.get(column, math.nan)) for column in range(len(self._columns.names))]
        return pd.DataFrame([cells], columns=list(self._columns.names), dtype=object)

    def _conclude(self) -> Decisions:
        """Return the case as the loop leaves it, with all that it has been told marked as measured or failed."""
        stepper = self.stepper
        values = np.full((1, len(stepper.place)), np.nan)
        is_known = np.zeros(values.shape, bool)
        for line in filter(self._uses, self.lines):
            values[0, stepper.place[line.column]] = line.number
            is_known[0, stepper.place[line.column]] = line.source == "known"
        stop, failed = np.array([min(stepper.wanted, loop.ENOUGH)]), stepper.work.failed[None]
        outcomes = loop.Outcomes(self.beliefs()[-1:], np.array([self.cost]), stop, values == values, failed)
        row = self.decision_policy.conclude(1, [Block(slice(None), values, outcomes, is_known)], self._keys)
        assert row.failed is not None
        for line in self.lines:
            (row.failed if math.isnan(line.number) else row.measured)[0, line.column] = True
        return row

    def _uses(self, line: Line) -> bool:
        """Whether the loop took this value in."""
        return line.column in self.stepper.place and not math.isnan(line.number) and line.source not in _LATER

    def _list_caveats(self, row: Decisions) -> tuple[str, ...]:
        assert row.covered is not None and row.unfamiliar is not None
        policy = self.decision_policy
        causes = {}
        if not row.covered.item():
            is_unforeseen = self.stepper.work.failed & policy.failures.unforeseen
            causes["was unavailable"] = policy.policy.features[is_unforeseen].tolist()
            unfamiliar = [line.column for line in self.lines if row.unfamiliar[0, line.column]]
            causes["is far outside the training range"] = unfamiliar
        causes["was given unasked, so the case left the paths that were tested"] = self._never_asked()
        names = self._columns.names
        clauses = [
            f"{listed(names[column] for column in columns)} {cause}" for cause, columns in causes.items() if columns
        ]
        claim = "promise does" if policy.has_promise else "held-out figures do"
        unfinished = ["The case is not finished."] if self.stepper.wanted >= 0 else []
        return (*unfinished, *(f"The plan's {claim} not apply: {clause}." for clause in clauses))

    def _never_asked(self) -> list[int]:
        """Of the values given unasked, those that the plan would not have come to; none if it ends the same anyway."""
        if not (given := self.given_unasked):
            return []
        told = {line.column: line.number for line in self.lines}
        alone = History(self.decision_policy, {}, {}, None, {})
        while (column := alone.stepper.wanted) in told:
            alone.take(column, told[column])
        if column < 0 and alone.best_guess()[0] == self.best_guess()[0]:
            return []
        asked = {line.column for line in alone.lines}
        return [column for column in given if column not in asked] or (given if column < 0 else [])

    def _derive(self) -> None:
        derived = self._columns.derived
        while (column := self.stepper.wanted) in derived:
            number = self._worked_out(column)
            self.stepper.take(column, number)
            self._note(column, number, "derived")
        if column < 0 and self.pending is None and self.decision_policy.continues_after_stop:
            row = self._conclude()
            self.is_for_fallback = self.decision_policy.find_pending(row)[0][0]
            self.pending = self.decision_policy.list_pending_columns(row).tolist()
        if self.pending and self.pending[0] in derived:
            self.take(self.pending[0], self._worked_out(self.pending[0]))

    def _worked_out(self, column: int) -> float:
        return float(self._columns.derived[column]({line.column: line.number for line in self.lines}))

    def _note(self, column: int, number: float, source: str) -> None:
        self.lines.append(Line(column, number, source, self.cost, self.stepper.state.belief.copy()))
