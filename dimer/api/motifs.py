"""`genomics.motifs`: named motifs, with their ways out to figures and to files."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dimer.data.axes import BASES
from dimer.errors import InputError, PathLike, check_count, warn
from dimer.genomics import export, grouping, meme
from dimer.genomics.merging import chosen
from dimer.genomics.scanning import likeness

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Tighter slacks add stray bases, and looser ones leave only a site's core.
USUAL_EPSILON = 0.1
# Tomtom takes its null distribution from the database itself, and warns below this.
_SMALL_DATABASE = 25
# The factors of a family match about equally well.
_RUNNERS_UP = 4


class Motifs:
    """Motifs and their sites. Made by `dimer.genomics.motifs`.

    Attributes
    ----------
    summary : DataFrame
        A row for each motif, most sites first: `motif`, `consensus`, `n_sites`, `n_sequences`,
        and its `label` or, for one number, its `direction` (``raises`` or ``lowers``). With a
        database also the best `match`, Tomtom's `p_value`, and `de_novo`, which is false where the
        sites are too few to show a motif, and the database's matrix was used to find them;
        and the four `next_matches`.
    sites : DataFrame
        A row for each site: `motif`, `example`, the positions [`from`, `to`), `strand`, `sequence`
        as read on that strand, and the share of its bases that are `kept`. Where the sequences have
        places, also `chrom`, `start` and `end`, and `strand` is then the genome's.
    matrices : dict of motif to DataFrame, shape (width, 4)
        How often the sites have A, C, G and T at each position.
    epsilon : float
        The slack of the features that were used.
    """

    def __init__(
        self,
        summary: pd.DataFrame,
        sites: pd.DataFrame,
        matrices: dict[str, pd.DataFrame],
        epsilon: float,
        known: dict[str, np.ndarray],
    ) -> None:
        self.summary, self.sites, self.matrices, self.epsilon = summary, sites, matrices, epsilon
        self._known = known

    def plot(self, most: int = 8) -> "Figure":
        """Draw the logos of the `most` first motifs, each beside its match in the database."""
        from dimer.plots.logos import Logo, draw

        check_count("most", most)
        rows = []
        for row in self.summary.head(most).to_dict("records"):
            matrix = self.matrices[row["motif"]].to_numpy()
            group = row["direction"] if "direction" in row else f"label {row['label']}"
            rows.append([Logo(matrix, 0, f"{row['motif']}, {row['n_sites']:,} sites, {group}")])
            if (known := self._known.get(row.get("match", ""))) is not None:
                _, offset, flipped = likeness(matrix, known)
                note = f"p = {row['p_value']:.1g}" if row["de_novo"] else "used to find the sites"
                known = known[::-1, ::-1] if flipped else known
                rows[-1].append(Logo(known, offset, f"{row['match']}, {note}"))
        return draw(rows, len(self.summary))

    def write_meme(self, path: PathLike) -> None:
        """Write the matrices in MEME's format, for Tomtom, FIMO and the like."""
        counts = zip(self.summary["motif"], self.summary["n_sites"], strict=True)
        meme.write_meme(path, {name: (self.matrices[name].to_numpy(), n) for name, n in counts})

    def write_bed(self, path: PathLike) -> None:
        """Write the sites as sorted BED6, named ``motif|match|example``, on each motif's strand.

        The score is the share of the site's bases that are kept, times 1,000.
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
        count = f"{len(self.summary):,} motif{'s' * (len(self.summary) > 1)}"
        return f"{count} with {len(self.sites):,} sites, at ε = {self.epsilon:g}"

    def _shown(self) -> pd.DataFrame:
        return self.summary.drop(columns="next_matches", errors="ignore")

    def __repr__(self) -> str:
        table = self._shown().to_string(index=False, max_rows=40, float_format="{:.2g}".format)
        return self._heading() + f"\n\n{table}" * bool(len(self.summary))

    def _repr_html_(self) -> str:
        table = self._shown().to_html(index=False, max_rows=20, float_format="{:.2g}".format)
        return f"<p>{self._heading()}</p>{table}"


def motifs(
    result: Any, database: PathLike | None = None, *, label: Any = None, epsilon: Any = None
) -> Motifs:
    """Group the bases that single sequences' features keep into motifs, and name them.

    Sites are aligned on both strands. Each label has its own motifs; for a model of one number,
    sequences that raise it above their baselines are kept apart from those that lower it.

    Parameters
    ----------
    result : Result
        Of DNA, with ``reference="example"``, for either question.
    database : path, optional
        Known motifs in MEME's format, such as JASPAR's. It needs the extra `motifs`.
    label : optional
        As in `Result.select`; by default all.
    epsilon : number, optional
        One of the result's slacks; by default the nearest to 0.1.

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
    if epsilon is None:
        epsilon = min(result.epsilons, key=lambda e: abs(np.log(max(e, 1e-9) / USUAL_EPSILON)))
    result = result.select(epsilon=result.epsilons[result.one_place(epsilon)])
    known = None if database is None else meme.Database(database)
    if known and len(known.matrices) < _SMALL_DATABASE:
        warn(f"{database} has under {_SMALL_DATABASE} motifs, so `p_value` is only a rough guide.")

    found = sorted(grouping.motifs_of(result, known), key=lambda motif: -len(motif.sites))
    names = [f"motif_{number}" for number in range(1, len(found) + 1)]
    columns = {
        "motif": pd.Series(names, dtype=object),
        "consensus": pd.Series([motif.consensus for motif in found], dtype=object),
        "n_sites": np.array([len(motif.sites) for motif in found], int),
        "n_sequences": np.array([motif.sites["task"].nunique() for motif in found], int),
        "direction" if result.numeric else "label": pd.Series([motif.group for motif in found]),
    }
    summary, matches = pd.DataFrame(columns), {}
    if known:
        nearest = known.nearest([motif.matrix for motif in found], 1 + _RUNNERS_UP)
        nearest = nearest.groupby("query")
        summary = summary.join(nearest.first())
        summary["de_novo"] = np.array([motif.de_novo for motif in found], bool)
        summary["next_matches"] = nearest["match"].agg(lambda names: ", ".join(names.iloc[1:]))
        matches = {name: known.matrices[name] for name in summary["match"]}
    named = dict(zip(names, found, strict=True))
    matrices = {name: pd.DataFrame(motif.matrix, columns=BASES) for name, motif in named.items()}
    sites = grouping.site_table(result, named)
    return Motifs(summary, sites, matrices, float(result.epsilons[0]), matches)
