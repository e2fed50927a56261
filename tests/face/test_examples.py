"""The examples in docstrings, in the README and in the manual, each in an empty folder."""

import doctest
import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dimer
from docs.tools import outputs

ROOT = Path(__file__).parents[2]


def installed_name(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(parts if parts[0] == "dimer" else ("dimer", *parts)).removesuffix(".__init__")


def holding(pattern, *globs):
    paths = sorted(path for glob in globs for path in ROOT.glob(glob))
    return [path for path in paths if re.search(pattern, path.read_text(encoding="utf-8"))]


MODULES = holding(">>> ", "dimer/**/*.py", "solvers/*.py", "genomics/**/*.py")
PAGES = holding(outputs.BLOCK, "README.md", "docs/**/*.md")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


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
def test_pages(page, tmp_path, request):
    text = page.read_text(encoding="utf-8")
    data = request.getfixturevalue("real_data") if outputs.DOWNLOAD.search(text) else None
    outcomes = outputs.run(page, tmp_path, data)
    for block, (printed, claim_holds) in zip(outputs.BLOCK.finditer(text), outcomes, strict=True):
        shown = block["output"] or ""
        assert claim_holds, f"The page claims that {block['claim']}, but it prints:\n{printed}"
        assert ("DimerWarning" in printed) == ("DimerWarning" in shown), printed
        if shown and not block["claim"]:
            advice = f"Run make outputs, since the code now prints:\n{printed}"
            assert outputs.agree(shown, printed), advice


def test_a_claim_is_judged_after_its_own_block(tmp_path):
    blocks = [
        ("count == 1", "count = 1"),
        ("count == 1", "count = 2"),
        ("'3' in printed", "print(3)"),
    ]
    text = "".join(f"<!-- varies, but: {a} -->\n```python\n{b}\n```\n\n" for a, b in blocks)
    (tmp_path / "page.md").write_text(text)
    assert outputs.run(tmp_path / "page.md", tmp_path, None) == [
        ("", True),
        ("", False),
        ("3\n", True),
    ]


@pytest.mark.parametrize(
    ("printed", "same"),
    [
        ("GATA1   1,500  0.31 2.0e-18", True),
        ("GATA1 1,510 0.30 7.1e-19", True),
        ("TAL1 1,500 0.31 2.0e-18", False),
        ("GATA1 1,700 0.31 2.0e-18", False),
        ("GATA1 1,500 -0.31 2.0e-18", False),
        ("GATA1 1,500 0.31 2.0e-03", False),
        ("GATA1 1,500 0.31", False),
    ],
)
def test_only_last_digits_may_differ_from_a_shown_output(printed, same):
    assert outputs.agree("GATA1 1,500 0.31 2.0e-18", printed) is same


@pytest.mark.parametrize(
    "page", holding(r"\]\(", "README.md", "docs/**/*.md"), ids=lambda path: path.name
)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
