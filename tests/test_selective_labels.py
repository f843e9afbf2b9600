"""A refit on a log in which the plan's answer decides which cases get a label."""

import warnings

import numpy as np
import pandas as pd
import pytest
from samples import blobs

from suffice import SequentialClassifier, SufficeError, SufficeWarning
from suffice.training.logs import logged_cases


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    """Return a log, all its labels, and a uniform draw for each row."""
    path = tmp_path_factory.mktemp("logs") / "log.csv"
    table, labels = blobs(12_000, 4, 2, apart=1.0, seed=1)
    model = SequentialClassifier(evidence="linear", audit=0.3).fit(*blobs(600, 4, 2, apart=1.0))
    model.decide(table, keys=np.arange(12_000), log=path)
    return pd.read_csv(path), pd.Series(labels), np.random.default_rng(5).random(12_000)


def select_cases(log, labels):
    with warnings.catch_warnings(action="ignore"):
        return logged_cases(log, labels, None)


def test_the_kept_rows_have_the_populations_classes(logged):
    log, labels, draws = logged
    given = labels.where((log["suffice.answer"] == "a") | (draws < 0.15))
    with pytest.warns(SufficeWarning, match="depends on the plan's answer"):
        cases = logged_cases(log, given, None)
    assert np.mean(given.dropna() == "a") > 0.65
    assert np.mean(cases.labels == "a") == pytest.approx(np.mean(labels == "a"), abs=0.03)
    assert np.mean(cases.labels[cases.audited] == "a") == pytest.approx(np.mean(labels == "a"), abs=0.05)


def test_labels_that_arrive_at_random_are_all_kept(logged):
    log, labels, draws = logged
    assert len(select_cases(log, labels.where(draws < 0.4)).labels) == np.sum(draws < 0.4)


def test_fully_reviewed_audits_are_all_kept(logged):
    log, labels, _ = logged
    is_audited = log["suffice.audited"].astype(bool)
    cases = select_cases(log, labels.where(is_audited | (log["suffice.answer"] == "a")))
    assert len(cases.labels) == cases.audited.sum() == is_audited.sum()


def test_an_answer_without_labels_is_refused(logged):
    log, labels, _ = logged
    with pytest.raises(SufficeError, match="with the answer 'b', too few have a label"):
        select_cases(log, labels.where(log["suffice.answer"] == "a"))
