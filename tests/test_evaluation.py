from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from suffice.errors import SufficeError
from suffice.evaluation.figures import Evaluation
from suffice.goals.intervals import share_interval


def evaluation(truth, guesses, reasons=None, costs=None, classes=("ill", "well")):
    decisions = SimpleNamespace(
        label=np.array(guesses),
        proba=np.full((len(guesses), len(classes)), np.nan),
        reason=np.array(reasons or ["settled"] * len(guesses)),
        cost=np.array(costs or [1.0] * len(guesses)),
        measured=np.ones((len(guesses), 2), dtype=bool),
    )
    return Evaluation(truth, decisions, classes)


def promise(error=None, min_recall=None, abstain=None):
    return SimpleNamespace(error=error, min_recall=min_recall or {}, abstain=abstain, class_prior=None)


def with_errors(errors, rows):
    return evaluation(["ill"] * rows, ["well"] * errors + ["ill"] * (rows - errors))


@pytest.mark.parametrize(("hits", "cases"), [(0, 20), (3, 7), (20, 20), (990, 1000)])
def test_the_interval_is_the_exact_binomial_one(hits, cases):
    assert share_interval(hits, cases)[1:] == pytest.approx(tuple(stats.binomtest(hits, cases).proportion_ci()))


def test_no_errors_in_twenty_cases_bounds_the_error_at_13_9_percent():
    assert share_interval(0, 20, confidence=0.9).high == pytest.approx(0.139, abs=5e-4)


def test_a_missed_rare_class_shows_beside_the_overall_error():
    result = evaluation(["well"] * 990 + ["ill"] * 10, ["well"] * 1000)
    assert result.overall()["error"].value == 0.01
    assert result.per_class().missed["ill"].value == 1
    assert np.isnan(result.per_class().precision["ill"].value)


def test_diagnostic_figures_and_confusion():
    result = evaluation(["ill"] * 4 + ["well"] * 6, ["ill"] * 3 + ["well"] + ["ill"] * 2 + ["well"] * 4)
    figures = {name: interval.value for name, interval in result.diagnostic("ill").items()}
    assert figures == {"sensitivity": 3 / 4, "specificity": 4 / 6, "PPV": 3 / 5, "NPV": 4 / 5}
    assert result.confusion().to_numpy().tolist() == [[3, 1], [2, 4]]


def test_an_undecided_case_is_no_error_but_is_a_miss():
    result = evaluation(["ill"] * 4, ["ill", "ill", "ill", "well"], ["settled", "cap", "undecided", "undecided"])
    assert result.overall()["error"].value == 0
    assert result.overall()["undecided"].value == 0.5
    assert result.per_class().recall["ill"].value == 0.5
    assert result.by_reason().error["undecided"].value == 0.5


def test_a_class_that_the_model_lacks_counts_as_errors():
    result = evaluation(["ill", "other"], ["ill", "ill"])
    assert result.unknown_classes == ["other"]
    assert result.overall()["error"].value == 0.5
    assert result.confusion().loc["other", "ill"] == 1


def test_parts_and_mean_cost():
    costs = [1.0, 3.0, 5.0, 4.0]
    result = evaluation(["ill"] * 4, ["ill", "well", "ill", "ill"], costs=costs)
    parts = result.by(["f", "f", "m", None])
    assert parts.rows.tolist() == [2, 1, 1]
    assert (parts.error["f"].value, parts.cost["f"]) == (0.5, 2)
    assert result.overall()["cost"][1:] == pytest.approx(tuple(stats.ttest_1samp(costs, 0).confidence_interval()))


@pytest.mark.parametrize("errors", [0, 5, 9, 10, 30])
def test_contradiction_is_the_one_sided_binomial_test(errors):
    (check,) = with_errors(errors, 100).check(promise(error=0.05))
    assert check.contradicted == (stats.binomtest(errors, 100, 0.05, alternative="greater").pvalue <= 0.05)


def test_several_claims_share_the_level():
    checks = with_errors(10, 100).check(promise(error=0.05, min_recall={"ill": 0.99, "well": 0.9}, abstain=0.1))
    assert [check.contradicted for check in checks] == [False, True, False, False]


def test_one_bad_group_counts_once():
    result, groups = with_errors(20, 100), np.repeat(np.arange(5), 20)
    assert result.check(promise(error=0.05))[0].contradicted
    (check,) = result.check(promise(error=0.05), groups)
    assert (check.failures, check.cases, check.contradicted) == (1, 5, False)


def test_labels_and_decisions_must_pair_up():
    with pytest.raises(SufficeError, match="1 labels for 2 decisions"):
        evaluation(["ill"], ["ill", "ill"])
