"""The bases or residues that features keep of sequences, and the sites that they make up."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from dimer.data.alleles import edits_of
from dimer.data.alphabets import alphabet_of
from dimer.data.stores.rows import chunks
from dimer.errors import InputError, check_count, warn
from dimer.genomics.placement import placed, sites_of
from dimer.genomics.tracks import merging

UNKNOWN = 4
# The free positions inside a site: seldom more than this in a row, but for the spacers of dimers.
SITE_GAP = 4


def runs(
    result: Any,
    *,
    label: Any = None,
    epsilon: Any = None,
    example: Any = None,
    gap: int | None = None,
    min_length: int = 1,
) -> pd.DataFrame:
    """The sites that a feature keeps of a sequence: its letters, with the free positions between.

    Parameters
    ----------
    result : Result
        Of data with the axes `position` and `base`.
    label, epsilon, example : optional
        As in `Result.select`; by default all.
    gap : int, optional
        By default a site bridges up to 4 positions in a row that are not kept, and is spelled
        whole. With `gap`, a run bridges up to that many, and has N for them (X in protein).
    min_length : int
        Leave out shorter ones.

    Returns
    -------
    DataFrame
        `label`, `epsilon`, (`example`,) the positions [`from`, `to`), `sequence` (for a label, its
        consensus), `pattern` (the same with a dot for each free position), `area`, and `share` of
        the feature's area. Where the examples have places, also `chrom`, `start`, `end` and
        `strand`. With ``Gates(tile=)``, a run is of neighbouring tiles, and their number, `tiles`,
        takes the place of `sequence` and `pattern`. The bases that a variant changes count as kept,
        with no area.

    Examples
    --------
    >>> import dimer
    >>> from sklearn.linear_model import LogisticRegression
    >>> data = dimer.genomics.simulate_sequences(400, 6, motif="GATAAG")
    >>> model = dimer.from_sklearn(LogisticRegression().fit(data.X.reshape(400, -1), data.y))
    >>> result = dimer.extract(model, data, epsilon=0, labels=["bound"], baseline="mean")
    >>> runs(result)["sequence"].tolist()
    ['GATAAG']
    """
    check_count("gap", gap or 0, 0)
    check_count("min_length", min_length)
    result = merging.chosen(result, "dna", label, epsilon, example)
    table = _tile_runs(result, gap or 0) if result.tasks.in_tiles else _letter_runs(result, gap)
    return located(result, table[table["to"] - table["from"] >= min_length].reset_index(drop=True))


def _tile_runs(result: Any, gap: int) -> pd.DataFrame:
    table, run = merging.merged(kept_tiles(result), [], gap)
    table["tiles"] = np.bincount(run, minlength=len(table))
    return table[[*merging.keys_of(table), "from", "to", "tiles", "area", "share"]]


def _letter_runs(result: Any, gap: int | None) -> pd.DataFrame:
    bases = kept_bases(result)
    if result.tasks.of_variants and result.question == "sufficient":
        bases = _with_alleles(result, bases)
    table, run = merging.merged(bases, [], SITE_GAP if gap is None else gap)
    members = bases.groupby(run)
    task = members["task"].min().to_numpy(int)
    first = members["place"].min().to_numpy(int)
    widths = members["place"].max().to_numpy(int) + 1 - first

    # The letters of all runs are laid end to end, and run r lies between edges r and r + 1.
    edges = np.append(0, widths.cumsum())
    owner = np.arange(len(table)).repeat(widths)
    places = np.arange(edges[-1]) + (first - edges[:-1])[owner]
    letters = _characters(result)[task[owner], places]
    kept = np.zeros(len(letters), bool)
    kept[edges[run] + bases["place"] - first[run]] = True

    alphabet = alphabet_of(result.axes["base"])
    if alphabet.kind == "unnamed" and set(alphabet.letters) == {"X"}:
        warn(
            "The letters have no names, so each is written as X. Name them in the model's order, "
            'as in Dataset(X, axes={"position": None, "base": list("ACDEFGHIKLMNPQRSTVWY")}).'
        )
    bridge = letters if gap is None else np.uint8(ord(alphabet.unknown))
    for name, free in (("sequence", bridge), ("pattern", np.uint8(ord(".")))):
        text = np.where(kept, letters, free).tobytes().decode()
        table[name] = [text[start:end] for start, end in pairwise(edges.tolist())]
    return table[[*merging.keys_of(table), "from", "to", "sequence", "pattern", "area", "share"]]


def _with_alleles(result: Any, bases: pd.DataFrame) -> pd.DataFrame:
    """The kept bases of variants, and in each feature those of the reference allele too."""
    features = bases.drop_duplicates(merging.keys_of(bases))
    edits = edits_of(result.info.iloc[features["task"]], len(result.axes["position"]))
    own = features.iloc[np.arange(len(edits)).repeat([len(edit.ref) for edit in edits])]
    place = np.array([at for edit in edits for at in range(edit.start, edit.stop)], int)
    position = result.axes["position"][place]
    own = own.assign(place=place, area=0.0, to=position + 1, **{"from": position})
    return pd.concat([bases, own], ignore_index=True)


def kept_tiles(result: Any) -> pd.DataFrame:
    """`features` of sequences in tiles, with the positions [`from`, `to`) of each tile."""
    merging.coordinates(result, "position")
    return result.features.rename(columns={"position": "from"})


def letters_in(result: Any, table: pd.DataFrame) -> list[str]:
    """All the letters of the reference in each row's [`from`, `to`)."""
    positions = pd.Index(result.axes["position"])
    first = positions.get_indexer(table["from"])
    last = positions.get_indexer(table["to"] - 1)
    letters = _characters(result)
    spans = zip(_tasks_of(result, table), first, last + 1, strict=True)
    return [letters[task, start:stop].tobytes().decode() for task, start, stop in spans]


