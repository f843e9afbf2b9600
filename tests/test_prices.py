from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from live_samples import PRICES, fitted, prices, quick_classifier, ward

from suffice import SufficeError, SufficeWarning
from suffice.data.formulas import Formula
from suffice.data.names import Finder
from suffice.data.prices import cost_model_of, described
from suffice.engine.calibration import tempered
from suffice.io.prices import read_prices
from suffice.training.columns import learn_columns

NAMES = prices().feature.tolist()


def plain_bill(names):
    """The ward's price list, by hand."""
    own = {"weight": 1, "height": 1, "glucose": 2, "scan": 3, "biopsy": 9, "site": 1}
    lipids, blood = bool({"ldl", "hdl"} & names), bool({"ldl", "hdl", "glucose"} & names)
    return sum(own.get(name, 0) for name in names) + 4 * lipids + 3 * blood


@pytest.mark.parametrize("name", ["linked", "mixture", "network", "rounds", "capped"])
def test_batches_obey_the_price_list(name):
    table = ward(400, seed=1)[0]
    table[200:] = table[200:].mask(np.random.default_rng(0).random((200, len(NAMES))) < 0.2)
    decisions = fitted(name).decide(table)
    measured, there = pd.DataFrame(decisions.measured, columns=NAMES), table.notna()
    assert decisions.cost.tolist() == [plain_bill(set(measured.columns[row])) for row in decisions.measured]
    assert measured.biopsy.any()
    assert not (measured.biopsy & ~measured.scan).any()
    if name == "capped":
        assert decisions.cost.max() <= 13
        assert measured.any().sum() <= 5
        return
    assert measured[["age", "sex"]].equals(there[["age", "sex"]])
    assert measured.bmi.equals(measured.weight & measured.height)
    assert (measured.ldl == measured.hdl)[there.ldl & there.hdl].all()
    assert fitted(name).everything_.cost == plain_bill(set(NAMES))


@pytest.mark.parametrize("name", ["linked", "mixture", "rounds"])
def test_figures_read_off_a_traced_path_are_those_of_the_real_walk(name):
    """Held-out figures come from traces, so a plan must not be credited with stopping halfway through a panel."""
    model, (table, _) = fitted(name), ward(200, seed=2)
    for budget in (0.0, 2, 6, 12, 30):
        plan = model.at(budget=budget).plan_
        ((_, values),) = plan.columns.blocks(table, plan.policy.features)
        record = plan.policy.trace(values, np.zeros(200, int), np.arange(200))
        record = replace(record, belief=tempered(plan.decision_policy.parts.calibration, record.belief, record.steps))
        for cap in (np.inf, 9.0):
            (stop,) = record.stops(
                record.continuations(plan.decision_policy.parts.stopping, cap), np.array([plan.point.threshold])
            )
            walked = plan.policy.decide(values, plan.decision_policy.parts._replace(cap=cap), 1)
            np.testing.assert_array_equal(record.spent[stop], walked.cost)
            np.testing.assert_array_equal(record.steps[stop], walked.measured.sum(axis=1))


def test_quotes_match_a_plain_sum():
    rng, cells = np.random.default_rng(3), ward(1, seed=3)[0].drop(columns="bmi").loc[0]
    needs = {"biopsy": {"scan"}, "bmi": {"weight", "height"}}
    for _ in range(60):
        case, have, lost = fitted("linked").start(), set(), set()
        for name in rng.permutation(cells.index)[: rng.integers(7)]:
            failed = rng.random() < 0.3
            case.tell(name, None if failed else cells[name])
            (lost if failed else have).add(name)
        assert case.cost == plain_bill(have)
        for option in case.options(20):
            assert option.feature not in have | lost
            if not needs.get(option.feature, set()) & lost:
                chain = {option.feature} | needs.get(option.feature, set())
                assert option.price == plain_bill(have | chain) - plain_bill(have)


