"""`Rules`: the tables that `dimer.rules` gives, with their ways out to figures and files."""

import html
import json
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dimer.errors import InputError, PathLike
from dimer.files import storage
from dimer.files.text import writing_text
from dimer.logic.record import STATUSES, Rule, Table
from dimer.logic.sequences.naming import REST
from dimer.logic.sequences.partners import partner_table
from dimer.problem.labels import EVERYONE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The columns that each table has even where it has no rows, after `label` and `example`.
_COLUMNS = {
    "summary": ("rule", "complete", "status"),
    "parts": ("part", "alone", "loss"),
    "sets": ("parts", "kept"),
    "pairs": ("first", "second", "interaction", "standard_error"),
    "refuted": ("parts", "kept"),
}
_SITE_COLUMNS = ("from", "to", "pattern")
_SHOWN_WIDTH = 100


class Rules:
    """The logic that a network uses for each sequence or label. Made by `dimer.rules`.

    Every table has the columns `label` and `example`, which is None in the rule of a label.
    Effects are in the units of the output; for a classifier, the label's log-odds.

    Attributes
    ----------
    summary : DataFrame
        A row for each sequence or label: the `rule` as text, which is empty where the `status`
        says that there is none, and whether it is `complete`. Then no other least set exists among
        these parts, unless a part works in a direction in which no knock-out showed it to.
    parts : DataFrame
        A row for each `part`: its effect `alone`, and the `loss`, which is the output less that
        without it, so a repressor's is negative. A site also has its positions [`from`, `to`), its
        `pattern`, and with a database its `motif`.
    sets : DataFrame
        A row for each least set that is enough: its `parts`, as a tuple of their names, and what
        is `kept` with those alone. A label's set has the `share` of the examples that it serves.
    pairs : DataFrame
        A row for the `first` and `second` of any two parts: their `interaction`, which is their
        effect together less the sum of each alone, and its `standard_error`.
    refuted : DataFrame
        As `sets`, for those that the unseen examples of `test=` refute. They are not in the rule.
    settings : dict
        What was asked: `kind` ("sequences" or "labels"), `epsilon`, `baseline` and `seed`.

    Examples
    --------
    >>> import dimer
    >>> dna = dimer.genomics.read_sequences(["TCGTACCGTTAGCATGCAGATAAGCTTGACCGTATGCCAT"])
    >>> word = dimer.genomics.read_sequences(["GATAAG"]).X[0]
    >>> build = dimer.network.Builder((40, 4))
    >>> match = build.activation(build.conv("input", word[..., None], [-5.0]), "relu")
    >>> model = dimer.Model(build.graph(build.dense(build.flatten(match), np.ones((35, 1)))))
    >>> dimer.rules(model, dna).parts[["from", "to", "pattern"]].to_numpy().tolist()
    [[18, 24, 'GATAAG']]
    """

    def __init__(
        self,
        summary: pd.DataFrame,
        parts: pd.DataFrame,
        sets: pd.DataFrame,
        pairs: pd.DataFrame,
        refuted: pd.DataFrame,
        settings: dict[str, Any],
    ) -> None:
        self.summary = summary
        self.parts = parts
        self.sets = sets
        self.pairs = pairs
        self.refuted = refuted
        self.settings = settings

    def partners(self) -> pd.DataFrame:
        """The pairs of motifs that cooperate or stand in for each other, across the sequences.

        Sites are grouped by their `family`: with a database their factor, and else the pattern of
        a typical site.

        Returns
        -------
        DataFrame
            A row for each `label` and pair of families, `first` and `second`, the clearest first.
            `relation` is the commoner of the two, and is seen in `n_sequences` of the `n_together`
            that have sites of both, which is the `share`. `spacing` is the median distance between
            the middles of such sites, and `spacing_iqr` the width of the middle half of those
            distances. `p_value` is a sign test of one relation against the other, in which each
            sequence counts once, and `q_value` corrects it for all the rows.

        Examples
        --------
        >>> import dimer
        >>> dna = dimer.genomics.simulate_sequences(16, 60, motif="AGATAAGC")
        >>> X = dna.X[dna.y == "bound"]
        >>> twice = np.concatenate([X, X[::-1]], axis=1)
        >>> word = dimer.genomics.read_sequences(["AGATAAGC"]).X[0]
        >>> build = dimer.network.Builder((120, 4))
        >>> match = build.activation(build.conv("input", word[..., None], [-7.0]), "relu")
        >>> model = dimer.Model(build.graph(build.reduce(match, "max", [0])))
        >>> table = dimer.rules(model, twice).partners()
        >>> table[["first", "second", "relation"]].to_numpy().tolist()
        [['AGATAAGC', 'AGATAAGC', 'stand in']]
        """
        if self.settings["kind"] != "sequences":
            raise InputError(
                "partners() counts pairs of motifs across sequences, and these are the rules of "
                "labels. Their interactions are in the table `pairs`."
            )
        return partner_table(self.parts, self.pairs)

    def plot(self, example: Any = None, *, label: Any = None) -> "Figure":
        """Draw a sequence's sites with arcs for their interactions, or a label's sets of tracks.

        Parameters
        ----------
        example : optional
            The id of the sequence to draw.
        label : optional
            The label to draw.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import dimer
        >>> dna = dimer.genomics.read_sequences(["TCGTACCGTTAGCATGCAGATAAGCTTGACCGTATGCCAT"])
        >>> word = dimer.genomics.read_sequences(["GATAAG"]).X[0]
        >>> build = dimer.network.Builder((40, 4))
        >>> match = build.activation(build.conv("input", word[..., None], [-5.0]), "relu")
        >>> model = dimer.Model(build.graph(build.dense(build.flatten(match), np.ones((35, 1)))))
        >>> dimer.rules(model, dna).plot().savefig("rule.pdf")
        """
        from dimer.plots.rules import plot_rules

        return plot_rules(self, example=example, label=label)

    def write_bed(self, path: PathLike) -> None:
        """Write the sites of the sequences' rules as sorted BED6.

        A name is ``part|role|example``. The score is the larger of a site's `alone` and `loss`, as
        a share of that of the sequence's strongest site, times 1,000.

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
        >>> with open("peak.fa", "w") as fasta:
        ...     print(">chr1:100-140", file=fasta)
        ...     print("TCGTACCGTTAGCATGCAGATAAGCTTGACCGTATGCCAT", file=fasta)
        >>> word = dimer.genomics.read_sequences(["GATAAG"]).X[0]
        >>> build = dimer.network.Builder((40, 4))
        >>> match = build.activation(build.conv("input", word[..., None], [-5.0]), "relu")
        >>> model = dimer.Model(build.graph(build.dense(build.flatten(match), np.ones((35, 1)))))
        >>> dimer.rules(model, dimer.genomics.read_sequences("peak.fa")).write_bed("sites.bed")
        >>> pd.read_table("sites.bed", header=None).to_numpy()[0, :3].tolist()
        ['chr1', 118, 124]
        """
        from dimer.genomics import export

        if self.parts.empty:
            with writing_text(path):
                return
        if "chrom" not in self.parts:
            raise InputError(
                "These rules have no sites with a place in a genome. Read the sequences with "
                "read_sequences(peaks, genome=), or from FASTA with names such as chr1:100-200."
            )
        sites = self.parts[self.parts["chrom"].notna() & (self.parts["part"] != REST)]
        sites = sites.astype({"start": int, "end": int})
        effect = sites[["alone", "loss"]].abs().max(axis=1)
        share = (effect / effect.groupby(sites["example"]).transform("max")).fillna(0)
        export.write_intervals(
            path, sites, export.joined(sites, ["part", "role", "example"]), share
        )

    def save(self, path: PathLike) -> None:
        """Write the tables and settings to one HDF5 file, which `dimer.load_rules` opens.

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
        >>> dna = dimer.genomics.read_sequences(["TCGTACCGTTAGCATGCAGATAAGCTTGACCGTATGCCAT"])
        >>> word = dimer.genomics.read_sequences(["GATAAG"]).X[0]
        >>> build = dimer.network.Builder((40, 4))
        >>> match = build.activation(build.conv("input", word[..., None], [-5.0]), "relu")
        >>> model = dimer.Model(build.graph(build.dense(build.flatten(match), np.ones((35, 1)))))
        >>> dimer.rules(model, dna).save("rules.h5")
        """
        with storage.writing(path, "rules") as file:
            file.attrs["settings"] = storage.to_json(self.settings)
            for name in _COLUMNS:
                storage.write_columns(file, name, getattr(self, name))

    def _heading(self) -> list[str]:
        count = len(self.summary)
        noun = "variants" if "alt_output" in self.summary else self.settings["kind"]
        if count == 1:
            noun = noun.removesuffix("s")
        lines = [
            f"Rules of {count:,} {noun} at ε = {self.settings['epsilon']:g} "
            f"(baseline {self.settings['baseline']})"
        ]
        for status, number in self.summary["status"].value_counts(sort=False).items():
            if status != "verified":
                lines.append(f"{number:,} {status}: {STATUSES.get(str(status), '')}")
        if self.settings.get("tested"):
            verdicts = [*self.sets.get("verdict", []), *["refuted"] * len(self.refuted)]
            counts = [f"{number:,} {verdict}" for verdict, number in Counter(verdicts).items()]
            lines.append(f"Sets on unseen examples: {', '.join(counts) or 'none to try'}")
        return lines

    def _shown(self) -> pd.DataFrame:
        names = ["label"]
        if self.settings["kind"] == "sequences":
            has_labels = (self.summary["label"] != EVERYONE).any()
            names = ["label", "example"] if has_labels else ["example"]
        return self.summary.filter([*names, "rule", "opposed_by", "complete"])

    def __repr__(self) -> str:
        table = self._shown().to_string(index=False, max_rows=40, max_colwidth=_SHOWN_WIDTH)
        return "\n".join([*self._heading(), "", table])

    def _repr_html_(self) -> str:
        heading = "<br>".join(html.escape(line) for line in self._heading())
        return f"<p>{heading}</p>{self._shown().to_html(index=False, max_rows=20)}"


