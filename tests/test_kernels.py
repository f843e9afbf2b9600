"""Each kernel beside a plain twin that shares no code with it."""

import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numba import njit
from scipy.special import entr, logsumexp, softmax
from scipy.stats import multivariate_t, norm

import suffice
from suffice.engine.calibration import FLOOR, Calibration, tempered
from suffice.engine.evidence.information import empty_forecast, expected_information
from suffice.engine.evidence.linear import TAILS
from suffice.engine.order.loss_weights import LossWeights
from suffice.engine.stopping.value_of_information import ValueOfInformation
from suffice.engine.trace import Trace
from suffice.goals.tallies import Outcome, tally
from suffice.runtime import compiled
from suffice.runtime.simd import at_least, at_most, largest, load, root, store, total, wide_load
from suffice.runtime.vector_math import quick_exp, quick_log
from suffice.training.evidence.linear import fit_linear
from suffice.training.evidence.mixture import SHARP, fit_mixture
from suffice.training.evidence.network import SMALL, fit_network
from suffice.training.screening import FitInput, screen

FEATURES, CLASSES = 11, 3
PLAIN = np.empty((0, CLASSES), np.float32)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    truth = rng.integers(CLASSES, size=400)
    values = (rng.normal(size=(400, FEATURES)) + rng.normal(size=(CLASSES, FEATURES))[truth] / 2) @ (
        np.eye(FEATURES) + 0.2
    )
    values[:, 0], values[:, 1] = np.exp(2 * values[:, 0]), np.digitize(values[:, 1], [-1, 0, 1])
    seen = screen(values, truth, np.array([0, 4] + [0] * 9), np.ones(FEATURES), rng)
    given = FitInput(seen, np.ones(FEATURES), LossWeights(np.ones(CLASSES), PLAIN))
    return SimpleNamespace(
        values=values, given=given, seen=seen, pool=np.arange(FEATURES), scaled=plain_scale(seen.scaling, values)
    )


def plain_scale(scaling, values):
    scaled = (values - scaling.centre) / scaling.spread
    scaled[:, 0] = np.arcsinh(scaled[:, 0] / scaling.knee[0]) * scaling.knee[0]
    scaled[:, 1] = scaling.scores[values[:, 1].astype(int)]
    return scaled


@njit
def _observe(evidence, work, row, known, likeness, belief, gain):
    evidence.reset(work)
    for feature in known:
        evidence.observe(work, feature, row[feature])
        evidence.believe(work, belief)
        evidence.expected_gain(work, belief, likeness, gain)


def cases(evidence, table, count=25):
    """Random rows and known features, with what the kernels make of them. One workspace serves all, as in a batch."""
    rng, work = np.random.default_rng(1), evidence.workspace()
    for row in range(count):
        known = rng.permutation(FEATURES)[: rng.integers(1, FEATURES)]
        belief, gain = np.empty(CLASSES), np.empty(FEATURES, np.float32)
        _observe(evidence, work, table.values[row], known, PLAIN, belief, gain)
        yield table.scaled[row], known, np.setdiff1d(table.pool, known), belief, gain, work


def conditional(mean, covariance, row, known, rest):
    slope = np.linalg.solve(covariance[np.ix_(known, known)], covariance[np.ix_(known, rest)])
    variance = np.diag(covariance)[rest] - np.sum(slope * covariance[np.ix_(known, rest)], axis=0)
    return mean[rest] + (row[known] - mean[known]) @ slope, variance


def test_simd_and_quick_maths():
    @njit
    def compute(given, out):
        value = load(given, (0,))
        store(out, (0, 0), quick_exp(value))
        store(out, (1, 0), quick_log(value * value))
        store(out, (2, 0), 2 / root(at_most(at_least(value, 1), 9)) - value)
        return total(value), largest(value), quick_exp(given[0]), quick_log(given[0] * given[0])

    for given in np.random.default_rng(0).uniform(-50, 50, (200, 8)).astype(np.float32):
        out = np.empty((3, 8), np.float32)
        sums = compute(given, out)
        np.testing.assert_allclose(out[0], np.exp(given), rtol=1e-5)
        np.testing.assert_allclose(out[1:], [np.log(given**2), 2 / np.sqrt(given.clip(1, 9)) - given], atol=1e-5)
        np.testing.assert_allclose(sums, [given.sum(), given.max(), out[0, 0], out[1, 0]], rtol=1e-5, atol=1e-4)


