import gzip
import json
import re
import shutil
import subprocess
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
import soundfile
from signal_samples import drifts, word, words
from test_cli import SUFFICE, figure, predicted, run

import suffice
from suffice import SufficeError
from suffice.io.ts_file import read_ts

HEADER = "@problemName drifts\n@classLabel true down level up\n@data\n"


def as_ts(X, y):
    lines = (":".join([*(",".join(map(str, own)) for own in case), label]) for case, label in zip(X, y, strict=True))
    return HEADER + "\n".join(lines)


def as_long(X, y):
    each = (
        pd.DataFrame({"id": f"c{number}", "time": range(case.shape[1]), "a": case[0], "b": case[1], "kind": y[number]})
        for number, case in enumerate(X)
    )
    return pd.concat(each, ignore_index=True)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("signals")
    for part, seed in (("train", 0), ("test", 1)):
        X, y = drifts(45, seed)
        X = [case[:, : 30 + number % 10].round(4) for number, case in enumerate(X)]
        (folder / f"{part}.ts").write_text(as_ts(X, y))
        as_long(X, y).to_csv(folder / f"{part}.csv", index=False)
        for number, (sound, name) in enumerate(zip(*words(60, seed), strict=True)):
            (folder / part / name).mkdir(parents=True, exist_ok=True)
            soundfile.write(folder / part / name / f"{number:02}.{'wav' if number % 2 else 'flac'}", sound, 16_000)
    (folder / "train" / "rise" / "._00.wav").write_text("left by macOS")
    soundfile.write(folder / "rise.wav", word("rise", 5), 16_000)
    with chdir(folder):
        run("fit train.ts -o series")
        run("fit train.csv --case id --label kind -o long")
        run("fit train -o speech")
    return folder


@pytest.fixture(autouse=True)
def inside(made, monkeypatch):
    monkeypatch.chdir(made)


def test_ts_files_and_long_tables_decide_as_the_library_does():
    decisions = suffice.EarlyClassifier().fit(*read_ts("train.ts")).decide(read_ts("test.ts")[0])
    for arguments in ("series test.ts", "long test.csv", "series test.csv --case id", "long test.ts"):
        if "--case" in arguments:
            arguments = arguments.replace("test.csv", "bare.csv")
            pd.read_csv("test.csv").drop(columns="kind").to_csv("bare.csv", index=False)
        result = predicted(arguments)
        assert list(result)[-5:] == ["label", "probability", "cost", "measured", "reason"]
        assert (result.label.tolist(), result.cost.tolist()) == (decisions.label.tolist(), decisions.cost.tolist())


def test_a_long_table_may_be_shuffled_dated_or_stacked(tmp_path):
    table, expected = pd.read_csv("test.csv"), predicted("long test.csv").set_index("id")
    dated = table.assign(time=pd.Timestamp("2024-01-31 23:50") + pd.to_timedelta(table.time, unit="min"))
    stacked = table.melt(["id", "time"], ["b", "a"], "sensor")
    for other, options in ((dated[dated.columns[::-1]], ""), (stacked, "--channel sensor")):
        other.sample(frac=1, random_state=0).to_csv(tmp_path / "other.csv", index=False)
        result = predicted(f"long {tmp_path}/other.csv {options}").set_index("id")
        pd.testing.assert_frame_equal(result.loc[expected.index], expected)


@pytest.mark.parametrize("arguments", ["series test.ts", "long test.csv", "speech test"])
def test_evaluate_takes_each_kind_and_a_goal(arguments):
    assert figure("accuracy", run(f"evaluate {arguments}").out) > 80
    assert figure("mean cost", run(f"evaluate {arguments} --max-cost 5").out) <= 5


def test_a_table_of_paths_is_recognised_and_groups_are_kept(made, tmp_path, monkeypatch):
    files = sorted(path.relative_to(made) for path in made.glob("train/*/[0-9]*"))
    table = pd.DataFrame({"word": [file.parent.name for file in files], "path": files, "speaker": np.arange(60) % 5})
    table.to_csv("clips.csv", index=False)
    monkeypatch.chdir(tmp_path)
    assert "60 clips of 3 classes" in run(f"fit {made}/clips.csv --label word --group speaker --bank 1970 -o m").err
    assert suffice.load("m").frontier.group_count == 5
    assert predicted(f"m {made}/clips.csv --id speaker").columns[:3].tolist() == ["path", "speaker", "label"]
    assert "speaker" in run(f"evaluate m {made}/clips.csv --by speaker").out


@pytest.mark.parametrize("file", ["rise.wav", "rise.ogg", "rise.mp3"])
def test_listen_agrees_with_predict(file):
    soundfile.write(file, word("rise", 5), 16_000)
    heard, row = json.loads(run(f"listen speech {file} --once --json").out), predicted(f"speech {file}").iloc[0]
    assert heard["probability"] == pytest.approx(row.probability, abs=1e-4)
    assert (heard["label"], heard["cost"], heard["reason"]) == ("rise", row.cost, row.reason)
    assert run(f"listen speech {file} --once").out.startswith(f"rise at {heard['seconds']:.2f} s")
    assert json.loads(run(f"listen speech {file} --json").out)["end"] == heard["seconds"]


