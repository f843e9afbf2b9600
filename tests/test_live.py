import asyncio
import copy
import io
import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import test_docs
from live_samples import PLAIN, SETTINGS, TABLES, fitted, quick_classifier, trail, ward
from sklearn.naive_bayes import GaussianNB

import suffice
from suffice import SequentialClassifier, SufficeError, SufficeWarning
from suffice.cli import main
from suffice.plans.failures import Failures
from suffice.training.final_estimator import FinalEstimatorLearner

needs_tables = pytest.mark.skipif(not TABLES.is_dir(), reason="needs the public tables in ../shared")


def gappy(rows, seed):
    table, rng = ward(rows, seed)[0], np.random.default_rng(seed)
    return table.mask(rng.random(table.shape) < rng.choice([0, 0.1, 0.5, 1], (rows, 1), p=[0.3, 0.4, 0.25, 0.05]))


def assert_live_is_batch(model, table):
    batch, derived = model.decide(table), set(model.plan_.columns.formulas)
    for row, (_, cells) in enumerate(table.iterrows()):
        calls = []
        live = model.run(lambda name: calls.append(name) or cells[name])  # noqa: B023
        assert (live.label, live.reason, live.covered) == (batch.label[row], batch.reason[row], batch.covered[row])
        np.testing.assert_allclose(live.proba, batch.proba[row], atol=1e-9)
        assert live.cost == batch.cost[row] == pytest.approx(sum(step.price for step in live.steps))
        paid = set(table.columns[batch.measured[row]])
        assert {step.feature for step in live.steps if step.value is not None} == paid
        assert calls == [step.feature for step in live.steps if step.feature not in derived]
        assert sorted(name for name in calls if pd.notna(cells[name])) == sorted(paid - derived)
        assert len(calls) == len(set(calls))


@pytest.mark.parametrize("name", SETTINGS)
def test_live_and_batch_agree_and_only_paid_features_are_fetched(name):
    for model in (fitted(name), fitted(name).at(budget=4), fitted(name).at(max_cost=8)):
        assert_live_is_batch(model, gappy(60, seed=1))


@pytest.mark.parametrize("name", ["plain", "mixture", "rounds"])
def test_live_steps_are_those_of_the_batch_walk(name):
    plan, table = fitted(name).plan_, gappy(40, seed=2)
    policy, names = plan.policy, np.array(plan.columns.names)
    ((_, values),) = plan.columns.blocks(table, policy.features)
    record = policy.trace(values, np.zeros(40, int), np.arange(40))
    for row, (_, cells) in enumerate(table.iterrows()):
        steps = [step for step in plan.run(cells.get).steps if step.used]
        walked = slice(record.first[row], record.first[row] + len(steps))
        assert [step.feature for step in steps] == names[record.feature[walked]].tolist()
        np.testing.assert_allclose([step.price for step in steps], np.diff(record.spent)[walked], atol=1e-9)


def test_own_estimator_answers_live_too():
    class Guided(SequentialClassifier):
        def _learner(self, context):
            return FinalEstimatorLearner(super()._learner(context), GaussianNB(), context)

    table, labels = ward(300, seed=0)
    assert_live_is_batch(Guided(n_jobs=1).fit(table.drop(columns="sex"), labels), gappy(15, 3).drop(columns="sex"))


@pytest.mark.parametrize("name", ["plain", "linked", "rounds", "sprt", "linked sprt"])
def test_a_batch_callback_gets_each_needed_cell_once(name):
    model, table, calls = fitted(name), gappy(300, seed=4).set_axis([f"p{row}" for row in range(300)]), []

    def fetch(feature, keys):
        calls.append((feature, keys))
        return table.loc[keys[::-1], feature].dropna()  # as a query answers: in its own order, and without the gaps

    run, batch = model.run(fetch, rows=table.index), model.decide(table)
    for field in ("label", "cost", "reason", "measured", "covered"):
        np.testing.assert_array_equal(getattr(run, field), getattr(batch, field))
    np.testing.assert_allclose(run.proba, batch.proba, rtol=1e-12)
    cells = [(key, feature) for feature, keys in calls for key in keys]
    paid = {(table.index[row], table.columns[column]) for row, column in np.argwhere(batch.measured)}
    assert len(cells) == len(set(cells)) > 10 * len(calls)
    assert {cell for cell in cells if pd.notna(table.loc[cell])} == {
        cell for cell in paid if cell[1] not in model.plan_.columns.formulas
    }
    with pytest.raises(SufficeError, match="one value for each key"):
        model.run(lambda feature, keys: [1], rows=3)
    with pytest.raises(SufficeError, match="not indexed by the keys"):
        model.run(lambda feature, keys: pd.Series([1, 2]), rows=["a", "b"])


