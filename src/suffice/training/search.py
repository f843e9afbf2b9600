"""Cross-validates a learner's candidates, drops those that fall behind, and fits the rest on all rows."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from suffice.engine.policy import Policy
from suffice.engine.trace import Trace
from suffice.goals.optimism import optimism
from suffice.goals.trial import Trial
from suffice.runtime.threads import in_threads
from suffice.training.calibration import calibrated_trial, recentred, steady_prior
from suffice.training.candidates import Candidate, FitContext, Learner
from suffice.training.dataset import Rows
from suffice.training.gaps.imputation import imputed
from suffice.training.pruning import Stage, survivors
from suffice.training.sampling import SetAside, blurred
from suffice.training.splits import FOLDS, fold_splits

_log = logging.getLogger("suffice")
_LEAST_GROUPS = 80  # held out before any candidate is dropped
_TRAINING_ROWS = 1500  # that are traced for their cost


def run_trials(
    learner: Learner, rows: Rows, aside: SetAside | None, context: FitContext, seed: int, threads: int
) -> tuple[Trial[Policy], ...]:
    kept = cross_validate(learner, rows, context, seed, threads)
    _log.info("Fitting the plan on %s rows", f"{len(rows):,}")
    judges = rows.judges
    some = judges.take(np.random.default_rng(seed).permutation(len(judges))[:_TRAINING_ROWS])
    trials = []
    policies = learner.fit(_prepared(rows, context, seed), list(kept), seed, threads, quick=False)
    for trial, policy in zip(kept.values(), policies, strict=True):
        policy = policy.calibrated_as(trial.policy)
        training = _trace(policy, some)
        if not policy.converges:
            policy = recentred(policy, training, rows.prior)
        certification = None
        if aside is not None:
            numbered = replace(aside.rows, group=np.arange(len(aside.rows)))
            certification = aside.annotated(policy.calibrated(_trace(policy, numbered)))
        trials.append(Trial(policy, trial.held_out, policy.calibrated(training), certification))
    return tuple(trials)


def cross_validate(
    learner: Learner, rows: Rows, context: FitContext, seed: int, threads: int
) -> dict[Candidate, Trial[Policy]]:
    """The candidates that earn a place on the frontier, with their held-out traces and a fold's policy, calibrated."""
    decision_loss = context.decision_loss
    splits = fold_splits(rows, seed)
    judges = len(rows.judges)
    prior = steady_prior(rows.truth, rows.group)
    folds: dict[Candidate, list[Trial[Policy]]] = {candidate: [] for candidate in learner.candidates}

    def try_fold(index: int, threads: int) -> list[Trial[Policy]]:
        _log.info("Trying plans on held-out rows, fold %d of %d", index + 1, len(splits))
        fitted, judged = map(rows.take, splits[index])
        quick = _count_fits(list(folds)) == _count_fits(learner.candidates) > 1
        policies = learner.fit(
            _prepared(fitted, context, seed + 1 + index), list(folds), seed + 1 + index, threads, quick
        )
        return in_threads(lambda policy: Trial(policy, _trace(policy, judged)), policies, threads)

    # The first fold runs alone: most tables then have a clear winner, and the other folds need only fit that.
    for stage, indices in zip(Stage, ([0], [1, 2], range(3, FOLDS)), strict=True):
        indices = [index for index in indices if index < len(splits)]
        for tried in in_threads(lambda index: try_fold(index, max(1, threads // len(indices))), indices, threads):  # noqa: B023
            for own, trial in zip(folds.values(), tried, strict=True):
                own.append(trial)
        trials = {
            candidate: Trial(own[-1].policy, Trace.join([fold.held_out for fold in own]))
            for candidate, own in folds.items()
        }
        if learner.calibrates:
            trials = {candidate: calibrated_trial(trial, prior) for candidate, trial in trials.items()}
        if len(splits) - 1 in indices:
            break
        if np.unique(next(iter(trials.values())).held_out.group).size >= _LEAST_GROUPS:
            folds = {candidate: folds[candidate] for candidate in survivors(trials, decision_loss, stage, judges)}
    kept = survivors(trials, decision_loss, Stage.LAST, judges)
    # A smooth curve that no other has displaced was not picked by the labels.
    by_default = all(trials[candidate].policy.converges for candidate in kept)
    bias = np.zeros((2, 1)) if by_default else optimism(list(trials.values()), decision_loss)
    return {
        candidate: replace(trials[candidate], held_out=replace(trials[candidate].held_out, optimism=bias))
        for candidate in kept
    }


def _prepared(rows: Rows, context: FitContext, seed: int) -> Rows:
    if rows.audited is not None:
        rows = replace(imputed(rows, context.columns, np.random.default_rng(seed)), audited=None)
    return blurred(rows, context.columns.levels)


def _count_fits(candidates: Sequence[Candidate]) -> int:
    return len({candidate.fit for candidate in candidates})


def _trace(policy: Policy, rows: Rows) -> Trace:
    return replace(policy.trace(rows.values[:, policy.features], rows.truth, rows.group), place=rows.place)
