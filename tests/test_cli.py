import io
import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from cli_samples import PRICES, clinic, write_clinic

import suffice
from suffice.cli import main
from suffice.io import delimited

FIT = "fit train.csv --label diagnosis --prices prices.csv"
SUFFICE = [sys.executable, "-m", "suffice"]


def run(command, status=0):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        assert main(shlex.split(command)) == status, err.getvalue()
    return SimpleNamespace(out=out.getvalue(), err=err.getvalue())


def predicted(arguments):
    return pd.read_csv(io.StringIO(run(f"predict {arguments}").out), keep_default_na=False, dtype={"label": str})


def figure(name, text):
    return float(re.search(rf"^{name} +([\d.]+)", text, re.MULTILINE)[1])


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clinic")
    write_clinic(folder)
    with chdir(folder):
        report = run(f"{FIT} -o model --certify")
    return SimpleNamespace(folder=folder, report=report)


@pytest.fixture
def workshop(fitted, tmp_path, monkeypatch):
    """A folder of its own with the clinic's files and the model."""
    for path in fitted.folder.iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_demo_reads_digits_from_few_pixels():
    right, pixels = re.search(r"([\d.]+)% right, from ([\d.]+) of 64", run("demo").out).groups()
    assert float(right) > 90
    assert float(pixels) < 32


def test_fit_reports_results_on_stdout_and_the_rest_on_stderr(fitted):
    plan, report = suffice.load(fitted.folder / "model"), fitted.report
    assert figure("this plan", report.out) == pytest.approx(100 * plan.estimate_.accuracy, abs=0.06)
    assert figure("ill", report.out) == pytest.approx(100 * plan.estimate_.recall["ill"], abs=0.06)
    assert re.search(r"measuring everything .* 57\.00", report.out)
    assert "Left out 'patient'" in report.err
    assert "patient" not in report.out
    assert "Saved" in report.err


def test_predict_agrees_with_the_library(workshop):
    results, cases = predicted("model test.csv --proba --features --id patient"), pd.read_csv("test.csv")
    plan = suffice.load("model")
    decisions = plan.decide(cases)
    assert " ".join(results) == "patient label probability cost measured reason p(ill) p(well) features"
    assert results.patient.tolist() == cases.patient.tolist()
    assert results.label.tolist() == decisions.label.tolist()
    assert results.measured.tolist() == decisions.measured.sum(axis=1).tolist()
    assert results.features[0].split("|") == np.array(plan.columns.names)[decisions.measured[0]].tolist()
    np.testing.assert_allclose(results.cost, decisions.cost)
    np.testing.assert_allclose(results[["p(ill)", "p(well)"]], decisions.proba, atol=1e-6)
    np.testing.assert_allclose(results.probability, decisions.proba.max(axis=1), atol=1e-6)


def test_the_form_of_the_table_and_the_size_of_blocks_do_not_matter(workshop, monkeypatch):
    expected = run("predict model test.csv").out
    cases = pd.read_csv("test.csv").iloc[:, ::-1].rename(columns=str.upper)
    cases.assign(SEX=cases.SEX.str.upper()).to_csv("other.csv", index=False, sep=";", decimal=",", encoding="utf-8-sig")
    monkeypatch.setattr(delimited, "_SAMPLE_CHARACTERS", 1)
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 1000)
    assert run("predict model other.csv -o out.csv").out == ""
    assert Path("out.csv").read_text() == expected


def test_empty_cells_and_unseen_categories_keep_their_rows(workshop):
    Path("odd.csv").write_text("age,sex,glucose,insulin,scan\n50,f,,60,0\n,,,,\n,x,,,\n")
    results = predicted("model odd.csv --budget 50")
    assert results.measured.tolist()[1] == 0
    assert results.probability[1] == results.probability[2] == pytest.approx(0.6, abs=0.1)
    assert "'x'" in run("predict model odd.csv --budget 50").err


def test_goals_change_a_saved_plan(workshop):
    plan, cases = suffice.load("model"), pd.read_csv("test.csv")
    mistakes = pd.read_csv("mistakes.csv", index_col=0)
    for options, goal in {
        "--budget 3": {"budget": 3},
        "--max-cost 9": {"max_cost": 9},
        "--error 0.1 --confidence 0.9": {"error": 0.1, "confidence": 0.9},
        "--min-recall ill=0.9": {"min_recall": {"ill": 0.9}},
        "--mistake-costs mistakes.csv": {"mistake_costs": mistakes},
        "--class-prior ill=0.1 --class-prior well=0.9": {"class_prior": {"ill": 0.1, "well": 0.9}},
    }.items():
        results, decisions = predicted(f"model test.csv {options}"), plan.at(**goal).decide(cases)
        assert results.label.tolist() == decisions.label.tolist(), options
        np.testing.assert_allclose(results.cost, decisions.cost, err_msg=options)


