"""The parts of sequences, as people read them: their places, letters, motifs and names."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dimer.data.alphabets import Alphabet, alphabet_of
from dimer.data.dataset import Dataset
from dimer.errors import InputError, PathLike, listing
from dimer.genomics.placement import placed, sites_of
from dimer.genomics.sequences.bases import UNKNOWN, spelled
from dimer.genomics.sequences.databases import read_motifs
from dimer.genomics.sequences.discovery import discover
from dimer.genomics.sequences.matching import Database
from dimer.genomics.sequences.scanning import REACH, WIDEST, likeness, shares_of
from dimer.logic.enumeration import check_part_count
from dimer.logic.record import Rule, set_table
from dimer.logic.sequences import Found
from dimer.logic.sites import Parts
from dimer.logic.text import rule_text
from dimer.problem.gates import GateMap

# The name of the part that is all of a sequence but its sites.
REST = "rest"
# A longer site is named by its place.
_LONGEST_NAME = 20
# A known motif names a site if the two correlate this well, and the site has so many letters.
_ALIKE = 0.75
_FEWEST_LETTERS = 5


class Vocabulary(NamedTuple):
    """What names sites."""

    alphabet: Alphabet
    database: Database | None
    both_strands: bool


def vocabulary_for(data: Dataset, database: PathLike | None) -> Vocabulary:
    """The letters of these sequences, and the motifs of the user's database."""
    alphabet = alphabet_of(data.axes["base"])
    if database is not None and not alphabet.is_nucleic:
        raise InputError(
            f"database= holds motifs of DNA or RNA, and the letters are "
            f"{listing(data.axes['base'])}. Leave it out."
        )
    known = None if database is None else read_motifs(database)
    both_strands = not (alphabet.kind == "RNA" or data.attrs.get("rna") or (known and known.rna))
    return Vocabulary(alphabet, known and Database(known.matrices, both_strands), both_strands)


def chosen_parts(gate_map: GateMap, inputs: int) -> Parts:
    """The user's parts. Inputs without a group are in none."""
    size = gate_map.count(inputs)
    is_part = np.ones(size, bool) if gate_map.names is None else ~pd.isna(gate_map.names)
    if gate_map.within is not None:
        is_part &= gate_map.to_gates(gate_map.within[None].astype(float))[0] > 0
    check_part_count(int(is_part.sum()))
    return Parts.of(np.flatnonzero(is_part)[:, None] == np.arange(size))


def named_rules(
    found: Sequence[Found], references: Dataset, gate_map: GateMap, vocabulary: Vocabulary
) -> list[Rule]:
    """The rules of these sequences, with their parts named and placed."""
    texts = _texts(references, vocabulary.alphabet)
    sites = _site_table(found, texts, references, gate_map)
    if vocabulary.alphabet.is_nucleic:
        motifs = _motifs(sites[sites["sequence"] != ""], texts, vocabulary)
        sites = sites.join(motifs.reindex(sites.index, fill_value=""))
    positions = references.axes["position"]
    sites["from"] = positions[sites["start"]]
    sites["to"] = positions[sites["stop"] - 1] + 1
    whole = {"from": positions[0], "to": positions[-1] + 1, "length": len(positions)}

    shown = sites.filter(["from", "to", "pattern", "motif", "family"])
    origins = sites_of(references.info, "dna")
    if origins is not None and len(origins) == len(references):
        shown = placed(shown, origins.iloc[sites["task"]])
    wanted = _wanted_names(sites)
    edges = np.cumsum([0, *(len(each.rule.parts) for each in found)])
    rules = []
    for task, (rule, _) in enumerate(found):
        own = slice(edges[task], edges[task + 1])
        rule = rule._replace(label=references.y[task], example=references.ids[task])
        names = _distinct(wanted[own], sites["from"].to_numpy()[own])
        rules.append(_named(rule, names, shown.iloc[own].reset_index(drop=True), whole))
    return rules


