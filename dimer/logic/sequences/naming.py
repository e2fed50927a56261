"""The parts of sequences, as people read them: their places, letters, motifs and names."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from dimer.data.alleles import edits_of, is_variants
from dimer.data.alphabets import alphabet_of
from dimer.data.dataset import Dataset
from dimer.errors import InputError, PathLike, listing
from dimer.genomics.placement import placed, sites_of
from dimer.genomics.sequences.databases import Known, read_motifs
from dimer.logic.record import Rule, named_sets
from dimer.logic.sequences import families
from dimer.logic.sequences.find import UnnamedRule
from dimer.logic.text import rule_text
from dimer.problem.gates import GateMap
from dimer.problem.variants import IDENTITY

# The name of the part that is all of a sequence but its sites.
REST = "rest"
# A longer site is named by its place.
_LONGEST_NAME = 20
# The columns of `_site_table`, of which `id` is the name that a part has already, if any.
_COLUMNS = {"task": int, "start": int, "stop": int, "pattern": str, "id": object}


def motifs_for(data: Dataset, database: PathLike | None) -> Known | None:
    """The motifs of the user's database, if there is one, for these sequences."""
    if database is None:
        return None
    if not alphabet_of(data.axes["base"]).is_nucleic:
        raise InputError(
            "database= holds motifs of DNA or RNA, and the letters are "
            f"{listing(data.axes['base'])}. Leave it out."
        )
    return read_motifs(database)


def named_rules(
    found: Sequence[UnnamedRule], references: Dataset, gate_map: GateMap, known: Known | None
) -> list[Rule]:
    """The rules of these sequences, with their parts named and placed."""
    texts = _texts(references)
    positions = references.axes["position"]
    sites = _site_table(found, texts, references, gate_map)
    sites["from"] = positions[sites["start"]]
    sites["to"] = positions[sites["stop"] - 1] + 1
    sites = sites.assign(**_motifs(sites, texts, references, known))
    wanted = [_name(site, texts, gate_map) for site in sites.to_dict("records")]
    if gate_map.names is not None or gate_map.tile is not None:
        # The user's own parts are the same in every sequence.
        sites["family"] = [str(name) for name in wanted]

    shown = _with_genome_places(sites, references)
    span = {"from": positions[0], "to": positions[-1] + 1, "length": len(positions)}
    identities: Any = [{}] * len(found)
    if references.info is not None and is_variants(references):
        identities = references.info[list(IDENTITY)].to_dict("records")
    edges = np.cumsum([0, *(len(each.parts.masks) for each in found)])
    columns = {str(name): values.to_numpy() for name, values in shown.items()}
    labels = np.asarray(references.y)
    rules = []
    for task, (rule, _) in enumerate(found):
        own = slice(edges[task], edges[task + 1])
        rule = rule._replace(
            label=labels[task],
            example=references.ids[task],
            figures={"opposed_by": ""} | rule.figures | span | identities[task],
        )
        if rule.parts is not None:
            of_sites = {name: values[own] for name, values in columns.items()}
            rule = _named(rule, _distinct(wanted[own], of_sites["from"]), of_sites)
        rules.append(rule)
    return rules


def _with_genome_places(sites: pd.DataFrame, references: Dataset) -> pd.DataFrame:
    """The sites' columns of the table `parts`, with where they lie if their sequences say so."""
    shown = sites.filter(["from", "to", "pattern", "motif", "family"])
    origins = sites_of(references.info, "dna")
    if origins is None or not len(origins):
        return shown
    origin = origins.index.get_indexer(references.ids)[sites["task"]]
    is_placed = origin >= 0
    on_genome = placed(shown[is_placed], origins.iloc[origin[is_placed]])
    return shown.join(on_genome.drop(columns=shown.columns))


def _named(rule: Rule, names: list[Any], sites: dict[str, np.ndarray]) -> Rule:
    """The rule with these names for its parts' numbers, and with these columns for its parts."""
    by_number = np.fromiter(names, object)
    sets = named_sets(rule.sets["parts"], names)
    opposed_by = ", ".join(map(str, by_number[rule.parts["role"] == "opposes"]))
    return rule._replace(
        text=rule_text(sets, names),
        figures=rule.figures | {"opposed_by": opposed_by},
        parts={"part": by_number} | sites | rule.parts,
        sets=rule.sets | {"parts": sets},
        pairs=rule.pairs | {side: by_number[rule.pairs[side]] for side in ("first", "second")},
    )


