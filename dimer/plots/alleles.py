"""Both alleles of a variant, one above the other, with the context that its effect needs."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D

from dimer.data.alleles import Edit, edits_of, has_alleles, one_hot
from dimer.data.alphabets import alphabet_of
from dimer.data.axes import Axes
from dimer.errors import InputError, PathLike
from dimer.genomics.variants.motifs import NONE, variant_motifs
from dimer.plots import style
from dimer.plots.choice import Choice, Limits, choose
from dimer.plots.letters import (
    MOST_LETTERS,
    SHUT,
    entitle,
    lines_of,
    number_axis,
    overview,
    shade,
    spell,
)

if TYPE_CHECKING:
    from dimer.result.result import Result

_BAND = "#FBE3A8"
# The bases that are always shown on each side of the variant.
_AROUND = 8


class _Aligned(NamedTuple):
    """Two alleles in shared columns. The shorter allele has blank ones, after its own bases."""

    ref: np.ndarray  # (columns, bases)
    alt: np.ndarray
    position: np.ndarray  # (columns,): the place in the reference window, or −1
    changed: slice


def plot_variants(
    result: "Result", epsilon: Any = None, example: Any = None, *, database: PathLike | None = None
) -> Figure:
    """Draw each variant's two alleles, with the kept context tall and in colour.

    Parameters
    ----------
    result : Result
        Of variants, as `genomics.read_variants` gives them.
    epsilon, example : one value or a list, optional
        By default as many as stay legible.
    database : path, optional
        Known motifs. The one that `genomics.variant_motifs` names is marked under its site.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> _ = Path("genome.fa").write_text(">chr1\\nCATTGACTCCGATAAGGCATCCTAGTCA\\n")
    >>> variants = dimer.genomics.read_variants("chr1:13:T:C", genome="genome.fa", length=24)
    >>> word = dimer.genomics.read_sequences(["GATAAG"]).X[0]
    >>> build = dimer.network.Builder((24, 4))
    >>> sites = build.activation(build.conv("input", word[..., None], [-5.0]), "relu")
    >>> model = dimer.Model(build.graph(build.dense(build.flatten(sites), np.ones((19, 1)))))
    >>> plot_variants(dimer.extract(model, variants, epsilon=0.2)).savefig("variant.pdf")
    """
    if not has_alleles(getattr(result, "info", None)) or result.tasks.in_tiles:
        raise InputError(
            "This draws single bases around variants. Extract from what genomics.read_variants "
            "gives, without tile=, or use result.plot()."
        )
    choice = choose(result, None, epsilon, example, Limits(subjects=4, slacks=3))
    motifs = None
    if database is not None:
        shown = result.select(example=choice.rows["example"].unique().tolist())
        motifs = variant_motifs(shown, database).set_index(["example", "epsilon"])
    figure = draw(choice, result.info, motifs)
    style.footnote(figure, choice.notes)
    return figure


def draw(choice: Choice, info: pd.DataFrame, motifs: pd.DataFrame | None = None) -> Figure:
    """A panel for each feature, or several where it has many sites. The axis is the genome's."""
    choice = choice.along("position", "base")
    reference = choice.reference.mean(axis=3)
    opening = choice.gate.mean(axis=4).max(axis=3)
    variants = info.loc[choice.rows["example"].iloc[:: len(choice.epsilons)]]
    edits = edits_of(variants, reference.shape[1])
    pairs = [_aligned(x, edit, choice.axes) for x, edit in zip(reference, edits, strict=True)]
    layouts = [_layout(pair, own, choice.notes) for pair, own in zip(pairs, opening, strict=True)]
    width = max(len(line) for lines in layouts for line in lines)
    figure, grid = style.new_figure(
        len(choice.epsilons) * sum(map(len, layouts)),
        size=(np.clip(0.13 * width, 7, 11), 1.35 if motifs is None else 1.55),
        margin=(0.8, 0.25),
    )
    letters = alphabet_of(choice.axes["base"]).letters
    long = reference.shape[1] > MOST_LETTERS
    panels = iter(grid.flat)
    for subject, place in np.ndindex(choice.area.shape):
        pair = pairs[subject]
        variant = variants.iloc[subject]
        row = choice.row(subject, place)
        opened = _in_columns(opening[subject, place], pair)
        own = [next(panels) for _ in layouts[subject]]
        for panel, line in zip(own, layouts[subject], strict=True):
            _spell_both(panel, pair, opened, line, letters)
            _number_on_genome(panel, pair, line, variant["start"] + 1)
            panel.set_yticks([1.5, 0.3], [_side("ref", row), _side("alt", row)])
            panel.set(xlim=(line[0] - 0.5, line[0] + width - 0.5), ylim=(-0.1, 2.3))
            if motifs is not None and pair.changed.start in line:
                _mark(panel, pair, line, motifs.loc[row["example"], row["epsilon"]])
        if long:
            overview(own[0], opening[subject, place], "bp")
        entitle(own[0], _title(choice, subject, place, variant), long)
    grid[-1, 0].set_xlabel("position on the chromosome")
    return figure


def _aligned(window: np.ndarray, edit: Edit, axes: Axes) -> _Aligned:
    inserted = max(len(edit.alt) - len(edit.ref), 0)
    position = np.insert(np.arange(len(window)), edit.stop, np.full(inserted, -1))
    ref = window[position] * (position >= 0)[:, None]
    changed = slice(edit.start, edit.stop + inserted)
    alt = ref.copy()
    alt[changed] = 0
    alt[edit.start : edit.start + len(edit.alt)] = one_hot(edit.alt, axes)
    # An insertion pushes the last bases out of the window.
    alt[len(window) :] = 0
    return _Aligned(ref, alt, position, changed)


