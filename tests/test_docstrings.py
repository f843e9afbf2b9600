"""Everything public has a numpydoc docstring that matches its signature, and every example in the package runs."""

import doctest
import inspect
import re
from importlib import import_module, metadata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator

import suffice
from suffice.plans.stream import Stream

PUBLIC = {name: getattr(suffice, name) for name in dir(suffice) if not name.startswith("_")} | {"Stream": Stream}
CLASSES = {name: own for name, own in PUBLIC.items() if inspect.isclass(own)}
METHODS = {
    f"{name}.{method}": function
    for name, own in CLASSES.items()
    for method, function in inspect.getmembers(own, inspect.isroutine)
    if callable(function) and not method.startswith("_") and getattr(function, "__module__", "").startswith("suffice.")
}
FUNCTIONS = {name: own for name, own in PUBLIC.items() if name not in CLASSES} | METHODS
ROOT = Path(suffice.__file__).parent
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


def sections(thing):
    _, *parts = re.split(r"(?m)^([A-Z][\w ]+)\n-{3,}\n", inspect.getdoc(thing) or "")
    return dict(zip(parts[::2], parts[1::2], strict=True))


def entries(thing, section):
    """The names that a section describes. An entry is a line of names, with indented text under it."""
    heads = re.findall(r"(?m)^(\S.*)\n +\S", sections(thing).get(section, ""))
    return {name.strip("* ") for head in heads for name in head.split(" : ")[0].split(",")}


def parameters(thing):
    """Those that a user can give. `at` takes `**unknown` only to refuse a misspelt goal helpfully."""
    return set(inspect.signature(thing).parameters) - {"self", "unknown"}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_documents_its_parameters_and_result(name):
    function = FUNCTIONS[name]
    assert entries(function, "Parameters") == parameters(function)
    assert "Returns" in sections(function) or inspect.signature(function).return_annotation is None
    assert ">>> " in sections(function).get("Examples", "")


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_documents_its_parameters_and_attributes(name):
    own = CLASSES[name]
    given, held = entries(own, "Parameters"), entries(own, "Attributes")
    assert given or held
    assert ">>> " in sections(own).get("Examples", "")
    assert "(as in " not in own.__doc__
    assert {attribute for attribute in dir(own) if re.fullmatch(r"[a-z]\w*_", attribute)} <= held
    if issubclass(own, BaseEstimator):
        assert given == parameters(own) == set(own().get_params())
        assert held
    elif own not in (Stream, suffice.Case) and not issubclass(own, Exception):  # only a plan builds the first two
        assert parameters(own) <= given | held


def test_what_a_fit_sets_is_documented(example_names):
    model = example_names["model"]
    assert {name for name in vars(model) if name.endswith("_")} <= entries(type(model), "Attributes")


def test_the_version_is_that_of_the_installed_package():
    assert suffice.__version__ == metadata.version("suffice")


def test_a_star_import_needs_no_raster_extra():
    assert {"map_scene", "read_pixels"} <= set(PUBLIC) - set(suffice.__all__)


@pytest.fixture(scope="module")
def example_names():
    """The package's own docstring says what they are."""
    names = {"np": np, "pd": pd, "suffice": suffice}
    exec(doctest.script_from_examples(suffice.__doc__), names)
    return {name: names[name] for name in ("np", "pd", "suffice", "X", "y", "model")}


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_the_examples_run(module, example_names, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tests = [test for test in doctest.DocTestFinder().find(import_module(module)) if test.examples]
    assert tests
    for test in tests:
        test.globs = example_names | {"X": example_names["X"].copy(), "y": example_names["y"].copy()}
        assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed == 0, test.name
