"""No saved or pickled plan holds a record of a row. Each attack here succeeds on a kept file of format 2."""

import functools
import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from models.keep import PRICES
from models.keep import table as create_table
from samples import blobs, fit_with_traces
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import suffice
from suffice.data.privacy import MIN_CELL_ROWS
from suffice.evaluation.paths import trace_rows
from suffice.plans.table import TablePlan
from suffice.storage.packed_arrays import ArrayReader

pytestmark = pytest.mark.filterwarnings("ignore::suffice.SufficeWarning")
KEPT = Path(__file__).parent / "models"
SEQUENTIAL_KINDS = ["mixture", "network", "linear", "distilled", "sprt", "bayes", "rounds", "imitation"]
OTHER_KINDS = ["dispersion", "fisher", "automaton", "daid", "signals/series", "signals/speech"]


def get_row_count(kind):
    """Of the training table of the kept files."""
    return 900 if kind == "imitation" else 150


@functools.cache
def fit_model(kind):
    """Return a model like the kept ones, and its training labels."""
    table, labels = create_table(get_row_count(kind), 0)
    if kind == "imitation":
        scores = table.a.fillna(0) + (table.c == "high")
        return suffice.imitate(scores, table, PRICES, threshold=1, agreement=0.9)
    if kind.startswith("signals"):
        noise, is_odd = np.random.default_rng(0).normal(size=(62, 400)), np.arange(62) % 2
        if kind.endswith("series"):
            return suffice.EarlyClassifier().fit(noise[:, :4] + 2 * is_odd[:, None], is_odd)
        clips = 0.1 * (noise + is_odd[:, None] * np.sin(np.arange(400)))
        return suffice.EarlyClassifier(suffice.SpeechFrontEnd(rate=8000)).fit(clips, is_odd)
    estimators = {
        "sprt": suffice.SPRTClassifier(PRICES),
        "bayes": suffice.GaussianBayes(PRICES),
        "dispersion": suffice.SPRTClassifier(PRICES, order="dispersion"),
        "rounds": suffice.SequentialClassifier(PRICES, max_rounds=2, evidence="linear"),
        "fisher": suffice.LinearClassifier(),
        "automaton": suffice.AutomatonClassifier(),
        "daid": suffice.DAIDClassifier(),
    }
    return estimators.get(
        kind, suffice.SequentialClassifier(PRICES, error=0.35, evidence=kind, gaps="not ordered")
    ).fit(table, labels)


def read_file_arrays(path):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    reader, arrays = ArrayReader(members, 2**31), []
    json.loads(
        members["plan.json"], object_hook=lambda node: arrays.append(reader.read(node)) if "array" in node else node
    )
    return arrays


def read_pickled_arrays(model):
    arrays = []

    class Collector(pickle.Pickler):
        def reducer_override(self, value):
            arrays.extend([value] if isinstance(value, np.ndarray) else [])
            return NotImplemented

    Collector(io.BytesIO()).dump(model)
    return arrays


def get_old_path(kind):
    directory, _, name = kind.rpartition("/")
    return KEPT / directory / f"v2-{name}.suffice"


def list_clean_sources(kind, directory):
    """Return the plan and the arrays of a new file, of a pickle after use, and of an old file that is saved again."""
    model = fit_model(kind)
    plan = getattr(model, "plan_", model)
    if isinstance(plan, TablePlan):
        suffice.assess(plan.at(budget=1.6))  # fills the caches
    suffice.save(model, directory / "new")
    suffice.save(suffice.load(get_old_path(kind)), directory / "upgraded")
    return [
        (plan, read_file_arrays(directory / "new")),
        (plan, read_pickled_arrays(model)),
        (suffice.load(directory / "upgraded"), read_file_arrays(directory / "upgraded")),
    ]


def find_stored_rows(plan, arrays, values, order=-1):
    """Return the first numeric column that each row acquires, and whether its next probabilities are stored.

    With `order=1`, the last such column.
    """
    trace = trace_rows(plan, values, np.zeros(len(values), np.int64))
    with np.errstate(over="ignore"):
        numbers = np.concatenate([array.ravel().astype(np.float32) for array in arrays if array.dtype.kind == "f"])
    pairs = set(zip(numbers[:-1].tolist(), numbers[1:].tolist(), strict=True))
    column, is_stored = np.zeros(len(values), np.int64), np.zeros(len(values), bool)
    for state in np.flatnonzero(np.isin(trace.feature, np.flatnonzero(plan.columns.levels == 0)))[::order]:
        proba, row = trace.belief[state + 1], trace.row[state]
        column[row], is_stored[row] = trace.feature[state], tuple(proba.tolist()) in pairs and proba.min() > 1e-3
    return column, is_stored


def encode_rows(plan, row_count, seed):
    return plan.columns.values_of(create_table(row_count, seed)[0], np.arange(3))


def compute_membership_auc(plan, arrays, row_count):
    """Non-members are moved off the table's two decimals, or they would share values with members."""
    members, others = encode_rows(plan, row_count, 0), encode_rows(plan, row_count, 5) + np.array([0.003, 0.003, 0])
    first, last = (find_stored_rows(plan, arrays, np.vstack([members, others]), order)[1] for order in (-1, 1))
    return roc_auc_score(np.repeat([1, 0], row_count), first.astype(int) + last)


