"""The examples in docstrings, in the README and in the manual, each in an empty folder."""

import doctest
import re
import textwrap
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dimer

ROOT = Path(__file__).parents[2]
PYTHON_BLOCK = re.compile(r"^( *)```python *\n(.*?)^\1```", re.DOTALL | re.MULTILINE)


def installed_name(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(parts if parts[0] == "dimer" else ("dimer", *parts)).removesuffix(".__init__")


def holding(pattern, *globs):
    paths = sorted(path for glob in globs for path in ROOT.glob(glob))
    return [path for path in paths if re.search(pattern, path.read_text(encoding="utf-8"))]


MODULES = holding(">>> ", "dimer/**/*.py", "solvers/*.py", "genomics/**/*.py")
PAGES = holding(PYTHON_BLOCK, "README.md", "docs/*.md")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DIMER_DATA", raising=False)


@pytest.mark.parametrize("name", [installed_name(path) for path in MODULES])
def test_docstrings(name):
    scope = {"dimer": dimer, "np": np, "pd": pd, "Path": Path}
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    outcome = doctest.testmod(
        import_module(name), extraglobs=scope, optionflags=flags, verbose=False
    )
    assert outcome.attempted > 0
    assert outcome.failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_pages(page):
    text, scope = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in PYTHON_BLOCK.finditer(text):
        # The blank lines make a traceback point at the page's own line.
        source = "\n" * text.count("\n", 0, block.start(2)) + textwrap.dedent(block[2])
        exec(compile(source, page, "exec"), scope)


@pytest.mark.parametrize(
    "page", holding(r"\]\(", "README.md", "docs/*.md"), ids=lambda path: path.name
)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
