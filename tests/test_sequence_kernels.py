"""Each kernel and closed form beside a slow, plain twin."""

from itertools import product

import numpy as np
import pytest
from signal_samples import drifts
from sklearn.linear_model import Ridge

from suffice.models.series import readout_fit
from suffice.models.series.convolutions import Convolutions
from suffice.models.series.series import Scale, Series
from suffice.models.series.states import align
from suffice.models.series.states_fit import fit_states


@pytest.fixture(scope="module")
def series():
    return Series.of([case.T[: 25 + number].astype(np.float32) for number, case in enumerate(drifts(12)[0])])


def steps_of(series, row):
    return series.values[series.start[row] :][: series.length[row]].astype(np.float64)


def test_pools_match_plain_numpy(series):
    bank, steps = Convolutions.drawn(series, np.random.default_rng(0)), steps_of(series, 3)
    at = np.arange(20)[:, None, None] - bank.lag
    taps = steps[at.clip(0), bank.channel] - bank.slope[:, None] * steps[(at - 1).clip(0), bank.channel]
    out = np.einsum("sgt,gtf->sgf", taps, bank.weight) - bank.bias
    recency = np.prod([np.arange(20) + shift for shift in (1, 2, 3)], axis=0)
    plain = [(out > 0).sum(0), np.sqrt(out.clip(0).sum(0)), out.max(0), np.average(out > 0, 0, recency)]
    pools, rows = bank.begin(12), np.array([1, 3])
    bank.advance(pools, series, rows, 0, 7)
    np.testing.assert_allclose(bank.advance(pools, series, rows, 7, 20)[1], np.ravel(plain), atol=1e-3)


def test_joined_frames_match_a_plain_forward_recursion(series):
    states, steps = fit_states(series, series, np.arange(12) % 3, [], np.array([20]))[0], steps_of(series, 4)
    framing, links, size = states.framing, states.start.size, len(states.mean)
    frames = np.einsum("slc,lcd->sd", steps[(np.arange(20)[:, None] - framing.lag).clip(0)], framing.projection)
    frames -= framing.centre
    np.testing.assert_allclose(steps_of(framing.frames(series), 4)[:20], frames, atol=1e-4)
    whiten = np.zeros((size, size, 3 * links))
    whiten[np.tril_indices(size)] = states.whiten
    density = states.log_height - 0.5 * ((np.einsum("dek,se->sdk", whiten, frames) - states.mean) ** 2).sum(axis=1)
    soft = np.exp(0.5 * (density - density.max(axis=1, keepdims=True))) + 1e-5
    passing = (1 - states.move) * np.eye(links) + states.move * np.eye(links, k=1)
    passing[-1, -1], forward = 1, np.tile(states.start, (3, 1))
    for frame in soft:
        forward = forward @ passing * frame.reshape(3, links)
    work = states.begin(12)
    states.advance(work, series, np.array([4]), 0, 0, 9)
    states.advance(work, series, np.array([4]), 1, 9, 20)
    np.testing.assert_allclose(work[1][4], np.log(forward.sum(axis=1)), atol=1e-2)


def test_the_alignment_is_the_best_of_all_ways():
    for fit in np.random.default_rng(0).normal(size=(20, 7, 3)):
        ways = [np.cumsum((0, *moves)) for moves in product((0, 1), repeat=6) if sum(moves) == 2]
        link = np.empty(7, np.int64)
        align(fit.copy(), Series.of([np.zeros((7, 1), np.float32)]), link)
        assert link.tolist() == max(ways, key=lambda way: fit[np.arange(7), way].sum()).tolist()


@pytest.mark.parametrize("group", [np.arange(24), np.arange(24) // 5])
def test_held_out_ridge_scores_are_those_of_a_refit(group):
    features = np.random.default_rng(0).normal(3, 2, (24, 50)).astype(np.float32)
    targets, standard = np.eye(3)[np.arange(24) % 3], (features - features.mean(0)) / features.std(0) / np.sqrt(50)
    weight, offset, held_out = readout_fit.ridge(features, targets, group)
    whole = Ridge(readout_fit._PENALTY).fit(standard, targets).predict(standard)
    np.testing.assert_allclose(features @ weight + offset, whole - targets.mean(0), atol=1e-4)
    for held in (group == own for own in np.unique(group)):
        refit = Ridge(readout_fit._PENALTY).fit(standard[~held], targets[~held]).predict(standard[held])
        np.testing.assert_allclose(held_out[held], refit - targets[~held].mean(0), atol=1e-4)


def test_a_gap_repeats_the_last_value_and_never_the_next():
    steps = np.array([[np.nan, 3], [5, np.nan], [np.nan, np.nan], [7, 9]])
    assert Scale(np.ones(2), np.full(2, 0.5), np.arange(2)).apply(steps).tolist() == [[0, 1], [2, 1], [2, 1], [3, 4]]


def test_the_primal_ridge_is_the_dual_one_and_holds_whole_folds_out(monkeypatch):
    rng = np.random.default_rng(0)
    features, fold = rng.normal(5, 2, (90, 20)).astype(np.float32), np.arange(90) % 3
    targets, shown = np.eye(3)[rng.integers(3, size=90)], (fold < 2) & (rng.random(90) < 0.7)
    weight, offset, held_out = readout_fit.ridge(features, targets, fold)
    for block, close in ((90, 2e-3), (40, 0.03)):  # a smaller first block gives a slightly different scale
        monkeypatch.setattr(readout_fit, "_BLOCK", block)
        own_weight, own_offset, scores = readout_fit.primal_ridge(
            features.__getitem__, np.arange(90), targets, fold, shown
        )
        np.testing.assert_allclose(features @ own_weight + own_offset, features @ weight + offset, atol=close)
        np.testing.assert_allclose(scores, held_out[shown], atol=close)
