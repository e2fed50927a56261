"""Imports run one way, inside functions too."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# Each may import those before it. The class `Result` stands above the rest of its folder, since its
# methods lead to the genome and to figures. What lies below may name it for types only.
RESULT = "result.result"
FLOORS = (
    *("errors", "progress", "workers", "files", "solvers", "data", "datasets", "network"),
    *("formats", "problem", "search", "result", "genomics", "plots", RESULT, "proofs", "logic"),
    *("api", "training", "units", "cli", "__main__"),
)


def _modules():
    for folder in ("dimer", "solvers", "genomics"):
        for path in (ROOT / folder).rglob("*.py"):
            parts = path.relative_to(ROOT).with_suffix("").parts
            name = ".".join(parts[folder == "dimer" :]).removesuffix("__init__").rstrip(".")
            if name:
                yield name, ast.parse(path.read_text(encoding="utf-8"))


MODULES = dict(_modules())


def _imports(node, for_types):
    """dimer's modules that are imported under this node, or reached through `dimer.` by name."""
    if isinstance(node, ast.If) and "TYPE_CHECKING" in ast.dump(node.test) and not for_types:
        return
    names = []
    if isinstance(node, ast.ImportFrom):
        assert not node.level, "imports are absolute"
        names = [f"{node.module}.{alias.name}" for alias in node.names]
    elif isinstance(node, ast.Import):
        names = [alias.name for alias in node.names]
    elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "dimer":
        names = [f"dimer.{node.attr}"]
    elif isinstance(node, ast.Call) and getattr(node.func, "id", None) == "import_module":
        names = [node.args[0].value] if isinstance(node.args[0], ast.Constant) else []
    for name in (name.removeprefix("dimer.") for name in names if name.startswith("dimer.")):
        name = name if name in MODULES else name.rpartition(".")[0]
        if name:
            yield name
    for child in ast.iter_child_nodes(node):
        yield from _imports(child, for_types)


def _floor_of(name):
    return name if name == RESULT else name.split(".")[0]


@pytest.mark.parametrize("floor", FLOORS)
def test_no_floor_imports_one_above_it(floor):
    above = FLOORS[FLOORS.index(floor) + 1 :]
    own = {name: tree for name, tree in MODULES.items() if _floor_of(name) == floor}
    assert own
    for name, tree in own.items():
        at_run_time = set(_imports(tree, for_types=False))
        for_types = set(_imports(tree, for_types=True)) - {RESULT}
        assert not {other for other in at_run_time | for_types if _floor_of(other) in above}, name


def test_result_imports_the_genome_and_figures_only_inside_its_methods():
    statements = [node for node in MODULES[RESULT].body if not isinstance(node, ast.ClassDef)]
    found = {_floor_of(name) for node in statements for name in _imports(node, for_types=True)}
    assert "result" in found and not found & {"genomics", "plots"}


def test_every_module_has_a_floor_and_none_is_in_a_circle():
    assert {_floor_of(name) for name in MODULES} == set(FLOORS)
    graph = {name: set(_imports(tree, for_types=False)) for name, tree in MODULES.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)
