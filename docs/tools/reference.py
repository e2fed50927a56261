"""A MkDocs hook that writes the API reference from the docstrings: a page for each public name.

The docstrings are shown as they are written. mkdocstrings would read their types as Python, which
drops what follows a set of choices, and would name the first choice as the default.
"""

import inspect
import re
import textwrap
from functools import cached_property
from importlib import import_module

# The names of these modules are those of their `__all__`, so a new one cannot be left out.
MODULES = ("dimer", "dimer.genomics", "dimer.training", "dimer.plots", "dimer.units")
OTHER_NAMES = ("dimer.datasets.mnist", "dimer.network.Builder")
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


def members_of(kind: type) -> dict[str, object]:
    """The public methods and properties that dimer defines for a class, inherited ones included."""
    members = {}
    for parent in reversed(kind.__mro__):
        if parent.__module__.startswith("dimer"):
            members |= {name: getattr(kind, name) for name in vars(parent) if name[0] != "_"}
    return {
        name: member
        for name, member in members.items()
        if inspect.isroutine(member) or isinstance(member, property | cached_property)
    }


def sections_of(docstring: str) -> dict[str, str]:
    """The text under each heading of a NumPy-style docstring; under "", that before the first."""
    parts = ["", *re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring, flags=re.MULTILINE)]
    return dict(zip(parts[::2], parts[1::2], strict=True))


def _signature(name: str, thing: object) -> str:
    parameters = inspect.signature(thing).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    call = f"{name}{inspect.Signature(bare)}".replace("'", '"')
    return f"```python\n{textwrap.fill(call, 90, subsequent_indent='    ')}\n```"


def _entries(title: str, section: str) -> str:
    """Entries such as `a, b : int`, each with its indented text, as a list of definitions."""
    entries = []
    for head, text in re.findall(r"^(\S.*)\n((?: .*\n|\n)*)", section + "\n", re.MULTILINE):
        names, _, kind = head.replace("*", r"\*").partition(" : ")
        if kind:
            term = f"**{names}** : {kind}"
        else:
            term = names if title == "Returns" else f"**{names}**"
        entries.append(f"{term}\n:   {text.strip()}" if text.strip() else term)
    return "\n\n".join(entries)


def _description(name: str, thing: object, level: str) -> list[str]:
    docstring = re.sub(r" *# doctest:.*", "", inspect.getdoc(thing) or "")
    sections = sections_of(docstring.replace("Returns\n-------\nNone\n", ""))
    is_called = inspect.isfunction(thing) or "Parameters" in sections
    parts = [_signature(name, thing)] if is_called else []
    parts.append(sections.pop(""))
    for title, text in sections.items():
        body = f"```pycon\n{text.strip()}\n```" if title == "Examples" else _entries(title, text)
        parts += [f"{level} {title}", body]
    return parts


def path_of(name: str, thing: object) -> str:
    # Classes lie apart, since some systems take Rules.html and rules.html for one file.
    return f"reference/{'classes' if inspect.isclass(thing) else 'functions'}/{name}.md"


def page_of(name: str, thing: object) -> str:
    parts = [f"# {name}", *_description(name, thing, "##")]
    if inspect.isclass(thing):
        for member, value in sorted(members_of(thing).items()):
            parts += [f"## {thing.__name__}.{member}", *_description(member, value, "####")]
    return "\n\n".join(parts)


def tables() -> str:
    """A table for each module, with the first paragraph of each name's docstring."""
    rows = {}
    for name, thing in public().items():
        module, _, last = name.rpartition(".")
        summary = " ".join(inspect.getdoc(thing).split("\n\n")[0].split())
        rows.setdefault(module, []).append(f"| [`{last}`]({path_of(name, thing)}) | {summary} |")
    head = "| name | what it does |\n| --- | --- |\n"
    return "\n\n".join(f"## {module}\n\n{head}" + "\n".join(rows[module]) for module in rows)


def on_files(files, config):
    from mkdocs.structure.files import File

    for name, thing in public().items():
        files.append(File.generated(config, path_of(name, thing), content=page_of(name, thing)))
    return files


def on_page_markdown(markdown, **_):
    return markdown.replace(MARK, tables()) if MARK in markdown else markdown