def _texts(references: Dataset) -> list[str]:
    """Each sequence's letters."""
    alphabet = alphabet_of(references.axes["base"])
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
    found: Sequence[UnnamedRule], texts: list[str], references: Dataset, gate_map: GateMap
) -> pd.DataFrame:
    """A row for each part of each sequence, with its places [`start`, `stop`)."""
    axis = list(references.axes).index("position")
    place = np.indices(references.X.shape[1:])[axis].ravel()
    rows: list[tuple[Any, ...]] = []
    for task, (_, parts) in enumerate(found):
        is_free = gate_map.to_inputs(parts.free[None])[0]
        for gates in parts.masks[: len(parts.masks) - parts.has_rest]:
            inputs = gate_map.to_inputs(gates[None])[0]
            start = place[inputs].min()
            stop = place[inputs].max() + 1
            is_kept = np.isin(np.arange(start, stop), place[inputs & ~is_free])
            pattern = "".join(np.where(is_kept, list(texts[task][start:stop]), "."))
            given = None if gate_map.names is None else gate_map.names[gates.argmax()]
            rows.append((task, start, stop, pattern, given))
        if parts.has_rest:
            rows.append((task, 0, len(texts[task]), "", REST))
    # Left to infer the dtypes, pandas 3 would turn an id of None into NaN.
    return pd.DataFrame(rows, columns=list(_COLUMNS), dtype=object).astype(_COLUMNS)


def _motifs(
    sites: pd.DataFrame, texts: list[str], references: Dataset, known: Known | None
) -> dict[str, list[str]]:
    """Each site's `family`, which alike sites share, and with a database its `motif`."""
    alphabet = alphabet_of(references.axes["base"])
    if not alphabet.is_nucleic:
        return {"family": sites["pattern"].tolist()}
    both = not (alphabet.kind == "RNA" or references.attrs.get("rna") or (known and known.rna))
    rows = zip(sites["task"], sites["start"], sites["pattern"], strict=True)
    words = [families.Word(texts[task], start, pattern) for task, start, pattern in rows]
    if known is None:
        return {"family": families.own_motifs(words, both)}
    motifs = families.known_motifs(words, known.matrices, both)
    if references.info is not None and is_variants(references):
        edits = edits_of(references.info.iloc[sites["task"]], len(references.axes["position"]))
        changed = families.changed_motifs(words, edits, known.matrices)
        motifs = [own or motif for own, motif in zip(changed, motifs, strict=True)]
    unknown = [word for word, motif in zip(words, motifs, strict=True) if not motif]
    patterns = iter(families.own_motifs(unknown, both))
    return {"motif": motifs, "family": [_factor(m) if m else next(patterns) for m in motifs]}


def _factor(motif: str) -> str:
    """The factor in a motif's name, as in "MA0035.5 GATA1" or "Gata1(Zf)/K562/Homer"."""
    words = re.split(r"[(/,]", motif)[0].split()
    return words[min(1, len(words) - 1)] if words else motif


def _name(site: dict[Any, Any], texts: list[str], gate_map: GateMap) -> Any:
    """The user's id for a part, or else its factor, its letters, or its place."""
    if site["id"] is not None:
        return site["id"]
    if gate_map.tile is None and site.get("motif"):
        return site["family"]
    if gate_map.tile is None and len(site["pattern"]) <= _LONGEST_NAME:
        return texts[site["task"]][site["start"] : site["stop"]]
    return f"{site['from']}-{site['to']}"


def _distinct(names: list[Any], starts: np.ndarray) -> list[Any]:
    """The names of one sequence's parts. Those that repeat get their place, as in GATA1@45."""
    counts = Counter(names)
    places = zip(names, starts, strict=True)
    return [f"{name}@{start}" if counts[name] > 1 else name for name, start in places]
