"""The 1970 system with known densities, against plain twins, theory and simulation."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numba import njit
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from suffice import Closing, GaussianBayes, SPRTClassifier, SufficeError, Wald
from suffice.data.prices import cost_model_of
from suffice.engine.policy import Policy
from suffice.plans.decision_policy import Block
from suffice.training.induction import best_bounds
from suffice.training.rankings import by_divergence


def gaussians(classes, features, seed=0, apart=0.6):
    rng = np.random.default_rng(seed)
    mixing = rng.normal(size=(classes, features, features)) * 0.15 + rng.normal(size=(features, features)) * 0.4
    return rng.normal(size=(classes, features)) * apart, mixing @ mixing.transpose(0, 2, 1) + np.eye(features)


def draw(means, covariances, each, seed=1):
    rng = np.random.default_rng(seed)
    values = [rng.multivariate_normal(*own, size=each) for own in zip(means, covariances, strict=True)]
    return np.concatenate(values), np.repeat(np.arange(len(means)), each)


def log_densities(means, covariances, values, known):
    each = zip(means, covariances, strict=True)
    return np.column_stack(
        [multivariate_normal(m[known], c[np.ix_(known, known)]).logpdf(values[:, known]) for m, c in each]
    )


def plain_test(means, covariances, values, lower, upper):
    """Each row's label, count of features and whether it crossed, for bounds on ln(p1 / p0) after each step."""
    steps = values.shape[1]
    ratio = np.column_stack(
        [np.diff(log_densities(means, covariances, values, np.arange(n + 1))) for n in range(steps)]
    )
    crossed = (ratio >= upper) | (ratio <= lower)
    stop = np.where(crossed.any(axis=1), crossed.argmax(axis=1), steps - 1)
    return (ratio[np.arange(len(values)), stop] > 0).astype(int), stop + 1, crossed.any(axis=1)


def walk(steps, boundary, apart=1.0, **settings):
    """Independent features, each of which adds `apart` times its value to the log ratio."""
    means = np.outer([-apart / 2, apart / 2], np.ones(steps))
    return SPRTClassifier.from_densities(means, np.eye(steps), order="given", boundary=boundary, **settings)


def test_the_log_ratio_after_every_step_matches_scipy():
    means, covariances = gaussians(3, 7)
    values, prior = draw(means, covariances, 20)[0], np.array([0.5, 0.3, 0.2])
    for steps in range(1, 8):
        model = GaussianBayes.from_densities(means, covariances, prior, order=list(range(steps)))
        expected = log_densities(means, covariances, values, np.arange(steps)) + np.log(prior)
        expected -= logsumexp(expected, axis=1, keepdims=True)
        assert np.allclose(np.log(model.predict_proba(values)), expected, rtol=0, atol=1e-10)


def test_any_features_in_any_order_match_scipy():
    means, covariances = gaussians(3, 7)
    model, rng = GaussianBayes.from_densities(means, covariances, order="given"), np.random.default_rng(0)
    evidence, belief = model.plan_.policy.parts.evidence, np.empty(3)

    @njit
    def after(evidence, work, features, row, belief):
        evidence.reset(work)
        for feature in features:
            evidence.observe(work, feature, row[feature])
        evidence.believe(work, belief)

    for row in draw(means, covariances, 15)[0]:
        start = rng.integers(5)
        known = np.append(np.arange(start), start + rng.permutation(7 - start))[: rng.integers(1, 8)]
        expected = log_densities(means, covariances, row[None], known)[0]
        after(evidence, evidence.workspace(), known, row, belief)
        gapped = model.predict_proba([np.where(np.isin(np.arange(7), known), row, np.nan)])[0]
        assert np.allclose(np.log([belief, gapped]), expected - logsumexp(expected), rtol=0, atol=1e-10)


@pytest.mark.parametrize("r", [None, 1, 0.5, 0.25])
def test_decisions_match_a_plain_test(r):
    means, covariances = gaussians(2, 8)
    values = draw(means, covariances, 300)[0]
    closing = np.append(3 * (1 - np.arange(1, 8) / 8) ** (r or 0), np.inf)
    lower, upper = (-closing, closing) if r else (np.log(0.1 / 0.99), np.log(0.9 / 0.01))
    model = SPRTClassifier.from_densities(
        means, covariances, order="given", boundary=Closing(3, r) if r else Wald(0.01, 0.1)
    )
    label, count, crossed = plain_test(means, covariances, values, lower, upper)
    decided = model.decide(values)
    assert 0 < crossed.mean() < 1
    assert np.array_equal(decided.label, label)
    assert np.array_equal(model.predict(values), label)
    assert np.array_equal(decided.cost, count)
    assert np.array_equal(decided.reason, np.where(crossed, "settled", "exhausted"))
    assert np.allclose(
        model.boundary_, np.nan_to_num(np.column_stack([-lower * np.ones(8), upper * np.ones(8)]), posinf=0)
    )