def _named(rule: Rule, names: list[Any], sites: pd.DataFrame, figures: dict[str, Any]) -> Rule:
    if rule.parts.empty:
        return rule._replace(figures={"opposed_by": ""} | rule.figures | figures)
    by_number = np.fromiter(names, object)
    parts = pd.concat([pd.Series(by_number, name="part"), sites, rule.parts.iloc[:, 1:]], axis=1)
    sets = rule.sets.assign(parts=set_table(rule.sets["parts"], names)["parts"])
    pairs = rule.pairs.assign(
        first=by_number[rule.pairs["first"].to_numpy(int)],
        second=by_number[rule.pairs["second"].to_numpy(int)],
    )
    opposed_by = ", ".join(map(str, by_number[parts["role"] == "opposes"]))
    return rule._replace(
        text=rule_text(sets["parts"], names),
        figures={"opposed_by": opposed_by} | rule.figures | figures,
        parts=parts,
        sets=sets,
        pairs=pairs,
    )


def _texts(references: Dataset, alphabet: Alphabet) -> list[str]:
    """Each sequence's letters."""
    order = [list(references.axes).index(name) for name in ("position", "base")]
    letters = np.array(alphabet.letters)[alphabet.definite]
    texts = []
    for row in range(len(references)):
        values = np.moveaxis(np.asarray(references.X[row]), order, [0, 1])
        values = values.reshape(*values.shape[:2], -1).mean(axis=2)[:, alphabet.definite]
        known = (values == values.max(axis=1, keepdims=True)).sum(axis=1) == 1
        texts.append("".join(np.where(known, letters[values.argmax(axis=1)], alphabet.unknown)))
    return texts


def _site_table(
    found: Sequence[Found], texts: list[str], references: Dataset, gate_map: GateMap
) -> pd.DataFrame:
    """Each part's `task`, its places [`start`, `stop`), its letters, and the user's `id` for it."""
    shape = references.X.shape[1:]
    place = np.indices(shape)[list(references.axes).index("position")].ravel()
    rows = []
    for task, (rule, parts) in enumerate(found):
        is_free = gate_map.to_inputs(parts.free[None])[0]
        for number, gates in enumerate(parts.masks[: len(rule.parts)], 1):
            if parts.has_rest and number == len(parts.masks):
                rows.append((task, 0, len(texts[task]), "", "", REST))
                continue
            inputs = gate_map.to_inputs(gates[None])[0]
            start = place[inputs].min()
            stop = place[inputs].max() + 1
            sequence = texts[task][start:stop]
            is_kept = np.isin(np.arange(start, stop), place[inputs & ~is_free])
            pattern = "".join(np.where(is_kept, list(sequence), "."))
            given = None if gate_map.names is None else gate_map.names[gates.argmax()]
            if gate_map.tile is not None:
                positions = references.axes["position"]
                given = f"{positions[start]}-{positions[stop - 1] + 1}"
            rows.append((task, start, stop, sequence, pattern, given))
    columns = {
        "task": int,
        "start": int,
        "stop": int,
        "sequence": str,
        "pattern": str,
        "id": object,
    }
    return pd.DataFrame(np.array(rows, object).reshape(-1, 6), columns=list(columns)).astype(
        columns
    )


