import numpy as np
import pandas as pd
import pytest

import suffice
from suffice import SequentialClassifier, SufficeError

PRICES = pd.DataFrame(
    {
        "feature": ["sex", "blood", "scan", "biopsy"],
        "cost": [1, 2, 4, 8],
        "codes": ["0=female|1=male", None, None, None],
    }
)


def patients(rows, seed):
    rng = np.random.default_rng(seed)
    ill = rng.random(rows) < 0.3
    X = pd.DataFrame(rng.normal(size=(rows, 3)) + np.outer(ill, [1.2, 1.5, 1.8]), columns=PRICES.feature[1:].tolist())
    X.insert(0, "sex", (rng.random(rows) < 0.3 + 0.4 * ill) * 1)
    return X, np.where(ill, "ill", "well")


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    path = tmp_path_factory.mktemp("explained") / "model"
    suffice.save(SequentialClassifier(PRICES, evidence="linear").fit(*patients(2000, 0)), path)
    return suffice.load(path)


def test_the_stated_chance_of_a_change_is_how_often_the_answer_changes(plan):
    stated, changed = [], []
    for _, patient in patients(400, 1)[0].iterrows():
        case = plan.start()
        while (name := case.ask()) is not None:
            before, explanation = case.decision.label, case.explain()
            assert (explanation.feature, case.ask()) == (name, name)
            case.tell(name, patient[name])
            stated.append(explanation.chance)
            changed.append(case.decision.label != before)
    stated, changed = np.array(stated), np.array(changed)
    for part in (stated < 0.1, stated >= 0.1):
        assert part.sum() > 100
        assert stated[part].mean() == pytest.approx(changed[part].mean(), abs=0.05)


def test_the_answer_at_a_low_risk_is_put_down_to_its_cause(plan):
    patient = patients(5, 2)[0].iloc[0]
    for goal, words in (
        ({"mistake_costs": [[0, 400], [100, 0]]}, "from a risk of 20% on, because missing it is set to cost 400"),
        ({"threshold": {"ill": 0.1}}, "from a risk of 10% on, the threshold"),
    ):
        case = plan.at(**goal).start()
        case.run(patient.get)
        assert words in str(case.explain())
        assert "bits" not in str(case.explain())


def test_a_skipped_test_is_named_with_what_was_done_instead(plan):
    case = plan.start()
    case.unavailable(skipped := case.ask())
    case.run(patients(5, 2)[0].iloc[0].get)
    assert f"The plan wanted {skipped!r}, which could not be had" in str(case.explain())


def test_a_known_value_that_the_plan_would_have_asked_for_is_free_and_gives_no_caveat(plan):
    patient = patients(5, 2)[0].iloc[0]
    asked = plan.run(patient.get)
    first = asked.steps[0]
    known = plan.run(patient.get, {first.feature: first.value})
    assert (known.label, known.caveats, known.cost) == (asked.label, (), asked.cost - first.price)


def test_a_known_value_that_changes_the_answer_and_would_not_have_been_asked_for_is_a_caveat(plan):
    patient = {"sex": 0, "blood": -2.0, "scan": -1.0, "biopsy": 7.0}
    cheap = plan.at(budget=3)
    assert cheap.run(patient.get).label == "well"
    known = cheap.run(patient.get, {"biopsy": 7.0})
    assert known.label == "ill"
    assert "'biopsy' was given unasked" in known.caveats[0]


@pytest.mark.parametrize(
    ("name", "text", "value"), [("sex", " Male", 1), ("blood", "0,4", 0.4), ("blood", "-1.5", -1.5)]
)
def test_typed_text_is_read_as_a_cell_or_a_code(plan, name, text, value):
    assert plan.start({name: text}).decision.steps[0].value == value


@pytest.mark.parametrize(("text", "cause"), [("l.5", "takes a number"), ("1,234", "1.234 or 1234")])
def test_text_that_is_no_one_number_is_refused(plan, text, cause):
    with pytest.raises(SufficeError, match=cause):
        plan.start({"blood": text})


def test_badly_written_codes_are_refused():
    with pytest.raises(SufficeError, match="Write them as in"):
        SequentialClassifier(PRICES.assign(codes=["female, male", None, None, None])).fit(*patients(100, 0))
