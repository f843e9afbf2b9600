"""Fits a calibration to the states of held-out rows."""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq, minimize, minimize_scalar
from scipy.sparse import coo_array
from scipy.special import expit, log_softmax

from suffice.arrays import Floats, Ints
from suffice.engine.calibration import FLOOR, Calibration
from suffice.engine.policy import Policy
from suffice.engine.trace import Trace
from suffice.goals.trial import Trial

_MOST_CELLS = 200_000
_STEPS = 256
_LEAST_POWER = 0.1
_MOST_SHIFT = 0.3  # log-odds; a larger one would come from the model's being too sure of its own rows
_TRUSTED = 25.0  # the restraint on evidence whose teacher was calibrated already


def fit_calibration(raw: Floats, steps: Ints, truth: Ints, prior: Floats, restraint: float = 1.0) -> Calibration:
    """The power is a * steps^b. Early states weigh most, since most cases stop there.

    Two classes also get a bias of c + d log(steps): where one is rare, a power alone would move its mean risk.
    """
    states = np.flatnonzero(steps > 0)
    stride = 1 + states.size * prior.size // _MOST_CELLS
    states = np.random.default_rng(0).permutation(states)[::stride]
    log_prior = np.log(prior)
    # Class x state: sums over a short last axis are several times slower.
    evidence = np.log(raw[states].T.astype(np.float64, order="C") + FLOOR) - log_prior[:, None]
    shape = np.column_stack([np.ones(states.size), np.log(steps[states] / 2)])
    weight = stride / (1.0 + steps[states]) / 2
    true = (truth[states], np.arange(states.size))

    biased = prior.size == 2
    # These keep a handful of rows from setting an extreme power or bias.
    stiffness = restraint * np.array([1.0, 10.0, 2.0, 10.0][: 4 if biased else 2])

    def misfit(theta: Floats) -> tuple[float, Floats]:
        power = np.exp(shape @ theta[:2])
        logits = log_prior[:, None] + power * evidence
        if biased:
            logits[1] += shape @ theta[2:]
        log_belief = log_softmax(logits, axis=0)
        belief = np.exp(log_belief)
        slopes = [power * (np.sum(belief * evidence, axis=0) - evidence[true]), *[belief[1] - true[0]] * biased]
        pull = stiffness * theta
        return pull @ theta / 2 - weight @ log_belief[true], pull + ((weight * slopes) @ shape).ravel()

    bounds = [(-6, 3), (-2, 1), (-9, 9), (-3, 3)][: stiffness.size]
    theta = minimize(misfit, np.zeros(stiffness.size), jac=True, method="L-BFGS-B", bounds=bounds).x
    log_steps = np.log(np.arange(1, _STEPS) / 2)
    # With nothing known, the belief is the prior.
    power = np.append(0.0, np.exp(theta[0] + theta[1] * log_steps))
    return Calibration(log_prior, power, np.append(0.0, theta[2] + theta[3] * log_steps) if biased else np.empty(0))


def steady_prior(truth: Ints, group: Ints) -> Floats:
    """The classes' shares, drawn towards even ones as far as they are an accident of which groups were sampled.

    Weak evidence leaves a case to the prior. Were that set by a few large fields, it would take over the map.
    """
    prior = np.bincount(truth) / truth.size
    counts = coo_array((np.ones(truth.size), (np.unique(group, return_inverse=True)[1], truth))).tocsr()
    size = counts.sum(axis=1)
    squares = counts.power(2).sum(axis=0) - 2 * prior * (size @ counts) + prior**2 * (size @ size)
    by_groups = (squares / truth.size**2 - prior * (1 - prior) / truth.size).clip(0)
    spread = prior @ (np.log(prior) - prior @ np.log(prior)) ** 2
    # Twice, since a few groups understate their own variance.
    power = np.clip(1 - 2 * np.sum(by_groups / prior) / max(spread, 1e-12), _LEAST_POWER, 1)
    return prior if power > 0.95 else prior**power / np.sum(prior**power)


def calibrated_trial(trial: Trial[Policy], prior: Floats) -> Trial[Policy]:
    """With the policy, and its final estimator if it has one, calibrated on the held-out trace."""
    policy, trace = trial.policy, trial.held_out
    states = trace.steps, trace.truth[trace.row], prior
    final = policy.final and policy.final.calibrated(fit_calibration(trace.final_proba, *states))
    restraint = _TRUSTED if policy.converges else 1.0
    parts = policy.parts._replace(calibration=fit_calibration(trace.belief, *states, restraint))
    policy = replace(policy, parts=parts, final=final)
    return Trial(policy, policy.calibrated(trace))


def recentred(policy: Policy, trace: Trace, prior: Floats) -> Policy:
    """With its mean risk right on its own training rows. The bias came from other fits, each a little off by itself."""
    calibration = policy.parts.calibration
    count = np.bincount(trace.truth, minlength=2)
    states = np.flatnonzero(trace.steps > 0)
    if not (calibration.bias.size and count.all() and states.size):
        return policy
    weight = (prior / count)[trace.truth[trace.row[states]]] / (1 + trace.steps[states])
    belief = policy.calibrated(trace).belief[states].astype(float) + FLOOR
    odds = np.log(belief[:, 1] / belief[:, 0])
    # Sure cases may stop early, so the rows that are left at each step set the share to aim for.
    share = np.average(trace.truth[trace.row[states]], weights=weight).clip(1e-6, 1 - 1e-6)
    shift = brentq(lambda shift: np.average(expit(odds + shift), weights=weight) - share, -60, 60)
    bias = calibration.bias + np.clip(shift, -_MOST_SHIFT, _MOST_SHIFT) * (calibration.power > 0)
    return replace(policy, parts=policy.parts._replace(calibration=calibration._replace(bias=bias)))


def sharpness_of(scores: Floats, truth: Ints) -> float:
    """The factor on the scores that best foretells held-out rows. One row's worth of doubt keeps it finite."""
    target = (np.eye(scores.shape[1])[truth] * truth.size + 1 / scores.shape[1]) / (truth.size + 1)

    def loss(log_factor: float) -> float:
        return -(target * log_softmax(np.exp(log_factor) * scores, axis=1)).sum()

    return float(np.exp(minimize_scalar(loss, bounds=(-10, 6), method="bounded").x))