def _in_columns(opening: np.ndarray, pair: _Aligned) -> np.ndarray:
    """Each column's gate. The alleles are always there."""
    opened = opening[pair.position]
    opened[pair.changed] = 1
    return opened


def _layout(pair: _Aligned, opening: np.ndarray, notes: list[str]) -> list[np.ndarray]:
    """The columns of each line, for all of a variant's slacks. The variant is never left out."""
    weight = _in_columns(opening.max(axis=0), pair)
    weight[max(pair.changed.start - _AROUND, 0) : pair.changed.stop + _AROUND] = len(weight)
    return lines_of(weight > 0, weight, notes)


def _spell_both(
    panel: Any, pair: _Aligned, opened: np.ndarray, line: np.ndarray, letters: list[str]
) -> None:
    """The reference above the alternative, with a dash for each base that one of them lacks."""
    x = line[0] + np.arange(len(line))
    changed = (line >= pair.changed.start) & (line < pair.changed.stop)
    shade(panel, opened, line)
    if changed.any():
        panel.axvspan(x[changed][0] - 0.5, x[changed][-1] + 0.5, color=_BAND, lw=0, zorder=0.1)
    for bases, floor in ((pair.ref, 1.2), (pair.alt, 0.0)):
        heights = bases * (SHUT + (1 - SHUT) * opened[:, None])
        drawn = len(panel.collections)
        spell(panel, heights * (opened == 0)[:, None], line, letters, "#BBBBBB")
        spell(panel, heights * (opened > 0)[:, None], line, letters)
        for glyphs in panel.collections[drawn:]:
            glyphs.set_transform(Affine2D().translate(0, floor) + panel.transData)
        gaps = x[changed & ~bases[line].any(axis=1)]
        panel.hlines([floor + 0.5] * len(gaps), gaps - 0.35, gaps + 0.35, color=style.INK, lw=1.5)
    panel.spines["left"].set_visible(False)
    panel.tick_params(axis="y", length=0)


def _number_on_genome(panel: Any, pair: _Aligned, line: np.ndarray, origin: int) -> None:
    """Name the variant's position, counted from 1, and others where there is room."""
    number_axis(panel, line, pair.position)
    position = np.where(line >= 0, pair.position[line], -1)
    places = np.flatnonzero(position >= 0)
    # Those nearest to the variant come first, and then the round numbers.
    distance = np.abs(position[places] - pair.changed.start)
    first = places[distance == distance.min(initial=len(pair.position))][-1:]
    is_round = (position[places] + origin) % 10 == 0
    ticks: list[int] = []
    for place in [*(first if pair.changed.start in line else []), *places[is_round]]:
        if all(abs(place - other) >= 10 for other in ticks):
            ticks.append(place)
    panel.set_xticks(line[0] + np.array(ticks), [f"{origin + position[at]:,}" for at in ticks])


def _side(name: str, row: pd.Series) -> str:
    output = row.get(f"{name}_output", np.nan)
    return name if np.isnan(output) else f"{name}\n{style.three_digits(output)}"


def _title(choice: Choice, subject: int, place: int, variant: pd.Series) -> list[str]:
    alleles = f"{style.plain(variant['ref'], 12)}>{style.plain(variant['alt'], 12)}"
    where = f"{style.plain(variant['chrom'], 20)}:{variant['pos']:,} {alleles}"
    is_spelled_out = str(variant["pos"]) in str(variant.name) and ":" in str(variant.name)
    name = where if is_spelled_out else f"{choice.names[subject]}, {where}"
    # The alleles of one line of a VCF share its id, and so are named by their place.
    if is_spelled_out and variant.get("id", ".") not in (".", variant.name):
        name = f"{style.plain(variant['id'], 20)}, {where}"
    row = choice.row(subject, place)
    details = [f"effect {row['effect']:+.3g}"] if "effect" in row else []
    details.append(choice.slack(place))
    bases = "1 base" if row["n_gates"] == 1 else f"{row['n_gates']:,} bases"
    details.append(choice.why_blank(subject, place) or f"{bases} {choice.verb}")
    return [name, ", ".join(details)]


def _mark(panel: Any, pair: _Aligned, line: np.ndarray, match: pd.Series) -> None:
    """Underline the motif's site, and name it. Its scores tell a weaker site from none."""
    inside = (line >= pair.changed.start) & (line <= max(pair.changed.stop - 1, pair.changed.start))
    text = "no known motif"
    if match["change"] != NONE:
        position = np.where(line >= 0, pair.position[line], -1)
        inside |= (position >= match["from"]) & (position < match["to"])
        scores = f"{match['ref_score']:.1f} to {match['alt_score']:.1f} bits"
        text = f"{style.plain(match['motif'])} ({match['strand']}) {match['change']}, {scores}"
    x = line[0] + np.flatnonzero(inside)
    if match["change"] != NONE:
        panel.hlines(-0.2, x[0] - 0.45, x[-1] + 0.45, color=style.INK, lw=1.5)
    panel.text(x.mean(), -0.32, text, ha="center", va="top", fontsize=style.SMALL)
    panel.set_ylim(bottom=-0.8)
