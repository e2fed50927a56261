"""A MkDocs hook that writes the API reference from the docstrings: a page for each public name."""

import inspect
from importlib import import_module

# The names of these modules are those of their `__all__`, so a new one cannot be left out.
MODULES = ("dimer", "dimer.genomics", "dimer.training", "dimer.plots", "dimer.units")
OTHER_NAMES = ("dimer.datasets.mnist", "dimer.network.Builder")
# In a checkout these two lie beside dimer, and that is where mkdocstrings reads them.
BESIDE = ("dimer.genomics.", "dimer.solvers.")
INDEX = "reference.md"
MARK = "<!-- The tables of names are added here when the site is built. -->"


def public() -> dict[str, object]:
    """Each public function and class, under the first name that it has."""
    names = [f"{module}.{name}" for module in MODULES for name in import_module(module).__all__]
    found = {}
    for name in [*names, *OTHER_NAMES]:
        module, _, last = name.rpartition(".")
        thing = getattr(import_module(module), last)
        if not inspect.ismodule(thing) and thing not in found.values():
            found[name] = thing
    return found


def page_of(name: str, thing: object) -> str:
    home = f"{thing.__module__}.{thing.__qualname__}"
    if home.startswith(BESIDE):
        home = home.removeprefix("dimer.")
    return f"# {name}\n\n::: {home}\n"


def tables() -> str:
    """A table for each module, with the first paragraph of each name's docstring."""
    rows = {}
    for name, thing in public().items():
        module, _, last = name.rpartition(".")
        summary = " ".join(inspect.getdoc(thing).split("\n\n")[0].split())
        rows.setdefault(module, []).append(f"| [`{last}`](reference/{name}.md) | {summary} |")
    head = "| name | what it does |\n| --- | --- |\n"
    return "\n\n".join(f"## {module}\n\n{head}" + "\n".join(rows[module]) for module in rows)


def on_files(files, config):
    from mkdocs.structure.files import File

    for name, thing in public().items():
        files.append(File.generated(config, f"reference/{name}.md", content=page_of(name, thing)))
    return files


def on_page_markdown(markdown, page, **_):
    return markdown.replace(MARK, tables()) if page.file.src_uri == INDEX else markdown
