"""A limit on rounds, for any estimator: each candidate is tried with several sizes of round."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from suffice.data.cost_model import CostModel
from suffice.engine.policy import Policy
from suffice.errors import check_count
from suffice.training.candidates import Candidate, Learner
from suffice.training.dataset import Rows

_SIZES = 7
_MOST_FEATURES = 64  # over all rounds


def in_rounds(learner: Learner, rounds: int | None, costs: CostModel) -> Learner:
    if rounds is None:
        return learner
    check_count("max_rounds", rounds, 1)
    paid = costs.alone()[costs.alone() > 0]
    if paid.size == 0:
        return _RoundsLearner.of(learner, rounds, [0.0])
    most = max(costs.shared().sum() * min(1, _MOST_FEATURES / paid.size) / np.sqrt(rounds), paid.min())
    round_budgets = np.unique(np.ceil(np.geomspace(1, most / paid.min(), _SIZES) - 1e-9)) * paid.min()
    return _RoundsLearner.of(learner, rounds, round_budgets.tolist())


@dataclass(frozen=True)
class _RoundsLearner:
    learner: Learner
    rounds: int
    variants: dict[Candidate, tuple[Candidate, float]]  # the learner's own candidate, and the first round's budget
    calibrates: bool

    @classmethod
    def of(cls, learner: Learner, rounds: int, budgets: list[float]) -> _RoundsLearner:
        pairs = product(learner.candidates, budgets)
        variants = {replace(own, name=f"{own.name}, {budget:g} a round"): (own, budget) for own, budget in pairs}
        return cls(learner, rounds, variants, learner.calibrates)

    @property
    def candidates(self) -> list[Candidate]:
        return list(self.variants)

    def fit(self, rows: Rows, candidates: Sequence[Candidate], seed: int, threads: int, quick: bool) -> list[Policy]:
        plain = list(dict.fromkeys(self.variants[candidate][0] for candidate in candidates))
        fitted = dict(zip(plain, self.learner.fit(rows, plain, seed, threads, quick), strict=True))
        policies = []
        for candidate in candidates:
            own, budget = self.variants[candidate]
            parts = fitted[own].parts._replace(costs=fitted[own].parts.costs.in_rounds(self.rounds, budget))
            policies.append(replace(fitted[own], name=candidate.name, parts=parts))
        return policies