@pytest.mark.parametrize("make", [GaussianBayes, SPRTClassifier, lambda: SPRTClassifier(boundary=Wald(0.01, 0.2))])
def test_rows_side_by_side_get_the_loops_outcome(make):
    values, truth = draw(*gaussians(5, 9), 150)
    prices = {
        "feature": [f"x{n}" for n in range(9)],
        "cost": np.arange(1, 10),
        "group": list("aabbbcccc"),
        "group_cost": 2,
    }
    model = make().set_params(prices=pd.DataFrame(prices)).fit(values, truth)
    values[np.random.default_rng(0).random(values.shape) < 0.03] = np.nan
    for plan in (model.plan_, model.plan_.at(budget=15), model.plan_.at(class_prior=[0.6, 0.1, 0.1, 0.1, 0.1])):
        own, fast = plan.policy, plan.decide(values)
        looped = Policy(own.name, own.features, own.classes, own.parts).decide(
            values[:, own.features].copy(order="C"), plan.decision_policy.parts, 1
        )
        expected = plan.decision_policy.conclude(len(values), [Block(slice(None), values[:, own.features], looped)])
        label, proba, reason = expected.label, expected.proba, expected.reason
        assert np.allclose(fast.proba, proba, rtol=1e-9, atol=0)
        assert np.array_equal(fast.measured[:, own.features], looped.measured)
        assert np.array_equal(fast.cost, looped.cost)
        assert np.array_equal(fast.reason, reason)
        assert np.array_equal(replace(plan, n_jobs=2).predict(values), label)


def test_close_calls_get_the_label_of_double_precision():
    covariance = 1e-6 * np.eye(12) + 1
    model = GaussianBayes.from_densities([np.zeros(12), np.linspace(-1e-3, 1e-3, 12)], covariance)
    rng = np.random.default_rng(0)
    aside = rng.normal(size=(500, 1)) * 3 + np.linspace(-5e-4, 5e-4, 12) * (1 + rng.normal(size=(500, 1)) * 1e-5)
    proba = model.predict_proba(aside)
    assert np.abs(proba - 0.5).max() < 1e-3
    assert np.array_equal(model.predict(aside), proba.argmax(axis=1))


def test_a_far_out_point_and_a_tie():
    for make in (GaussianBayes.from_densities, lambda *given: SPRTClassifier.from_densities(*given, boundary=Wald())):
        model = make([0, 2], [1, 1])
        far, tie, farthest = model.predict_proba([[100], [1], [1e308]])
        assert np.log(far[1] / far[0]) == pytest.approx(198, abs=1e-9)
        assert tie.tolist() == [0.5, 0.5]
        assert farthest.sum() == pytest.approx(1)
        assert model.predict([[100], [1]]).tolist() == [1, 0]


class TestStoppingAndCost:
    wald = Wald(alpha=0.01, beta=0.10)

    def test_the_bounds_are_not_swapped(self):
        assert (self.wald.upper, self.wald.lower) == pytest.approx((4.500, -2.293), abs=5e-4)
        decided = walk(2, self.wald).decide([[4.4, 0], [4.6, 0], [-2.2, 0], [-2.4, 0]])
        assert decided.cost.tolist() == [2, 1, 2, 1]

    def test_a_crossing_is_final(self):
        decided = walk(3, self.wald).decide([[3, 2, -9]])
        assert (decided.label[0], decided.cost[0], decided.reason[0]) == (1, 2, "settled")
        assert decided.measured.tolist() == [[True, True, False]]

    @pytest.mark.parametrize("limit", [{}, {"max_cost": 9}], ids=["side by side", "loop"])
    def test_exactly_on_a_bound_stops(self, limit):
        on_it = np.array([[self.wald.upper, 0, 0], [self.wald.lower, 0, 0], [2, self.wald.upper - 2, 0]])
        model = walk(3, self.wald).at(**limit)
        assert model.decide(on_it).cost.tolist() == [1, 1, 2]
        assert model.decide(on_it * (1 - 1e-9)).cost.tolist() == [3, 3, 3]

    def test_running_out_is_no_crossing(self):
        decided = walk(2, self.wald).decide([[1, -0.5], [1, 3.4], [1, np.nan], [1, 4]])
        assert decided.reason.tolist() == ["exhausted", "exhausted", "exhausted", "settled"]
        assert walk(2, Closing(3)).decide([[1, 50]]).reason.tolist() == ["exhausted"]

    def test_a_shared_fee_is_charged_once(self):
        prices = pd.DataFrame({"feature": ["x0", "x1"], "cost": 1, "group": "blood", "group_cost": 5})
        assert walk(2, self.wald, prices=prices).decide([[9, 0], [0, 9], [np.nan, 9]]).cost.tolist() == [6, 7, 6]


