"""A model file that was changed and given fresh checksums either works or is refused. FUZZ=20 runs 20 times as many."""

import hashlib
import io
import json
import os
import subprocess
import sys
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import suffice
from suffice import SufficeError
from suffice.storage.model_file import MOST_BYTES, VERSION
from suffice.storage.packed_arrays import ArrayReader

KEPT = Path(__file__).parent / "models"
ROUNDS = 120 * int(os.environ.get("FUZZ", 1))
STRANGE = [None, True, "a", -1, 0, 10**6, 10**30, -1e300, {"float": "nan"}, {"float": "inf"}, [], {"pairs": []}]


def places(value):
    """Every container in some JSON, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def changed_array(array, rng):
    changed, axis, kind = array.copy(), rng.integers(array.ndim), rng.integers(8)
    if kind >= 4 and array.size and array.dtype.kind in "if":
        values = [-2, -1, 0, 1, 3, 999, 30000] if array.dtype.kind == "i" else [np.nan, np.inf, -1, 0, 3e38, 1e-38]
        with np.errstate(over="ignore"):
            value = rng.choice(values).astype(array.dtype)
        changed.ravel()[rng.integers(array.size) if kind % 2 else slice(None)] = value
        return changed
    return [
        np.split(array, [rng.integers(max(1, array.shape[axis]))], axis)[0],
        np.concatenate([array, array], axis),
        np.asfortranarray(array) if array.ndim > 1 else array[None],
        np.zeros(array.shape, rng.choice(["f4", "f8", "i1", "i8", ">f8", "U2"])),
    ][kind % 4]


def mutate(members, rng):
    """Change one thing. Return the members, and what was changed."""
    plan = json.loads(members["plan.json"])
    found = list(places(plan))
    arrays = [(holder, key) for holder, key in found if isinstance(holder[key], dict) and "array" in holder[key]]
    if rng.random() < 0.6:
        holder, key = arrays[rng.integers(len(arrays))]
        array, buffer = changed_array(ArrayReader(members, MOST_BYTES).read(holder[key]), rng), io.BytesIO()
        np.save(buffer, array)
        members, holder[key], what = members | {"new.npy": buffer.getvalue()}, {"array": "new.npy"}, array
    else:
        (holder, key), (other, its_key) = (found[at] for at in rng.integers(len(found), size=2))
        what = STRANGE[rng.integers(len(STRANGE))] if rng.random() < 0.7 else json.loads(json.dumps(other[its_key]))
        holder[key] = what
    return members | {"plan.json": json.dumps(plan).encode()}, f"{key} = {what!r:.300}"


def write(path, members):
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in members.items()}
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("manifest.json", json.dumps({"version": VERSION, "sha256": checksums}))
        for name, content in members.items():
            archive.writestr(name, content)


def use(plan, cases):
    uses = [
        lambda: plan.predict(cases),
        lambda: (plan.curve_, plan.estimate_, repr(plan)),
        lambda: plan.at(budget=2).decide(cases),
        lambda: plan.run(cases.iloc[0].get),
        lambda: plan.chart().text(),
    ]
    for own in uses:
        with suppress(SufficeError), warnings.catch_warnings(action="ignore"):
            own()


@pytest.mark.parametrize("kept", sorted(KEPT.glob(f"v{VERSION}-*.suffice")), ids=lambda path: path.stem)
def test_a_changed_model_works_or_is_refused(kept, tmp_path):
    with zipfile.ZipFile(kept) as archive:
        members = {name: archive.read(name) for name in archive.namelist() if name != "manifest.json"}
    cases, rng, loaded, faults = pd.read_csv(kept.with_suffix(".csv")), np.random.default_rng(0), 0, []
    for _ in range(ROUNDS):
        changed, what = mutate(members, rng)
        write(tmp_path / "model", changed)
        try:
            plan = suffice.load(tmp_path / "model")
        except SufficeError:
            continue
        loaded += 1
        try:
            use(plan, cases)
        except Exception as error:
            faults.append(f"{what}: {error!r:.200}")
    assert not faults, "\n".join(faults)
    assert 0 < loaded < ROUNDS / 2


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_a_file_that_unpacks_past_the_limit_is_refused_unread(tmp_path):
    write(tmp_path / "model", {"plan.json": b"{}"})
    with zipfile.ZipFile(tmp_path / "model", "a") as archive:
        archive.writestr("arrays/0.npy", b"")
        archive.getinfo("arrays/0.npy").file_size = MOST_BYTES
    script = f"""
import resource, suffice.storage.model_file
resource.setrlimit(resource.RLIMIT_DATA, ({MOST_BYTES // 2},) * 2)
suffice.load("model")
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert "past the limit for a model: 2 GB" in done.stderr