def count_reconstructed_values(plan, arrays, row_count):
    """Search a grid for cases whose probabilities are stored, and count those whose values a training row has."""
    candidates = np.array([(value, value, code) for value in np.arange(-500, 700) / 100 for code in (0, 1)])
    columns, is_stored = find_stored_rows(plan, arrays, candidates)
    members = encode_rows(plan, row_count, 0)
    return sum(
        (members[:, [column, 2]] == candidate[[column, 2]]).all(axis=1).any()
        for candidate, column in zip(candidates[is_stored], columns[is_stored], strict=True)
    )


def count_label_lists(plan, arrays):
    """Count the arrays from which each held-out row's class can be read."""
    class_counts = plan.frontier.class_counts
    lists = (array for array in arrays if array.shape == (class_counts.sum(),) and array.dtype.kind in "iu")
    return sum(np.array_equal(np.bincount(array.clip(0)), class_counts) for array in lists)


@pytest.mark.parametrize("kind", SEQUENTIAL_KINDS)
def test_membership_is_at_chance(kind, tmp_path):
    row_count, old_path = get_row_count(kind), get_old_path(kind)
    assert compute_membership_auc(suffice.load(old_path), read_file_arrays(old_path), row_count) > 0.6
    for plan, arrays in list_clean_sources(kind, tmp_path):
        assert compute_membership_auc(plan, arrays, row_count) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("kind", SEQUENTIAL_KINDS)
def test_no_training_value_is_reconstructed(kind, tmp_path):
    row_count, old_path = get_row_count(kind), get_old_path(kind)
    assert count_reconstructed_values(suffice.load(old_path), read_file_arrays(old_path), row_count) > 30
    for plan, arrays in list_clean_sources(kind, tmp_path):
        assert count_reconstructed_values(plan, arrays, row_count) == 0


@pytest.mark.parametrize("kind", SEQUENTIAL_KINDS + OTHER_KINDS)
def test_no_rows_class_is_stored(kind, tmp_path):
    old_path = get_old_path(kind)
    assert count_label_lists(suffice.load(old_path), read_file_arrays(old_path)) > 0
    for plan, arrays in list_clean_sources(kind, tmp_path):
        assert count_label_lists(plan, arrays) == 0


def test_a_pickled_model_with_the_users_estimator_holds_no_rows():
    table, labels = blobs(401, 3, 2)
    estimator = make_pipeline(SimpleImputer(), LogisticRegression())
    model = suffice.SequentialClassifier(estimator=estimator, evidence="linear").fit(table, labels)
    arrays = read_pickled_arrays(model)
    assert count_label_lists(model.plan_, arrays) == 0
    assert not find_stored_rows(model.plan_, arrays, table.to_numpy())[1].any()
    restored = pickle.loads(pickle.dumps(model)).at(mistake_costs=[[0, 90], [10, 0]])
    new_table, new_labels = blobs(5000, 3, 2, seed=1)
    assert restored.score(new_table, new_labels) == pytest.approx(restored.estimate_.accuracy, abs=0.05)


@pytest.mark.parametrize("class_counts", [(200, 200), (300, 12, 4), (25,) * 20, (8, 8)])
def test_every_cell_and_step_of_the_frontier_has_ten_rows(class_counts):
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(len(class_counts)), class_counts)
    table = pd.DataFrame(rng.normal(size=(labels.size, 12)) + rng.normal(size=(len(class_counts), 12))[labels])
    estimator = suffice.SequentialClassifier(evidence="linear")
    trial = fit_with_traces(estimator, table, labels).frontier.trials[0]
    statistics, outcomes = estimator.plan_.frontier.policies[0], estimator.plan_.counted_statistics.outcomes
    model = statistics.path_model
    assert (model.terminal_count + model.successor_counts.sum(axis=1)).min() >= MIN_CELL_ROWS
    assert min(outcomes.bin_counts.sum(axis=1).min(), outcomes.cost_counts.min()) >= MIN_CELL_ROWS
    exact = statistics.exact_curves[0]
    continuations = trial.held_out.continuations(exact.decision_loss.stopping_of(trial.policy.stopping), np.inf)
    changed_rows = np.count_nonzero(
        np.diff(trial.held_out.stops(continuations, exact.curve.thresholds), axis=0), axis=1
    )
    assert changed_rows.min() >= MIN_CELL_ROWS


@pytest.mark.parametrize("certify", [False, True])
def test_a_file_hardly_grows_with_the_rows(certify, tmp_path):
    byte_counts = []
    for row_count in (1500, 15_000):
        suffice.save(
            suffice.SequentialClassifier(evidence="linear", certify=certify).fit(*blobs(row_count, 8)),
            tmp_path / "model",
        )
        byte_counts.append(sum(array.nbytes for array in read_file_arrays(tmp_path / "model")))
    assert byte_counts[1] < 1.4 * byte_counts[0]