def test_a_live_case_shows_each_features_gain():
    means, covariances = gaussians(2, 4)
    case = SPRTClassifier.from_densities(means, covariances, order="given", boundary=Wald(1e-6, 1e-6)).start(
        {"x2": 0.3}
    )
    belief, rest = case.decision.proba, [0, 1, 3]
    slope = np.array([own[rest, 2] / own[2, 2] for own in covariances])
    mean = np.array(means)[:, rest] + slope * (0.3 - np.array(means)[:, [2]])
    variance = np.array([own[rest, rest] for own in covariances]) - slope * np.array(covariances)[:, 2, rest]
    bits = (np.log2(belief @ (variance + (mean - belief @ mean) ** 2)) - belief @ np.log2(variance)) / 2
    shown = {option.feature: option.gain for option in case.options()}
    assert [shown[f"x{own}"] for own in rest] == pytest.approx(np.minimum(bits, -belief @ np.log2(belief)), abs=1e-4)


def test_wrong_crossings_stay_within_walds_bounds():
    means, covariances = gaussians(2, 10, apart=1.1)
    values, truth = draw(means, covariances, 40_000)
    decided = SPRTClassifier.from_densities(means, covariances, boundary=Wald(0.02, 0.1)).decide(values)
    crossed, wrong = decided.reason == "settled", decided.label != truth
    assert 0.02 < np.mean(~crossed) < 0.5
    assert 0 < np.mean((crossed & wrong)[truth == 0]) <= 0.02 / (1 - 0.1)
    assert 0 < np.mean((crossed & wrong)[truth == 1]) <= 0.1 / (1 - 0.02)
    assert wrong[~crossed].mean() > 3 * wrong[crossed].mean()


def test_a_stated_boundary_is_on_the_likelihood_and_never_contradicts_the_label():
    model = SPRTClassifier.from_densities(
        [[-0.5] * 3, [0.5] * 3], np.eye(3), [0.99, 0.01], order="given", boundary=Wald()
    )
    decided = model.decide([[-2, -2, 0], [3.5, 2, 0]])
    assert (decided.label.tolist(), decided.cost.tolist()) == ([0, 1], [2, 2])


@pytest.mark.parametrize("r", [1, 0.5, 0.25])
def test_chien_and_fus_heights_hold_in_simulation(r):
    """They neglect the overshoot, so the steps are small."""
    steps, apart = 150, 0.4
    values = np.random.default_rng(0).normal(apart / 2, 1, (6000, steps))
    closing = Closing.expecting(30, steps, r, drift=apart**2 / 2)
    decided = walk(steps, closing, apart).decide(values)
    assert decided.cost.mean() == pytest.approx(30, rel=0.15)
    # The overshoot of a Gaussian walk adds about 0.583 of a step's spread to the height (Siegmund, 1985).
    error = np.mean(decided.label == 0)
    height = Closing.expecting(decided.cost.mean(), steps, r, error=error).height
    assert height == pytest.approx(closing.height + 0.583 * apart, rel=0.07)


def test_backward_induction_finds_the_best_bounds_for_two_stages():
    rng = np.random.default_rng(0)
    ratio, now, rates = rng.random((9, 3)), rng.random((9, 3)), np.array([0.01, 0.1])
    now[:, 0] = 5  # no row should stop at once, so the later bound is chosen for the very rows that reach it

    def total(first, second, rate):
        stop = np.where(ratio[:, 0] >= first, 0, np.where(ratio[:, 1] >= second, 1, 2))
        return np.sum(now[np.arange(9), stop] + rate * np.array([0, 2, 3])[stop])

    for bounds, rate in zip(best_bounds(ratio, now, np.array([7, 2, 1]), rates).T, rates, strict=True):
        assert total(*bounds, rate) == pytest.approx(
            min(total(*own, rate) for own in product([0, 1], [*ratio[:, 1], 2]))
        )


