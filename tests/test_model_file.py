import inspect
import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import blobs, same_rows

import suffice
from suffice import SequentialClassifier, SufficeError
from suffice.runtime.stored import BY_NAME
from suffice.storage.model_file import VERSION
from suffice.storage.packed_arrays import ArrayReader, ArrayWriter

KEPT = Path(__file__).parent / "models"


@pytest.fixture
def saved(fitted, tmp_path):
    suffice.save(fitted, tmp_path / "model.suffice")
    return tmp_path / "model.suffice"


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {own: archive.read(own) for own in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for own, content in members.items():
            archive.writestr(own, change(content) if own == name else content)


def test_a_loaded_plan_is_the_saved_one(each_kind, classes, tmp_path):
    (table, labels), new = blobs(600, classes=classes), blobs(200, seed=1)[0]
    table, new = (own.assign(side=np.where(own.f1 > 0, "up", "down")) for own in (table, new))
    model = SequentialClassifier(error=0.3, min_recall={"a": 0.6}, abstain=0.2, max_cost=4, evidence=each_kind).fit(
        table, labels
    )
    suffice.save(model, tmp_path / "model")
    plan = suffice.load(tmp_path / "model")
    assert same_rows(plan.decide(new), model.decide(new), atol=0) == 1
    assert same_rows(plan.at(budget=2).decide(new), model.at(budget=2).decide(new), atol=0) == 1
    assert plan.promise_ == model.promise_
    pd.testing.assert_frame_equal(plan.curve_, model.curve_)


@pytest.mark.parametrize("names", [[7, 3], [True, False], [2.0, 1.0], ["01", "1"], np.array(["é", "=1"], object)])
def test_labels_keep_their_type(names, tmp_path):
    table, labels = blobs(40, classes=2)
    model = SequentialClassifier(evidence="linear").fit(table, np.asarray(names)[(labels == "a") * 1])
    suffice.save(model, tmp_path / "model")
    loaded = suffice.load(tmp_path / "model").predict(table)
    assert (loaded.tolist(), loaded.dtype) == (model.predict(table).tolist(), np.asarray(names).dtype)


def test_a_new_process_decides_identically_without_scikit_learn(fitted, saved, new_cases, tmp_path):
    np.save(tmp_path / "new.npy", new_cases[0].to_numpy())
    script = """
import sys, numpy, suffice
decisions = suffice.load("model.suffice").decide(numpy.load("new.npy"))
numpy.save("out.npy", numpy.column_stack([decisions.proba, decisions.cost]))
assert "sklearn" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    decisions = fitted.decide(new_cases[0])
    assert np.array_equal(np.load(tmp_path / "out.npy"), np.column_stack([decisions.proba, decisions.cost]))


def test_the_file_holds_only_data_and_no_training_value(saved):
    with zipfile.ZipFile(saved) as archive:
        arrays = [
            np.load(archive.open(name), allow_pickle=False) for name in archive.namelist() if name[-5:] != ".json"
        ]
    numbers = np.concatenate([array.ravel() for array in arrays if array.dtype.kind == "f"])
    assert not np.isin(blobs()[0].to_numpy(), numbers).any()


@pytest.mark.parametrize("share", [0, 0.5, 0.99])
def test_a_cut_file_is_refused(saved, share):
    saved.write_bytes(saved.read_bytes()[: int(share * saved.stat().st_size)])
    with pytest.raises(SufficeError, match="damaged"):
        suffice.load(saved)


def test_a_changed_array_is_refused(saved):
    rewrite(saved, "arrays/0.npy", lambda content: content[:-1] + bytes([content[-1] ^ 1]))
    with pytest.raises(SufficeError, match="wrong checksum"):
        suffice.load(saved)


def test_a_flipped_byte_is_refused_or_harmless(saved, fitted, new_cases):
    whole, rng, refused = saved.read_bytes(), np.random.default_rng(0), 0
    for place in [*rng.integers(len(whole), size=40), *range(len(whole) - 120, len(whole))]:
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 0x41]) + whole[place + 1 :])
        try:
            plan = suffice.load(saved)
        except SufficeError:
            refused += 1
        else:
            assert same_rows(plan.decide(new_cases[0][:20]), fitted.decide(new_cases[0][:20]), atol=0) == 1
    assert refused > 40


def test_a_newer_file_is_refused_with_both_versions(saved):
    rewrite(saved, "manifest.json", lambda content: json.dumps(json.loads(content) | {"version": VERSION + 1}))
    with pytest.raises(SufficeError, match=f"version {VERSION + 1}, but this suffice reads up to version {VERSION}"):
        suffice.load(saved)


def test_an_interrupted_save_leaves_the_old_file(saved, fitted, monkeypatch):
    whole, write = saved.read_bytes(), zipfile.ZipFile.writestr

    def interrupted(*arguments, **options):
        write(*arguments, **options)
        raise KeyboardInterrupt

    monkeypatch.setattr(zipfile.ZipFile, "writestr", interrupted)
    with pytest.raises(KeyboardInterrupt):
        suffice.save(fitted.at(budget=1), saved)
    assert saved.read_bytes() == whole
    assert list(saved.parent.iterdir()) == [saved]


def test_an_unfitted_model_is_not_saved(tmp_path):
    with pytest.raises(SufficeError, match="Fit it first"):
        suffice.save(SequentialClassifier(), tmp_path / "model")


@pytest.mark.parametrize("path", sorted(KEPT.glob("*.suffice")), ids=lambda path: path.stem)
def test_a_model_kept_from_a_release_still_decides_as_it_did(path):
    plan, kept = suffice.load(path), pd.read_csv(path.with_suffix(".csv"))
    for suffix in ("", " at 2") if "label at 2" in kept else ("",):
        decisions = (plan.at(budget=2) if suffix else plan).decide(kept)
        assert decisions.label.tolist() == kept["label" + suffix].tolist()
        np.testing.assert_allclose(decisions.cost, kept["cost" + suffix])
        np.testing.assert_allclose(decisions.proba.max(axis=1), kept["probability" + suffix], atol=1e-3)


@pytest.mark.parametrize("path", sorted(KEPT.glob("signals/*.suffice")), ids=lambda path: path.stem)
def test_a_kept_model_of_signals_still_decides_as_it_did(path):
    with np.load(path.with_suffix(".npz")) as kept:
        decisions = suffice.load(path).decide(kept["X"])
        np.testing.assert_allclose(decisions.cost, kept["cost"])
        np.testing.assert_allclose(decisions.proba, kept["proba"], atol=1e-3)


def test_this_format_has_kept_models():
    assert list(KEPT.glob(f"v{VERSION}-*.suffice"))
    assert list(KEPT.glob(f"signals/v{VERSION}-*.suffice"))


@pytest.mark.parametrize("path", sorted(KEPT.rglob("v[12]-*.suffice")), ids=lambda path: path.stem)
def test_an_old_model_is_saved_again_in_the_current_format_and_decides_alike(path, tmp_path):
    old = suffice.load(path)
    suffice.save(old, tmp_path / "again")
    with zipfile.ZipFile(tmp_path / "again") as archive:
        assert json.loads(archive.read("manifest.json"))["version"] == VERSION
    new = suffice.load(tmp_path / "again")
    is_table = path.parent == KEPT
    cases = pd.read_csv(path.with_suffix(".csv")) if is_table else np.load(path.with_suffix(".npz"))["X"]
    expected, actual = old.decide(cases), new.decide(cases)
    assert same_rows(actual, expected, atol=0) == 1
    assert actual.reason.tolist() == expected.reason.tolist()
    assert (new.promise_, new.everything_) == (old.promise_, old.everything_)
    for name in ("cost", "accuracy", "auc", "accuracy_interval", "cost_interval"):
        assert getattr(new.estimate_, name) == pytest.approx(getattr(old.estimate_, name)), name


@pytest.mark.parametrize(
    ("name", "fingerprint", "fingerprint_at_budget"),
    [
        ("v1-linear", "paddf7cd96c", "pf5e48ca1ed"),
        ("v2-mixture", "p557f67af1d", "p266a92036d"),
        ("v2-distilled", "p674cba8762", "p44b2acc9ce"),
        ("v2-imitation", "paddc93bead", "pafb39baa3b"),
    ],
)
def test_an_old_model_matches_the_logs_that_its_release_wrote(name, fingerprint, fingerprint_at_budget, tmp_path):
    plan = suffice.load(KEPT / f"{name}.suffice")
    assert plan.at(budget=2).decision_policy.fingerprint == fingerprint_at_budget
    suffice.save(plan, tmp_path / "again")
    assert plan.decision_policy.fingerprint == fingerprint
    assert suffice.load(tmp_path / "again").at(audit=0.1).decision_policy.fingerprint == fingerprint


def test_a_model_that_does_not_fit_in_memory_is_not_called_damaged(saved, monkeypatch):
    monkeypatch.setattr(np, "frombuffer", lambda *_, **__: np.empty(2**60, np.uint8))
    with pytest.raises(SufficeError, match="not enough memory to load") as refusal:
        suffice.load(saved)
    assert "damaged" not in str(refusal.value)


def test_pooled_arrays_come_back_bit_for_bit_from_fewer_bytes():
    rng = np.random.default_rng(0)
    whole, halves = rng.integers(-128, 128, (50, 40)), rng.integers(99, size=3000) / 2
    almost = [np.append(whole, 128), np.append(halves, 0.1), np.array([np.nan, -0.0, np.inf, 1e-300])]
    arrays = [whole, halves, *almost, np.empty((0, 3)), whole > 0, np.array(["a", "bc"]), rng.random(9, np.float32)]
    writer = ArrayWriter()
    references = [writer.add(array) for array in arrays]
    members = writer.pooled()
    reader = ArrayReader(members, 10**6)
    for array, reference in zip(arrays, json.loads(json.dumps(references)), strict=True):
        read = reader.read(reference)
        assert (read.dtype, read.shape, read.tobytes()) == (array.dtype, array.shape, array.tobytes())
    assert [np.load(io.BytesIO(members[own["array"]])).dtype for own in references[:4]] == ["i1", "f2", "i2", "f8"]


def test_every_field_of_a_stored_class_is_stated():
    for path in KEPT.rglob("*.suffice"):
        suffice.load(path)
    for kind in BY_NAME.values():
        arguments = inspect.signature(kind.python_class).parameters
        derived = {"Record": {"place", "marks"}, "ImitatingPlan": {"model"}, "Mixture": {"rows"}, "Point": {"merits"}}
        never_saved = {"n_jobs", "is_migrated", *derived.get(kind.name, ())}
        assert set(kind.fields.values()) == set(arguments) - never_saved, kind.name


@pytest.mark.parametrize("name", ["students", "dispersion", "automaton", "daid", "signals/v1-speech"])
def test_a_new_process_finds_every_class_that_a_file_names(name):
    path = KEPT / f"{name if '/' in name else f'v1-{name}'}.suffice"
    subprocess.run([sys.executable, "-c", "import sys, suffice; suffice.load(sys.argv[1])", path], check=True)
