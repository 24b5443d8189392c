"""Runs the examples: scripts, docstrings, and the pycon and console blocks of the manual."""

import doctest
import importlib
import inspect
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import streamr2

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def run(*arguments, cwd):
    environment = os.environ | {"COLUMNS": "80", "PYTHONUTF8": "1"}
    result = subprocess.run(
        [sys.executable, *arguments], cwd=cwd, env=environment, capture_output=True, encoding="utf8"
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "pycon")], ids=lambda p: p.name)
def test_python_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    text = "\n".join(blocks(page, "pycon"))
    test = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)
    assert doctest.DocTestRunner(optionflags=FLAGS).run(test).failed == 0


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "console")], ids=lambda p: p.name)
def test_command_examples(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for example in "".join(blocks(page, "console")).replace("\\\n", "").split("$ streamr2 ")[1:]:
        command, _, shown = example.partition("\n")
        printed = run("-m", "streamr2", *shlex.split(command), cwd=tmp_path)
        assert doctest.OutputChecker().check_output(shown, printed, FLAGS), printed


def is_setting(value):
    """Such as `higher_is_better`, which torchmetrics defines."""
    return value is None or isinstance(value, bool | float)


@pytest.mark.parametrize("suffix", ["", ".river", ".torch", ".plot", ".prometheus"])
def test_every_public_name_has_a_docstring_and_is_in_the_reference(suffix):
    module = importlib.import_module(f"streamr2{suffix}")
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    for name in module.__all__:
        public = getattr(module, name)
        assert public.__doc__
        assert re.search(rf"`{name}[`(]", reference), name
        for owner in getattr(public, "__mro__", ()):
            for member in vars(owner) if owner.__module__.startswith("streamr2") else ():
                if not member.startswith("_") and not is_setting(vars(owner)[member]):
                    assert inspect.getdoc(getattr(public, member)), f"{name}.{member}"
                    assert re.search(rf"`{member}[`(]", reference), f"{name}.{member}"


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_docstring_examples():
    runner = doctest.DocTestRunner(optionflags=FLAGS)
    for name in streamr2.__all__:
        for test in doctest.DocTestFinder().find(getattr(streamr2, name), name):
            runner.run(test)
    assert runner.tries > 0 == runner.failures


# test_torch.py runs the Lightning example, and checks what it prints.
SCRIPTS = sorted(path for path in ROOT.glob("examples/*.py") if "lightning" not in path.name)


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda p: p.name)
def test_example_scripts(script, tmp_path):
    if "spark" in script.name and not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        pytest.skip("Spark needs Java")
    assert run(script, cwd=tmp_path)


@pytest.mark.parametrize("suffix", ["", ".river", ".torch", ".plot", ".prometheus"])
def test_every_public_signature_can_be_inspected(suffix):
    """An annotation is evaluated then, so it must not name what only a type checker imports."""
    module = importlib.import_module(f"streamr2{suffix}")
    publics = [getattr(module, name) for name in module.__all__]
    methods = [method for one in publics for _, method in inspect.getmembers(one)]
    functions = filter(inspect.isfunction, publics + methods)
    assert [inspect.signature(one) for one in functions if one.__module__.startswith("streamr2")]