def test_the_induced_shape_beats_the_papers_when_features_fade():
    means = np.outer([0, 1], 1.5 * 0.6 ** np.arange(14))
    values = draw(means, [np.eye(14)] * 2, 20_000)[0]

    def total(boundary):
        model = SPRTClassifier.from_densities(means, np.eye(14), boundary=boundary, mistake_costs=[[0, 100], [100, 0]])
        decided = model.decide(values)
        return np.mean(decided.cost + 100 * (1 - decided.proba.max(axis=1)))

    assert total("induction") < min(total(Closing(r=r)) for r in (1, 0.5, 0.25))


@pytest.mark.parametrize("classes", [2, 4])
def test_the_divergence_order_matches_an_inverse_for_each_subset(classes):
    (means, covariances), price = gaussians(classes, 9, seed=3), np.random.default_rng(0).uniform(1, 3, 9)
    average, prior = covariances.mean(axis=0), np.arange(1.0, classes + 1)

    def log_bound(kept):
        inverse, pairs = np.linalg.inv(average[np.ix_(kept, kept)]), zip(*np.triu_indices(classes, 1), strict=True)
        apart = [(np.sqrt(prior[a] * prior[b]), (means[a] - means[b])[kept]) for a, b in pairs]
        return np.log(sum(weight * np.exp(-d @ inverse @ d / 8) for weight, d in apart))

    left, dropped = list(range(9)), []
    while len(left) > 1:
        dropped.append(min(left, key=lambda f: (log_bound([g for g in left if g != f]) - log_bound(left)) / price[f]))
        left.remove(dropped[-1])
    assert (
        by_divergence(means, average, prior, cost_model_of(price, list("abcdefghi"))).tolist() == left + dropped[::-1]
    )


def test_ordering_256_features_takes_one_inverse(monkeypatch):
    calls, invert = [], np.linalg.inv
    monkeypatch.setattr(np.linalg, "inv", lambda matrix: calls.append(1) or invert(matrix))
    strength = np.random.default_rng(0).permutation(256) + 1.0
    order = by_divergence(np.outer([0, 1], strength), np.eye(256), np.ones(2), cost_model_of(None, [""] * 256))
    assert np.array_equal(order, np.argsort(-strength))
    assert len(calls) == 1


def test_dispersion_tests_components_and_pays_for_every_feature():
    means, covariances = gaussians(2, 6, apart=1.2)
    values, apart = draw(means, covariances, 200)[0], means[1] - means[0]
    axes = np.linalg.eigh(covariances.mean(axis=0) + np.outer(apart, apart) / 4)[1].T[::-1][:4]
    bound = np.log(19)
    label, count, crossed = plain_test(means @ axes.T, axes @ covariances @ axes.T, values @ axes.T, -bound, bound)
    model = SPRTClassifier.from_densities(means, covariances, order="dispersion", boundary=Wald(), truncate=4)
    decided = model.decide(values)
    assert 0 < crossed.mean() < 1
    assert (decided.cost == 6).all()
    assert np.array_equal(decided.label, label)
    assert np.array_equal(model.count_components(values), count)
    assert np.array_equal(decided.reason == "settled", crossed)
    values[:, 2] = np.nan
    assert not model.count_components(values).any()
    assert np.allclose(
        model.predict_proba(values), GaussianBayes.from_densities(means, covariances).predict_proba(values)
    )


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Wald(0, 0.1), "alpha is 0"),
        (lambda: Wald(0.6, 0.5), "sum to 1"),
        (lambda: Closing(-1), "height is -1"),
        (lambda: Closing(1, r="x"), "r is 'x'"),
        (lambda: Closing.expecting(5, 20), "error= and drift="),
        (lambda: Closing.expecting(30, 20, error=0.1), "expected is 30"),
        (lambda: GaussianBayes.from_densities([[0, 0], [1, 1]], np.eye(3)), "features x features"),
        (lambda: GaussianBayes.from_densities([[0, 0], [1, 1]], np.ones((2, 2))), "positive definite"),
        (lambda: GaussianBayes.from_densities([0, 1], 1, [0.5, 0.9]), "sum to 1"),
        (lambda: GaussianBayes.from_densities([0, 1], 1, classes=["a", "a"]), "different labels"),
    ],
)
def test_bad_numbers_are_refused(attempt, message):
    with pytest.raises(SufficeError, match=message):
        attempt()
