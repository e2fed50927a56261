"""Every public name explains itself, and signatures and folders stay small enough to read."""

import ast
import doctest
import inspect
import re
from collections import Counter
from pathlib import Path

import pytest

from docs.tools.reference import members_of, page_of, public, sections_of

ROOT = Path(__file__).parents[2]
SOURCES = sorted(
    path for folder in ("dimer", "genomics", "solvers") for path in (ROOT / folder).rglob("*.py")
)
MOST_POSITIONAL = 7
MOST_FILES = 16
# The keywords of these are data: a record's own fields, or the settings of a kind of layer.
OPEN_KEYWORDS = {"Builder.activation", "ShapeBuilder.add", "_Schema.replace"}


PUBLIC = {}
for each in public().values():
    if inspect.isclass(each) and issubclass(each, Exception):
        continue
    PUBLIC[f"{each.__module__}.{each.__name__}"] = each
    if inspect.isclass(each):
        for name, member in members_of(each).items():
            if inspect.isfunction(member) or inspect.ismethod(member):
                PUBLIC[f"{each.__name__}.{name}"] = member


def names_in(section):
    """The names that a section lists, as in `a, b : int`."""
    names = set()
    for line in section.splitlines():
        if line and not line.startswith(" "):
            names.update(re.findall(r"\w+", line.partition(":")[0]))
    return names


def faults_of(thing):
    sections = sections_of(inspect.getdoc(thing) or "")
    signature = inspect.signature(thing)
    faults = []
    explained = names_in(sections.get("Parameters", ""))
    # A class that only dimer constructs lists its attributes, and its maker has the example.
    is_returned = inspect.isclass(thing) and "Parameters" not in sections
    if is_returned:
        return [] if "Attributes" in sections else ["has neither Parameters nor Attributes"]
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD and thing.__qualname__ not in OPEN_KEYWORDS:
            faults.append(f"hides its signature behind **{name}")
        elif name != "self" and name not in explained:
            faults.append(f"does not explain {name}")
    gives_nothing = inspect.isclass(thing) or signature.return_annotation in (None, "None")
    if not gives_nothing and not sections.keys() & {"Returns", "Yields"}:
        faults.append("has no Returns")
    # test_examples.py runs them.
    examples = doctest.DocTestParser().get_examples(sections.get("Examples", ""))
    if all(example.options.get(doctest.SKIP) for example in examples):
        faults.append("has no example that runs")
    return faults


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_parameters_returns_and_an_example(name):
    assert faults_of(PUBLIC[name]) == []


def test_each_fault_is_noticed():
    def careless(told, untold, **options):
        """Parameters
        ----------
        told : int
            Not to be confused with untold.
        """

    assert faults_of(careless) == [
        "does not explain untold",
        "hides its signature behind **options",
        "has no Returns",
        "has no example that runs",
    ]


def test_a_page_of_the_reference_has_the_real_signature_and_the_whole_type():
    def explain(model, *, baseline=None):
        """Explain it.

        Parameters
        ----------
        baseline : {"zero", "mean"} or array
            What is left.
        """

    page = page_of("dimer.explain", explain)
    assert "dimer.explain(model, *, baseline=None)" in page
    assert '**baseline** : {"zero", "mean"} or array\n:   What is left.' in page


def test_no_function_takes_too_many_positional_arguments():
    too_long = []
    for path in SOURCES:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.FunctionDef):
                names = {argument.arg for argument in node.args.posonlyargs + node.args.args}
                if len(names - {"self", "cls"}) > MOST_POSITIONAL:
                    too_long.append(f"{path.relative_to(ROOT)}: {node.name}")
    assert too_long == []


def test_no_folder_holds_too_many_files():
    counts = Counter(str(path.parent.relative_to(ROOT)) for path in SOURCES)
    assert {folder: count for folder, count in counts.items() if count > MOST_FILES} == {}