def test_wide_vectors_and_those_of_several_rows():
    @njit
    def compute(given, rows, out):
        store(out, (rows, 0), 2 * load(given, (rows, 3)))
        store(out, (0, 8), wide_load(given, (1, 2)) + 1)
        return total(load(given, (rows, 0))), largest(wide_load(given, (0, 0)))

    given, rows = np.random.default_rng(0).normal(size=(6, 24)).astype(np.float32), (5, 0, 3, 3)
    out, plain = np.zeros((2, 6, 24), np.float32)
    sums = compute(given, rows, out)
    plain[rows, :8], plain[0, 8:] = 2 * given[rows, 3:11], given[1, 2:18] + 1
    np.testing.assert_array_equal(out, plain)
    np.testing.assert_allclose(sums, [given[rows, :8].sum(), given[0, :16].max()], atol=1e-5)


def test_scaling(table):
    assert table.seen.scaling.knee[0] > 0
    np.testing.assert_allclose(table.seen.scaling.scale_table(table.values), table.scaled, atol=1e-12)


def test_the_mixture_conditions_as_scipy_does(table):
    model = fit_mixture(table.given, table.pool, np.random.default_rng(0), SHARP)._replace(minor=0.0)
    real = np.flatnonzero(model.log_weight.ravel() > -1e8)
    means, covariances, label = model.mean.T.astype(float), model.covariance.astype(float), model.label[real // 8]
    for row, known, rest, belief, _, work in cases(model, table, 12):
        square = np.ix_(known, known)
        fit = [multivariate_t(means[k][known], covariances[k][square], df=model.tails).logpdf(row[known]) for k in real]
        fit = fit + model.log_weight.ravel()[real]
        np.testing.assert_allclose(belief, softmax([logsumexp(fit[label == c]) for c in range(CLASSES)]), atol=2e-3)
        drawn = np.flatnonzero((work.slot >= 0) & (work.caught_up[work.slot] == known.size))
        assert drawn.size >= 2
        for k in drawn:
            found = work.forecast.mean[work.slot[k], rest], work.forecast.variance[work.slot[k], rest]
            np.testing.assert_allclose(found, conditional(means[k], covariances[k], row, known, rest), atol=2e-3)


def test_dropping_minor_blocks_saves_work_and_hardly_moves_a_belief(table):
    pruned = fit_mixture(table.given, table.pool, np.random.default_rng(0), SHARP)
    beliefs, live = [], []
    for model in (pruned, pruned._replace(minor=0.0)):
        ends = [(belief, work.counts[1]) for *_, belief, _, work in cases(model, table, 100)]
        beliefs.append(np.array([belief for belief, _ in ends]))
        live.append(sum(count for _, count in ends))
    assert live[0] < live[1]
    assert np.abs(beliefs[0] - beliefs[1]).mean() < 0.002


@pytest.mark.parametrize("likeness", [PLAIN, np.array([[1, 0.8, 0], [0.5, 1, 0], [0, 0, 1]], np.float32)])
def test_expected_information_is_near_the_integral(likeness):
    rng, forecast, label = np.random.default_rng(0), empty_forecast(6, CLASSES, 16), np.repeat(np.arange(3), 2)
    forecast.mean[:], forecast.variance[:] = rng.normal(size=(6, 16)), rng.uniform(0.4, 1.5, (6, 16))
    forecast.slot[:], forecast.label[:], forecast.widening[:] = np.arange(6), label, 1
    forecast.share[:] = rng.dirichlet([5] * 6)
    forecast.class_share[:] = np.bincount(label, forecast.share)
    gain = np.empty(13, np.float32)
    njit(lambda *given: expected_information(*given))(forecast, 6, likeness, gain)
    grid, alike = np.linspace(-9, 9, 900)[:, None, None], likeness if likeness.size else np.eye(3)
    density = norm.pdf(grid, forecast.mean.T, np.sqrt(forecast.variance.T)) * forecast.share * 0.02
    joint = density.reshape(900, 16, 3, 2).sum(axis=3) + 1e-300
    after = np.log(joint @ alike.T / joint.sum(axis=2, keepdims=True))
    exact = np.sum(joint * (after - np.log(alike @ forecast.class_share)), axis=(0, 2))
    np.testing.assert_allclose(gain, exact[:13], rtol=0.15, atol=0.01)


def test_linear_evidence(table):
    model = fit_linear(table.given, table.pool, np.random.default_rng(0))
    for row, known, rest, belief, gain, _ in cases(model, table):
        shape = model.covariance[np.ix_(known, known)].astype(float)
        fit = [multivariate_t(mean[known], shape, df=TAILS).logpdf(row[known]) for mean in model.mean]
        np.testing.assert_allclose(belief, softmax(fit + model.log_prior), atol=1e-4)
        means, variances = zip(
            *(conditional(mean, model.covariance, row, known, rest) for mean in model.mean), strict=True
        )
        apart = belief @ (means - belief @ np.array(means)) ** 2 / variances[0] / 2
        np.testing.assert_allclose(gain[rest], apart / (1 + apart / entr(belief).sum()), rtol=0.02, atol=1e-3)


def test_the_network_runs_forward(table):
    loss_weights = LossWeights(np.ones(CLASSES), PLAIN)
    model = fit_network(replace(table.given, loss_weights=loss_weights), table.pool, np.random.default_rng(0), SMALL)
    for row, known, _, belief, gain, _ in cases(model, table):
        rows = [model.table[own, np.searchsorted(model.edges[own], np.float32(row[own]))] for own in known]
        for_class, for_gain = np.split(np.maximum(model.start + np.sum(rows, axis=0), 0), [model.to_class.shape[1]])
        np.testing.assert_allclose(belief, softmax(model.to_class @ for_class + model.class_bias), atol=1e-4)
        best = (for_gain @ model.to_gain + model.gain_bias).reshape(2, -1).max(axis=0)[:FEATURES]
        np.testing.assert_allclose(gain, 0.4 * (1.01 - belief @ belief) * np.maximum(best, 0), atol=4e-4)


def test_tempering():
    rng = np.random.default_rng(0)
    raw, steps = rng.dirichlet([0.1] * 4, 200), rng.integers(6, size=200)
    prior, power = np.array([0.1, 0.2, 0.3, 0.4]), np.array([0, 1.3, 0.8, 0.5])
    twin = prior * ((raw + FLOOR) / prior) ** power[np.minimum(steps, 3), None]
    np.testing.assert_allclose(
        tempered(Calibration(np.log(prior), power), raw, steps), twin / twin.sum(1)[:, None], atol=2e-5
    )


@pytest.mark.parametrize("loss", [1 - np.eye(3), np.array([[0.0, 1, 5], [2, 0, 1], [9, 3, 0]])])
def test_rows_stop_at_the_first_continuation_under_the_threshold(loss):
    rng = np.random.default_rng(0)
    length = rng.integers(1, 7, 50)
    belief, worth = rng.dirichlet([1] * 3, length.sum()), rng.choice([0.01, 0.1, 0.5], length.sum())
    reach = np.concatenate([np.arange(1.0, count + 1) for count in length])
    trace = Trace(length, length, length, belief, worth, reach, reach - 1, length, belief[:, :0])
    thresholds = np.array([np.inf, 0, -1, -2, -3, -np.inf])
    stops = trace.stops(trace.continuations(ValueOfInformation(0.6).with_loss(loss), cap=4), thresholds)
    continuation = np.where(reach == 1, np.inf, np.log(worth**0.6 * (belief @ loss).min(axis=1) ** 0.4))
    for threshold, found in zip(thresholds, stops, strict=True):
        ends = (continuation <= threshold) | (reach > 4) | (reach == np.repeat(length, length))
        assert found.tolist() == [first + ends[first:].argmax() for first in np.cumsum(length) - length]


def test_tallies():
    rng = np.random.default_rng(0)
    outcome = Outcome(rng.dirichlet([1] * 3, 90), rng.integers(3, size=90), *rng.random((3, 90)).round(1))
    stops, most_risk = rng.integers(90, size=(4, 30)), np.array([np.inf, 0.5, 0.2, 0])
    truth, weight = rng.integers(3, size=30), rng.random(30)
    decided = (outcome.risk[stops] <= most_risk[:, None]) * weight
    answered, proba = np.eye(3)[outcome.label[stops]] * decided[..., None], outcome.proba[stops]
    twin = outcome.spent[stops] @ weight, outcome.loss[stops] @ weight, decided.sum(axis=1)
    twin += (answered * np.eye(3)[truth]).sum(axis=1), (answered * proba).sum(axis=1), weight @ proba
    for found, expected in zip(tally(outcome, stops, most_risk, truth, weight), twin, strict=True):
        np.testing.assert_allclose(found, expected)


def test_every_file_with_compiled_code_is_watched_by_the_cache():
    sources = [path.read_bytes() for path in Path(suffice.__file__).parent.rglob("*.py")]
    compiled_code = [text for text in sources if re.search(rb"(?m)^ *@(kernel|inner|inlined|method|intrinsic)$", text)]
    assert len(compiled_code) > 20
    assert set(compiled_code) <= set(compiled.kernel_sources())
