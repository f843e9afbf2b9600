"""The default method's learner: each kind of evidence, with an order for each case."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr

from suffice.arrays import Floats, Ints
from suffice.engine.calibration import UNCALIBRATED
from suffice.engine.loop import Parts
from suffice.engine.order.choice_cache import ChoiceCache
from suffice.engine.order.greedy import Greedy
from suffice.engine.order.loss_weights import LossWeights
from suffice.engine.policy import Policy
from suffice.engine.stopping.risk_rule import RiskRule
from suffice.runtime.threads import in_threads
from suffice.training.candidates import Candidate, FitContext
from suffice.training.choice_cache import with_branches, with_order, with_root
from suffice.training.dataset import Rows, by_first_appearance
from suffice.training.first_feature import with_best_first_feature
from suffice.training.screening import FitInput, screen

_LEAST_GAIN = 3e-4  # as a share of the uncertainty before anything is known
_SAMPLE_ROWS = 5000
_CACHE_CELLS = 1_000_000  # of the sampled rows from which choices are cached
_SHORTLIST_ROWS = 1000


class EvidenceFit(NamedTuple):
    function: Callable[[FitInput, Ints, np.random.Generator], Any]  # given the features to use, best first
    pool: int  # the most features that it takes
    trees_above: float = 0  # with more features than this, trees help to choose them
    quick_effort: float = 0.35  # the share of its training that a quick fit gets
    fold_effort: float = 1.0  # and any other that is only for held-out figures


class GreedyOrder(NamedTuple):
    most_steps: int
    trial_steps: int = 0  # to spend on each contender for the first feature
    sample_rows: Callable[..., Floats] | None = None  # draws rows to cache choices from, if gains are slow to work out
    cheap_first: bool = False
    tilted: bool = True  # whether mistake costs sway the order, and not only the stopping rule


@dataclass(frozen=True)
class GreedyLearner:
    context: FitContext
    kinds: Sequence[Candidate]
    calibrates: bool = True

    @cached_property
    def candidates(self) -> list[Candidate]:
        price = self.context.costs.alone()[self.context.usable]
        if price.size == 0 or price.max() <= 3 * price.min():
            return list(self.kinds if price.size else self.kinds[:1])
        # Where the best first feature is expensive, a small budget needs a plan that starts with a cheap one.
        cheap = [
            replace(own, name=f"{own.name}, cheap first", order=own.order._replace(cheap_first=True))
            for own in self.kinds
        ]
        return [*self.kinds, *cheap]

    def fit(self, rows: Rows, candidates: Sequence[Candidate], seed: int, threads: int, quick: bool) -> list[Policy]:
        context = self.context
        renumbered, new_number = by_first_appearance(rows)
        usable = context.usable if context.usable.size else np.zeros(1, np.int64)
        price = context.costs.shared()[usable]
        rng = np.random.default_rng(seed)
        screening = screen(rows.values[:, usable], renumbered.truth, context.columns.levels[usable], price, rng)
        sample = rows.take(rng.permutation(len(rows))[:_SAMPLE_ROWS])
        prior = rows.prior
        appearing = np.argsort(new_number)
        loss_weights = LossWeights.of(context.decision_loss.shifted[np.ix_(appearing, appearing)], prior[appearing])

        def fit_sharing(sharing: list[Candidate]) -> dict[Candidate, Policy]:
            fit: EvidenceFit = sharing[0].fit
            rng = np.random.default_rng([seed, sharing[0].seed])
            effort = fit.quick_effort if quick else fit.fold_effort if len(rows) < context.rows else 1.0
            given = FitInput(screening, price, loss_weights, effort, rows.group)
            most = context.goal.max_features or fit.pool
            ranked = screening.pool(fit.pool, usable.size > fit.trees_above)
            pool = context.costs.take(usable).with_needs(ranked)[: fit.pool]
            while True:
                evidence = fit.function(given, pool, rng).with_classes(new_number)
                policy = _with_fitted_rule(with_root(self._assemble(sharing[0], evidence, usable[pool], prior)), sample)
                if pool.size <= most:
                    break
                pool = pool[_shortlist(policy, sample.take(slice(_SHORTLIST_ROWS)), most)]
            trials = 0.0 if quick else effort
            return {
                own: self._ordered(replace(policy, name=own.name), own.order, sample, trials, seed) for own in sharing
            }

        by_fit = {own.fit: [other for other in candidates if other.fit == own.fit] for own in candidates}
        fitted = in_threads(fit_sharing, list(by_fit.values()), threads)
        return [next(policies[own] for policies in fitted if own in policies) for own in candidates]

    def _assemble(self, candidate: Candidate, evidence: Any, features: Ints, prior: Floats) -> Policy:
        context = self.context
        costs = context.costs.take(features)
        loss = context.decision_loss.shifted if candidate.order.tilted else 1 - np.eye(prior.size)
        loss_weights = LossWeights.of(loss, prior)
        order = Greedy(
            loss_weights,
            ChoiceCache.blank(features.size),
            # The whole table's, so that a threshold means the same whichever features a fold has picked.
            unit=float(context.costs.shared().mean()) or 1.0,
            cheapest=float(costs.price.min()),
            afford=context.goal.cap,
            most_steps=candidate.order.most_steps if context.usable.size else 0,
            least_gain=float(_LEAST_GAIN * min(1.0, entr(prior * loss_weights.weight).sum())),
            substitutes=True,
        )
        parts = Parts(evidence, order, candidate.stopping, UNCALIBRATED, costs)
        return Policy(candidate.name, features, prior.size, parts)

    def _ordered(self, policy: Policy, order: GreedyOrder, sample: Rows, effort: float, seed: int) -> Policy:
        values = np.ascontiguousarray(sample.values[:, policy.features])
        price = policy.parts.costs.alone()
        allowed = price <= (2 * price.min() if order.cheap_first else np.inf)
        steps = int(effort * order.trial_steps)
        policy = with_best_first_feature(policy, values, sample.truth, self.context.decision_loss, allowed, steps)
        if not effort or order.sample_rows is None:
            return policy
        count = min(_CACHE_CELLS // max(32, values.shape[1]), 30 * len(sample))
        drawn = order.sample_rows(policy.parts.evidence, values, count, np.random.default_rng(seed))
        return with_branches(policy, drawn)


def _with_fitted_rule(policy: Policy, rows: Rows) -> Policy:
    if not isinstance(policy.stopping, RiskRule):
        return policy
    values = np.ascontiguousarray(rows.values[:_SHORTLIST_ROWS, policy.features])
    rule = RiskRule.of(policy.decide(values, policy.parts, 1).belief)
    return replace(policy, parts=policy.parts._replace(stopping=rule))


def _shortlist(policy: Policy, rows: Rows, most: int) -> Ints:
    """The `most` features that do most for the policy. They go a few at a time, so that twins are not both lost."""
    kept = np.arange(policy.features.size)
    values = rows.values[:, policy.features]
    short = with_order(policy, most_steps=most + 2)
    while kept.size > most:
        shown = np.full(values.shape, np.nan)
        shown[:, kept] = values[:, kept]
        trace = short.trace(shown, rows.truth, rows.group)
        loss = -np.log(trace.belief[np.arange(trace.feature.size), trace.truth[trace.row]] + 1e-3)
        bought = np.flatnonzero(trace.feature >= 0)
        credit = np.bincount(trace.feature[bought], loss[bought] - loss[bought + 1], policy.features.max() + 1)
        ranked = policy.parts.costs.with_needs(kept[np.argsort(-credit[policy.features[kept]], kind="stable")])
        kept = ranked[: max(most, int(0.7 * kept.size))]
    return np.sort(kept)
