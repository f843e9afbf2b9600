"""The kernels of the teacher, the distilled evidence and its rule, each beside a plain twin."""

from types import SimpleNamespace

import numpy as np
import pytest
from numba import njit
from samples import loans
from scipy.special import expit
from test_kernels import _observe

from suffice.engine.evidence.scaling import fit_scaling
from suffice.engine.stopping.protocol import continuations_of
from suffice.engine.stopping.risk_rule import RiskRule
from suffice.goals.auc import areas
from suffice.training.evidence import distilled
from suffice.training.evidence.distilled_kernels import Examples, Walks, add_slopes
from suffice.training.teacher import boosting
from suffice.training.teacher.blend import teach
from suffice.training.teacher.encoding import BINS

FEATURES = 11


@pytest.fixture(scope="module")
def taught():
    table, labels, _ = loans(1500, features=FEATURES, share=-1)
    values, truth, rng = table.drop(columns="region").to_numpy(), (labels == "bad") * 1, np.random.default_rng(0)
    scaling = fit_scaling(values, truth, np.zeros(FEATURES, int))
    scaled = scaling.scale_table(values).astype(np.float32)
    lesson = teach(scaled, truth, truth, np.arange(1500), np.zeros(FEATURES, bool), 1.0, rng)
    student = distilled.distil(lesson, scaling, np.ones(FEATURES), 0.2, distilled.COARSE, rng)
    return SimpleNamespace(values=values, scaled=scaled, truth=truth, lesson=lesson, student=student)


def plain_state(student, weights, scaled, known):
    """The risk, and each feature's expected squared change in log-odds."""
    seen, total = np.zeros(FEATURES), weights.start.astype(float)
    for feature in known:
        own = slice(*student.first_knot[feature : feature + 2])
        knots = student.knots[feature, : own.stop - own.start]
        seen[feature] = np.interp(scaled[feature], knots, student.transform[own])
        total += [np.interp(scaled[feature], knots, column) for column in weights.table[own].T]
    covariance, pull = student.covariance[:, :FEATURES].astype(float), student.pull[:FEATURES].astype(float)
    inverse = np.linalg.inv(covariance[np.ix_(known, known)])
    moved = pull[known] @ inverse @ seen[known]
    variance = student.score[1] - pull[known] @ inverse @ pull[known]
    left = pull - covariance[:, known] @ inverse @ pull[known]
    spread = np.diag(covariance - covariance[:, known] @ inverse @ covariance[known]).clip(1e-4)
    for_odds, for_gains = np.split(np.maximum(total + moved * weights.from_mean, 0), [weights.to_odds.size])
    risk = expit((student.score[0] + moved) / np.sqrt(1 + np.pi / 8 * variance) + for_odds @ weights.to_odds)
    factor = np.exp(np.append(for_gains, 1) @ weights.to_gain[:, :FEATURES])
    return risk, (left**2 / spread + 0.01 / FEATURES * student.score[1]) * factor


@pytest.mark.parametrize("count", [1, 4, 10])
def test_belief_and_gains(taught, count):
    student, rng = taught.student, np.random.default_rng(count)
    for row in range(10):
        known, belief, gain = rng.permutation(FEATURES)[:count], np.empty(2), np.empty(FEATURES, np.float32)
        _observe(student, student.workspace(), taught.values[row], known, np.empty((0, 2), np.float32), belief, gain)
        risk, change = plain_state(student, student.weights, taught.scaled[row], known)
        np.testing.assert_allclose(belief, [1 - risk, risk], atol=1e-4)
        np.testing.assert_allclose(np.delete(gain, known), np.delete(risk * (1 - risk) / 2 * change, known), rtol=5e-3)


@njit
def _add_slopes(*arguments):
    add_slopes(*arguments, 0, 0)


def test_the_slopes_are_those_of_the_losses(taught):
    student, scaled, steps = taught.student, taught.scaled[3], 4
    knots = [own[np.isfinite(own)] for own in student.knots]
    one = np.ones(FEATURES, np.float32)
    examples = Examples(*distilled._places(scaled[None], knots, student.first_knot), one[:1] * 0.3, one[:1], one)
    walks = Walks(np.array([[0]]), np.array([[steps]]), np.array([[12345]]), np.zeros(1), 1e-9, 0.0, 1, 0.0)
    shapes = [own.shape for own in student.weights]
    values = np.concatenate([own.ravel() for own in student.weights]).astype(float)
    scratch = distilled._scratch(values.astype(np.float32), shapes, FEATURES)
    _add_slopes(student, student.workspace(), examples, walks, scratch)
    path = scratch.taken[:steps]

    def loss(values):
        total = 0.0
        for step in range(steps + 1):
            risk, change = plain_state(student, distilled._views(values, shapes), scaled, path[:step])
            total -= 0.3 * np.log(risk) + 0.7 * np.log(1 - risk)
            before, expected = plain_state(student, student.weights, scaled, path[:step])
            others = np.delete(np.arange(FEATURES), path[:step]) if step < steps else ()
            assert step == steps or others[expected[others].argmax()] == path[step]
            for feature in others:
                after = plain_state(student, student.weights, scaled, np.append(path[:step], feature))[0]
                middle = (after + 2 * before) / 3
                gained = (after - before) ** 2 / (middle * (1 - middle))
                poisson = before * (1 - before) * change[feature] - gained * np.log(change[feature])
                total += poisson / np.sqrt(expected[feature] + 1e-6)
        return total

    for direction in np.random.default_rng(0).normal(size=(3, values.size)):
        expected = (loss(values + 1e-6 * direction) - loss(values - 1e-6 * direction)) / 2e-6
        assert scratch.slope @ direction == pytest.approx(expected, rel=0.02, abs=1e-3)