def _tasks_of(result: Any, table: pd.DataFrame) -> np.ndarray:
    references = result.tasks.references
    if "example" in table:
        return pd.Index(references.ids).get_indexer(table["example"])
    return pd.Index(references.y).get_indexer(table["label"])


def kept_bases(result: Any) -> pd.DataFrame:
    """The row of `features` for the reference's base at each kept position, with all its area.

    `task` and `place` say where it is in `letters_of`.
    """
    if result.tasks.in_tiles:
        raise InputError(
            "This needs single bases, and the features are of tiles. Extract again without tile=, "
            "inside the tiles that were found: Gates(within=(start, stop))."
        )
    positions = merging.coordinates(result, "position")
    rows = result.features.rename(columns={"position": "from"})
    feature = merging.feature_numbers(rows)
    position = rows["from"].to_numpy()
    order = np.lexsort((-rows["reference"], position, feature))
    firsts = np.flatnonzero(merging.changes(feature[order], position[order]))
    bases = rows.iloc[order[firsts]].reset_index(drop=True)
    area = np.add.reduceat(rows["area"].to_numpy()[order], firsts)
    task = _tasks_of(result, bases)
    place = pd.Index(positions).get_indexer(bases["from"])
    return bases.assign(to=bases["from"] + 1, area=area, task=task, place=place)


def _characters(result: Any) -> np.ndarray:
    """Each reference's commonest letters, as ASCII codes; shape (n, positions)."""
    alphabet = alphabet_of(result.axes["base"])
    codes = np.array([ord(letter) for letter in alphabet.letters], np.uint8)[alphabet.definite]
    order = [1 + list(result.axes).index(name) for name in ("position", "base")]
    parts = []
    for _, values in chunks(result.tasks.references.X):
        values = np.moveaxis(values, order, [1, 2])
        values = values.reshape(*values.shape[:3], -1).mean(axis=3)[..., alphabet.definite]
        # In N, and in an ambiguous base such as R, no one letter stands out.
        highest = values.max(axis=2, keepdims=True)
        known = ((values == highest).sum(axis=2) == 1) & (highest[..., 0] > 1 / len(codes))
        parts.append(np.where(known, codes[values.argmax(axis=2)], np.uint8(ord(alphabet.unknown))))
    return np.concatenate(parts)


def letters_of(result: Any) -> np.ndarray:
    """Each reference's commonest bases, as 0 to 3 for ACGT or `UNKNOWN`; shape (n, positions)."""
    numbers = np.full(128, UNKNOWN, np.int8)
    numbers[list(b"ACGTU")] = [0, 1, 2, 3, 3]
    return numbers[_characters(result)]


def spelled(letters: np.ndarray, alphabet: str = "ACGT") -> str:
    """Letters as text."""
    return np.frombuffer(f"{alphabet}N".encode(), np.uint8)[letters].tobytes().decode()


def located(result: Any, table: pd.DataFrame) -> pd.DataFrame:
    """The table with the place on the genome of each row's [from, to), where examples have any."""
    sites = sites_of(result.info, "dna") if "example" in table else None
    if sites is None or sites.empty:
        return table
    at = sites.index.get_indexer(table["example"])
    found = placed(table[at >= 0], sites.iloc[at[at >= 0]])
    if (at >= 0).all():
        return found
    places = found[["chrom", "start", "end", "strand"]]
    return table.join(places.astype({"start": "Int64", "end": "Int64"}))
