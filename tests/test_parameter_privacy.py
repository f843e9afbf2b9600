"""No fitted parameter equals, or can be solved for, the values of fewer than ten training rows."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from signal_samples import drifts, words

import suffice
from suffice import AutomatonClassifier, DAIDClassifier, EarlyClassifier, LinearClassifier, SequentialClassifier
from suffice.models.series.convolutions import Convolutions
from suffice.models.series.series import Series
from suffice.models.series.speech import Describer
from suffice.models.series.words_fit import main_word
from suffice.report.pictures import save_stages

pytestmark = pytest.mark.filterwarnings("ignore::suffice.SufficeWarning")
OUTLIER = 37.123456


def make_table(row_count=301, class_count=3, separation=1.0):
    """Continuous columns, an odd row count, a skewed last column, and an outlier in row 0."""
    rng = np.random.default_rng(0)
    y = np.arange(row_count) % class_count
    X = rng.normal(size=(row_count, 4)) + separation * y[:, None]
    X[:, 3] = np.exp(X[:, 3] / max(1, separation))
    X[0, 1] = OUTLIER
    return X, y


def collect_floats(root):
    """Return every finite float that pickling `root` writes."""
    arrays = []

    class Collector(pickle.Pickler):
        def persistent_id(self, item):
            if isinstance(item, float | np.floating | np.ndarray) and np.asarray(item).dtype.kind == "f":
                arrays.append(np.ravel(item))

    Collector(io.BytesIO()).dump(root)
    numbers = np.concatenate(arrays)
    return numbers[np.isfinite(numbers)]


def count_matches(stored, values, tolerance):
    """Return how many of `stored` are within `tolerance` of one of `values`."""
    return int((np.abs(np.ravel(stored)[:, None] - np.ravel(values)) <= tolerance).any(axis=1).sum())


def fit_evidence(kind, X, y):
    """Return the policy's parts, and the columns of `X` in its order."""
    policy = SequentialClassifier(evidence=kind, n_jobs=1).fit(X, y).plan_.policy
    return policy.parts, X[:, policy.features]


@pytest.mark.parametrize(
    "estimator",
    [AutomatonClassifier(), DAIDClassifier(), LinearClassifier(), LinearClassifier(method="perceptron")],
    ids=["automaton", "daid", "fisher", "perceptron"],
)
def test_full_model_holds_no_training_value(estimator):
    X, y = make_table()
    assert count_matches(collect_floats(estimator.fit(X, y).plan_.model), X, 1e-12) == 0


@pytest.mark.parametrize("kind", ["linear", "mixture", "network"])
def test_scaling_holds_no_training_value(kind):
    parts, X = fit_evidence(kind, *make_table())
    scaling = parts.evidence.scaling
    knee_offset = (scaling.knee * scaling.spread)[scaling.knee > 0]
    assert knee_offset.size
    assert count_matches(collect_floats(parts), X, 1e-12) == 0
    assert count_matches(knee_offset, np.abs(X - scaling.centre), 1e-12) == 0


def test_distilled_knots_are_not_training_values():
    X, y = make_table(61, class_count=2)
    parts, X = fit_evidence("distilled", X, y)
    # The teacher rounds scaled values to multiples of 1/1024.
    scaled = np.round(parts.evidence.scaling.scale_table(X) * 1024) / 1024
    for knots, column in zip(parts.evidence.knots, scaled.T, strict=True):
        knots = knots[np.isfinite(knots)]
        assert count_matches(knots, column, 1e-7) == 0
        assert np.sort(column)[:10].mean() - 1e-6 < knots.min() < knots.max() < np.sort(column)[-10:].mean() + 1e-6


def test_network_bins_hold_ten_rows_and_edges_are_not_midpoints():
    parts, X = fit_evidence("network", *make_table(101))
    for edges, column in zip(parts.evidence.edges, np.sort(parts.evidence.scaling.scale_table(X).T), strict=True):
        edges = edges[np.isfinite(edges)]
        assert edges.size >= 3
        assert np.bincount(np.searchsorted(edges, column)).min() >= 10
        assert count_matches(edges, (column[1:] + column[:-1]) / 2, 3e-7) == 0


def test_choice_cache_thresholds_do_not_interpolate_training_values():
    parts, X = fit_evidence("mixture", *make_table())
    thresholds = parts.order.cache.upper[np.isfinite(parts.order.cache.upper)]
    X = np.sort(X, axis=0)
    assert thresholds.size > 10
    assert count_matches(thresholds, X[:-1] + 0.47 * np.diff(X, axis=0), 1e-12) == 0


