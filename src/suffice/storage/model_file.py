"""Saves and loads plans: a zip of JSON and .npy arrays, with a version and checksums. No code is ever stored."""

import functools
import hashlib
import inspect
import json
import math
import os
import pkgutil
import zipfile
from collections.abc import Callable, Mapping
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np

from suffice import engine
from suffice.errors import SufficeError
from suffice.plans.full import FullPlan
from suffice.plans.imitation.plan import ImitationPlan
from suffice.plans.plan import Plan
from suffice.plans.series import EarlyPlan
from suffice.plans.table import TablePlan
from suffice.runtime.atomic import replacing
from suffice.runtime.stored import BY_CLASS, BY_NAME, Kind
from suffice.runtime.validation import create_type_check
from suffice.storage.packed_arrays import ArrayReader, ArrayWriter, shrinks
from suffice.storage.series_validation import check_early_plan
from suffice.storage.upgrade import upgrade_plan
from suffice.storage.validation import check_full_plan, check_imitation_plan, check_table_plan

VERSION = 3
MOST_BYTES = 2**31  # unpacked
_MOST_TEXT = 2**27  # bytes of JSON, which takes several times its size once parsed
_MANIFEST = "manifest.json"
_PLAN = "plan.json"
# What a file can hold, and the check that it hangs together.
_PLANS: dict[type, Callable[[Any], None]] = {
    TablePlan: check_table_plan,
    ImitationPlan: check_imitation_plan,
    FullPlan: check_full_plan,
    EarlyPlan: check_early_plan,
}


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model or a plan. If anything goes wrong, a file already at `path` stays as it was.

    Parameters
    ----------
    model : fitted estimator or Plan
        Any but one that holds your own `estimator`, which is code. An imitation is saved without its model.
    path : str or path
        The file to write.

    Examples
    --------
    >>> suffice.save(model, "iris.suffice")
    """
    plan = model if isinstance(model, Plan) else getattr(model, "plan_", None)
    if plan is None:
        raise SufficeError(
            f"Only a fitted suffice model can be saved, and this {type(model).__name__} is none. Fit it first."
            + (" For speech, use EarlyClassifier(front_end=...) in place of a Pipeline." * hasattr(model, "steps"))
        )
    if isinstance(plan, TablePlan) and any(policy.final is not None for policy in plan.fitted.policies):
        raise SufficeError(
            "This model holds your own estimator, which is code and cannot be saved as data. "
            "Fit without estimator=, or keep the model with pickle or joblib."
        )
    packer = _Packer()
    tree = packer.pack(upgrade_plan(plan))
    arrays = packer.arrays.pooled()
    members = {_PLAN: json.dumps(tree, separators=(",", ":")).encode()} | arrays
    _refuse_oversize({name: len(content) for name, content in members.items()}, "This model")
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in members.items()}
    manifest = json.dumps({"format": "suffice", "version": VERSION, "sha256": checksums}, indent=1).encode()
    with replacing(Path(path)) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, content in ({_MANIFEST: manifest} | members).items():
            method = zipfile.ZIP_DEFLATED if shrinks(content) else zipfile.ZIP_STORED
            archive.writestr(zipfile.ZipInfo(name), content, method, compresslevel=6)


def load(path: str | os.PathLike[str], n_jobs: int | None = None) -> Plan:
    """Read what `save` wrote. No code in the file is ever run.

    Parameters
    ----------
    path : str or path
        The model file.
    n_jobs : int, optional
        Threads; one on each core if not given.

    Returns
    -------
    Plan
        It does all that the estimator does but `fit`. That of series or speech is an `EarlyPlan`.

    Examples
    --------
    >>> suffice.save(model, "iris.suffice")
    >>> suffice.load("iris.suffice").predict(X[:1]).tolist()
    ['setosa']
    """
    try:
        file = open(path, "rb")  # noqa: SIM115 - a file that cannot be opened is not a damaged one
    except OSError as error:
        raise SufficeError(f"Cannot read the model {path}: {error.strerror}. Check the path.") from None
    try:
        with file, zipfile.ZipFile(file) as archive:
            members = _checked_members(archive, path)
        plan = _Unpacker(members).unpack(json.loads(members[_PLAN]))
        with np.errstate(all="ignore"):
            _PLANS[type(plan)](plan)
        return plan.with_threads(n_jobs)
    except _OutOfReach, ImportError:
        raise
    except MemoryError:
        raise SufficeError(
            f"There is not enough memory to load the model {path}. Free some, or raise this process's memory limit."
        ) from None
    except Exception as error:  # zipfile, json and NumPy each have many ways to fail on bytes that they did not write
        raise SufficeError(
            f"{path} is damaged, or is not a suffice model ({error!s:.200}). Restore it from a copy, or fit it again."
        ) from None


class _OutOfReach(SufficeError):
    """The file may well be whole."""


def _refuse_oversize(sizes: dict[str, int], what: object) -> None:
    if sum(sizes.values()) > MOST_BYTES or max(sizes.get(_PLAN, 0), sizes.get(_MANIFEST, 0)) > _MOST_TEXT:
        raise _OutOfReach(
            f"{what} is past the limit for a model: {MOST_BYTES >> 30} GB unpacked, and {_MOST_TEXT >> 20} MB of "
            "names and categories. Fit it with fewer features, classes or categories."
        )


def _checked_members(archive: zipfile.ZipFile, path: object) -> dict[str, bytes]:
    _refuse_oversize({member.filename: member.file_size for member in archive.infolist()}, path)
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["version"] > VERSION:
        raise _OutOfReach(
            f"{path} has format version {manifest['version']}, but this suffice reads up to version {VERSION}. "
            "Upgrade suffice."
        )
    members = {name: archive.read(name) for name in manifest["sha256"]}
    for name, content in members.items():
        if hashlib.sha256(content).hexdigest() != manifest["sha256"][name]:
            raise ValueError(f"wrong checksum for {name}")
    return members


@functools.cache
def _kind(name: str) -> Kind:
    """A class makes itself known when its module is imported, which waits until a file names one that is not."""
    parts = (module.name for module in pkgutil.walk_packages(engine.__path__, f"{engine.__name__}."))
    for module in chain(
        parts,
        (
            "suffice.storage.migrations",
            "suffice.storage.migrated_columns",
            "suffice.models.automaton.model",
            "suffice.models.daid",
            "suffice.models.hyperplanes",
        ),
    ):
        if name in BY_NAME:
            break
        import_module(module)
    return BY_NAME[name]


@functools.cache
def _get_field_checks(kind_name: str) -> dict[str, tuple[str, Callable[[Any], bool], bool]]:
    """Return, by stored name, each field's attribute, its type check, and whether it is a float."""
    kind = _kind(kind_name)
    hints = get_type_hints(kind.python_class)
    return {
        name: (attribute, create_type_check(hints[attribute]), hints[attribute] is float)
        for name, attribute in kind.fields.items()
    }


