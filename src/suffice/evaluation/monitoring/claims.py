"""Tests a plan's promise, or else its estimates, on those logged cases whose labels have come in.

Labels often come sooner, or only, for one answer. So unless every case has one, the cases of each answer are bounded
apart, and an answer with no labels is taken to be right.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from suffice.arrays import Flags, Floats, Ints
from suffice.evaluation.monitoring.rates import Rate
from suffice.plans.table import TablePlan

Bounds = Callable[[Floats, Floats], tuple[Floats, Floats]]  # of some hits among some count


class Claim(NamedTuple):
    rate: Rate
    allowed: float
    of_class: int | None = None  # the class whose misses it is about; None for all errors


@dataclass(frozen=True)
class Claims:
    plan: TablePlan

    @cached_property
    def all(self) -> list[Claim]:
        promise, classes = self.plan.promise_, self.plan.classes_.tolist()
        if promise is None or promise.grouped:  # a log does not name the groups
            worst = 1 - self.plan.estimate_.accuracy_interval[0]
            # Widened from 95% to the monitor's own level.
            allowed = worst + (worst - (1 - self.plan.estimate_.accuracy))
            return [Claim(Rate("estimate", "", "a decided case is wrong", True), allowed)]
        wrong = "a case gets another answer than the model's" if promise.of_model else "a decided case is wrong"
        claims = [] if promise.error is None else [Claim(Rate("promise", "", wrong, True), promise.error)]
        for label, recall in promise.min_recall.items():
            rate = Rate("promise", str(label), f"a case of {str(label)!r} is missed", True)
            claims.append(Claim(rate, 1 - recall, classes.index(label)))
        return claims

    @cached_property
    def _strata(self) -> int:
        """Each answer, and last the undecided."""
        return self.plan.classes_.size + 1

    @property
    def width(self) -> int:
        return self._strata * (2 + len(self.all))

    @property
    def bounds_taken(self) -> int:
        return self._strata * (1 + len(self.all)) + len(self.all)

    def counts(self, answer: Ints, truth: Ints, labelled: Flags) -> list[Floats]:
        """For each answer: its cases, those with labels, and for each claim those that bear on it."""
        member = answer[:, None] == np.arange(self._strata)
        known = member & labelled[:, None]
        bears = (truth != answer if claim.of_class is None else truth == claim.of_class for claim in self.all)
        return [member, known, *(known & own[:, None] for own in bears)]

    def rates(self, sums: Floats, bounds: Bounds) -> tuple[Floats, Floats, Floats]:
        """Window x claim: the rate seen, its count of labelled cases, and the least that it can be."""
        cases, known, *each = np.split(sums, 2 + len(self.all), axis=1)
        found = []
        for claim, hits in zip(self.all, each, strict=True):
            counted = np.arange(self._strata) < self._strata - (claim.of_class is None)
            fails = counted & (np.arange(self._strata) != claim.of_class)
            everyone = cases[:, counted].sum(axis=1, keepdims=True) + 1e-9
            shares, within = bounds(cases, everyone), bounds(hits, known)
            weighted = hits * cases / np.maximum(known, 1)
            least, seen = (shares[0] * within[0]) @ fails, weighted @ fails / everyone[:, 0]
            count = known @ counted
            if claim.of_class is not None:
                least = least / (least + (shares[1] * within[1])[:, claim.of_class] + 1e-300)
                seen, count = weighted @ fails / (weighted.sum(axis=1) + 1e-300), hits.sum(axis=1)
            exact = bounds((hits @ fails)[:, None], count[:, None])[0][:, 0]
            found.append((seen, count, np.where((known == cases)[:, counted].all(axis=1), exact, least)))
        seen, count, least = np.reshape(found, (len(found), 3, len(sums))).transpose(1, 2, 0)
        return seen, count, least