def test_perceptron_weights_are_not_one_row():
    rng = np.random.default_rng(0)
    y = np.arange(101) % 2
    X = rng.normal(size=(101, 30)) + 3 * y[:, None]
    plan = LinearClassifier(method="perceptron").fit(X, y).plan_
    standardised = ((X - X.mean(axis=0)) / X.std(axis=0))[:, plan.features]
    recovered = plan.model.slope[:, 1] * X.std(axis=0)[plan.features]
    distance = np.minimum(*(np.linalg.norm(standardised - sign * recovered, axis=1) for sign in (1, -1)))
    assert distance.min() > 1


def test_linear_model_has_no_weight_for_a_rare_category():
    X, y = make_table()
    codes = np.where(np.arange(y.size) < 3, 2, np.arange(y.size) % 2)
    table = pd.DataFrame(X, columns=list("abcd")).assign(code=codes)
    weights = LinearClassifier(categorical=["code"]).fit(table, y).plan_.model.table
    assert 1 <= np.count_nonzero(weights.any(axis=1)) <= 2


def test_daid_weights_are_not_the_verdicts_of_one_misclassified_row():
    X, y = make_table(class_count=2, separation=6)
    y[5] = 1 - y[5]
    weights = DAIDClassifier(hard=False).fit(X, y).plan_.model.weights
    assert np.array_equal(np.abs(weights), np.ones_like(weights))


def test_automaton_grid_limits_are_not_the_extreme_rows():
    X, y = make_table()
    X[1, 0] = -OUTLIER
    mapping = AutomatonClassifier(mapping=(0, 1), scale=10, sweeps=99).fit(X, y).plan_.model.mapping
    assert mapping.corner[0] > -5 * OUTLIER
    assert mapping.corner[1] + mapping.shape[1] < 5 * OUTLIER


def test_automaton_has_no_region_around_an_isolated_row():
    rng = np.random.default_rng(0)
    y = np.arange(200) % 2
    X = rng.uniform(1, 5, size=(200, 2)) + np.outer(y, [8, 0])
    X[1] = -1, 3  # of class 1, beyond class 0
    model = AutomatonClassifier(mapping=(0, 1), scale=5, sweeps=0).fit(X, y)
    assert np.flatnonzero(model.predict(X) != y).tolist() == [1]


def test_pickled_automaton_has_no_marks(tmp_path):
    X, y = make_table()
    model = AutomatonClassifier(grids="one").fit(X, y)
    pickled = pickle.dumps(model)
    assert model.marks_[0].cells.tobytes() not in pickled
    restored = pickle.loads(pickled)
    assert np.array_equal(restored.predict_proba(X), model.predict_proba(X))
    with pytest.raises(AttributeError, match="pickled"):
        _ = restored.marks_
    with pytest.raises(suffice.SufficeError, match="keeps no marks"):
        save_stages(restored, tmp_path)


def reconstruct_from_outline(reader, label):
    """Return the scaled case, flattened, that maximises class `label`'s sine and cosine terms in the last readout."""
    readout = reader.experts[1]
    outline = readout.source
    projection = outline.direction.reshape(-1, outline.direction.shape[2]) * outline.frequency[-1]
    linear, sine, cosine = np.split(readout.weight[-1, :, label].astype(float), 3)

    def compute_loss(case):
        angle = case @ projection
        gradient = projection @ (sine * np.cos(angle) - cosine * np.sin(angle))
        return -(sine @ np.sin(angle) + cosine @ np.cos(angle)), -gradient

    direction = np.linalg.lstsq(projection.T, linear)[0]
    direction *= np.sqrt(direction.size) / np.linalg.norm(direction)
    results = [minimize(compute_loss, norm * direction, jac=True, tol=1e-9) for norm in (0.3, 0.6, 1, 1.5)]
    return min(results, key=lambda result: result.fun).x


def reconstruct_training_set(reader, case_count, iterations=600):
    """Return scaled cases, flattened, whose outline features best span the readout's weights, by Adam from noise."""
    readout = reader.experts[1]
    direction, frequency = readout.source.direction, readout.source.frequency[:, None, None].astype(np.float32)
    cases = np.random.default_rng(0).normal(0, 0.3, (len(direction), case_count, direction.shape[1])).astype(np.float32)
    first_moment = second_moment = 0
    for iteration in range(iterations):
        progress = iteration / iterations
        angle = np.cumsum(cases @ direction, axis=0) * frequency
        features = np.concatenate([angle, np.sin(angle), np.cos(angle)], axis=2)
        std = features.std(axis=1, keepdims=True) + 1e-3
        standardised = (features - features.mean(axis=1, keepdims=True)) / std
        target = readout.weight * std.mT
        target /= np.linalg.norm(target, axis=(1, 2), keepdims=True)
        penalty = 77 * 0.003**progress * np.eye(case_count, dtype=np.float32)
        dual = np.linalg.solve(standardised @ standardised.mT + penalty, standardised @ target)
        linear, sine, cosine = np.split(dual @ (standardised.mT @ dual - target).mT / std, 3, axis=2)
        gradient = (linear + sine * np.cos(angle) - cosine * np.sin(angle)) * frequency
        gradient = np.cumsum(gradient[::-1], axis=0)[::-1] @ direction.mT
        first_moment = 0.9 * first_moment + 0.1 * gradient
        second_moment = 0.99 * second_moment + 0.01 * gradient**2
        step = first_moment / (np.sqrt(second_moment / (1 - 0.99 ** (iteration + 1))) + 1e-12)
        cases -= 0.1 * (1.05 - progress) * step
    return cases.transpose(1, 0, 2).reshape(case_count, -1)


