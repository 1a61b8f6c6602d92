"""The manual: every Python block runs, with the variables of its page, and nothing is left out."""

import importlib
import inspect
import pkgutil
import re
import runpy
from pathlib import Path

import pytest

import lenticulum as ln

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    p
    for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(p.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = {"__name__": "page"}
    for block in BLOCK.findall(page.read_text("utf-8")):
        exec(compile(block, page.name, "exec"), variables)


def test_the_manual_installs_as_the_readme_does():
    """tests/installs runs the README's commands."""
    pages = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    commands = re.findall(r"^(?:uv )?pip install .*(?:lenticulum|mycelium).*", pages, re.MULTILINE)
    assert commands
    assert set(commands) <= set((ROOT / "README.md").read_text("utf-8").splitlines())


def test_the_reference_has_every_public_name_with_a_docstring():
    text = "".join(runpy.run_path(ROOT / "docs/site/reference.py")["pages"]().values())
    paths = re.findall(r"(?:^::: |\{#)([\w.]+)", text, re.MULTILINE)
    listed = {id(pkgutil.resolve_name(path)) for path in paths}
    exported = dict(public_objects())
    assert "lenticulum.models.rate" in exported
    assert [name for name, value in exported.items() if id(value) not in listed] == []
    assert [name for name, value in exported.items() if not value.__doc__] == []


def public_objects():
    """What the five packages export, and the modules directly under lenticulum."""
    packages = [path.parent.name for path in ROOT.glob("packages/*/src/*/__init__.py")]
    children = [own.name for own in pkgutil.iter_modules(ln.__path__, "lenticulum.")]
    for module in map(importlib.import_module, {*packages, *children} - {"lenticulum.__main__"}):
        for name in getattr(module, "__all__", ()):
            if not inspect.ismodule(value := getattr(module, name)):
                yield f"{module.__name__}.{name}", value


def test_the_example_package_joins_a_graph(monkeypatch):
    example = ROOT / "docs/examples/implicit-factors"
    monkeypatch.syspath_prepend(example / "src")
    runpy.run_path(example / "in_a_graph.py")
