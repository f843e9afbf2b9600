"""Fits the experts, and blends them on their held-out scores."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from suffice.arrays import Flags, Floats, Ints
from suffice.data.privacy import MIN_CELL_ROWS
from suffice.models.series.convolutions import Convolutions
from suffice.models.series.noise import add_small_class_noise, compute_source_lengths, draw_late_noise, find_sources
from suffice.models.series.outline import Outline
from suffice.models.series.reader import Expert, Reader, carried
from suffice.models.series.readout_fit import MOST_DUAL, fit_readout
from suffice.models.series.series import Scale, Series
from suffice.models.series.states_fit import fit_states
from suffice.runtime.threads import in_threads

_LOOKS = 48
_KNOTS = 6
_LEAST_CASES = 2  # of a class that must last to a look, for it to be taught there
_CASE = 3.0  # a case's looks echo each other, and together count as this many observations
_RESTRAINT, _STIFFNESS = 0.1, 0.5  # against large weights, and against weights that change from knot to knot
_SIZES = np.array([0.3, 0.3, 1, 1])  # what counts as one unit of each expert's score, and of the log prior
_LEAST_WORTH = 0.1  # the share of the risk that reading a typical case's length again is taken to remove
_MOST_CELLS = 60_000
_JUDGED = 4000  # cases
_EMPTIED_CASES, _EMPTIED_CHANNELS = 60, 12


class Judged(NamedTuple):
    """Of the cases that were held out."""

    case: Ints
    length: Ints
    belief: Floats  # look x case x class
    of_convolutions: Floats  # their scores, in the same shape
    confirmed: Flags  # look x case: whether its leading class has passed for a known word

    def only(self, kept: Flags) -> Judged:
        return Judged(self.case[kept], self.length[kept], *(own[:, kept] for own in self[2:]))


def fit_reader(
    cases: list[Floats],
    truth: Ints,
    group: Ints,
    splits: Sequence[tuple[Ints, Ints]],
    cap: float,
    seed: int,
    threads: int,
) -> tuple[Reader, Judged]:
    source = find_sources(cases)
    return fit_experts(add_small_class_noise(cases, truth, source), truth, group, source, splits, cap, seed, threads)


def fit_experts(
    cases: list[Floats],
    truth: Ints,
    group: Ints,
    source: Ints,
    splits: Sequence[tuple[Ints, Ints]],
    cap: float,
    seed: int,
    threads: int,
) -> tuple[Reader, Judged]:
    """`cases` have been through `add_small_class_noise`, and `source` gives each one's original."""
    rng = np.random.default_rng(seed)
    prior = np.bincount(truth) / truth.size
    looks = looks_for(compute_source_lengths(np.array([len(case) for case in cases]), source), cap)
    scale = Scale.of(np.concatenate(cases))
    series = Series.of([scale.apply(case[: looks[-1]]) for case in cases])
    logging.getLogger("suffice").info("Fitting %d looks on %s cases", looks.size, f"{truth.size:,}")
    some, within = sampled(splits, truth)
    held = [some[own] for _, own in within]
    late_noise = draw_late_noise(series, truth, source)
    noisy_series = late_noise.apply_to_tails(series)
    extractors = Convolutions.drawn(noisy_series, rng), Outline.drawn(noisy_series.take(some), looks, rng)
    jobs: list[Callable[[], tuple[Expert, Floats]]] = [
        partial(fit_readout, extractor, series, truth, group, held, looks, late_noise) for extractor in extractors
    ]
    jobs.append(partial(fit_states, series.take(some), noisy_series.take(some), truth[some], within, looks))
    experts, scores = zip(*in_threads(lambda job: job(), jobs, threads), strict=True)
    judged = np.sort(np.concatenate(held))
    lasts = series.length >= looks[:, None]
    held_out = np.array([*scores[:-1], scores[-1][:, np.searchsorted(some, judged)]])
    taught = np.array([np.bincount(truth[own], minlength=prior.size) for own in lasts])
    taught = taught >= np.minimum(np.bincount(truth), _LEAST_CASES)
    for look in range(looks.size):
        held_out[:, look] = carried(held_out[:, look - 1] * (look > 0), held_out[:, look], taught[look])
    lasts = lasts[:, judged]
    length = series.length[judged]
    truth = truth[judged]
    reader = Reader(scale, looks, experts, taught, prior, _blend(held_out, lasts, truth, prior), np.empty(0))
    belief = np.array([reader.believe(held_out[:, look], look) for look in range(looks.size)])
    reader = replace(reader, worth=_worth(belief, lasts, looks, prior))
    return reader, Judged(judged, length, belief, held_out[0], np.ones_like(lasts))


def sampled(splits: Sequence[tuple[Ints, Ints]], truth: Ints) -> tuple[Ints, list[tuple[Ints, Ints]]]:
    """The cases that are enough to judge on and to fit chains of states to, and the splits as places among those."""
    if truth.size <= MOST_DUAL:
        return np.arange(truth.size), list(splits)
    rng = np.random.default_rng(0)
    held = np.cumsum([own.size for _, own in splits])
    splits = splits[: 1 + int(np.searchsorted(held, _JUDGED / 2))]
    order = rng.permutation(truth.size)
    is_kept = np.zeros(truth.size, bool)
    for rows in (own for split in splits for own in split):
        rows = order[np.isin(order, rows)]
        is_kept[rows[:_JUDGED]] = is_kept[rows[np.unique(truth[rows], return_index=True)[1]]] = True
    place = np.cumsum(is_kept) - 1
    return np.flatnonzero(is_kept), [(place[own[is_kept[own]]], place[held[is_kept[held]]]) for own, held in splits]