def test_async_callbacks():
    model, table = fitted("linked"), gappy(20, seed=5)

    async def fetch(feature, rows=0):
        await asyncio.sleep(0)
        return table.loc[rows, feature]

    expected = trail(model.run(table.loc[0].get).steps)
    assert trail(asyncio.run(model.run(fetch)).steps) == expected
    assert trail(asyncio.run(model.run(lambda feature: fetch(feature))).steps) == expected
    np.testing.assert_array_equal(asyncio.run(model.run(fetch, rows=20)).proba, model.predict_proba(table))


def test_a_callback_that_raises_loses_nothing():
    model, cells = fitted("linked"), ward(1, seed=6)[0].loc[0]
    case, expected = model.start(), model.run(cells.get)
    with pytest.raises(KeyError):
        case.run({case.ask(): cells[case.ask()]}.__getitem__)
    assert len(case.decision.steps) == 1
    assert trail(case.run(cells.get).steps) == trail(expected.steps)


@pytest.mark.parametrize("name", ["mixture", "network", "rounds"])
def test_any_history_resumes_to_the_same_case(name):
    model, rng = fitted(name), np.random.default_rng(7)
    for _, cells in gappy(25, seed=7).drop(columns="bmi").iterrows():
        case = model.start(cells.sample(rng.integers(3), random_state=rng))
        for feature in rng.choice(cells.index, 6):
            case.options()
            case.tell(feature, cells[feature] if rng.random() < 0.8 else None)
            if rng.random() < 0.2:
                case.undo()
        again = model.resume(case.to_json())
        assert (again.ask(), again.ask_all(), again.options()) == (case.ask(), case.ask_all(), case.options())
        assert trail(again.run(cells.get).steps) == trail(case.run(cells.get).steps)


def test_a_new_process_resumes_without_scikit_learn(tmp_path):
    model, cells = fitted("linked"), ward(1, seed=8)[0].loc[0]
    case = model.start({"age": 63})
    case.tell(case.ask(), cells[case.ask()])
    suffice.save(model, tmp_path / "model")
    script = (
        "import json, sys, suffice; plan = suffice.load(sys.argv[1]); plan.chart().svg();"
        "decision = plan.resume(sys.argv[2]).run(json.loads(sys.argv[3]).get);"
        "print(json.dumps([decision.proba.tolist(), decision.cost, 'sklearn' in sys.modules]))"
    )
    command = [sys.executable, "-c", script, tmp_path / "model", case.to_json(), json.dumps(cells.to_dict())]
    decision = case.run(cells.get)
    assert json.loads(subprocess.check_output(command)) == [decision.proba.tolist(), decision.cost, False]


def test_known_values_are_free_and_any_value_can_be_told_or_corrected():
    model = fitted("plain")
    case = model.start({"glucose": 9})
    assert (case.cost, case.ask()) == (0, case.ask())
    case.tell("biopsy", 6)
    case.tell("site", 7)
    before = case.decision
    case.tell("biopsy", 0)
    straight = model.start({"glucose": 9})
    straight.tell("biopsy", 0)
    assert (before.label, case.decision.label) == ("well", "<i>acute</i>")
    assert case.cost == before.cost == PLAIN["biopsy"] + PLAIN["site"]
    np.testing.assert_array_equal(case.decision.proba, straight.decision.proba)
    assert [(step.source, step.used) for step in case.decision.steps][::2] == [("known", True), ("unasked", False)]
    assert case.decision.caveats == ()  # it would have asked for the one, and makes no use of the other
    assert (case.undo(), case.undo(), case.undo(), case.cost) == ("site", "biopsy", None, 0)


