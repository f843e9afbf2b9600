"""fit --method, select and reproduce."""

import re
import sys

import pytest
from cli_samples import write_clinic
from test_cli import FIT, figure, predicted, run

SELECT = "select train.csv --label diagnosis"
REPRODUCE = "reproduce sprt test.csv --label diagnosis"


@pytest.fixture(autouse=True)
def clinic_folder(tmp_path, monkeypatch):
    write_clinic(tmp_path)
    monkeypatch.chdir(tmp_path)


def test_bayes_measures_everything_and_sprt_less():
    run(f"{FIT} -o bayes --method bayes")
    assert set(predicted("bayes test.csv").cost) == {57}
    report = run(f"{FIT} -o sprt --method sprt --budget 15").out
    assert figure("this plan", report) > 90
    assert predicted("sprt test.csv").cost.mean() < 18


def test_a_stated_test_reaches_the_model():
    run(f"{FIT} -o model --method sprt --order glucose,age,scan --truncate 2 --wald 0.01 0.01 --shrinkage 0")
    answers = predicted("model test.csv --features")
    assert set(answers.features) == {"glucose", "age|glucose"}
    assert set(answers.reason) == {"settled", "exhausted"}


def test_select_prints_and_plots(tmp_path):
    out = run(f"{SELECT} --always sex --together glucose,insulin --plot curve.svg").out
    assert re.findall(r"^(\+.*?) +(\d) ", out, re.MULTILINE)[:3] == [
        ("+sex", "1"),
        ("+scan", "2"),
        ("+glucose +insulin", "3"),
    ]
    assert figure(r"\+scan +2", out) > 95
    assert "Held-out accuracy" in (tmp_path / "curve.svg").read_text()


def test_select_explains_a_missing_plotting_library(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "pip install" in run(f"{SELECT} --plot curve.png", status=1).err


def test_reproduce_prints_the_papers_figures_beside_ours():
    out = run(f"{REPRODUCE} --columns age,glucose,insulin,scan --beside crops").out
    assert "data is not available" in out
    assert re.search(r"^given, Bayes +\d+\.\d% +4\.00 .* 87\.5% +12$", out, re.MULTILINE)
    assert re.search(r"^dispersion, Wald +\S+ +4\.00 +[12]\.\d\d ", out, re.MULTILINE)
    assert figure(r"divergence, Wald +\S+", out) < figure(r"given, Wald +\S+", out)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{FIT} -o model --method magic", "no method 'magic'"),
        (f"{FIT} -o model --wald 0.1 0.1", "takes no --wald"),
        (f"{FIT} -o model --method sprt --wald 0.1 0.1 --closing 3 1", "Give one of them"),
        (f"{FIT} -o model --method sprt --order glucos", "Did you mean 'glucose'"),
        (f"{SELECT} -k 9", "from 1 to 5"),
        (f"{SELECT} --plot curve.txt", ".png"),
        (f"{REPRODUCE} --classes ill", "two classes"),
        (f"{REPRODUCE} --rows 200", "Lower --rows"),
        (f"{REPRODUCE} --rows 6", "Name fewer"),
    ],
)
def test_bad_options_are_refused(command, message):
    assert message in run(command, status=1).err
