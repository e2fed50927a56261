"""`genomics.motifs`: named motifs, with their ways out to figures and to files."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dimer.data.alphabets import alphabet_of
from dimer.errors import InputError, PathLike, check_count, listing, warn
from dimer.genomics import export
from dimer.genomics.sequences import grouping, meme
from dimer.genomics.sequences.databases import read_motifs
from dimer.genomics.sequences.matching import Database
from dimer.genomics.sequences.scanning import likeness
from dimer.genomics.tracks.merging import chosen
from dimer.result import lookup

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Tighter slacks add stray bases, and looser ones leave only a site's core.
USUAL_EPSILON = 0.1
# Some matrix is always the nearest. It names a motif if chance would seldom bring one so near, or,
# since no short motif can show that in a large database, if the two correlate this well.
_CHANCE_MATCHES = 0.05
_SAME_MOTIF = 0.9
# The factors of a family match about equally well.
_RUNNERS_UP = 4


class Motifs:
    """Motifs and their sites. Made by `dimer.genomics.motifs`.

    Attributes
    ----------
    summary : DataFrame
        A row for each motif, most sites first: `motif`, `consensus`, `n_sites`, `n_sequences`,
        and its `label` or, for one number, its `direction` (``raises`` or ``lowers``). With a
        database also its `match`, which is empty where no matrix is near; for the nearest,
        Tomtom's `p_value`, and the `e_value`, which is that times the number of matrices; and the
        `next_matches`. `de_novo` is false where the sites are too few to show a motif, and the
        database's matrix was used to find them, so that there is no p-value.
    sites : DataFrame
        A row for each site: `motif`, `example`, the positions [`from`, `to`), `strand`, `sequence`
        as read on that strand, and the share of its bases that are `kept`. Where the sequences have
        places, also `chrom`, `start` and `end`, and `strand` is then the genome's.
    matrices : dict of motif to DataFrame, shape (width, 4)
        How often the sites have A, C, G and T (or U) at each position.
    epsilon : float
        The slack of the features that were used.
    both_strands : bool
        Whether sites were aligned and matched on both strands.

    Examples
    --------
    >>> import dimer
    >>> from sklearn.linear_model import LogisticRegression
    >>> data = dimer.genomics.simulate_sequences(400, 8, motif="CAGATAAG")
    >>> model = dimer.from_sklearn(LogisticRegression().fit(data.X.reshape(400, -1), data.y))
    >>> peaks = data[data.y == "bound"][:9]
    >>> result = dimer.extract(model, peaks, reference="example", epsilon=0, baseline=0.25)
    >>> motifs(result).matrices["motif_1"].shape
    (8, 4)
    """

    def __init__(
        self,
        summary: pd.DataFrame,
        sites: pd.DataFrame,
        matrices: dict[str, pd.DataFrame],
        epsilon: float,
        known: dict[str, np.ndarray],
        *,
        both_strands: bool = True,
        letters: str = "ACGT",
    ) -> None:
        self.summary = summary
        self.sites = sites
        self.matrices = matrices
        self.epsilon = epsilon
        self.both_strands = both_strands
        self._known = known
        self._letters = letters

    def plot(self, most: int = 8) -> "Figure":
        """Draw the logos of the `most` first motifs, each beside its match in the database.

        Parameters
        ----------
        most : int
            How many motifs to draw, from the one with the most sites.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import dimer
        >>> from sklearn.linear_model import LogisticRegression
        >>> data = dimer.genomics.simulate_sequences(400, 8, motif="CAGATAAG")
        >>> model = dimer.from_sklearn(LogisticRegression().fit(data.X.reshape(400, -1), data.y))
        >>> peaks = data[data.y == "bound"][:9]
        >>> result = dimer.extract(model, peaks, reference="example", epsilon=0, baseline=0.25)
        >>> motifs(result).plot().savefig("motifs.pdf")
        """
        from dimer.plots.logos import Logo, draw

        check_count("most", most)
        rows = []
        for row in self.summary.head(most).to_dict("records"):
            matrix = self.matrices[row["motif"]].to_numpy()
            group = row["direction"] if "direction" in row else f"label {row['label']}"
            rows.append([Logo(matrix, 0, f"{row['motif']}, {row['n_sites']:,} sites, {group}")])
            known = self._known.get(row.get("match", ""))
            if known is not None:
                _, offset, flipped = likeness(matrix, known, self.both_strands)
                note = f"E = {row['e_value']:.1g}" if row["de_novo"] else "used to find the sites"
                known = known[::-1, ::-1] if flipped else known
                rows[-1].append(Logo(known, offset, f"{row['match']}, {note}"))
        return draw(rows, len(self.summary), self._letters)

    def write_meme(self, path: PathLike) -> None:
        """Write the matrices in MEME's format, for Tomtom, FIMO and the like.

        Parameters
        ----------
        path : path
            The file to write, whole or not at all.

        Returns
        -------
        None

        Examples
        --------
        >>> import dimer
        >>> from sklearn.linear_model import LogisticRegression
        >>> data = dimer.genomics.simulate_sequences(400, 8, motif="CAGATAAG")
        >>> model = dimer.from_sklearn(LogisticRegression().fit(data.X.reshape(400, -1), data.y))
        >>> peaks = data[data.y == "bound"][:9]
        >>> result = dimer.extract(model, peaks, reference="example", epsilon=0, baseline=0.25)
        >>> motifs(result).write_meme("motifs.meme")
        >>> "MOTIF motif_1" in Path("motifs.meme").read_text()
        True
        """
        counts = zip(self.summary["motif"], self.summary["n_sites"], strict=True)
        motifs = {name: (self.matrices[name].to_numpy(), count) for name, count in counts}
        meme.write_meme(path, motifs, self._letters, self.both_strands)

    def write_bed(self, path: PathLike) -> None:
        """Write the sites as sorted BED6, named ``motif|match|example``, on each motif's strand.

        The score is the share of the site's bases that are kept, times 1,000.

        Parameters
        ----------
        path : path
            The file to write, whole or not at all.

        Returns
        -------
        None

        Examples
        --------
        >>> import dimer
        >>> from sklearn.linear_model import LogisticRegression
        >>> data = dimer.genomics.simulate_sequences(400, 8, motif="CAGATAAG")
        >>> model = dimer.from_sklearn(LogisticRegression().fit(data.X.reshape(400, -1), data.y))
        >>> records = [f">chr1:{n}00-{n}08\\nCAGATAAG\\n" for n in range(1, 10)]
        >>> _ = Path("peaks.fa").write_text("".join(records))
        >>> peaks = dimer.genomics.read_sequences("peaks.fa")
        >>> result = dimer.extract(model, peaks, reference="example", epsilon=0, baseline=0.25)
        >>> motifs(result).write_bed("sites.bed")
        >>> Path("sites.bed").read_text().split()[:4]
        ['chr1', '100', '108', 'motif_1|chr1:100-108']
        """
        if "chrom" not in self.sites:
            raise InputError(
                "These sequences have no places on the genome. Read them from peaks with genome=, "
                "or from FASTA with headers such as chr1:100-200. `sites` has their positions."
            )
        if lost := self.sites["chrom"].isna().sum():
            warn(f"{lost:,} sites lie in shuffles, which have no place, and are not written.")
        named = self.summary.filter(["motif", "match"]).replace(" ", "_", regex=True)
        rows = self.sites.dropna(subset="chrom").merge(named, on="motif")
        export.write_intervals(path, rows, export.joined(rows, [*named, "example"]), rows["kept"])

    def _heading(self) -> str:
        if self.summary.empty:
            return f"No motif at ε = {self.epsilon:g}: no kept word recurs more than by chance."
        count = "1 motif" if len(self.summary) == 1 else f"{len(self.summary):,} motifs"
        return f"{count} with {len(self.sites):,} sites, at ε = {self.epsilon:g}"

    def _shown(self) -> pd.DataFrame:
        return self.summary.drop(columns="next_matches", errors="ignore")

    def __repr__(self) -> str:
        if self.summary.empty:
            return self._heading()
        table = self._shown().to_string(index=False, max_rows=40, float_format="{:.2g}".format)
        return f"{self._heading()}\n\n{table}"

    def _repr_html_(self) -> str:
        table = self._shown().to_html(index=False, max_rows=20, float_format="{:.2g}".format)
        return f"<p>{self._heading()}</p>{table}"


def motifs(
    result: Any,
    database: PathLike | None = None,
    *,
    label: Any = None,
    epsilon: Any = None,
    both_strands: bool | None = None,
) -> Motifs:
    """Group the bases that single sequences' features keep into motifs, and name them.

    Each label has its own motifs. For a model of one number, sequences that raise it above their
    baselines are kept apart from those that lower it.

    Parameters
    ----------
    result : Result
        Of DNA or RNA, with ``reference="example"``, for either question.
    database : path, optional
        Known motifs as JASPAR, HOMER, HOCOMOCO, CIS-BP, TRANSFAC or MEME give them: a file, a
        folder, or a zip or tar archive. It needs the extra `motifs`.
    label : optional
        As in `Result.select`; by default all.
    epsilon : number, optional
        One of the result's slacks; by default the nearest to 0.1.
    both_strands : bool, optional
        Align and match sites on both strands. By default that is done unless the sequences or the
        database are RNA.

    Returns
    -------
    Motifs

    Examples
    --------
    >>> import dimer
    >>> data = dimer.genomics.simulate_sequences(40, 40, motif="CAGATAAG")
    >>> kernel = dimer.genomics.read_sequences(["CAGATAAG"]).X[0, :, :, None]
    >>> build = dimer.network.Builder((40, 4))
    >>> match = build.activation(build.conv("input", kernel, [-7]), "relu")
    >>> model = dimer.Model(build.graph(build.dense(build.flatten(match), np.ones((33, 1)))))
    >>> result = dimer.extract(model, data, labels="bound", reference="example", epsilon=0.1)
    >>> motifs(result).summary.to_numpy().tolist()
    [['motif_1', 'CAGATAAG', 20, 20, 'raises']]
    """
    result = chosen(result, "dna", label, None, None)
    if result.mode != "example":
        raise InputError(
            f"Motifs are made of single sequences' sites, and this result is of reference=\""
            f'{result.mode}". Extract again with reference="example".'
        )
    if result.tasks.of_variants:
        raise InputError(
            "These features are the contexts of variants. To name the motif that each one breaks "
            "or makes, use genomics.variant_motifs(result, database)."
        )
    if epsilon is None:
        epsilon = min(result.epsilons, key=lambda e: abs(np.log(max(e, 1e-9) / USUAL_EPSILON)))
    result = result.select(epsilon=result.epsilons[lookup.one_place(result, epsilon)])
    alphabet = alphabet_of(result.axes["base"])
    if not alphabet.is_nucleic:
        raise InputError(
            f"Motifs are made of DNA or RNA, and the letters are {listing(result.axes['base'])}. "
            "For other sequences, `runs` lists each feature's sites."
        )
    letters = "ACGU" if alphabet.kind == "RNA" else "ACGT"
    known = None if database is None else read_motifs(database)
    if both_strands is None:
        rna = alphabet.kind == "RNA" or result.attrs.get("rna") or (known and known.rna)
        both_strands = not rna
    elif not isinstance(both_strands, bool | np.bool_):
        raise InputError(f"both_strands={both_strands!r} must be True or False.")
    matcher = None if known is None else Database(known.matrices, bool(both_strands))

    found = list(grouping.motifs_of(result, matcher, both_strands))
    found.sort(key=lambda motif: -len(motif.sites))
    named = {f"motif_{number}": motif for number, motif in enumerate(found, 1)}
    columns = {
        "motif": pd.Series(list(named), dtype=object),
        "consensus": pd.Series([motif.consensus(letters) for motif in found], dtype=object),
        "n_sites": np.array([len(motif.sites) for motif in found], int),
        "n_sequences": np.array([motif.sites["task"].nunique() for motif in found], int),
        "direction" if result.numeric else "label": pd.Series([motif.group for motif in found]),
    }
    summary = pd.DataFrame(columns)
    matches = {}
    if matcher is not None:
        summary = summary.join(_matches(found, matcher))
        matches = {name: matcher.matrices[name] for name in summary["match"] if name}
    matrices = {name: pd.DataFrame(m.matrix, columns=list(letters)) for name, m in named.items()}
    sites = grouping.site_table(result, named, letters)
    slack = float(result.epsilons[0])
    return Motifs(
        summary, sites, matrices, slack, matches, both_strands=both_strands, letters=letters
    )


def _matches(found: list[grouping.Motif], database: Database) -> pd.DataFrame:
    """The columns of the summary that name each motif."""
    nearest = database.nearest([motif.matrix for motif in found], 1 + _RUNNERS_UP)
    rows = []
    for motif, (_, candidates) in zip(found, nearest.groupby("query"), strict=True):
        names = candidates["match"].tolist()
        # Sites that were found with a matrix are bound to be like it.
        p_value = candidates["p_value"].iloc[0] if motif.de_novo else np.nan
        e_value = p_value * len(database.matrices)
        fit = likeness(motif.matrix, database.matrices[names[0]], database.both_strands)
        is_near = not motif.de_novo or e_value <= _CHANCE_MATCHES or fit.correlation >= _SAME_MOTIF
        match = names.pop(0) if is_near else ""
        rows.append((match, p_value, e_value, motif.de_novo, ", ".join(names[:_RUNNERS_UP])))
    table = pd.DataFrame(rows, columns=["match", "p_value", "e_value", "de_novo", "next_matches"])
    return table.astype({"p_value": float, "e_value": float, "de_novo": bool})
