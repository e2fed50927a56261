"""Genes in GTF and GFF files, as databases, gene predictors and bacterial annotators write them."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pandas as pd

from dimer.errors import InputError
from dimer.files import text
from dimer.files.cells import fields
from dimer.genomics.io.intervals import Table, checked
from dimer.genomics.io.top import MAX_STREAMED
from dimer.genomics.windows import STRIDE

_GTF_GENE = re.compile(r'(?:^|[;"])\s*gene_id +(?:"([^"]*)"|([^\s;,"]+))')
_GTF_TRANSCRIPT = re.compile(r'transcript_id +"?([^;"]*)')
_GTF_PAIR = re.compile(r'(\w+) +(?:"([^"]*)"|([^\s;"]+))')
_GFF3_START = re.compile(r"[\s;]*[^\s;=]+ ?=")
_PARENT = re.compile(r"Parent=([^;,]*)")
_ENTREZ = re.compile(r'[=,"](?:GeneID|NCBI_Gene|EntrezGene):(\d+)')
_ENSEMBL = re.compile(r"ENSEMBL:(ENS[A-Z]*G\d+)")
# Ensembl, NCBI and WormBase put the type before each ID.
_TYPE_PREFIX = re.compile(r"^(?:[Gg]ene|[Tt]ranscript|rna)[:-]")
# Besides the usual ones, the names that SNAP and geneid give to exons.
_PARTS = ("cds", "exon", "einit", "eterm", "esngl", "first", "internal", "terminal", "single")
# Ensembl's, FlyBase's, NCBI's and SGD's, WormBase's, Araport's, and GFF2's.
_SYMBOL_TAGS = ("gene_name", "gene_symbol", "gene", "locus", "symbol", "Gene")
_TRANSCRIPT = ["key", "own", "chrom", "strand"]
# The places of GFF's columns.
_CHROM = 0
_TYPE = 2
_START = 3
_END = 4
_STRAND = 6
_ATTRIBUTES = 8


class _Names(NamedTuple):
    """What a line is called. `key` identifies its gene or parent, and `own` the line itself."""

    key: str | None
    own: str | None
    id: str | None
    symbol: str | None
    entrez: str | None
    locus_tag: str | None
    other: str | None
    transcript: str | None


_COLUMNS = ["line", "kind", "chrom", "start", "end", "strand", *_Names._fields]


def read_gff(table: Table, transcripts: bool = False, *, any_type: bool = False) -> pd.DataFrame:
    """A row for each gene line, and for each transcript of a gene that has no line of its own.

    With `transcripts`, a row for every transcript instead; with `any_type`, for every line, such
    as an enhancer's. ``attrs["dropped"]`` has the lines that name nothing.
    """
    rows, nameless = _rows(table, transcripts, any_type)
    if nameless and not rows:
        number, attributes = nameless[0]
        raise InputError(
            f"{table}, line {number}: {attributes[:60]!r} names no gene. Give ID=name "
            '(GFF3) or gene_id "name"; (GTF) in column 9.'
        )
    frame = pd.DataFrame(rows, columns=_COLUMNS, dtype=object).set_index("line")
    frame = _without_loose_parts(checked(frame, table, one_based=table.one_based))
    if transcripts and (frame["kind"] != "gene").any():
        frame = _transcripts(frame)
    else:
        frame = _genes(frame.drop(columns="transcript"))
    frame = frame.sort_index().drop(columns=["kind", "key", "own"])
    frame.attrs["dropped"] = [(f"line {number}", "no name") for number, _ in nameless]
    return frame


def _rows(
    table: Table, transcripts: bool, any_type: bool
) -> tuple[list[Any], list[tuple[int, str]]]:
    """The lines that can add something, as `_COLUMNS`, and those that name nothing."""
    rows = []
    nameless = []
    # Genes and transcripts that have had a line. Their exons are most of a file, and add nothing.
    told: set[str | None] = set()
    in_gtf: dict[tuple[str, str], _Names] = {}
    gene_ids: set[str] = set()
    # The keys of lines that have a name and no tags, and whether one of them is a gene's.
    untagged: dict[str | None, bool] = {}
    for number, cells in _features(table):
        attributes = cells[_ATTRIBUTES]
        # Ensembl used to type a gene's line by its biotype.
        kind = "gene" if any_type or attributes.startswith("ID=gene:") else _kind(cells[_TYPE])
        gtf_gene = _GTF_GENE.search(attributes) if "gene_id " in attributes else None
        if gtf_gene:
            key = gtf_gene[1] or gtf_gene[2]
            gene_ids.add(key)
            if key in told and kind != "gene" and not transcripts:
                continue
            if not (key or kind):
                continue
            own = _group(_GTF_TRANSCRIPT, attributes) or ""
            if kind == "gene" or (key, own) not in in_gtf:
                in_gtf[key, own] = _names(attributes, kind)
            names = in_gtf[key, own]
            if kind not in ("gene", "transcript"):
                kind = "exon"
        elif not kind:
            continue
        elif kind != "gene" and (parent := _PARENT.search(attributes)) and parent[1] in told:
            if kind == "transcript":
                told.add(attributes.partition("ID=")[2].partition(";")[0])
            continue
        else:
            names = _names(attributes, kind)
            if kind != "part" and names.own == attributes.strip():
                untagged[names.key] = untagged.get(names.key) or kind == "gene"
        if not names.key:
            nameless.append((number, attributes))
            continue
        if (kind == "gene" and not transcripts) or (kind == "transcript" and not gtf_gene):
            told.add(names.own)
        start = cells[_START].strip()
        end = cells[_END].strip()
        rows.append((number, kind, cells[_CHROM], start, end, cells[_STRAND], *names))
    if gene_ids:
        # BRAKER and TSEBRA rename genes in the tags, and leave the old names on untagged lines.
        renamed = not gene_ids <= untagged.keys()
        old = {key for key, is_gene in untagged.items() if renamed or not is_gene} - gene_ids
        key_at = _COLUMNS.index("key")
        rows = [row for row in rows if row[key_at] not in old]
    return rows, nameless


def _group(pattern: re.Pattern[str], attributes: str) -> str | None:
    found = pattern.search(attributes)
    return found[1] if found else None


def _features(table: Table) -> Iterator[tuple[int, list[str]]]:
    for first, block in text.blocks(table.source, MAX_STREAMED):
        for number, line in enumerate(block.split("\n"), first):
            if line.startswith(("#", ">", "track ", "browser ")) or number < table.line:
                if line.startswith(("##FASTA", ">")):
                    return
                continue
            cells = line.split("\t", 8)
            # A spreadsheet quotes the cells that hold quotes or its separator.
            if len(cells) < 9 or '"' in (line[0], cells[8][:1]):
                spaced = table.top.separator == " " and "\t" not in line
                cells = line.split(None, 8) if spaced else fields(line, table.top.separator)
            if len(cells) >= 8:
                yield number, cells if len(cells) > 8 else [*cells, ""]
            elif any(cells) and not cells[0].startswith("#"):
                raise InputError(
                    f"{table}, line {number}: {len(cells)} fields, where GTF and GFF3 have 9 "
                    "parted by tabs. Complete or remove the line."
                )


@cache
def _kind(feature: str) -> str:
    """Whether lines of this type are genes, transcripts or parts of these; "" for any other."""
    feature = feature.strip().lower()
    if feature in ("gene", "pseudogene") or feature.endswith("_gene"):
        return "gene"
    if feature.endswith(("rna", "transcript")):
        return "transcript"
    return "part" if feature in _PARTS else ""


def _names(attributes: str, kind: str) -> _Names:
    is_gff3 = _GFF3_START.match(attributes)
    if is_gff3:
        pairs = (pair.partition("=") for pair in attributes.split(";"))
        tags = {tag.strip(): unquote(value.strip()) for tag, _, value in pairs}
    else:
        tags = {tag: quoted or bare for tag, quoted, bare in _GTF_PAIR.findall(attributes)}
    get = tags.get
    symbol = next(filter(None, map(get, _SYMBOL_TAGS)), None)
    tag = get("locus_tag") or get("sequence_name")
    # MetaGeneMark parts its tags by commas.
    gene_id = (get("gene_id") or get("geneID") or "").partition(", ")[0]
    key: str | None
    own: str | None
    words = [] if tags else attributes.strip(" ;.\t").split()
    if len(words) == 1:
        # AUGUSTUS names a gene g1 and its transcript g1.t1, with no tag.
        key = re.sub(r"\.t\d+$", "", words[0])
        own = words[0]
    elif is_gff3:
        own = get("ID") or gene_id or tag or get("Name") or symbol
        key = get("Parent", "").split(",")[0] or gene_id or own
        # The Name of a CDS is that of its product.
        if kind == "gene" or (kind == "transcript" and key == own):
            key = own
            symbol = symbol or get("Name")
    else:
        key = gene_id or get("transcript_id") or get("name") or tag or symbol
        own = get("transcript_id") or key
    if kind == "gene" and "ID" not in tags:
        own = key
    # Prokka and Bakta give the bare tag to the CDS.
    name = gene_id or (tag if key == f"{tag}_gene" else _TYPE_PREFIX.sub("", key or ""))
    entrez = _group(_ENTREZ, attributes) if "Gene" in attributes else None
    ensembl = _group(_ENSEMBL, attributes) if "ENSEMBL:" in attributes else None
    return _Names(
        key=key,
        own=own,
        id=name,
        symbol=symbol,
        entrez=entrez,
        locus_tag=tag,
        other=ensembl,
        transcript=get("transcript_id"),
    )


def _without_loose_parts(frame: pd.DataFrame) -> pd.DataFrame:
    """A CDS without a parent is a gene, unless it is one more account of a gene that has a line."""
    parts = (frame["kind"] == "part").to_numpy()
    loose = parts & ~frame["key"].isin(frame["own"][~parts]).to_numpy()
    # Bacterial annotators give a locus tag to each gene, whatever its type.
    loose &= (frame["locus_tag"].isna() | frame["locus_tag"].isin(frame["locus_tag"][~parts])).array
    if not loose.any() or parts.all():
        return frame
    origins = frame.groupby(["chrom", "strand"]).ngroup().to_numpy() * STRIDE
    start = origins + frame["start"].to_numpy()
    end = origins + frame["end"].to_numpy()
    order = np.argsort(start[~parts])
    reach = np.append(np.maximum.accumulate(end[~parts][order]), -1)
    # A gene must hold the middle half: a small RNA within a CDS is another gene.
    margin = (end - start) // 4
    inside = (
        reach[np.searchsorted(start[~parts][order], start + margin, "right") - 1] >= end - margin
    )
    # Where most lie in genes, the rest are predictions that the curators did not accept.
    return frame[~(loose & (inside | (inside[loose].mean() > 0.5)))]


def _genes(frame: pd.DataFrame) -> pd.DataFrame:
    is_gene = frame["kind"] == "gene"
    # In GFF3 a transcript's parent may be another transcript, as a miRNA's is.
    children = frame["own"][(frame["kind"] == "transcript") & (frame["own"] != frame["key"])]
    roots = frame["own"][frame["kind"] == "transcript"]
    covered = frame["key"].isin(frame["own"][is_gene]) | frame["key"].isin(children)
    covered |= frame["key"].isin(roots) & (frame["own"] != frame["key"])
    # The exons of a GFF3 file have IDs of their own, and belong together by their parent.
    frame = frame.assign(own=frame["own"].where(frame["kind"] != "part", frame["key"]))
    genes = pd.concat([frame[is_gene], spans(frame[~is_gene & ~covered], _TRANSCRIPT)]).sort_index()
    # NCBI numbers a gene's copies on patches, as HLA-A_1 or HLA-A-2. Their Entrez id is the same.
    first = genes.groupby("entrez")["id"].transform("first")
    copies = genes["id"][first.notna() & (genes["id"] != first)]
    copies = copies.str.replace(r"[-_]\d+$", "", regex=True)
    genes.loc[copies.index, "id"] = copies.where(copies == first[copies.index], genes["id"])
    return genes


def _transcripts(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame[frame["kind"] != "gene"]
    own = frame["own"].where(frame["kind"] != "part", frame["key"])
    frame = spans(frame.assign(own=own, key=own), _TRANSCRIPT)
    # NCBI's ID can be rna0, or have a number after it on a patch.
    pairs = zip(frame["transcript"], frame["own"], strict=True)
    return frame.assign(transcript=[name or _TYPE_PREFIX.sub("", own) for name, own in pairs])


def spans(frame: pd.DataFrame, same: list[str]) -> pd.DataFrame:
    """One row, from their first base to their last, for the rows that agree in these columns."""
    groups = frame.groupby(same, sort=False, observed=True, dropna=False)
    frame = frame.assign(start=groups["start"].transform("min"), end=groups["end"].transform("max"))
    return frame.drop_duplicates(same)
