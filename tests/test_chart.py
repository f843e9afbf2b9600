import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from live_samples import fitted, quick_classifier, ward

import suffice
from suffice import SufficeError
from suffice.cli import main
from suffice.training import chart as chart_fit


def follow_by_hand(text, cells):
    """The label that a reader of the printed chart comes to."""
    lines = [
        re.match(r"([│├└─ ]*)(?:(yes|no)(\*?): )?(.*?)  \(", line).groups()
        for line in text.split("\n\n")[0].split("\n")
    ]
    at = 0
    while question := re.fullmatch(r"(\w+) (≤|is) (\S+).*\?", lines[at][3]):
        value, depth = cells[question[1]], len(lines[at][0]) + 3
        yes, no = [place for place in range(at + 1, len(lines)) if len(lines[place][0]) == depth][:2]
        if pd.isna(value):
            (at,) = (place for place in (yes, no) if lines[place][2])
        else:
            at = yes if (value == question[3] if question[2] == "is" else value <= float(question[3])) else no
    return lines[at][3]


@pytest.mark.parametrize("name", ["linked", "capped", "rounds"])
def test_the_printed_chart_is_the_plan(name):
    table = ward(200, seed=1)[0]
    for most in (1, 3, 20):
        chart = fitted(name).chart(most)
        assert [follow_by_hand(chart.text(), cells) for _, cells in table.iterrows()] == chart.predict(table).tolist()
        assert chart.leaves == len(re.findall(r"right\)|held-out row\)", chart.text())) <= most
    assert chart.leaves > 1


def test_the_figures_are_those_of_held_out_rows(monkeypatch):
    folds, deal, prices = [], chart_fit.deal_folds, fitted("linked").prices
    monkeypatch.setattr(chart_fit, "deal_folds", lambda *given: folds.append(deal(*given)) or folds[0])
    (table, labels), groups = ward(900, seed=2), np.arange(900) // 3
    model = quick_classifier(prices, n_jobs=1).fit(table, labels, groups)
    held = folds[0] == 1
    assert not set(groups[held]) & set(groups[~held])
    for most in (2, 5, 64):
        chart = model.chart(most)
        decisions = chart.decide(table[held])
        accuracy, cost = np.mean(decisions.label == labels[held]), decisions.cost.mean()
        assert (chart.rows, chart.accuracy, chart.cost) == (held.sum(), pytest.approx(accuracy), pytest.approx(cost))
        for own in (chart.text(), " ".join(" ".join(ElementTree.fromstring(chart.svg()).itertext()).split())):
            assert re.search(rf"accuracy {accuracy:.1%} \(95% interval .*?\), mean cost {cost:.4g}", own)
    assert accuracy > 0.85

    labels[held] = np.roll(labels[held], 1)
    shuffled = quick_classifier(prices, n_jobs=1).fit(table, labels, groups).chart(64)
    np.testing.assert_array_equal(shuffled.tree.cut, chart.tree.cut)
    assert shuffled.accuracy < 0.55


def test_the_chart_keeps_the_goals_limits():
    table = ward(500, seed=3)[0]
    capped = fitted("capped").chart().decide(table)
    assert capped.cost.max() <= 13
    assert capped.measured.any(axis=0).sum() <= 5
    assert fitted("linked").at(max_cost=5).chart().decide(table).cost.max() <= 5
    assert fitted("linked").at(budget=4).chart().cost < 4.5 < fitted("linked").chart().cost
    with pytest.raises(SufficeError, match="from 1 to 64"):
        fitted("linked").chart(0)


def test_a_gap_that_training_never_had_gets_no_answer():
    chart = fitted("linked").chart()
    assert "the chart gives no answer" in chart.text()
    assert set(chart.decide(ward(5, seed=4)[0].map(lambda cell: None)).reason) == {"undecided"}


def test_the_command_writes_text_and_svg(tmp_path, capsys):
    suffice.save(fitted("linked"), model := str(tmp_path / "model"))
    assert main(["chart", model, "--max-leaves", "4"]) == 0
    assert capsys.readouterr().out == fitted("linked").chart(4).text() + "\n"
    assert main(["chart", model, "-o", str(tmp_path / "wall.svg")]) == 0
    assert "<i>acute</i>" in [element.text for element in ElementTree.parse(tmp_path / "wall.svg").iter()]
    assert main(["chart", model, "-o", str(tmp_path / "wall.png")]) == 1
