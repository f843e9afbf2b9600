"""Common rows and sort orders are not dependence. Repeated visits, rounded SMOTE rows and serial dates are."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from suffice import GaussianBayes, SufficeError, SufficeWarning
from suffice.training.dataset import read_training
from suffice.training.dependence import dependent_groups
from suffice.training.interpolated import without_interpolation
from suffice.training.sampling import set_aside


def detect_groups(values, y):
    with warnings.catch_warnings(action="ignore"):
        return dependent_groups(values, y, None)


def draw_oversampled_integers(rng, column_count):
    majority, minority = (rng.normal(0, 15, (row_count, column_count)).round() for row_count in (600, 50))
    start = rng.integers(50, size=550)
    end = cdist(minority, minority).argsort()[start, rng.integers(1, 6, 550)]
    synthetic = np.trunc(minority[start] + rng.random((550, 1)) * (minority[end] - minority[start]))
    return np.vstack([majority, minority, synthetic]), np.repeat([0, 1], 600)


@pytest.mark.parametrize("pattern_count", [1, 4])
def test_common_rows_are_on_both_sides_of_the_certification_split(pattern_count):
    rng = np.random.default_rng(0)
    values, y = rng.gamma(2, size=(1500, 7)), rng.integers(2, size=1500)
    values[:300] = (np.arange(300) % pattern_count)[:, None]
    order = rng.permutation(1500)
    _, certification = set_aside(read_training(values[order], y[order], None, None)[2], rng)
    assert np.mean(order[certification.rows.place] < 300) == pytest.approx(0.2, abs=0.06)


@pytest.mark.parametrize("original_count", [4, 40])
def test_copies_of_an_oversampled_class_stay_grouped(original_count):
    rng = np.random.default_rng(0)
    source = rng.permutation(np.r_[np.arange(400), 400 + rng.integers(original_count, size=400)])
    group = detect_groups(rng.normal(size=(440, 6))[source], (source >= 400) * 1)
    assert np.array_equal(pd.factorize(group)[0], pd.factorize(source)[0])


@pytest.mark.parametrize("keys", [[0], [1], [0, 2], [0, 1, 2], [2, 3], [3, 0, 4]])
@pytest.mark.parametrize("ascending", [True, False])
def test_sorted_independent_rows_have_no_groups(keys, ascending):
    rng = np.random.default_rng(0)
    category, factor = rng.integers(5, size=(2, 1500)), rng.normal(size=(1500, 1))
    table = pd.DataFrame(np.c_[category.T, 10 * (factor + category[:1].T % 2 + rng.normal(0, 0.4, (1500, 3)))])
    table[3] = table[3].round()
    table = table.sort_values(keys, ascending=ascending)
    assert detect_groups(table.to_numpy(), (factor[table.index, 0] > 0) * 1) is None


@pytest.mark.parametrize("period", [720, 24])
def test_drift_is_detected_in_a_table_sorted_by_time(period):
    rng = np.random.default_rng(0)
    values = np.column_stack([*np.divmod(np.arange(720), period), rng.normal(size=(720, 5)).cumsum(axis=0)])
    assert detect_groups(values, np.repeat(rng.integers(2, size=24), 30)).max() < 100


@pytest.mark.parametrize(("patient_count", "visit_count", "shared_count"), [(30, 20, 4), (150, 6, 5), (400, 2, 3)])
def test_shuffled_visits_are_grouped_if_they_share_a_class(patient_count, visit_count, shared_count):
    rng = np.random.default_rng(0)
    patient = rng.permutation(np.repeat(np.arange(patient_count), visit_count))
    shared = rng.normal(0, 12, (patient_count, shared_count)).round(1)[patient]
    values = np.c_[rng.normal(size=(patient.size, 5)), shared]
    group = detect_groups(values, rng.integers(2, size=patient_count)[patient])
    assert np.array_equal(pd.factorize(group)[0], pd.factorize(patient)[0])
    assert detect_groups(values, rng.integers(2, size=patient.size)) is None


@pytest.mark.parametrize("column_count", [6, 20])
def test_rounded_smote_rows_get_no_promise(column_count):
    values, y = draw_oversampled_integers(np.random.default_rng(0), column_count)
    with pytest.warns(SufficeWarning), pytest.raises(SufficeError, match=r"cannot be promised.*SMOTE.*certify_plan"):
        GaussianBayes(min_recall={1: 0.6}).fit(values, y)


@pytest.mark.parametrize("noise", [0.05, 0.3, 1])
@pytest.mark.parametrize("column_count", [4, 12])
def test_correlated_integer_columns_are_not_interpolation(noise, column_count):
    rng = np.random.default_rng(0)
    y = (rng.random(1500) < 0.3) * 1
    values = (8 * (1 + y[:, None]) * (rng.normal(size=(1500, 1)) + rng.normal(0, noise, (1500, column_count)))).round()
    assert without_interpolation(values, y) is values


def test_serial_date_is_unused_only_if_classes_come_in_runs_of_it():
    rng = np.random.default_rng(0)
    day = rng.integers(44_000, 44_400, 600)
    table, y = pd.DataFrame({"x": rng.normal(size=600), "collected": day}), (day // 100) % 2
    with pytest.warns(SufficeWarning, match="'collected' looks like serial dates"):
        assert GaussianBayes().fit(table, y).estimate_.accuracy < 0.6
    assert np.array_equal(read_training(table, rng.permutation(y), None, None)[2].values[:, 1], day)