def test_copies_of_a_case_go_their_own_ways():
    case = fitted("linked").start({"age": 50})
    for other in (copy.copy(case), pickle.loads(pickle.dumps(case))):
        other.tell("biopsy", 1)
        assert (case.cost, other.cost) == (0, 9)


def test_options_have_prices_and_gains():
    case = fitted("plain").start()
    options = {option.feature: option for option in case.options(20)}
    assert next(iter(options)) == case.ask()
    assert all(option.price == PLAIN[name] for name, option in options.items())
    assert np.log2(3) > options["biopsy"].gain > 20 * options["scan"].gain >= 0
    assert len(case.options()) == 3
    assert case.decision.reason == "undecided"


@pytest.mark.parametrize(
    ("feature", "value", "message"),
    [
        ("glucose", "high", "takes a number"),
        ("glucose", [1, 2], "one value"),
        ("glucose", 1j, "one value"),
        ("glucose", np.inf, "infinite"),
        ("glucose", 10**400, "infinite"),
        ("sex", "x", "one of 'f', 'm'"),
        ("glucoze", 5, "Did you mean 'glucose'"),
        ("bmi", 20, "worked out"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_wrong_value_leaves_the_case_as_it_was(feature, value, message):
    case = fitted("linked").start({"age": 50})
    case.tell("glucose", 6)
    before = case.to_json(), case.ask(), trail(case.decision.steps)
    with pytest.raises(SufficeError, match=message):
        case.tell(feature, value)
    assert (case.to_json(), case.ask(), trail(case.decision.steps)) == before


def test_an_unseen_category_from_a_callback_is_a_gap_as_in_a_table():
    table = ward(1, seed=9)[0].assign(sex="x")
    with pytest.warns(SufficeWarning, match="not seen in training") as caught:
        live, batch = fitted("linked").run(table.loc[0].get), fitted("linked").decide(table)
    assert (len(caught), live.cost, live.reason) == (2, batch.cost[0], batch.reason[0])
    assert [step.feature for step in live.steps if step.value is None] == ["sex"]


@pytest.mark.parametrize(("feature", "wrong", "right"), [("glucose", 110, 6.1), ("weight", 0.07, 70)])
def test_wrong_units_are_flagged(feature, wrong, right):
    case = fitted("linked").start()
    with pytest.warns(SufficeWarning, match="Check the units"):
        case.tell(feature, wrong)
    assert "far outside" in case.decision.steps[0].warning
    case.tell(feature, right)
    assert case.decision.steps[0].warning is None


def test_a_failure_that_training_never_saw_ends_undecided_and_voids_the_promise():
    model, (table, truth) = fitted("plain").at(error=0.2), ward(500, seed=10)
    whole, lost = model.decide(table), model.decide(table.assign(biopsy=np.nan))
    np.testing.assert_array_equal(~lost.covered, whole.measured[:, table.columns.get_loc("biopsy")])
    stranded = lost.reason == "undecided"
    # The rest are settled by other tests, and so are not several times as often wrong as usual.
    assert stranded[~lost.covered].mean() > 0.7
    assert np.mean((lost.label != truth)[~lost.covered & ~stranded]) < 3 * (1 - model.estimate_.accuracy)
    assert not stranded[lost.covered].any()
    live = model.run(table.assign(biopsy=None).loc[stranded.argmax()].get)
    assert live.caveats[0].startswith("The plan's promise does not apply: 'biopsy' was unavailable")
    assert model.run(lambda feature: None).reason == "undecided"


def test_after_a_failure_only_evidence_counts_and_not_the_prior():
    reliance, gaps = np.array([0.6, 0.01, 0.2, 0.19]), np.array([0, 0, 0.005, 0.3])
    failures = Failures(reliance, np.full(4, 0.02), gaps, prior=np.array([0.99, 0.01]), error=0.02)
    by_prior, by_evidence = np.tile([0.995, 0.005], (4, 1)), np.tile([0.99999, 0.00001], (4, 1))
    failed, has_result = np.eye(4, dtype=bool), np.ones(4, bool)
    unsettled, undecided = failures.judge(failed, has_result, by_prior, np.zeros(4, int))
    assert (unsettled.tolist(), undecided.tolist()) == ([True, False, True, False], [True, False, True, True])
    assert not np.any(failures.judge(failed, has_result, by_evidence, np.zeros(4, int)))


def test_gaps_like_those_of_training_blank_no_label_and_keep_the_promises():
    table, labels = ward(3000, seed=11)
    decisions = fitted("plain").decide(table.assign(glucose=np.nan))
    assert decisions.covered.all()
    assert "undecided" not in decisions.reason
    decisions = fitted("plain").at(error=0.12, abstain=0.15).decide(table)
    decided = decisions.reason != "undecided"
    assert 0 < 1 - decided.mean() <= 0.15
    assert (decisions.label != labels)[decided].mean() <= 0.12


@needs_tables
def test_thyroid_without_tsh_settles_no_more_ill_cases_as_normal_than_its_stated_error():
    table = pd.read_csv(TABLES / "ann_thyroid.csv.gz")
    train, test = (table[table.split == split].drop(columns="split") for split in ("train", "test"))
    model = quick_classifier(TABLES / "ann_thyroid.costs.csv", evidence="network")  # the one that wins on this table
    model.fit(train.drop(columns="label"), train.label)
    ill = test[test.label != 3].drop(columns="label").assign(TSH=np.nan)
    decisions = model.decide(ill)
    assert np.mean(decisions.label == 3) > 0.3  # the danger is real
    assert np.mean((decisions.label == 3) & (decisions.reason != "undecided")) <= 1 - model.estimate_.accuracy
    assert [model.run(cells.get).reason for _, cells in ill.iterrows()] == decisions.reason.tolist()


@needs_tables
def test_the_heart_walk_through_runs(tmp_path, monkeypatch):
    pd.read_csv(TABLES / "heart_cleveland.csv.gz").to_csv(tmp_path / "heart_cleveland.csv", index=False)
    text = (test_docs.ROOT / "docs" / "lab-tests.md").read_text("utf-8")
    (page := tmp_path / "lab-tests.md").write_text(
        text.replace("<!-- not run: needs the heart table -->\n", ""), "utf-8"
    )
    test_docs.test_examples_run(page, tmp_path, monkeypatch)
    real = pd.read_csv(TABLES / "heart_cleveland.costs.csv")
    shown = pd.read_csv("heart_prices.csv")[real.columns]
    pd.testing.assert_frame_equal(shown.assign(group=shown.group.str.lower().str.replace(" ", "_")), real)


@pytest.fixture
def asked(tmp_path, monkeypatch, capsys):
    suffice.save(fitted("linked"), tmp_path / "model")

    def run(replies, *options):
        monkeypatch.setattr(sys, "stdin", io.StringIO("".join(f"{reply}\n" for reply in replies)))
        return main(["ask", str(tmp_path / "model"), *options]), *capsys.readouterr()

    return run


def test_the_terminal_asks_skips_and_undoes(asked):
    cells = ward(1, seed=12)[0].assign(sex=None).loc[0]
    decision = fitted("linked").run(cells.get, {"age": cells["age"]})
    replies = ["skip" if step.value is None else step.value for step in decision.steps if step.source == "asked"]
    detours = ["undo", "neither", "?", "", "m", "undo", "glucose=500", "undo"]
    status, out, err = asked(detours + replies, "--known", f"age={cells['age']}")
    assert status == 0
    assert f"Decision: {decision.label} ({decision.reason})\n" in out
    assert f"Cost: {decision.cost:.2f}" in out
    assert [line.split()[0] for line in out.split("\n\n")[0].splitlines()[2:]] == [
        own.feature for own in decision.steps
    ]
    for text in (
        "sex ('f', 'm'; price 0.00): ",
        "error: 'sex' was never 'neither'",
        "chance to change that",
        ": price ",
        "Check the units",
    ):
        assert text in err


def test_the_terminal_does_not_decide_a_case_that_was_cut_short(asked):
    status, out, err = asked([])
    assert (status, "Decision: undecided" in out, "is not finished" in err) == (1, True, True)