def joined(found: Sequence[Rule], settings: dict[str, Any]) -> Rules:
    """The rules of single sequences or labels, as one `Rules`."""
    rows = [
        {"rule": rule.text, "complete": rule.complete, "status": rule.status, **rule.figures}
        for rule in found
    ]
    owners = pd.DataFrame(
        {"label": [rule.label for rule in found], "example": [rule.example for rule in found]}
    )
    tables = {"summary": owners.join(pd.DataFrame(rows))}
    for name in ("parts", "sets", "pairs", "refuted"):
        columns = list(_COLUMNS[name])
        if name == "parts" and settings["kind"] == "sequences":
            columns += _SITE_COLUMNS
        tables[name] = _stacked([getattr(rule, name) for rule in found], owners, columns)
    return Rules(**tables, settings=settings)


def _stacked(tables: list[Table], owners: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """The rules' tables as one, each row behind its owner's. Without rows, it has these columns."""
    frames = [pd.DataFrame(table) for table in tables]
    owner = np.arange(len(frames)).repeat([len(frame) for frame in frames])
    filled = [frame for frame in frames if len(frame)] or [pd.DataFrame(columns=columns)]
    keys = owners.iloc[owner].reset_index(drop=True)
    return keys.join(pd.concat(filled, ignore_index=True))


def load_rules(path: PathLike) -> Rules:
    """Open the rules that `Rules.save` wrote.

    Parameters
    ----------
    path : path

    Returns
    -------
    Rules

    Examples
    --------
    >>> import dimer
    >>> dna = dimer.genomics.read_sequences(["TCGTACCGTTAGCATGCAGATAAGCTTGACCGTATGCCAT"])
    >>> word = dimer.genomics.read_sequences(["GATAAG"]).X[0]
    >>> build = dimer.network.Builder((40, 4))
    >>> match = build.activation(build.conv("input", word[..., None], [-5.0]), "relu")
    >>> model = dimer.Model(build.graph(build.dense(build.flatten(match), np.ones((35, 1)))))
    >>> dimer.rules(model, dna).save("rules.h5")
    >>> load_rules("rules.h5").summary["rule"].tolist()
    ['GATAAG']
    """
    source = storage.open_hdf5(storage.existing_file(path), path)
    with source, storage.understanding(path):
        storage.check_format(source, "rules", path)
        settings = json.loads(source.attrs["settings"])
        tables = {name: _read_table(source[name]) for name in _COLUMNS}
        has_columns = all(
            {"label", "example", *_COLUMNS[name]} <= set(table) for name, table in tables.items()
        )
        if not (has_columns and {"kind", "epsilon", "baseline"} <= settings.keys()):
            raise ValueError("its parts do not fit together")
        return Rules(**tables, settings=settings)


def _read_table(group: Any) -> pd.DataFrame:
    table = pd.DataFrame(storage.read_columns(group))
    for name in table.columns[table.dtypes == "object"]:
        table[name] = np.fromiter(map(_with_tuples, table[name]), object, len(table))
    return table


def _with_tuples(value: Any) -> Any:
    """A tuple is stored as a list, also inside another."""
    return tuple(map(_with_tuples, value)) if isinstance(value, list | tuple) else value