def with_reliance(reader: Reader, cases: list[Floats]) -> Reader:
    """Each channel is emptied in turn, in some cases. One that often starts late in training is not waited for."""
    some = cases[:: 1 + len(cases) // _EMPTIED_CASES]
    channels = some[0].shape[1]

    def answers(emptied: int) -> Ints:
        blank = np.where(np.arange(channels) == emptied, np.nan, 0)
        trace = reader.trace([case + blank for case in some], *np.zeros((2, len(some)), np.int64))
        return trace.belief[trace.length.cumsum() - 1].argmax(axis=1)

    reliance = np.full(channels, 1 / channels)
    if 1 < channels <= _EMPTIED_CHANNELS:
        whole = answers(-1)
        reliance = np.array([np.mean(answers(channel) != whole) for channel in range(channels)])
    return replace(reader, reliance=reliance * (np.isnan([case[0] for case in cases]).mean(axis=0) < 0.05))


def looks_for(length: Ints, cap: float) -> Ints:
    """Every step at first, then ever further apart, up to the length that `MIN_CELL_ROWS` cases reach, or a quarter."""
    longest = np.sort(length)[::-1]
    horizon = longest[min(MIN_CELL_ROWS - 1, longest.size // 4)]
    close = np.median(longest) / 16
    looks = np.geomspace(close + horizon / 500, close + horizon, _LOOKS) - close
    looks = np.arange(horizon + 1) if horizon <= _LOOKS else np.append(looks.round(), np.floor(min(cap, horizon)))
    return np.unique(looks.clip(1, horizon)).astype(np.int64)


def _blend(scores: Floats, lasts: Flags, truth: Ints, prior: Floats) -> Floats:
    """Weights that change slowly from look to look, by logistic regression. `scores` is expert x look x case x class.

    Each look is credited with the classes' shares among the cases that last so long, so no expert earns weight by
    telling the time. Decisions get no such credit: how long a case has lasted is no evidence.
    """
    look, case = np.nonzero(lasts)
    kept = np.random.default_rng(0).permutation(look.size)[: _MOST_CELLS // prior.size]
    look = look[kept]
    case = case[kept]
    experts = len(scores)
    weight = _CASE * truth.size / max(look.size, 1)
    inputs = np.concatenate([scores[:, look, case], np.broadcast_to(-np.log(prior), (1, look.size, prior.size))])
    inputs -= inputs.mean(axis=2, keepdims=True)
    inputs /= _SIZES[:, None, None]
    hats = np.maximum(0, 1 - np.abs(np.linspace(0, _KNOTS - 1, len(lasts))[:, None] - np.arange(_KNOTS)))
    # Platt's targets: a few cases that all came out right do not show that the next one will.
    doubt = 1 / (truth.size + 2)
    lasting = lasts @ np.eye(prior.size)[truth] + 1e-3 * prior
    share = (lasting / lasting.sum(axis=1, keepdims=True))[look]
    target = np.eye(prior.size)[truth[case]] * (1 - doubt) + doubt * share
    credit = np.log(share)

    def misfit(flat: Floats) -> tuple[float, Floats]:
        knots = flat.reshape(_KNOTS, experts + 1)
        log_belief = log_softmax(np.einsum("se,esk->sk", (hats @ knots)[look], inputs) + credit, axis=1)
        slope = weight * hats[look].T @ np.einsum("sk,esk->se", np.exp(log_belief) - target, inputs)
        pull = _RESTRAINT * knots - _STIFFNESS * np.diff(knots, 2, axis=0, prepend=knots[:1], append=knots[-1:])
        return np.sum(knots * pull) / 2 - weight * np.sum(target * log_belief), (slope + pull).ravel()

    bounds = ([(0, None)] * experts + [(0, 1)]) * _KNOTS
    found = minimize(misfit, np.full(len(bounds), 0.3), jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-7)
    weights = hats @ found.x.reshape(_KNOTS, -1) / _SIZES
    return np.column_stack([weights[:, :-1], 1 - weights[:, -1]])


def _worth(belief: Floats, lasts: Flags, looks: Ints, prior: Floats) -> Floats:
    """The best rate at which waiting for any later look lowers the mean risk, so that a lull ends no case."""
    risk = [np.full(lasts.shape[1], 1 - prior.max())]
    for look in range(looks.size):
        risk.append(np.where(lasts[look], 1 - belief[look].max(axis=1), risk[-1]))
    mean = np.mean(risk, axis=1) + 1e-6
    edges = np.append(0, looks)
    rates = [np.max((1 - mean[at + 1 :] / mean[at]) / (edges[at + 1 :] - edges[at])) for at in range(looks.size)]
    return np.append(np.maximum(rates, _LEAST_WORTH / looks[-1]), 0)