def test_listen_gives_each_word_of_a_recording_and_predict_gives_noise_no_label(tmp_path):
    pause = np.zeros(16_000)
    sound = np.concatenate([pause, word("fall", 5), pause, word("rise", 6), pause])
    hiss = np.random.default_rng(0).normal(0, 1e-3, sound.size)
    soundfile.write(tmp_path / "two.wav", sound + hiss, 16_000)
    soundfile.write(tmp_path / "hiss.wav", hiss, 16_000)
    first, second = run(f"listen speech {tmp_path}/two.wav").out.splitlines()
    assert re.fullmatch(r"fall from (0\.9|1\.0)\d to 1\.\d\d s \(probability .*\)", first)
    assert re.match(r"rise from 2\.[56]", second)
    assert run(f"listen speech {tmp_path}/hiss.wav").out == ""
    row = predicted(f"speech {tmp_path}/hiss.wav").iloc[0]
    assert (row[["label", "probability"]].replace("", np.nan).isna().all(), row.reason) == (True, "undecided")


def test_listen_waits_through_noise_for_a_level_and_names_no_word_in_silence(tmp_path):
    hiss = np.random.default_rng(0).normal(0, 1e-3, 16_000)
    soundfile.write(tmp_path / "late.wav", np.append(hiss, word("fall", 5)), 16_000)
    soundfile.write(tmp_path / "silence.wav", np.zeros(16_000), 16_000)
    assert run(f"listen speech {tmp_path}/late.wav --wake -40").out.startswith("fall at 1.")
    assert run(f"listen speech {tmp_path}/silence.wav --once").out == "undecided at 1.00 s\n"


@pytest.mark.parametrize("form", ["wav", "wav of unknown length", "wav of length 0", "raw"])
def test_listen_answers_while_the_pipe_is_open(made, form):
    expected, whole = json.loads(run("listen speech rise.wav --once --json").out), (made / "rise.wav").read_bytes()
    size = {"wav of unknown length": b"\xff" * 4, "wav of length 0": bytes(4)}.get(form)
    header = b"" if form == "raw" else whole[:44] if size is None else whole[:4] + size + whole[8:40] + size
    command = [*SUFFICE, "listen", "speech", "-", "--once", "--json", *(["--raw", "16000"] if form == "raw" else [])]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(header + whole[44:][: 2 * round(16_000 * expected["seconds"])])
        assert process.wait(120) == 0
        assert json.loads(process.stdout.read()) == expected


@pytest.mark.parametrize(
    ("command", "message"),
    [
        *((f"{command} speech", "is for tables") for command in ("ask", "serve", "chart")),
        ("ask series", "a model of series"),
        ("listen series rise.wav", "not fitted on sound"),
        ("listen speech train.ts", "is not sound"),
        ("listen speech nowhere.wav", "Cannot read"),
        ("predict speech test.ts", "is for sound"),
        ("predict speech test.csv", "Give --audio"),
        ("predict series rise.wav", "is for series"),
        ("predict series test.csv", "--case"),
        ("predict series test.ts --features", "does not apply"),
        ("evaluate series test.ts --report r.html", "does not apply"),
        ("evaluate speech rise.wav", "has no label"),
        ("fit train/rise -o m", "a folder for each class"),
        ("fit train --prices train.csv -o m", "--prices does not apply to speech"),
        ("fit train.ts --method sprt -o m", "--method does not apply to series"),
        ("fit train.ts --group speaker -o m", "no column 'speaker'"),
        ("fit train.csv --case kind --label id -o m", "Check --case"),
        ("fit train.csv --case kind --label id --time time -o m", "already has a row"),
        ("fit train.csv --case id --label a --ignore kind -o m", "several values of 'a'"),
        ("fit train.csv --case id --label kind --time kind -o m", "a column of their own"),
        ("fit train.csv -o m", "--label"),
        ("fit train -o train/rise/03.wav", "also an input"),
    ],
)
def test_misuse_is_refused(command, message):
    assert message in run(command, status=1).err


def test_a_damaged_clip_is_named(made, tmp_path):
    shutil.copytree(made / "test", tmp_path / "clips")
    (tmp_path / "clips" / "dip" / "bad.wav").write_bytes(b"RIFF")
    assert "bad.wav is damaged" in run(f"fit {tmp_path}/clips -o {tmp_path}/m", status=1).err


@pytest.mark.parametrize(
    "text",
    [
        "# a comment\n@CLASSLABEL True Up 01\n@data\n1,?,3:4,5:Up\n\n6:7:01\n",
        "\ufeff@classLabel true Up 01\r\n@data\r\n1, NaN, 3 : 4, 5 : Up\r\n6:7:01",
        "@timeStamps true\n@classLabel true Up 01\n@data\n"
        "(1:00,1),(1:01,?),(1:02,3):(1:00,4),(1:01,5),(1:02,?):Up\n(0,6):(0,7):01",
    ],
)
def test_ts_dialects(text, tmp_path):
    (tmp_path / "a.ts.gz").write_bytes(gzip.compress(text.encode()))
    cases, labels = read_ts(str(tmp_path / "a.ts.gz"))
    np.testing.assert_array_equal(cases[0], [[1, np.nan, 3], [4, 5, np.nan]])
    assert (cases[1].tolist(), labels) == ([[6], [7]], ["Up", "01"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER, "no cases"),
        ("let x = 1;", "no .ts file"),
        (HEADER + "1,2:up\n1,2:3,4:up", "line 5 has 2 channels"),
        (HEADER + "1,2:up\n1,", "cut short"),
        (HEADER + "1,x:up", "line 4"),
        (HEADER + "1,inf:up", "infinite"),
        ("@targetLabel true\n@data\n1,2:0.5", "not classes"),
    ],
)
def test_bad_ts_files_are_refused(text, message, tmp_path):
    (tmp_path / "a.ts").write_text(text)
    with pytest.raises(SufficeError, match=message):
        read_ts(str(tmp_path / "a.ts"))