def test_a_chain_of_needs_is_quoted_once_and_taken_in_order():
    rng = np.random.default_rng(4)
    table = pd.DataFrame(rng.normal(size=(200, 4)), columns=list("abcd"))
    listed = pd.DataFrame({"cost": [1, 2, 4, 8], "needs": [None, "a", "a", "c | b"]}, list("abcd"))
    model = quick_classifier(listed, n_jobs=1).fit(table, table.d > 0)
    assert {own.feature: own.price for own in model.start().options(4)} == {"a": 1, "b": 3, "c": 5, "d": 15}
    order = [step.feature for step in model.run(table.loc[0].get).steps]
    assert (order[0], sorted(order[1:3]), order[3:]) == ("a", ["b", "c"], ["d"])
    stuck = model.run(lambda name: None)
    assert ([step.feature for step in stuck.steps], stuck.reason) == (["a"], "undecided")


def test_a_derived_column_is_worked_out_and_never_read():
    model, table = fitted("linked"), ward(100, seed=5)[0]
    np.testing.assert_array_equal(model.predict_proba(table.drop(columns="bmi")), model.predict_proba(table))
    step = model.start({"age": 50, "sex": "f", "weight": 80, "height": 2}).decision.steps[-1]
    assert (step.feature, step.value, step.price, step.source) == ("bmi", 20, 0, "derived")
    columns, values = learn_columns(table, None)
    with pytest.warns(SufficeWarning, match="does not match"):
        described(columns, prices().replace("weight / height^2", "height / weight"), values)


def test_a_panel_is_ordered_whole():
    case = fitted("linked").start({"age": 50, "sex": "f"})
    case.tell("hdl", 6)
    assert (case.ask_all(), case.options(1)[0].price, case.cost) == (["ldl"], 0, 7)


def test_rounds_are_limited_and_blind():
    model, waits, sizes = fitted("rounds"), [], []
    table = ward(150, seed=6)[0]
    for _, cells in table.mask(np.random.default_rng(6).random(table.shape) < 0.1).iterrows():
        case, rounds = model.start(cells[["age", "sex"]]), 0
        while ordered := case.ask_all():
            assert not {"scan", "biopsy"} <= set(ordered)
            rounds += 1
            sizes.append(len(ordered))
            for name in ordered:
                assert case.ask() in ordered
                case.tell(name, cells[name])
        waits.append(rounds)
        assert case.cost == model.run(cells.get).cost
    assert max(waits) == 2
    assert max(sizes) > 1
    with pytest.raises(SufficeError, match="max_rounds is 0"):
        quick_classifier(max_rounds=0).fit(*ward(50, seed=0))


def test_a_file_gives_the_same_costs(tmp_path):
    (tmp_path / "prices.csv").write_text(PRICES.replace("at_start", "At start").replace("panel", "Panel"))
    for own, other in zip(
        cost_model_of(read_prices(tmp_path / "prices.csv"), NAMES), cost_model_of(prices(), NAMES), strict=True
    ):
        np.testing.assert_array_equal(own, other)


@pytest.mark.parametrize(
    ("feature", "column", "cell", "message"),
    [
        ("scan", "needs", "biopsy", "circle"),
        ("biopsy", "needs", "skan", "Did you mean 'scan'"),
        ("hdl", "cost", 5, "needs one cost"),
        ("hdl", "group", "other", "same group too"),
        ("age", "cost", 2, "known at the start"),
        ("age", "at_start", "perhaps", "Write yes"),
        ("bmi", "cost", 1, "so it is free"),
        ("bmi", "formula", "bmi + 1", "circle"),
        ("bmi", "formula", "weight / hieght", "no column"),
        ("bmi", "formula", "weight /", "cannot be read"),
        ("bmi", "formula", "weight.real", "not arithmetic"),
        ("bmi", "formula", "print(weight)", "not arithmetic"),
        ("bmi", "formula", "weight" + "+1" * 300, "Shorten"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_faults_in_a_price_list(feature, column, cell, message):
    table = prices().set_index("feature")
    table.loc[feature, column] = cell
    with pytest.raises(SufficeError, match=message):
        cost_model_of(table, NAMES)


def test_formulas_follow_arithmetic():
    formula = Formula("z", "-`a b` + 2 * max(c, 1) ^ 2 / log10(c)", Finder(["a b", "c"]))
    np.testing.assert_allclose(formula(np.array([[3.0, 3, np.nan], [10, 1, 10]])), [197, np.nan, np.nan])