def test_an_undecided_case_has_a_blank_label(workshop):
    results = predicted("model test.csv --error 0.1 --abstain 0.4 --max-cost 9")
    assert (results.label == "").any()
    assert ((results.label == "") == (results.reason == "undecided")).all()


def test_evaluate_agrees_with_predict(workshop):
    report, results, cases = (
        run("evaluate model test.csv --label diagnosis --by sex").out,
        predicted("model test.csv"),
        pd.read_csv("test.csv"),
    )
    right = results.label == cases.diagnosis
    assert figure("accuracy", report) == pytest.approx(100 * right.mean(), abs=0.06)
    assert figure("sensitivity", report) == pytest.approx(100 * right[cases.diagnosis == "ill"].mean(), abs=0.06)
    assert figure("mean cost", report) == pytest.approx(results.cost.mean(), abs=0.006)
    assert figure("f", report) == (cases.sex == "f").sum()
    assert figure(results.reason[0], report) == (results.reason == results.reason[0]).sum()


def test_evaluate_says_when_new_rows_contradict_the_promise(workshop):
    cases = clinic(300, seed=1).drop(columns="patient")
    cases.to_csv("same.csv", index=False)
    cases.assign(diagnosis=cases.diagnosis[::-1].to_numpy()).to_csv("shifted.csv", index=False)
    assert "do not contradict" in run("evaluate model same.csv --error 0.1").out
    assert "rows contradict" in run("evaluate model shifted.csv --error 0.1").out


def test_a_model_from_python_with_numbers_for_classes_and_codes(workshop):
    cases = clinic(200, seed=3)
    table = cases[["scan"]].assign(code=(cases.sex == "m") * 1.0, label=(cases.diagnosis == "ill") * 1)
    suffice.save(suffice.SequentialClassifier(categorical=["code"]).fit(table[["scan", "code"]], table.label), "coded")
    table.astype({"label": float}).to_csv("coded.csv", index=False)
    report = run("evaluate coded coded.csv --positive 1 --budget 2")
    assert figure("accuracy", report.out) > 90
    assert report.err == ""


def test_user_text_stays_text(workshop):
    labels = ["=1+1", "-2.5", "@a", "+b", "[red]None", "NA", "01", "1.0", "\x1b[2J"]
    rows = np.arange(180) % len(labels)
    noise = np.random.default_rng(0).normal(0, 0.05, 180)
    pd.DataFrame({"<b>a&b</b>": rows + noise, "label": np.array(labels)[rows]}).to_csv("odd.csv", index=False)
    reports = run("fit odd.csv --label label -o odd").out + run("evaluate odd odd.csv").out
    assert all(text in reports for text in ("[red]None", "<b>a&b</b>", r"\x1b[2J"))
    assert "\x1b" not in reports
    assert predicted("odd odd.csv").label[:9].tolist() == ["'=1+1", "-2.5", "'@a", "'+b", *labels[4:]]


def test_ids_dates_and_free_text_are_left_out_with_their_prices(workshop):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "id": np.arange(1, 101),
            "seen": pd.date_range("2024-01-01", periods=4).repeat(25),
            "remark": [f"came in at visit {n}" for n in range(100)],
            "noise": rng.normal(size=100),
            "ward": rng.integers(3, size=100),
            "home": np.arange(100) // 5,
            "label": np.repeat(["a", "b"], 50),
        }
    )
    table.to_csv("leaky.csv", index=False)
    Path("few.csv").write_text("feature,cost\nid,0\nnoise,1\nward,1\nseen,1\n")
    fit = "fit leaky.csv --label label --group home --prices few.csv --categorical ward -o leaky"
    assert re.findall(r"Left out '(\w+)'", run(fit).err) == ["id", "seen", "remark"]
    assert suffice.load("leaky").columns.names == ("noise", "ward")
    run(f"{fit} --keep id,seen --ignore noise")
    columns = suffice.load("leaky").columns
    assert (columns.names, set(columns.categories)) == (("id", "seen", "ward"), {"seen", "ward"})


