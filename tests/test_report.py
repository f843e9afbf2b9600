import base64
import re
import sys
from contextlib import chdir

import browsers
import numpy as np
import pandas as pd
import pytest
from cli_samples import clinic, write_clinic
from matplotlib.figure import Figure
from samples import blobs

import suffice
from suffice import DAIDClassifier, SequentialClassifier, SufficeError, assess, compare, write_report
from suffice.cli import main
from suffice.evaluation.choices import alternatives
from suffice.evaluation.criterion import Criterion
from suffice.evaluation.paths import trace_rows
from suffice.goals.intervals import Interval
from suffice.goals.row_outcomes import RowOutcomes
from suffice.report import plots
from suffice.report.wording import headline

# Run in a copy of the page with no content policy, so that markup which got through would show itself.
PROBE = """
  const all = (query, root = document) => [...root.querySelectorAll(query)];
  const faults = [], edge = document.documentElement.clientWidth;
  for (const plot of all("svg").filter(own => own.checkVisibility())) {
    const frame = plot.getBoundingClientRect();
    const texts = all("text", plot).map(text => [text.textContent, text.getBoundingClientRect(), text]);
    texts.forEach(([name, a, text], index) => {
      if (a.left < frame.left - 1 || a.right > frame.right + 1 || a.top < frame.top - 1 || a.bottom > frame.bottom + 1)
        faults.push(`cut off: ${name}`);
      if (parseFloat(getComputedStyle(text).fontSize) * frame.width / plot.viewBox.baseVal.width < arguments[0])
        faults.push(`tiny: ${name}`);
      for (const [other, b] of texts.slice(0, index))
        if (Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
            && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1) faults.push(`${name} over ${other}`);
    });
  }
  for (const own of all("svg, table, p, li div").filter(own => own.checkVisibility()))
    if (own.getBoundingClientRect().right > edge + 1) faults.push(`too wide: ${own.textContent.slice(0, 60)}`);
  if (all("img").some(image => !image.naturalWidth)) faults.push("an image is broken");
  return {
    faults, sections: all("h2").map(own => own.textContent), cells: all("th").map(own => own.textContent),
    drawn: all("svg text").map(own => own.textContent), marked: all("b, i").length, scripts: all("script").length,
    fetched: performance.getEntriesByType("resource").length, text: document.body.innerText};
"""
A4 = (703, 1000)  # pixels within the margins


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """What a report shows on a desk, with its faults on a phone and on paper too."""
    folder = tmp_path_factory.mktemp("browser")

    def open_report(source):
        write_report(source, page := folder / "report.html")
        page.write_text(re.sub("<meta http-equiv.*", "", page.read_text("utf-8")), "utf-8")
        browser.get(page.as_uri())
        faults = []
        # On paper, 8 pixels are 6 points.
        for size, media, least in ((browsers.PHONE, "screen", 10), (A4, "print", 8), (browsers.DESK, "screen", 10)):
            browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media})
            browsers.resize(browser, size)
            seen = browser.execute_script(PROBE, least)
            faults += [(size, fault) for fault in seen["faults"]]
        assert base64.b64decode(browser.print_page()).startswith(b"%PDF")
        return seen | {"faults": faults}

    with browsers.chromium(folder) as browser:
        yield open_report


@pytest.fixture(scope="module")
def workshop(tmp_path_factory):
    write_clinic(folder := tmp_path_factory.mktemp("report"))
    clinic(600, seed=0).to_csv(folder / "train.csv", index=False)
    command = "fit train.csv --label diagnosis --prices prices.csv --error 0.1 -o model --report fit.html"
    with chdir(folder):
        assert main([*command.split(), "--protocol", "age,scan"]) == 0
    return folder


