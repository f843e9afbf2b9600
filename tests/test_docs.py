"""Runs the examples in README.md and docs/.

A page's blocks run in order, in one new folder that holds the files of `cli_samples.write_clinic`.

- python: in one namespace for the page. pycon: the same, as a doctest.
- sh: every line. console: the lines that start with "$ "; the rest is sample output, and is not compared.
- A block marked title="NAME" is written to that file.
- A block is left out if the line above it is <!-- not run: the reason -->.

Lines that set up, test or benchmark a clone are left out too, and "python run.py" stands for "suffice".
"""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from cli_samples import write_clinic

import suffice
from suffice.cli import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^(<!-- not run: .+ -->\n)?```(\w*)(.*)\n((?:.*\n)*?)```$", re.MULTILINE)
FOR_A_CLONE = re.compile(r"git |cd |pip |python -m (pip|venv) |python run\.py (test|lint)|.*(benchmarks/|\.ci/run)")


def examples(text):
    for left_out, language, marks, body in BLOCK.findall(text):
        if title := re.search(r'title="(.+)"', marks):
            yield "file", (title[1], body)
        elif not left_out and language in ("python", "pycon"):
            yield language, body
        elif not left_out and language in ("sh", "bash", "console"):
            lines = body.replace("\\\n", " ").splitlines()
            if language == "console":
                lines = [line[2:] for line in lines if line.startswith("$ ")]
            kept = [line.replace("python run.py", "suffice") for line in lines if not FOR_A_CLONE.match(line)]
            yield "shell", "\n".join(kept)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(examples(page.read_text("utf-8")))], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    write_clinic(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    namespace = {}
    for kind, example in examples(page.read_text("utf-8")):
        if kind == "file":
            Path(example[0]).write_text(example[1], "utf-8")
        elif kind == "python":
            exec(compile(example, page.name, "exec"), namespace)
        elif kind == "pycon":
            test = doctest.DocTestParser().get_doctest(example, namespace, page.name, None, 0)
            assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test, clear_globs=False).failed == 0
            namespace = test.globs
        else:
            done = subprocess.run(["bash", "-eo", "pipefail", "-c", example], capture_output=True, text=True)
            assert done.returncode == 0, f"{example}\n{done.stderr}"


def test_examples_are_found():
    page = "```console\n$ pip install .\n$ python run.py demo\noutput\n```\n<!-- not run: slow -->\n```python\nx\n```\n"
    assert list(examples(page)) == [("shell", "suffice demo")]


def test_links_lead_to_headings():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = [(page, *link) for page in PAGES for link in re.findall(r"\]\(([^)#:]*)#(.*?)\)", page.read_text("utf-8"))]
    assert [(page.name, at) for page, to, at in links if at not in anchors(page.parent / to if to else page)] == []


def test_every_public_name_and_command_is_in_the_reference():
    library, commands = ((ROOT / "docs" / name).read_text("utf-8") for name in ("library.md", "cli.md"))
    assert [name for name in suffice.__all__ if f"`{name}`" not in library] == []
    names = [command.name[0] if hasattr(command, "name") else command.__name__.strip("_") for command in COMMANDS]
    assert [name for name in names if not re.search(f"`(suffice )?{name}[ `]", commands)] == []


def test_links_lead_to_files():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8"))]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
