"""Which layout a name, a header or some rows belong to, and which column then holds what."""

import re
from collections.abc import Sequence
from dataclasses import replace

from dimer.errors import InputError, listing
from dimer.files.cells import plain_name
from dimer.genomics.io import layouts, shapes
from dimer.genomics.io.layouts import ROLES, Layout
from dimer.genomics.io.schemas import Column, IntervalSchema
from dimer.genomics.io.shapes import Rows

PLACE = ("chrom", "start", "end")
# The Table Browser's hg38.knownGene.txStart, and MGI's "13. Ensembl gene start".
_QUALIFIER = re.compile(r"^(#|X\.)?[A-Za-z]+\d+\.\w+\.(?=\w+$)|^X?\d+\.+ ?(?=[A-Za-z])")
# HOMER writes its command into the name of the first column.
_COMMAND = re.compile(r"[\W_]cmd[\W_]", re.IGNORECASE)


def by_name(name: str) -> Layout:
    """The layout that the user named."""
    for layout in layouts.LAYOUTS:
        if plain_name(name) in map(plain_name, (layout.name, *layout.aliases)):
            return layout
    known = listing((layout.name for layout in layouts.LAYOUTS), len(layouts.LAYOUTS))
    raise InputError(f"{name!r} is no layout of genes or peaks. Use one of {known}.")


def by_header(header: Sequence[str]) -> Layout | None:
    """The layout that has this header, if it names a chromosome, a start and an end."""
    names = set(plain_names(header))
    first = next((name.lower() for name in header if name), "")
    for layout in layouts.WITH_HEADER:
        if layout.first_column and layout.first_column.lower() != first:
            continue
        is_marked = any(names.issuperset(map(plain_name, mark.split())) for mark in layout.marks)
        if is_marked and names_a_place(layout, header):
            return layout
    return None


def by_rows(rows: Rows, named: Layout | None = None) -> Layout | None:
    """The layout without a header whose first rows are like these.

    With one that the user `named`, it is that one if the rows have its start and end at all.
    """
    if all(map(shapes.is_binned, rows)):
        rest = by_rows([row[1:] for row in rows], named)
        if rest is not None:
            return replace(rest, one_based=False, columns=f"bin {rest.columns}")
    if named is not None:
        return named if _can_have(named, rows[0]) else None
    return next((layout for layout in layouts.WITHOUT_HEADER if _is_like(layout, rows)), None)


def _is_like(layout: Layout, rows: Rows) -> bool:
    first = rows[0]
    if len(first) < layout.min_width or len(first) > (layout.max_width or len(first)):
        return False
    cells = dict(zip(layout.columns.split(), first, strict=False))
    tests = dict(layout.cells)
    if len(first) > layout.min_width:
        tests.update(layout.cells_if_wider)
    if not all(test(cells[column]) for column, test in tests.items()):
        return False
    return layout.fits is None or layout.fits(rows)


def _can_have(layout: Layout, row: list[str]) -> bool:
    if len(row) < layout.min_width:
        return False
    places = places_of(layout, layout.columns.split())
    return shapes.is_position(row[places["start"]]) and shapes.is_position(row[places["end"]])


def plain_names(header: Sequence[str]) -> list[str]:
    """Names of columns as the layouts give them."""
    names = [_QUALIFIER.sub("", name) for name in header]
    return ["cmd" if _COMMAND.search(name) else plain_name(name) for name in names]


def columns_of(layout: Layout, header: Sequence[str], role: str) -> list[int]:
    """The places of the columns that can have this role, best first."""
    names = plain_names(header)
    wanted = map(plain_name, layout.roles.get(role, ROLES[role]).split())
    return [names.index(name) for name in wanted if name in names]


def places_of(layout: Layout, header: Sequence[str]) -> dict[str, int]:
    """The place of each role that the header has."""
    found = {role: columns_of(layout, header, role) for role in ROLES}
    return {role: places[0] for role, places in found.items() if places}


def names_a_place(layout: Layout, header: Sequence[str]) -> bool:
    """Whether the header has the layout's chromosome, start and end."""
    return all(columns_of(layout, header, role) for role in PLACE)


def schema_of(layout: Layout, header: Sequence[str], one_based: bool | None) -> IntervalSchema:
    """The record of a table with this layout and these columns."""

    def called(place: int) -> Column:
        name = header[place]
        return name if name and header.index(name) == place else place + 1

    places = places_of(layout, header)
    others = [place for role in layouts.NAMING for place in columns_of(layout, header, role)]
    others = [place for place in dict.fromkeys(others) if place not in places.values()]
    for edge in ("start", "end"):
        # BioMart can give the gene's positions and then the transcript's.
        candidates = columns_of(layout, header, edge)
        if "transcript" in places and len(candidates) > 1:
            places[f"transcript_{edge}"] = candidates[-1]
    schema = IntervalSchema(
        layout=layout.name,
        columns=tuple(header),
        one_based=one_based,
        other_names=tuple(map(called, others)),
    )
    return schema.replace(**{role: called(place) for role, place in places.items()})
