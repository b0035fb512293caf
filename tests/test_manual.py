"""Every example in the manual runs, and every link in it leads somewhere.

The build of the site runs the gallery, and checks the links to headings.
"""

import doctest
import importlib
import re
import shlex
import tomllib
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import manifold_plm as mp
from manifold_plm.cli import main
from manifold_plm.geometry import registry

ROOT = Path(__file__).parents[1]
TOPICS = [page for page in sorted(ROOT.glob("docs/*.md")) if page.name != "index.md"]
PAGES = [*sorted(ROOT.glob("*.md")), *TOPICS]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def examples(page):
    """Yield the language, first line and text of each Python or shell block."""
    text = page.read_text(encoding="utf-8")
    for block in re.finditer(r"^```(python|sh|bash|console)\n(.*?)^```", text, re.M | re.S):
        yield block[1], text.count("\n", 0, block.start(2)), block[2]


@pytest.mark.filterwarnings("ignore::manifold_plm.ExtrapolationWarning")  # as in held-out folds
@pytest.mark.parametrize("page", [p for p in PAGES if any(examples(p))], ids=lambda p: p.name)
def test_examples_run(page, tmp_path, monkeypatch):
    """The blocks of a page share a namespace and a folder. Of the shell, our command is run."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_registered", dict(registry._registered))
    namespace = {"__name__": "manual"}
    for language, line, code in examples(page):
        if language == "python":
            exec(compile("\n" * line + code, page, "exec", dont_inherit=True), namespace)
            plt.close("all")
            continue
        for command in re.findall("^manifold-plm (.*)", code.replace("\\\n", ""), re.M):
            assert main(shlex.split(command, comments=True)) == 0, command


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub("```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in TOPICS if f"(docs/{page.name})" not in readme] == []


def test_the_api_page_lists_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    names = [*mp.__all__, *(name for name in dir(mp.Result) if not name.startswith("_"))]
    assert [name for name in names if not re.search(rf"`{name}\b", page)] == []


def test_the_reference_lists_every_public_name():
    page = (ROOT / "docs" / "site" / "reference.rst").read_text(encoding="utf-8")
    assert [
        name for name in mp.__all__ if not re.search(rf"^   {name}$|`{name}`", page, re.M)
    ] == []


def test_the_changelog_and_the_citation_give_this_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    assert f"\n## {version}\n" in (ROOT / "CHANGELOG.md").read_text("utf-8")
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text("utf-8")


@pytest.mark.parametrize("module", ["model.fit", "model.fit_formula", "regressor"])
def test_docstring_examples_run(module):
    outcome = doctest.testmod(importlib.import_module(f"manifold_plm.{module}"))
    assert outcome.attempted and not outcome.failed
