"""What the search chooses among, and what it asks of a learner."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from suffice.arrays import Ints, Labels
from suffice.data.columns import Columns
from suffice.data.cost_model import SLACK, CostModel
from suffice.engine.decision_loss import DecisionLoss
from suffice.engine.policy import Policy
from suffice.goals.goal import Goal
from suffice.training.dataset import Rows, usable_features


@dataclass(frozen=True, eq=False)
class Candidate[Fit, Order, Rule]:
    """One way to make a policy. Candidates with the same `fit` share their evidence."""

    name: str  # for people only
    fit: Fit
    order: Order
    stopping: Rule
    seed: int = 0  # joins the fit's own, so that its draws do not depend on which others are tried
    least_rows: int = 0  # in the table, for it to be worth a try
    must_beat: Fit | None = None  # a far quicker fit; this one stays only while it is clearly better
    yields_to: Fit | None = None  # a steadier fit; this one stays only while it is clearly better or cheaper
    margin: float | None = None  # standard errors that count as clearly, if not the usual for the rows


@dataclass(frozen=True)
class FitContext:
    """What a learner is told besides the rows."""

    columns: Columns
    classes: Labels
    costs: CostModel
    usable: Ints  # the columns that a policy may ask for
    goal: Goal
    decision_loss: DecisionLoss
    rows: int  # in the whole table; a fold has fewer
    groups: int

    @classmethod
    def of(cls, columns: Columns, classes: Labels, costs: CostModel, rows: Rows, goal: Goal) -> FitContext:
        usable = costs.with_needs(usable_features(rows.values, columns, costs, goal.cap * SLACK))
        return cls(
            columns, classes, costs, usable, goal, goal.decision_loss(rows.prior), len(rows), np.unique(rows.group).size
        )


class Learner(Protocol):
    """An estimator's ways to fit a policy."""

    @property
    def candidates(self) -> Sequence[Candidate]: ...
    @property
    def calibrates(self) -> bool:
        """Whether the evidence's probabilities are to be corrected on the held-out rows."""

    def fit(self, rows: Rows, candidates: Sequence[Candidate], seed: int, threads: int, quick: bool) -> list[Policy]:
        """A policy for each candidate. The rows hold every class. A `quick` fit only sizes the candidates up."""