def test_markup_in_names_is_shown_as_text_with_2_classes_and_4_features(opened):
    X, y = blobs(200, features=4, classes=2)
    X.columns = ["<b>a&b</b>", "$x^{$", "</svg><script>1</script>", '{{ 7*7 }} "体重"']
    y = np.where(y == "a", "<i>ill</i>", "$\\well$")
    page = opened(
        assess(SequentialClassifier(budget=4, evidence="mixture").fit(X, y), train=(X, y), protocol=X.columns[:3])
    )
    assert (page["marked"], page["scripts"], page["fetched"], page["faults"]) == (0, 0, 0, [])
    assert {*X.columns, *y} <= set(page["cells"])
    assert {*X.columns[[0, 1, 3]], *y} <= set(page["drawn"])
    assert {"Why this plan", "Accuracy against cost", "Evidence paths", "The flow chart"} <= set(page["sections"])


def test_the_page_is_readable_with_26_classes_and_256_features(opened):
    X, y = blobs(780, features=256, classes=26, apart=1.5)
    X, y = X.add_prefix("reflectance in the spectral band "), "the handwritten letter " + y
    page = opened(SequentialClassifier(evidence="linear").fit(X, y))
    assert page["faults"] == []
    assert set(y) <= set(page["cells"])
    assert len({text for text in page["drawn"] if text.startswith("reflectance")}) == plots.MOST_FEATURES


def test_a_comparison_is_readable_and_escapes_its_names(opened):
    methods = {"<b>mine</b>": DAIDClassifier(), "<i>bad</i>": DAIDClassifier(subsets=[["<b>"]]), "perceptron": None}
    page = opened(compare(*blobs(60, features=2), methods=methods))
    assert (page["marked"], page["faults"]) == (0, [])
    assert "<b>mine</b>" in page["drawn"]


def noisy_clinic(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["age", "blood", "scan", "biopsy"])
    X.insert(0, "sex", rng.integers(2, size=rows))
    return X, np.where(rng.logistic(size=rows) < X @ [1.5, 0.5, 0.8, 1.0, 1.2] - 3.5, "ill", "well")


@pytest.fixture(scope="module")
def careful():
    prices = pd.DataFrame({"feature": ["sex", "age", "blood", "scan", "biopsy"], "cost": [1, 1, 5, 20, 60]})
    model = SequentialClassifier(prices.assign(codes=["0=female|1=male", *[None] * 4]), evidence="linear")
    return model.fit(*noisy_clinic(1500, 0)).at(mistake_costs=[[0, 2000], [200, 0]])


def test_a_report_on_risks_has_the_goal_its_curves_and_subgroups(opened, careful):
    page = opened(assess(careful, *noisy_clinic(800, 1), train=noisy_clinic(1500, 0)))
    assert page["faults"] == []
    assert {"Mistake cost against cost", "The risk of 'ill'", "Subgroups"} <= set(page["sections"])
    assert {"female", "male", "Always the safest answer", "Measuring everything", "The flow chart, by hand"} <= set(
        page["cells"]
    )
    for words in (
        "taking 'ill' for 'well' costs 2,000",
        "ROC curve",
        "Decision curve",
        "sex is female?",
        "Report of 2",
    ):
        assert words in page["text"]


def test_the_option_beside_another_plan_selects_it(careful):
    plan = careful.plan_
    others = [own for own in alternatives(plan, Criterion.of(plan)) if own.budget is not None]
    assert len(others) >= 2
    for own in others:
        chosen = plan.at(budget=own.budget, mistake_costs=plan.goal.mistake_costs)
        assert chosen.estimate_.cost == own.cost.value <= own.budget


def test_the_figures_of_the_choices_are_counted_from_their_answers(careful):
    X, y = noisy_clinic(800, 1)
    findings, answers = assess(careful, X, y), careful.predict(X)
    mistakes = 2000 * ((y == "ill") & (answers == "well")) + 200 * ((y == "well") & (answers == "ill"))
    assert findings.score.figure.value == pytest.approx(mistakes.mean())
    assert findings.guessing_score.figure.value == pytest.approx(
        min(2000 * np.mean(y == "ill"), 200 * np.mean(y != "ill"))
    )

    threshold = careful.at(threshold={"ill": 0.2})
    acted = threshold.predict(X) == "ill"
    benefit = np.mean(acted & (y == "ill")) - 0.25 * np.mean(acted & (y != "ill"))
    assert assess(threshold, X, y).score.figure.value == pytest.approx(benefit)


