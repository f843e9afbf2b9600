"""Promises from tables with empty cells."""

import numpy as np
import pandas as pd
import pytest

from suffice import SequentialClassifier, SufficeError
from suffice.engine.trace import Trace
from suffice.training.gaps.positivity import find_unsupported_states

pytestmark = pytest.mark.filterwarnings("ignore::suffice.SufficeWarning")


def create_table(row_count, seed, gap_fraction):
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=row_count)
    table = pd.DataFrame(rng.normal(size=(row_count, 2)) + np.outer(labels, [3.2, 0.4]), columns=["strong", "weak"])
    return table.assign(strong=table.strong.mask(rng.random(row_count) < gap_fraction)), labels


def test_with_few_unexplained_gaps_the_promise_holds_with_them_and_without():
    model = SequentialClassifier(error=0.12, evidence="linear").fit(*create_table(3000, 0, 0.03))
    for gap_fraction in (0, 0.03):
        assert 1 - model.score(*create_table(20_000, 1, gap_fraction)) <= 0.12
    assert model.at(tolerance=0, abstain=0.1).promise_ is None
    with pytest.raises(SufficeError, match=r"abstain cannot be promised.*gaps="):
        model.at(abstain=0.1)


def test_with_many_unexplained_gaps_the_refusal_asks_what_they_mean():
    table, labels = create_table(3000, 0, 0.35)
    with pytest.raises(SufficeError, match=r"error=0\.1 cannot be promised.*gaps='not ordered' or gaps='unavailable'"):
        SequentialClassifier(error=0.1, evidence="linear").fit(table, labels)
    model = SequentialClassifier(error=0.1, evidence="linear", gaps="not ordered").fit(table, labels)
    assert 1 - model.score(*create_table(20_000, 1, 0)) <= 0.1


def test_columns_that_were_never_measured_together_support_no_joint_promise():
    """Three instruments measure one quantity, from which the least error is 21%."""
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=6000)
    readings = np.tile((rng.normal(size=6000) + 1.6 * labels)[:, None], 3)
    readings[np.arange(6000)[:, None] % 3 != np.arange(3)] = np.nan
    with pytest.raises(SufficeError, match="cannot be promised"):
        SequentialClassifier(error=0.19, evidence="linear", gaps="not ordered").fit(readings, labels)


def test_a_state_is_unsupported_from_the_first_pair_that_no_row_has():
    is_empty = np.tile([[False, False, True], [False, True, False]], (50, 1))
    feature, length = np.array([0, 1, 2, -1, 1, 0, -1, 2, 1, 0, -1]), np.array([4, 3, 4])
    trace = Trace(length, 0 * length, 0 * length, *[np.zeros(11)] * 4, feature, np.zeros((11, 0)))
    assert np.flatnonzero(find_unsupported_states(trace, np.array([0, 1, 1]), is_empty)).tolist() == [3, 9, 10]