def compute_chain_error(states, label, scaled_case, copies=1):
    """Return the least RMS distance from a state mean of class `label` to that of a run of the case's frames."""
    frames = states.framing.frames(Series.of([scaled_case])).values
    cumulative = np.cumsum(np.vstack([0 * frames[:1], frames]), axis=0)
    start, end = np.triu_indices(len(cumulative), 1)
    run_means = copies * (cumulative[end] - cumulative[start]) / (copies * (end - start) + 1)[:, None]
    dimensions, link_count = frames.shape[1], states.start.size
    state_means = []
    for state in range(label * link_count, (label + 1) * link_count):
        whiten = np.zeros((dimensions, dimensions))
        whiten[np.tril_indices(dimensions)] = states.whiten[:, state]
        state_means.append(np.linalg.solve(whiten, states.mean[:, state]))
    return cdist(state_means, run_means).min() / np.sqrt(dimensions)


def fit_series_reader(X, y):
    return EarlyClassifier(n_jobs=1).fit(X, y).plan_.fitted.reader


@pytest.mark.parametrize("copies", [1, 12])
def test_series_class_of_one_is_not_reconstructed(copies):
    X, y = drifts(60, steps=12)
    reader = fit_series_reader([*[X[0]] * copies, *X[1:]], ["z"] * copies + list(y[1:]))
    case = reader.scale.apply(X[0].T)
    assert compute_chain_error(reader.experts[2], 3, case, copies) > 0.1
    assert np.corrcoef(reconstruct_from_outline(reader, 3), case.ravel())[0, 1] < 0.92


def test_only_long_case_of_a_class_is_not_reconstructed():
    X, y = drifts(60, steps=12)
    cases = [
        case[:, :2] if label == "down" and index else case for index, (case, label) in enumerate(zip(X, y, strict=True))
    ]
    reader = fit_series_reader(cases, y)
    case = reader.scale.apply(X[0].T)
    assert compute_chain_error(reader.experts[2], 0, case) > 0.1
    assert np.corrcoef(reconstruct_from_outline(reader, 0), case.ravel())[0, 1] < 0.92


def test_ten_cases_reach_the_last_checkpoint():
    X, y = drifts(60, steps=70)
    reader = fit_series_reader([case[:, : 10 + index] for index, case in enumerate(X)], y)
    assert np.count_nonzero(10 + np.arange(60) >= reader.looks[-1]) == 10


def test_training_set_is_not_solved_from_the_readout():
    X, y = drifts(30, steps=12)
    reader = fit_series_reader(X, y)
    cases = np.array([reader.scale.apply(case.T).ravel() for case in X])
    nearest_distance = np.sort(cdist(cases, cases), axis=0)[1]
    assert (cdist(reconstruct_training_set(reader, 30), cases).min(axis=0) > nearest_distance / 2).all()


def test_convolution_biases_are_not_the_outputs_at_one_step():
    series = Series.of(list(np.random.default_rng(0).normal(size=(20, 8, 1)).astype(np.float32)))
    bank = Convolutions.drawn(series, np.random.default_rng(0))
    errors = []
    for step in range(8):
        pools = bank.begin(20)
        bank.advance(pools, series, np.arange(20), step, step + 1)
        errors.append(np.abs(pools[:, 2]).max(axis=1))  # the peak pool: each filter's output less its bias
    assert np.min(errors) > 0.1


def test_vocabulary_does_not_hold_the_only_clip_of_a_word(monkeypatch):
    monkeypatch.setattr("suffice.models.series.words_fit._COPIES", 0)  # so that the chain's means can be exact
    clips, y = words(36, rate=8000)
    selected = np.flatnonzero((y != "rise") | (np.arange(36) == 0))
    plan = EarlyClassifier(suffice.SpeechFrontEnd(8000)).fit([clips[index] for index in selected], y[selected]).plan_
    reader = plan.fitted.reader
    frames = Describer().frames(main_word(plan.front.bands(clips[:1])[0], plan.front.pause).bands)
    assert compute_chain_error(reader.vocabulary.states, 2, reader.scale.apply(frames)) > 0.1