def _motifs(sites: pd.DataFrame, texts: list[str], vocabulary: Vocabulary) -> pd.DataFrame:
    """Each site's `family` of alike sites, and with a database its `motif`.

    Sites that align into one matrix are named together, so that they do not scatter over the many
    matrices that a database has for related factors.
    """
    numbers = np.full(128, UNKNOWN, np.int8)
    numbers[list(b"ACGTU")] = [0, 1, 2, 3, 3]
    pad = "N" * REACH
    pieces = []
    owner = []
    is_kept = []
    # Each site stands with its own flanks, and apart from the others.
    for number, site in enumerate(sites.itertuples()):
        before = texts[site.task][max(site.start - WIDEST, 0) : site.start]
        after = texts[site.task][site.stop : site.stop + WIDEST]
        pieces.append(pad + before + site.sequence + after + pad)
        owner += [number] * len(pieces[-1])
        is_kept += [False] * len(pad + before) + [True] * len(site.sequence)
        is_kept += [False] * len(after + pad)
    letters = numbers[np.frombuffer("".join(pieces).encode(), np.uint8)]
    worth = (np.array(is_kept, bool) & (letters < UNKNOWN)).astype(np.float32)

    words = [numbers[list(sequence.encode())] for sequence in sites["sequence"]]
    matrices = [shares_of(np.eye(5)[word][:, :4]) for word in words]
    bases = "ACGU" if vocabulary.alphabet.kind == "RNA" else "ACGT"
    family = [_canonical(word, bases, vocabulary.both_strands) for word in words]
    if len(sites):
        count = sites["task"].nunique()
        # The commonest motif comes first, and has the last word.
        for aligned, _ in discover(letters, worth, count, None, vocabulary.both_strands)[::-1]:
            matrix = shares_of(aligned.counts(letters))
            consensus = np.where(matrix.max(axis=1) < 0.4, UNKNOWN, matrix.argmax(axis=1))
            for number in np.array(owner)[aligned.first]:
                matrices[number] = matrix
                family[number] = _canonical(consensus, bases, vocabulary.both_strands)
    table = pd.DataFrame({"family": pd.Series(family, sites.index, dtype=str)})
    if vocabulary.database is not None:
        by_family = dict(zip(family, matrices, strict=True))
        table["motif"] = table["family"].map(_matches(by_family, vocabulary.database)).astype(str)
        table["family"] = table["motif"].map(_factor).where(table["motif"] != "", table["family"])
    return table


def _canonical(word: np.ndarray, bases: str, both_strands: bool) -> str:
    """Letters as text, on the strand that has more A and G, so that both strands read alike."""
    strands = [word, np.where(word < UNKNOWN, 3 - word, UNKNOWN)[::-1]] if both_strands else [word]
    texts = [spelled(strand, bases) for strand in strands]
    return min(texts, key=lambda text: (-text.count("A") - text.count("G"), text))


def _matches(matrices: dict[str, np.ndarray], database: Database) -> dict[str, str]:
    """For each of these matrices the nearest known motif, or nothing if that is not alike."""
    queries = {
        key: matrix for key, matrix in matrices.items() if _FEWEST_LETTERS <= len(matrix) <= WIDEST
    }
    matches = dict.fromkeys(matrices, "")
    nearest = database.nearest(list(queries.values()), 10)
    for key, (_, candidates) in zip(queries, nearest.groupby("query"), strict=True):
        fits = {
            name: likeness(queries[key], database.matrices[name], database.both_strands).correlation
            for name in candidates["match"]
        }
        best = max(fits, key=fits.__getitem__)
        if fits[best] >= _ALIKE:
            matches[key] = best
    return matches


def _factor(motif: str) -> str:
    """The factor in a motif's name, as in "MA0035.5 GATA1" or "Gata1(Zf)/K562/Homer"."""
    words = re.split(r"[(/,]", motif)[0].split()
    return words[min(1, len(words) - 1)] if words else motif


def _wanted_names(sites: pd.DataFrame) -> list[Any]:
    """For each part the user's id, or else its factor, its letters, or its place."""
    names = []
    for site in sites.to_dict("records"):
        if site["id"] is not None:
            names.append(site["id"])
        elif site.get("motif"):
            names.append(site["family"])
        elif len(site["sequence"]) <= _LONGEST_NAME:
            names.append(site["sequence"])
        else:
            names.append(f"{site['from']}-{site['to']}")
    return names


def _distinct(names: list[Any], starts: np.ndarray) -> list[Any]:
    """The names of one sequence's parts. Those that repeat get their place, as in GATA1@45."""
    counts = Counter(names)
    places = zip(names, starts, strict=True)
    return [f"{name}@{start}" if counts[name] > 1 else name for name, start in places]