def test_a_higher_figure_on_few_rows_is_not_called_better():
    chosen = Interval(0.82, 0.775, 0.86)
    assert Criterion().verdict(Interval(0.87, 0.76, 0.94), chosen) == "no clear difference"
    assert Criterion().verdict(Interval(0.93, 0.90, 0.95), chosen) == "better"
    assert Criterion().verdict(Interval(0.54, 0.48, 0.60), chosen) == "worse"


def test_the_curve_ends_at_the_dearest_plan():
    X, y = blobs(300, features=12, classes=2, apart=6)
    model = SequentialClassifier(evidence="linear").fit(X, y)
    assert model.curve_.cost.max() < 0.9 * model.everything_.cost
    lines = plots.plot_curve(model, Figure().subplots()).lines
    assert max(lines, key=lambda line: len(line.get_xdata())).get_xdata().max() == model.curve_.cost.max()


def test_the_first_sentence_has_the_saving_the_accuracy_and_the_promise(workshop):
    plan, page = suffice.load(workshop / "model"), (workshop / "fit.html").read_text("utf-8")
    sentence = re.search("<h1>(.*)</h1>", page)[1]
    assert f"{1 - plan.estimate_.cost / 57:.0%} less" in sentence
    assert f"right in {plan.estimate_.accuracy:.1%} of 400 held-out" in sentence
    assert "promised that with 95% confidence, the plan errs on at most 10%" in sentence
    assert re.search(r"Current protocol</th><td.*?>41.00</td><td.*?>9\d.\d% <span>", page)
    assert "nothing is promised" in headline(assess(plan.at(budget=9)))
    assert not re.search(r"""(src|href)=["'](?!#|data:)""", page)


def test_evaluate_says_first_that_the_promise_is_contradicted(workshop, monkeypatch):
    monkeypatch.chdir(workshop)
    table = clinic(120, seed=3)
    table.assign(diagnosis=np.roll(table.diagnosis, 1)).to_csv("shuffled.csv", index=False)
    command = "evaluate model shuffled.csv --label diagnosis --report new.html --train train.csv"
    assert main(command.split()) == 0
    page = (workshop / "new.html").read_text("utf-8")
    assert "of 120 new cases; these rows contradict its promise" in page
    assert "Cheapest fixed subset" in page or "Best fixed subset" in page
    assert "only the new rows" not in page


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit train.csv --label diagnosis -o other --report other", "would overwrite"),
        ("fit train.csv --label diagnosis -o other --report r.html --protocol scann", "Did you mean 'scan'"),
        ("compare train.csv --label diagnosis --report train.csv", "would overwrite"),
        ("compare train.csv --label diagnosis --report nowhere/r.html", "no folder"),
        ("evaluate model test.csv --protocol scan", "only for the report"),
    ],
)
def test_bad_report_options_are_refused_before_the_work(workshop, monkeypatch, capsys, command, cause):
    monkeypatch.chdir(workshop)
    assert main(command.split()) == 1
    assert cause in capsys.readouterr().err
    assert not (workshop / "other").exists()


def test_the_recorded_cases_are_those_that_decide_gives(fitted, new_cases):
    (X, y), plan = new_cases, fitted.plan_
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.1)
    trace, features = trace_rows(plan, X.to_numpy(), np.searchsorted(plan.classes_, y)), np.arange(X.shape[1])
    replayed = RowOutcomes.from_trace(trace, plan.point.find_stops(trace, plan.policy.stopping), plan.point, features)
    decided = plan.decide(X)
    is_same = (replayed.acquired == decided.measured).all(axis=1) & (plan.classes_[replayed.label] == decided.label)
    assert np.mean(is_same) > 0.998
    findings = assess(fitted)
    assert findings.evaluation.cases.cost.mean() == pytest.approx(fitted.estimate_.cost)
    assert findings.evaluation.decisions.measured.mean(axis=0) == pytest.approx(fitted.estimate_.usage.to_numpy())


