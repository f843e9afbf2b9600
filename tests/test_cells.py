"""Categories, gaps, IDs, and cells that were never asked for."""

import numpy as np
import pandas as pd
import pytest
from samples import blobs, same_rows

from suffice import SequentialClassifier, SufficeWarning


def colours(rows, seed):
    rng = np.random.default_rng(seed)
    ill = rng.random(rows) < 0.4
    colour = np.where(ill ^ (rng.random(rows) < 0.1), "red", "blue")
    table = pd.DataFrame(
        {"colour": colour, "code": np.where(ill ^ (rng.random(rows) < 0.2), 2, rng.choice([1, 3], rows))}
    )
    return table.assign(size=rng.normal(ill * 1.5)), np.where(ill, "ill", "well")


def test_categories_codes_and_gaps_are_learned(each_kind):
    table, labels = colours(500, 0)
    table = table.mask(np.random.default_rng(0).random(table.shape) < 0.15)
    model = SequentialClassifier(categorical=["code"], budget=3, evidence=each_kind, gaps="unavailable").fit(
        table, labels
    )
    new, truth = colours(2000, 1)
    assert model.score(new, truth) > 0.9
    assert model.score(new.assign(colour=None, size=np.nan), truth) == pytest.approx(0.8, abs=0.03)
    retyped = new.assign(colour=new.colour.str.upper().astype("category"), code=new.code.astype(str))
    assert same_rows(model.decide(retyped), model.decide(new), atol=0) == 1


def test_an_unseen_category_is_unknown_and_reported():
    model = SequentialClassifier().fit(*colours(200, 0))
    new = colours(50, 1)[0]
    with pytest.warns(SufficeWarning, match="'colour' holds 'green'"):
        green = model.decide(new.assign(colour="green"))
    assert same_rows(green, model.decide(new.assign(colour=None)), atol=0) == 1
    assert same_rows(green, model.decide(new.assign(colour="red"))) == 0


def test_an_empty_cell_is_not_charged_and_others_stand_in(fitted, new_cases):
    table, truth = new_cases
    first = fitted.estimate_.usage.idxmax()
    decisions = fitted.decide(table.assign(**{first: np.nan}))
    assert not decisions.measured[:, table.columns.get_loc(first)].any()
    assert np.array_equal(decisions.cost, decisions.measured.sum(axis=1))
    assert np.mean(decisions.label == truth) > 0.6


def test_an_empty_row_gets_the_priors(each_kind):
    table, labels = colours(200, 0)
    decisions = (
        SequentialClassifier(evidence=each_kind).fit(table, labels).decide(pd.DataFrame(np.nan, [0], table.columns))
    )
    assert decisions.proba[0, 0] == pytest.approx(np.mean(labels == "ill"), abs=1e-4)
    assert decisions.cost[0] == 0
    assert decisions.reason[0] != "settled"


def test_a_cell_that_was_not_asked_for_changes_nothing(each_kind, classes):
    model, rng = SequentialClassifier(evidence=each_kind).fit(*blobs(300, 8, classes)), np.random.default_rng(0)
    table = blobs(400, 8, seed=1)[0]
    table = table.mask(rng.random(table.shape) < 0.1)
    for plan in (model, model.at(budget=2), model.at(max_cost=3)):
        decisions = plan.decide(table)
        assert 0 < decisions.measured.mean() < 0.8
        for junk in (1e12, rng.normal(size=table.shape)):
            blind = table.where(decisions.measured | table.isna().to_numpy(), junk)
            assert same_rows(plan.decide(blind), decisions, atol=0) == 1


def test_a_row_decides_alike_alone_and_in_a_batch(each_kind, classes):
    model, table = SequentialClassifier(evidence=each_kind).fit(*blobs(classes=classes)), blobs(40, seed=1)[0]
    alone = np.concatenate([model.predict_proba(table.iloc[[row]]) for row in range(40)])
    assert np.array_equal(alone, model.predict_proba(table))


def test_no_rows_give_no_decisions(fitted, new_cases):
    assert fitted.decide(new_cases[0].iloc[:0]).proba.shape == (0, 3)


def test_a_leaking_id_is_named():
    table = blobs(100, apart=0)[0].assign(id=np.arange(1, 101))
    with pytest.warns(SufficeWarning, match="'id' looks like an ID"):
        SequentialClassifier(evidence="linear").fit(table, np.repeat(["a", "b"], 50))