@functools.cache
def _parameters(python_class: type) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(python_class).parameters


class _Packer:
    def __init__(self) -> None:
        self.arrays = ArrayWriter()

    def pack(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return {"objects": self.pack(tuple(value))} if value.dtype == object else self.arrays.add(value)
        if kind := BY_CLASS.get(type(value)):
            fields = self._fields(kind, value)
            optional = {name: own for name in kind.optional if (own := fields.pop(name)) is not None}
            return {"kind": kind.name, "fields": fields} | ({"optional": optional} if optional else {})
        if isinstance(value, tuple):
            return [self.pack(item) for item in value]
        if isinstance(value, dict):
            return {"pairs": self.pack(tuple(value.items()))}
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, str | int | float):
            return value
        raise SufficeError(f"The label {value!r} cannot be saved as data. Use text or numbers as labels.")

    def _fields(self, kind: Kind, part: Any) -> dict[str, Any]:
        fields = {name: getattr(part, attribute) for name, attribute in kind.fields.items()}
        for name in kind.added:
            own, default = fields[name], _parameters(kind.python_class)[name].default
            if own.size == 0 if isinstance(own, np.ndarray) else own == default:
                del fields[name]
        return {name: self.pack(own) for name, own in fields.items()}


class _Unpacker:
    def __init__(self, members: dict[str, bytes]) -> None:
        self._arrays = ArrayReader(members, 2 * MOST_BYTES)

    def unpack(self, value: Any) -> Any:
        if type(value) is list:
            return tuple(map(self.unpack, value))
        if type(value) is not dict:
            return value
        if "array" in value:
            return self._arrays.read(value)
        if "kind" in value:
            return self._unpack_part(value["kind"], value["fields"] | value.get("optional", {}))
        if "objects" in value:
            return np.array(self.unpack(value["objects"]), dtype=object)
        return dict(self.unpack(value["pairs"])) if "pairs" in value else float(value["float"])

    def _unpack_part(self, kind_name: str, fields: dict[str, Any]) -> Any:
        checks, arguments = _get_field_checks(kind_name), {}
        for name, packed in fields.items():
            attribute, has_type, is_float = checks[name]
            if not has_type(value := self.unpack(packed)):
                raise ValueError(f"wrong type of {kind_name}.{attribute}")
            arguments[attribute] = float(value) if is_float else value  # an int would compile the kernels anew
        python_class = _kind(kind_name).python_class
        return getattr(python_class, "build", python_class)(**arguments)