@pytest.mark.parametrize("goal", [{"budget": 20}, {"budget": 20, "class_prior": {"ill": 0.1}}])
def test_a_path_ends_at_its_first_crossing_of_a_boundary(workshop, goal):
    paths = assess(suffice.load(workshop / "model").at(**goal)).paths
    assert len(paths) >= 3
    for path in paths:
        crossed = (path.probability >= path.upper - 0.01) | (path.probability <= path.lower + 0.01)
        clearly = (path.probability > path.upper) | (path.probability < path.lower)
        assert crossed[-1]
        assert not clearly[:-1].any()
        assert len(path.features) == path.probability.size - 1


def test_fixed_subsets_find_the_telling_feature_and_data_warnings_are_named():
    rng, y = np.random.default_rng(0), np.array(["common", "usual"] * 95 + ["rare"] * 10)
    X = pd.DataFrame({"noise": rng.normal(size=200), "telling": rng.normal(6 * pd.factorize(y)[0])})
    X.iloc[:6] = X.iloc[6:12].to_numpy()
    model = DAIDClassifier({"noise": 1, "telling": 3}).fit(X, y)
    findings = assess(model, train=(X, y), protocol=["noise"])
    assert findings.subset_as_cheap.features[0] == "telling"
    assert findings.protocol.score.accuracy.value < 0.6 < 0.97 < findings.subset_as_cheap.score.accuracy.value
    assert findings.protocol.cost == 1
    rare, duplicates = findings.data_warnings
    assert "'rare' (10)" in rare
    assert "12 of 200" in duplicates
    with pytest.warns(suffice.SufficeWarning, match="looks like an ID"):
        numbered = compare(X.assign(id=range(200)), y, methods=["fisher"])
    assert "'id' looks like an ID" in assess(numbered).data_warnings[1]


def test_empty_cells_are_no_saving():
    X, y = blobs(90)
    X.loc[::2, "f0"] = np.nan
    model = DAIDClassifier(gaps="unavailable").fit(X, y)
    assert "saves nothing on measuring everything (4.50 a case)" in headline(assess(model))
    assert "saves nothing" in headline(assess(model, X[:2], y[:2]))


def test_calibration_sets_the_stated_probability_beside_the_share_right(fitted, new_cases):
    evaluation = suffice.evaluation.figures.Evaluation(new_cases[1], fitted.decide(new_cases[0]), fitted.classes_)
    bands = evaluation.calibration()
    assert bands.rows @ bands.right == pytest.approx(2000 * fitted.score(*new_cases))
    assert bands.rows @ bands.stated == pytest.approx(fitted.predict_proba(new_cases[0]).max(axis=1).sum())
    assert bands.stated.is_monotonic_increasing


@pytest.mark.parametrize("name", ["curve", "usage", "cost", "confusion", "calibration", "path"])
def test_each_plot_draws_on_the_axis_that_it_is_given(fitted, name):
    mine, other = Figure().subplots(2)
    assert getattr(plots, f"plot_{name}")(fitted, mine) is mine
    assert mine.has_data()
    assert not other.has_data()


def test_a_notebook_shows_the_report_of_a_fitted_model_and_text_without_the_extra(fitted, monkeypatch):
    view = fitted._repr_mimebundle_(include=None, exclude=None)["text/html"]
    assert headline(assess(fitted)) in view
    assert "<html" not in view
    assert "This plan" not in SequentialClassifier()._repr_mimebundle_()["text/html"]
    monkeypatch.setitem(sys.modules, "jinja2", None)
    assert fitted.plan_._repr_mimebundle_() == {"text/plain": repr(fitted.plan_)}
    with pytest.raises(SufficeError, match=r'pip install "\.\[report\]"'):
        write_report(fitted, "unwritten.html")