def bad_files():
    cases, model = clinic(60, seed=4), Path("model").read_bytes()
    cases.assign(diagnosis="ill").to_csv("one.csv", index=False)
    cases.assign(scan=np.inf).to_csv("infinite.csv", index=False)
    cases.assign(diagnosis=cases.diagnosis.mask(cases.index == 3)).to_csv("unlabelled.csv", index=False)
    cases.astype(str).replace({"glucose": {str(cases.glucose[5]): "lost"}}).to_csv("word.csv", index=False)
    cases.drop(columns="glucose").to_csv("lacking.csv", index=False)
    Path("negative.csv").write_text(PRICES.replace("40", "-40"))
    Path("surplus.csv").write_text(PRICES + "glucoze,1,,\n")
    Path("short.csv").write_text(PRICES.replace("scan,40,,\n", ""))
    Path("half").write_bytes(model[: len(model) // 2])
    Path("empty").touch()
    cases[:0].to_csv("header.csv", index=False)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit train.csv --label diagnosos -o model", "Did you mean 'diagnosis'"),
        ("fit absent.csv --label diagnosis -o model", "Cannot read absent.csv"),
        ("fit one.csv --label diagnosis -o model", "class"),
        ("fit infinite.csv --label diagnosis -o model", "'scan'"),
        ("fit unlabelled.csv --label diagnosis -o model", "row 5: 'diagnosis' is empty"),
        ("fit word.csv --label diagnosis -o model", "row 7: 'glucose' holds 'lost'"),
        ("fit train.csv --label diagnosis --prices negative.csv -o model", "'scan'"),
        ("fit train.csv --label diagnosis --prices surplus.csv -o model", "'glucoze'"),
        ("fit train.csv --label diagnosis --prices short.csv -o model", "'scan'"),
        (f"{FIT} --budget 0 -o model", "budget"),
        (f"{FIT} --budget 5 --tolerance 0.1 -o model", "goal"),
        (f"{FIT} --min-recall ill -o model", "CLASS=SHARE"),
        (f"{FIT} --min-recall sick=0.9 -o model", "'sick'"),
        (f"{FIT} -o train.csv", "also an input"),
        (f"{FIT} -o absent/model", "no folder"),
        ("predict model test.csv -o model", "also an input"),
        ("predict model word.csv -o test.csv", "row 7: 'glucose' holds 'lost'"),
        ("predict model lacking.csv", "no column 'glucose'"),
        ("predict model test.csv --error 0.0001", "promise"),
        ("predict model header.csv", "no rows"),
        ("predict half test.csv", "damaged"),
        ("predict empty test.csv", "damaged"),
        ("predict absent test.csv", "absent"),
        ("evaluate model test.csv", "--label"),
        ("evaluate model test.csv --label sex", "none of the model's classes"),
    ],
)
def test_bad_input_gets_one_message_and_changes_no_file(workshop, command, cause):
    bad_files()
    before = {path: path.read_bytes() for path in workshop.iterdir()}
    result = run(command, status=1)
    (message,) = re.findall("^error: .*", result.err, re.MULTILINE)
    assert cause in message
    assert result.out == ""
    assert {path: path.read_bytes() for path in workshop.iterdir()} == before


def test_a_wrong_option_is_a_usage_error():
    assert "--budget" in run("predict model table --budget much", status=2).err
    assert "--seed" in run(f"{FIT} -o model --seed -1", status=2).err


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_while_writing_is_quiet_and_leaves_the_old_file(workshop, monkeypatch, capsys, number, status):
    monkeypatch.setattr(os, "fsync", lambda descriptor: signal.raise_signal(number))
    before = {path: path.read_bytes() for path in workshop.iterdir()}
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    with pytest.raises(SystemExit) as stop:
        sys.exit(main(["predict", "model", "test.csv", "-o", "new.csv"]))
    signal.signal(signal.SIGINT, inherited)
    assert (stop.value.code, capsys.readouterr().err) == (status, "")
    assert {path: path.read_bytes() for path in workshop.iterdir()} == before


def test_pipes_in_and_out_and_a_reader_that_leaves_early(workshop):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*SUFFICE, "predict", "model", "-"], **pipes) as process:
        process.stdin.write(clinic(20_000, seed=5).to_csv(index=False).encode())
        process.stdin.close()
        assert process.stdout.readline().startswith(b"label,")
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


@pytest.mark.parametrize(
    ("command", "heavy"),
    [
        ("fit --help", {"sklearn", "numba", "pandas", "numpy"}),
        ("predict model new.csv", {"sklearn"}),
        ("evaluate model test.csv --label diagnosis", {"sklearn"}),
    ],
)
def test_commands_import_only_what_they_need(workshop, command, heavy):
    timed = [sys.executable, "-X", "importtime", *SUFFICE[1:], *command.split()]
    imported = set(re.findall(r"\| +(\w+)", subprocess.run(timed, capture_output=True, text=True, check=True).stderr))
    assert "suffice" in imported
    assert not heavy & imported
