"""From the features of single sequences to motifs, and from their sites back to the genome."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import convolve1d, maximum_filter1d

from dimer.genomics.sequences.bases import UNKNOWN, kept_bases, letters_of, located, spelled
from dimer.genomics.sequences.discovery import discover
from dimer.genomics.sequences.matching import Database
from dimer.genomics.sequences.scanning import REACH, Sites, shares_of

# A gate that is less open than this keeps no base.
_AJAR = 0.1
# One base is enough to break a site, so a removed base stands for its neighbours too.
_AROUND = np.bartlett(19)


class Motif(NamedTuple):
    """One label's or one direction's motif."""

    group: Any
    de_novo: bool
    matrix: np.ndarray  # (width, 4)
    sites: pd.DataFrame

    def consensus(self, alphabet: str) -> str:
        """The commonest base at each position, or N where none has four sites in ten."""
        letters = np.where(self.matrix.max(axis=1) < 0.4, UNKNOWN, self.matrix.argmax(axis=1))
        return spelled(letters, alphabet)


def motifs_of(result: Any, database: Database | None, both_strands: bool) -> Iterator[Motif]:
    """The motifs of each label, or of each direction, in a result of one ε."""
    summary = result.summary
    letters = letters_of(result)
    worth = _worth(result, letters)
    removes = result.question == "necessary"
    groups = summary["label"]
    if result.numeric:
        rising = summary["reference_output"] > summary["baseline_output"]
        groups = rising.map({True: "raises", False: "lowers"})
    groups = groups[worth.any(axis=1)]
    for group, members in groups.groupby(groups, sort=False):
        tasks = members.index.to_numpy()
        own = np.pad(letters[tasks], ((0, 0), (REACH, REACH)), constant_values=UNKNOWN).ravel()
        kept = np.pad(worth[tasks], ((0, 0), (REACH, REACH))).ravel()
        marked = convolve1d(kept, _AROUND) * (own < UNKNOWN) if removes else kept
        # Of a long sequence only the surroundings of its kept bases are searched.
        near = np.flatnonzero(maximum_filter1d(marked > 0, 2 * REACH + 1))
        for sites, de_novo in discover(own[near], marked[near], len(tasks), database, both_strands):
            # For a network that reads one strand, the motif is shown as it reads it.
            if sites.step.sum() < 0:
                sites = sites.flipped()
            middle = sites.width // 2
            first = near[sites.first + middle * sites.step] - middle * sites.step
            sites = Sites(first, sites.step, sites.width)
            yield Motif(
                group, de_novo, shares_of(sites.counts(own)), _rows(sites, own, kept, tasks)
            )


def _worth(result: Any, letters: np.ndarray) -> np.ndarray:
    """How much each kept base matters beside the others of its sequence; shape (n, positions)."""
    bases = kept_bases(result)
    bases = bases[bases["gate"] >= _AJAR]
    gain = (bases["gate"] * bases["score"].fillna(1)).clip(1e-6, 1e6)
    worth = np.zeros(letters.shape, np.float32)
    worth[bases["task"], bases["place"]] = gain / gain.groupby(bases["task"]).transform("mean")
    return worth * (letters < UNKNOWN)


def _rows(sites: Sites, letters: np.ndarray, kept: np.ndarray, tasks: np.ndarray) -> pd.DataFrame:
    """Each site within its sequence, less any part that hangs over an end or into N."""
    read = sites.read(letters)
    places = sites.places()
    known = read < UNKNOWN
    low = known.argmax(axis=1)
    high = sites.width - known[:, ::-1].argmax(axis=1)
    ends = np.sort(np.take_along_axis(places, np.c_[low, high - 1], axis=1), axis=1)
    row, ends = np.divmod(ends, len(letters) // len(tasks))
    columns = {
        "task": tasks[row[:, 0]],
        "from": ends[:, 0] - REACH,
        "to": ends[:, 1] + 1 - REACH,
        "strand": np.where(sites.step < 0, "-", "+"),
        "sequence": [spelled(letters).strip("N") for letters in read],
        "kept": (kept[places] > 0).sum(axis=1) / (high - low),
    }
    return pd.DataFrame(columns).sort_values(["task", "from"])


def site_table(result: Any, motifs: dict[str, Motif], alphabet: str) -> pd.DataFrame:
    """All sites of these named motifs, with their places on the genome where they have any."""
    parts = [motif.sites.assign(motif=name) for name, motif in motifs.items()]
    if not parts:
        # Without a motif, the table still has its columns.
        no_sites = Sites(np.zeros(0, int), np.zeros(0, int), 1)
        zero = np.zeros(1, int)
        parts = [_rows(no_sites, letters=zero, kept=zero, tasks=zero).assign(motif="")]
    table = pd.concat(parts, ignore_index=True)
    table["example"] = result.summary["example"].to_numpy()[table["task"]]
    table["sequence"] = [site.replace("T", alphabet[3]) for site in table["sequence"]]
    positions = result.axes["position"]
    table["from"] = positions[table["from"]]
    table["to"] = positions[table["to"] - 1] + 1
    table = table[["motif", "example", "from", "to", "strand", "sequence", "kept"]]
    placed = located(result, table.drop(columns="strand"))
    if "chrom" not in placed:
        return table
    turned = (placed["strand"] == "-").to_numpy() ^ (table["strand"] == "-").to_numpy()
    edges = {column: placed[column] for column in ("chrom", "start", "end")}
    return table.assign(strand=np.where(turned, "-", "+"), **edges)