def test_the_teacher_is_calibrated_and_near_the_true_risk(taught):
    lesson = taught.lesson
    values = lesson.scaled * taught.student.scaling.spread + taught.student.scaling.centre
    odds = -1.1 + 0.7 * values[:, 0] + 0.5 * np.abs(values[:, 1]) - 0.4 * values[:, 2] + 0.25 * values[:, 3:6].sum(1)
    assert np.average(expit(lesson.score), weights=lesson.weight) == pytest.approx(taught.truth.mean(), abs=1e-3)
    assert np.abs(expit(lesson.score) - expit(odds)).mean() < 0.05


def test_boosted_trees():
    rng = np.random.default_rng(0)
    bins, categorical = rng.integers(BINS, size=(4, 300), dtype=np.uint8), np.array([False, True, False, False])
    bins[1] %= 5
    labels = ((bins[0] > 12) ^ (bins[1] == 2) ^ (rng.random(300) < 0.1)) * 1
    settings = boosting.BoostSettings(3, 0.3, 2.0, 1.0, 1, 0)
    shuffled, starts = np.tile(rng.permutation(200), 2), rng.integers(200, size=5)
    choices = rng.integers(4, size=(5, 3, 3))
    score, twin = np.zeros(300, np.float32), np.zeros(300)
    scratch = boosting._scratch(300, 100, settings.depth)
    boosting._add_trees(bins, categorical, labels, shuffled, starts, choices, 0 * choices, settings, scratch, score)
    for start, levels in zip(starts, choices, strict=True):
        rows, leaf = shuffled[start : start + 100], np.zeros(300, int)
        slope, weight = (labels - expit(twin))[rows], (expit(twin) * expit(-twin))[rows]

        def fit(leaf, rows=rows, slope=slope, weight=weight):
            slopes = np.bincount(leaf[rows], slope, 8)
            return slopes, slopes / (np.bincount(leaf[rows], weight, 8) + 2)

        for tried in levels:
            sides = (bins[own] == cut if categorical[own] else bins[own] <= cut for own in tried for cut in range(BINS))
            leaf = max((2 * leaf + side for side in sides), key=lambda leaf: round(np.dot(*fit(leaf)), 5))
        twin += 0.3 * fit(leaf)[1][leaf]
    np.testing.assert_allclose(score, twin, atol=1e-3)


def test_areas_and_each_rows_influence():
    rng = np.random.default_rng(0)
    score, stops, membership = rng.integers(9, size=90) / 8, rng.integers(90, size=(3, 40)), rng.random((40, 2))
    influence = np.zeros(stops.shape)
    area = areas(np.column_stack([1 - score, score]), stops, membership, influence)
    outside, inside = (membership / membership.sum(axis=0)).T
    for own, found, parts in zip(score[stops], area, influence, strict=True):
        wins = (np.sign(own[:, None] - own) + 1) / 2
        assert found == pytest.approx(inside @ wins @ outside)
        np.testing.assert_allclose(
            parts, inside * (wins @ outside - found) + outside * (inside @ wins - found), atol=1e-12
        )


@pytest.mark.parametrize("ranking", [0, 0.5, 1])
def test_the_risk_rule(ranking):
    odds = np.random.default_rng(0).normal(-2, 1.5, 500)
    belief = expit(np.outer(odds, [-1, 1]))
    rule = RiskRule.of(belief).with_loss(np.array([[0, 1], [9, 0.0]]), ranking)
    grid, apart = np.linspace(-10, 10, rule.density.size), np.abs(odds + np.log(9))
    assert np.trapezoid(rule.density, grid) == pytest.approx(1 / belief.mean(axis=0).prod(), rel=0.01)
    weight = ranking * np.interp(odds, grid, rule.density) + (1 - ranking) * np.exp(-apart / rule.reach) / (apart + 0.1)
    np.testing.assert_allclose(continuations_of(rule, belief, 0.02, 3), 0.02 * weight, rtol=2e-3)
